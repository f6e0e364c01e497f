"""What fast steps cost apart from their time: capturing, compiling, and memory."""

import os
import statistics
import tempfile
import time
import tracemalloc
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial

import psutil
from harness import Work, alone, chosen, fast, first_calls, seconds
from results import Figures, record
from steps import STEPS
from workloads import gpt_step, mlp_step

UNTIL_REPLAY = 4  # calls: one to warm up, two recordings, and the first replay


def capturing(step: Callable[[str], Work]) -> Figures:
    first_calls(partial(fast, partial(step, "tinytorch.capture")), UNTIL_REPLAY)  # loads kernels
    eager = step("tinytorch")
    one = statistics.median([seconds(eager) for _ in range(6)][1:])
    totals = []
    for _ in range(3):
        captured = step("tinytorch.capture")
        totals.append(sum(seconds(captured) for _ in range(UNTIL_REPLAY)))
    total = statistics.median(totals)
    return {"Until the first replay (ms)": 1e3 * total, "In steps not captured": total / one}


def memory(step: Callable[[str], Work]) -> Figures:
    work, figures = fast(partial(step, "tinytorch.capture")), {}
    for number in range(1, 10_001):
        work()
        if number in (100, 1000, 10_000):
            figures[f"After {number:,} steps (MB)"] = psutil.Process().memory_info().rss / 2**20
    return figures


def attention() -> Figures:
    import tinytorch as torch
    from tinytorch.optimization.acceleration import accelerate

    figures = {}
    for length in (1024, 1024, 4096):  # the first loads the kernels
        q, k, v = (torch.randn(1, 12, length, 64, requires_grad=True) for _ in range(3))
        with accelerate():
            tracemalloc.start()
            out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            torch.autograd.grad(out, (q, k, v), q)
            figures[f"{length:,} tokens (MB)"] = round(tracemalloc.get_traced_memory()[1] / 2**20)
            tracemalloc.stop()
    return figures


def start_seconds(cache: str, step: Callable[[str], Work]) -> float:
    os.environ["NUMBA_CACHE_DIR"] = cache
    start = time.perf_counter()
    first_calls(partial(fast, partial(step, "tinytorch.capture")), UNTIL_REPLAY)
    return time.perf_counter() - start


def starting(step: Callable[[str], Work]) -> Figures:
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (alone(start_seconds, cache, step) for _ in range(4))
    return {"The first time (s)": first, "Later (s)": statistics.median(later)}


SMALL_GPT = partial(gpt_step, batch=2, length=16, width=32, layers=2)
ROWS: dict[str, Callable[[], Figures]] = {
    **{f"capturing {name}": partial(alone, capturing, step) for name, step in STEPS.items()},
    "memory MLP": partial(alone, memory, mlp_step),
    "memory GPT of 2 blocks, width 32; 2 x 16": partial(alone, memory, SMALL_GPT),
    "attention 12 heads of 64": partial(alone, attention),
    **{f"starting {name}": partial(starting, STEPS[name]) for name in ("MLP", "GPT", "ResNet-18")},
}

if __name__ == "__main__":
    for name in chosen(ArgumentParser(description=__doc__), ROWS).rows:
        table, row = name.split(" ", 1)
        record(table, row, ROWS[name](), digits=4 if table == "memory" else 3)
