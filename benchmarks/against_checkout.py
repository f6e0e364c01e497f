"""This checkout's library against another's, on the other benchmarks' work.

python benchmarks/against_checkout.py FOLDER [WORD...]    # only the rows with one of these words
"""

import sys
from functools import partial
from pathlib import Path

import accelerated
import compiled_chain
import compressed_kernels
import decode
import llama_decode
import matmul_ladder
from harness import SetUp, Work, compare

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


def rows() -> dict[str, tuple[SetUp, int]]:
    """Each with the calls in a round."""
    found: dict[str, tuple[SetUp, int]] = {}
    steps = {name: (step, calls) for name, (step, _, calls) in accelerated.STEPS.items()}
    for name, (step, calls) in steps.items():
        found[f"{name} step, NumPy"] = partial(step, "tinytorch"), calls
    others = {
        name: (step, 60 if "301" in name else 3) for name, step in accelerated.OTHER_SIZES.items()
    }
    for name, (step, calls) in (steps | others).items():
        found[f"{name}, accelerated"] = partial(accelerated.fast, partial(step, "tinytorch")), calls
    for chain in (compiled_chain.arithmetic, compiled_chain.activation):
        side = partial(compiled_chain.side, chain, "tinytorch", True, True)
        found[f"compiled {chain.__name__}"] = side, 10
    return found | {
        "deep graph, forward and backward": (deep_graph, 10),
        "decode GPT-2, NumPy": (decode.ours, 1),
        "decode GPT-2, int8": (partial(accelerated.fast, accelerated.our_int8), 1),
        "decode SmolLM2, float32": (partial(llama_decode.ours, False), 1),
        "decode SmolLM2, int8": (partial(llama_decode.ours, True), 1),
        "kernel matmul_parallel": (
            partial(matmul_ladder.product, "matmul_parallel", 1024, 1024, 1024),
            10,
        ),
        "kernel quantized_matmul": (partial(compressed_kernels.int8_product, "ours", True), 10),
        "kernel sparse_matmul": (partial(compressed_kernels.sparse_product, "ours"), 20),
        "kernel pruned_conv2d": (partial(compressed_kernels.convolution, "pruned_conv2d"), 8),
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
    for name, (set_up, calls) in rows().items():
        if not words or any(word in name for word in words):
            sides = partial(inside, HERE, set_up), partial(inside, other, set_up)
            starts = 2 if calls == 1 else 3
            print(compare(name, *sides, 1.05, starts=starts, calls=calls), flush=True)
