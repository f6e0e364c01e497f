"""SmolLM2 writes 40 greedy tokens after 10, against transformers in float32; and its perplexity.

python benchmarks/llama_decode.py [FILE]    # by default, Tiny Shakespeare is downloaded
"""

import sys
from functools import partial
from pathlib import Path

from harness import Work, compare, own_process, verdict

sys.path.append(str(Path(__file__).parents[1] / "milestones"))

MODEL, NEW_TOKENS, JUDGED, CONTEXT = "HuggingFaceTB/SmolLM2-135M-Instruct", 40, 4096, 1024
PROMPT = [504, 1450, 970, 288, 835, 638, 1488, 1806, 314, 288]


def ours(int8: bool) -> Work:
    from tinytorch.models.llama import Llama, to_int8
    from tinytorch.optimization.acceleration import accelerate

    model = Llama.from_pretrained(MODEL)
    model = to_int8(model) if int8 else model

    def work() -> list[int]:
        with accelerate():
            return model.generate([PROMPT], NEW_TOKENS, temperature=0)[0].tolist()

    return work


def transformers() -> Work:
    import torch
    from transformers import LlamaForCausalLM, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    model = LlamaForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    how = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "eos_token_id": None}
    return lambda: model.generate(torch.tensor([PROMPT]), **how)[0].tolist()


def counted(set_up: partial[Work]) -> Work:
    """In int8 a near tie may go the other way, so that is checked by perplexity instead."""
    work = set_up()
    return lambda: len(work())


def perplexities(source: str) -> str:
    from helpers.text_data import read_text

    from tinytorch.models.llama import Llama, to_int8
    from tinytorch.optimization.acceleration import accelerate
    from tinytorch.optimization.quantization import perplexity
    from tinytorch.text.tokenization import BPETokenizer

    ids = BPETokenizer.from_pretrained(MODEL).encode(read_text(source)[:50_000])[: JUDGED + 1]
    model = Llama.from_pretrained(MODEL)
    with accelerate():
        before, after = (perplexity(each, ids, CONTEXT) for each in (model, to_int8(model)))
    ratio = after / before
    return f"perplexity {before:.2f}, and {after:.2f} in int8: {ratio:.4f}x{verdict(ratio, 1.01)}"


if __name__ == "__main__":
    with own_process() as process:
        print(process.submit(perplexities, (*sys.argv[1:], "shakespeare")[0]).result(), flush=True)
    print(compare("float32", partial(ours, False), transformers, starts=1, calls=1, exact=True))
    sides = partial(counted, partial(ours, True)), partial(counted, partial(transformers))
    print(compare("int8, against float32", *sides, 1 / 3, starts=2, calls=1))
