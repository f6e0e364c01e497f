"""The time of the backward pass, against the depth of the graph, and the rows of an unbind."""

import statistics
from collections.abc import Callable

from harness import seconds
from results import quartiles, record

from tinytorch import Tensor, ones, stack

ROUNDS = 15


def backward_seconds(depth: int) -> float:
    y = x = Tensor([1.0], requires_grad=True)
    for _ in range(depth):
        y = y + 1
    taken = seconds(y.backward)
    assert x.grad is not None and x.grad.item() == 1
    return taken


def unbind_seconds(rows: int) -> float:
    x = ones(rows, 64, requires_grad=True)
    taken = seconds(stack(x.unbind()).sum().backward)
    assert x.grad is not None and (x.grad == 1).all()
    return taken


def report(what: str, timer: Callable[[int], float], size: int) -> None:
    pairs = [(timer(10 * size), timer(size)) for _ in range(ROUNDS)]
    figures = {
        "Time (ms)": 1e3 * statistics.median(large for large, _ in pairs),
        "Against a tenth of the size": quartiles([large / small for large, small in pairs]),
    }
    record("deep_graphs", what.format(10 * size), figures)


if __name__ == "__main__":
    for depth in (1_000, 10_000):
        report("{:,} deep", backward_seconds, depth)
    report("`unbind` of {:,} rows", unbind_seconds, 1_000)
