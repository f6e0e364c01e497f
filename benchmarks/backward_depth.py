"""The time of the backward pass, against the depth of the graph, and the rows of an unbind."""

import statistics
from collections.abc import Callable

from harness import seconds, verdict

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
    low, ratio, high = statistics.quantiles([large / small for large, small in pairs], n=4)
    large, small = (statistics.median(times) * 1e3 for times in zip(*pairs))
    print(
        f"backward {what} {10 * size:,} against {size:,}: {ratio:.1f}x "
        f"(quartiles {low:.1f} to {high:.1f}); "
        f"{large:.1f} ms against {small:.1f} ms{verdict(ratio, 12)}"
    )


def main() -> None:
    for depth in (1_000, 10_000):
        report("at depth", backward_seconds, depth)
    report("through unbind, with rows", unbind_seconds, 1_000)


if __name__ == "__main__":
    main()
