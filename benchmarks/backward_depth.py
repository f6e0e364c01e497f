"""The time of the reverse pass, against the depth of the graph."""

import statistics

from harness import seconds, verdict

from tinytorch import Tensor

ROUNDS = 15


def backward_seconds(depth: int) -> float:
    y = x = Tensor([1.0], requires_grad=True)
    for _ in range(depth):
        y = y + 1
    taken = seconds(y.backward)
    assert x.grad is not None and x.grad.item() == 1
    return taken


def main() -> None:
    for depth in (1_000, 10_000):
        pairs = [(backward_seconds(10 * depth), backward_seconds(depth)) for _ in range(ROUNDS)]
        low, ratio, high = statistics.quantiles([deep / shallow for deep, shallow in pairs], n=4)
        deep, shallow = (statistics.median(times) * 1e3 for times in zip(*pairs))
        print(
            f"backward at depth {10 * depth:,} against {depth:,}: {ratio:.1f}x "
            f"(quartiles {low:.1f} to {high:.1f}); "
            f"{deep:.1f} ms against {shallow:.1f} ms{verdict(ratio, 12)}"
        )


if __name__ == "__main__":
    main()
