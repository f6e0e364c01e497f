"""SmolLM2 against llama.cpp: writing, reading a prompt, and perplexity."""

import sys
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

from harness import Work, alone, chosen, compare, counted, first_calls, seconds
from llama_decode import MODEL, PROMPT, our_model, ours
from results import record

sys.path.append(str(Path(__file__).parents[1] / "milestones"))

KINDS = {"int8": "Q8_0", "int4": "Q4_0", "float32": "F32"}
WORK = {"Decode": (PROMPT, 64), "Prefill": ((PROMPT * 26)[:256], 1)}
ROWS = [f"{work}, {kind}" for kind in ("int8", "int4") for work in WORK]
JUDGED, CONTEXT = 4096, 1024


def theirs(
    path: Path, threads: int, prompt: list[int], count: int, flash: bool, cache: str = "F16"
) -> Work:
    from llama_cpp_peer import Peer

    return partial(Peer(path, threads, 512, flash, cache).generate, prompt, count)


def report_speed(work: str, kind: str, path: Path, threads: int, starts: int) -> None:
    prompt, count = WORK[work]
    our_side, peer = (
        partial(ours, kind, prompt, count),
        partial(theirs, path, threads, prompt, count),
    )
    alone(first_calls, our_side, 2)  # so that the compiler's memory is not in the peak
    if starts:
        tried = {flash: peer(flash) for flash in (False, True)}
        flash = min((seconds(tried[x]), x) for x in (False, True) * 3)[1]
        sides = partial(counted, our_side), partial(counted, partial(peer, flash))
        tokens = max(count, len(prompt))
        figures = compare(*sides, starts=starts, rounds=4, checked_calls=2, tokens=tokens)
        figures["Their flash attention"] = "on" if flash else "off"
        record("llama_cpp", f"{work}, {kind} against {KINDS[kind]}", figures)


def report_perplexity(kind: str, path: Path, threads: int, source: str) -> None:
    from helpers.text_data import read_text
    from llama_cpp_peer import Peer

    from tinytorch.optimization.acceleration import accelerate
    from tinytorch.optimization.quantization import perplexity
    from tinytorch.profiling.profiler import model_bytes
    from tinytorch.text.tokenization import BPETokenizer

    ids = BPETokenizer.from_pretrained(MODEL).encode(read_text(source)[:50_000])[: JUDGED + 1]
    model = our_model(kind)
    with accelerate():
        figures = {"Our perplexity": perplexity(model, ids, CONTEXT)}
    figures["Their perplexity"] = Peer(path, threads, CONTEXT).perplexity(ids, CONTEXT)
    figures["Our weights (MB)"] = round(model_bytes(model) / 2**20)
    figures["Their file (MB)"] = round(path.stat().st_size / 2**20)
    record("perplexity", f"{kind} against {KINDS[kind]}", figures, digits=4)


def main() -> None:
    from llama_cpp_peer import model_file, require_vectors

    from tinytorch._support.fast.launching import thread_count

    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=3, help="with 0, only compile and check")
    parser.add_argument("--text", default="shakespeare", help="by default, it is downloaded")
    options = chosen(parser, [*ROWS, *(f"Perplexity, {kind}" for kind in KINDS)])
    require_vectors()
    threads = thread_count(None)
    exact = theirs(model_file(MODEL, "F32"), threads, *WORK["Decode"], False, "F32")
    if exact() != ours("float32", *WORK["Decode"])():
        raise SystemExit("In float32, llama.cpp writes other tokens than we do.")
    for work, kind in (row.split(", ") for row in options.rows):
        path = model_file(MODEL, KINDS[kind])
        if work in WORK:
            report_speed(work, kind, path, threads, options.starts)
        else:
            report_perplexity(kind, path, threads, options.text)


if __name__ == "__main__":
    main()
