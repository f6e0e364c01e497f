"""A conversation with a chat model, on your Llama.

It is SmolLM2 (270 MB, downloaded once), or another folder or name that you give to --data. With
--data tiny, it is a very small model that comes with the course and needs no download.
"""

import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from helpers.common import OR_YOUR_CODE, backend, finish, options, positive, printable, refuse
from helpers.published import agrees, record_for
from helpers.sampling import parse_with_sampling
from matplotlib.figure import Figure

import tinytorch as torch
from tinytorch._support.llama import TINY_LLAMA, model_folder, tiny_expected
from tinytorch._support.pretrained import hub
from tinytorch._support.pretrained.chat_format import FILES, ChatFormat
from tinytorch.models import llama
from tinytorch.models.llama import Chat, Llama, to_int8
from tinytorch.profiling.profiler import OpMetrics

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
ADVICE = (
    "Give --data a name on the Hugging Face hub, a folder in Llama's format, or `tiny` for the "
    "course's own small model."
)
OPS = {
    "rms_norm": "rms_norm", "rope": "rope", "softmax": "softmax", "silu": "silu", "add": "add",
    "mul": "mul", "matmul": "linear", "batched_matmul": "batched_matmul",
    "int8_quantize": "quantize", "int8_dot": "dot",
}  # fmt: skip
COLUMNS = [*OPS, "other", "total"]
Row = tuple[str, list[float]]  # a token's text, and its milliseconds in each column


def check(model: Llama, layout: ChatFormat, source: hub.Source) -> bool:
    published = hub.read_json(Path(__file__).parent / "helpers" / "chat_expected.json")
    record = record_for(source, [tiny_expected(), *published.values()])
    if record is None:
        print("There is no record for these weights, so your code is checked on the tiny model.")
        return check(Llama.from_pretrained(TINY_LLAMA), ChatFormat(TINY_LLAMA), TINY_LLAMA)
    return agrees(model, layout.encode([{"role": "user", "content": record["prompt"]}]), record)[0]


def profiled(pieces: Iterator[str], rows: list[Row]) -> Iterator[str]:
    """Each piece is one token's, so time the making of each."""
    while True:
        with OpMetrics() as metrics:
            piece = next(pieces, None)
        if piece is None:
            return
        spent = {name.removesuffix(" [fast]"): 0.0 for name, _ in metrics.as_list()}
        for name, ms in metrics.as_list():
            spent[name.removesuffix(" [fast]")] += ms
        if metrics.ops:
            parts = [spent.get(name, 0) for name in OPS.values()]
            rows.append((piece, [*parts, metrics.total_ms - sum(parts), metrics.total_ms]))
        yield piece


def show_profile(rows: list[Row]) -> None:
    labelled = [(ascii(text), ms) for text, ms in rows]
    if rows[1:]:
        labelled.append(("(median)", np.median([ms for _, ms in rows[1:]], axis=0).tolist()))
    widths = [max(len(name), 6) for name in COLUMNS]
    print("\nMilliseconds for each token. The first also reads your message.")
    print("`other` is the remaining ops, Python, and the profiler's own work, which is large.")
    print(f"{'token':12}", *(f"{name:>{width}}" for name, width in zip(COLUMNS, widths)))
    for label, times in labelled:
        print(f"{label[:12]:12}", *(f"{ms:{width}.2f}" for ms, width in zip(times, widths)))


def typed_lines() -> Iterator[str]:
    if sys.stdin.isatty() and find_spec("readline"):
        import_module("readline")  # which gives input() its arrow keys

    print("Type a message. Ctrl-C cuts a reply short, and /quit or Ctrl-D ends the chat.")
    try:
        while (line := input("\nyou> ").strip()).lower() != "/quit":
            if not sys.stdin.isatty():
                print(printable(line))
            yield from filter(None, [line])
    except (EOFError, KeyboardInterrupt):
        print()


def answer(chat: Chat, message: str, profile: bool, **how: Any) -> list[Row]:
    rows: list[Row] = []
    forgotten, reply = chat.forgotten, chat.reply(message, **how)
    print("model> ", end="", flush=True)
    try:
        for piece in profiled(reply, rows) if profile else reply:
            print(printable(piece), end="", flush=True)
        print(" [out of tokens: see --tokens]" * chat.ran_out, end="")
    except KeyboardInterrupt:
        reply.close()
        print(" [cut short]", end="")
    print()
    if chat.forgotten > forgotten:
        print("(To make room, the model has forgotten the start of this conversation.)")
    if rows:
        show_profile(rows)
    return rows


def draw_a_token(chat: Chat, rows: list[Row]) -> Figure:
    if len(rows) < 2:  # there was no profile, so take one now
        rows = []
        "".join(profiled(Chat(chat.model, chat.layout).reply("What is a list?", 12), rows))
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.barh(COLUMNS[:-1], np.median([ms[:-1] for _, ms in rows[1:] or rows], axis=0))
    axes.set(title="where the time for one token goes", xlabel="ms, with the profiler on")
    axes.invert_yaxis()
    return figure


if __name__ == "__main__":
    parser = options("chat", __doc__)
    parser.add_argument("--data", metavar="NAME_OR_PATH", default=SMOLLM2, help=ADVICE)
    parser.add_argument(
        "--prompt", action="append", help="a message, instead of typing; repeatable"
    )
    parser.add_argument("--system", help="instructions that open the conversation")
    parser.add_argument("--tokens", type=positive, default=200, help="at most, in a reply (200)")
    bits = parser.add_mutually_exclusive_group()
    bits.add_argument("--int8", action="store_true", help="quantize it; use this with --fast")
    bits.add_argument("--int4", action="store_true", help="likewise: smaller, but less accurate")
    parser.add_argument("--profile", action="store_true", help="show each token's time by op")
    chosen, sampling = parse_with_sampling(parser)
    print(f"Loading {chosen.data}", flush=True)
    try:
        name = TINY_LLAMA if chosen.data == "tiny" else chosen.data
        source = model_folder(name, *FILES)
        model, layout = Llama.from_pretrained(source), ChatFormat(source)
        chat = Chat(model, layout, chosen.system)
    except (OSError, ValueError, ImportError) as error:
        refuse(str(error), f"{ADVICE} {OR_YOUR_CODE}")
    print(f"{sum(parameter.numel() for parameter in model.parameters()):,} parameters")
    torch.manual_seed(chosen.seed)
    with backend(chosen):
        met, rows = check(model, layout, source), []
        if chosen.int8 or chosen.int4:
            # Only this flag needs the lesson's int4 exercises, which an earlier pass may lack.
            quantize = llama.to_int4 if chosen.int4 else to_int8
            chat = Chat(model := quantize(model), layout, chosen.system)
            if not chosen.fast:
                print("On NumPy alone, integers are slower than float32. Add --fast to see a gain.")
        for message in chosen.prompt or typed_lines():
            if chosen.prompt:
                print(f"\nyou> {printable(message)}")
            try:
                rows = answer(
                    chat, message, chosen.profile, max_new_tokens=chosen.tokens, **sampling
                )
            except ValueError as error:
                if chosen.prompt:
                    refuse(str(error), f"Change that message. {OR_YOUR_CODE}")
                print(f"(That was not sent: {error}.)")
        figure = draw_a_token(chat, rows)
    print()
    finish(figure, chosen.plot, met, "in float32, transformers' ids, tokens and logits")
