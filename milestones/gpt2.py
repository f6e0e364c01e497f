"""Your tokenizer and your GPT complete a prompt, with published weights.

By default the weights are a tiny model's, which comes with the course in GPT-2's format. For the
real ones, give --data openai-community/gpt2 (550 MB) or --data distilbert/distilgpt2 (350 MB).
"""

from pathlib import Path
from typing import Any

from helpers.common import OR_YOUR_CODE, backend, finish, options, positive, printable, refuse
from helpers.published import TOLERANCE, agrees, record_for, write
from helpers.sampling import parse_with_sampling
from matplotlib.figure import Figure

import tinytorch as torch
from tinytorch._support.gpt2 import TINY_GPT2, tiny_expected
from tinytorch._support.pretrained import hub
from tinytorch.models.transformer import GPT
from tinytorch.text.tokenization import BPETokenizer

ADVICE = (
    "Give --data a name on the Hugging Face hub, such as openai-community/gpt2, or a folder with "
    "config.json, model.safetensors and tokenizer.json."
)


def load(source: hub.Source) -> tuple[GPT, BPETokenizer]:
    tokenizer, model = BPETokenizer.from_pretrained(source), GPT.from_pretrained(source)
    if tokenizer.vocab_size != model.vocab_size:
        sizes = f"{tokenizer.vocab_size:,} tokens, but its model has {model.vocab_size:,}"
        raise ValueError(f"the tokenizer of {source} has {sizes}")
    return model, tokenizer


def use_cache(model: GPT) -> None:
    try:
        from tinytorch.generation.kv_cache import enable_kv_cache
    except ModuleNotFoundError as error:
        refuse(str(error), "Or leave out --cache.")
    enable_kv_cache(model)
    print("Writing with the KV cache of lesson 17")


def record_of(source: hub.Source) -> dict[str, Any] | None:
    """What transformers computed from this very file of weights, if we have it."""
    published = hub.read_json(Path(__file__).parent / "helpers" / "gpt2_expected.json")
    return record_for(source, [tiny_expected(), *published.values()])


@torch.no_grad()
def draw_choices(model: GPT, tokenizer: BPETokenizer, prompt: list[int], new: list[int]) -> Figure:
    """The likeliest tokens at each of the first few steps."""
    figure = Figure(figsize=(10, 2.9), layout="constrained")
    figure.suptitle("the model's chances for each next token; orange is the one that was chosen")
    for step, axes in enumerate(figure.subplots(1, min(len(new), 4), squeeze=False)[0]):
        seen = (prompt + new[:step])[-model.max_seq_len :]
        chances, tokens = model([seen], last_only=True)[0, 0].softmax(0).topk(6)
        colours = ["C1" if token == new[step] else "C0" for token in tokens.tolist()]
        axes.barh(range(6), chances.numpy(), color=colours)
        names = [ascii(tokenizer.decode([token])) for token in tokens.tolist()]
        axes.set_yticks(range(6), names, parse_math=False)
        axes.set_title(f"after {tokenizer.decode(seen[-3:])!a}", fontsize=9, parse_math=False)
        axes.invert_yaxis()
    return figure


def run(
    model: GPT,
    tokenizer: BPETokenizer,
    record: dict[str, Any] | None,
    prompt: str | None = None,
    count: int = 40,
    **sampling: Any,
) -> tuple[bool, Figure]:
    if record:
        met, written = agrees(model, tokenizer.encode(record["prompt"]), record)
    else:
        print("There is no record for these weights, so your code is checked on the tiny model.")
        (tiny, its_tokenizer), known = load(TINY_GPT2), tiny_expected()
        met, written = agrees(tiny, its_tokenizer.encode(known["prompt"]), known)[0], []
    ids = tokenizer.encode((record or tiny_expected())["prompt"] if prompt is None else prompt)
    if prompt is not None or len(written) != count or sampling["temperature"]:
        written = write(model, ids, count, **sampling)
    print(f"\n{printable(tokenizer.decode(ids + written))}\n")
    return met, draw_choices(model, tokenizer, ids, written)


if __name__ == "__main__":
    parser = options("gpt2", __doc__)
    parser.add_argument("--data", metavar="NAME_OR_PATH", help=ADVICE)
    parser.add_argument("--prompt", help="the text to complete")
    parser.add_argument("--tokens", type=positive, default=40, help="how many to add (40)")
    parser.add_argument("--cache", action="store_true", help="use your KV cache, from lesson 17")
    chosen, sampling = parse_with_sampling(parser)
    if chosen.prompt == "":
        refuse("the prompt is empty", "Give --prompt some text, or leave it out.")
    print(
        f"Loading {chosen.data or 'the tiny model. For the real one: --data openai-community/gpt2'}"
    )
    try:
        source = TINY_GPT2 if chosen.data is None else chosen.data
        (model, tokenizer), record = load(source), record_of(source)
    except (OSError, ValueError, ImportError) as error:
        refuse(str(error), f"{ADVICE} {OR_YOUR_CODE}")
    print(f"{sum(parameter.numel() for parameter in model.parameters()):,} parameters")
    if chosen.cache:
        use_cache(model)
    torch.manual_seed(chosen.seed)
    with backend(chosen):
        met, figure = run(model, tokenizer, record, chosen.prompt, chosen.tokens, **sampling)
    finish(
        figure, chosen.plot, met, f"transformers' ids and tokens, and its logits within {TOLERANCE}"
    )
