"""This checkout's library against another's, on the other benchmarks' work.

python benchmarks/against_checkout.py FOLDER [WORD...]    # only the rows with one of these words
"""

import sys
from functools import partial
from pathlib import Path

import compiled_chain
import compressed_kernels
import decode
import llama_decode
import matmul_ladder
import steps
from harness import SetUp, Work, compare, fast
from results import report

HERE = Path(__file__).resolve().parents[1]


def deep_graph() -> Work:
    from tinytorch import Tensor

    def work() -> float:
        y = x = Tensor([1.0], requires_grad=True)
        for _ in range(1000):
            y = y + 1
        y.backward()
        assert x.grad is not None
        return float(x.grad.item())

    return work


def rows() -> dict[str, SetUp]:
    found: dict[str, SetUp] = {}
    for name, step in (steps.STEPS | steps.OTHER_SIZES).items():
        found[f"{name}, NumPy"] = partial(step, "tinytorch")
        found[f"{name}, accelerated"] = partial(fast, partial(step, "tinytorch"))
        found[f"{name}, captured"] = partial(fast, partial(step, "tinytorch.capture"))
    for chain in (compiled_chain.arithmetic, compiled_chain.activation):
        side = partial(compiled_chain.side, chain, "tinytorch", True, True)
        found[f"compiled {chain.__name__}"] = side
    return found | {
        "deep graph, forward and backward": deep_graph,
        "decode GPT-2, NumPy": decode.ours,
        "decode GPT-2, int8": partial(fast, decode.our_int8),
        "decode SmolLM2, float32": partial(llama_decode.ours, "float32"),
        "decode SmolLM2, int8": partial(llama_decode.ours, "int8"),
        "kernel matmul_parallel": partial(matmul_ladder.product, "matmul_parallel", *[1024] * 3),
        "kernel quantized_matmul": partial(compressed_kernels.int8_product, "ours", True),
        "kernel sparse_matmul": partial(compressed_kernels.sparse_product, "ours"),
        "kernel pruned_conv2d": partial(compressed_kernels.convolution, "pruned_conv2d"),
    }


def inside(checkout: Path, set_up: SetUp) -> Work:
    sys.path.insert(0, str(checkout))
    work = set_up()
    found = Path(str(sys.modules["tinytorch"].__file__)).parents[1]
    if found != checkout:
        raise SystemExit(f"tinytorch came from {found}, and not from {checkout}")
    return work


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    other, words = Path(sys.argv[1]).resolve(), sys.argv[2:]
    for name, set_up in rows().items():
        if not words or any(word in name for word in words):
            sides = partial(inside, HERE, set_up), partial(inside, other, set_up)
            report(name, compare(*sides, checked_calls=steps.CHECKED))
