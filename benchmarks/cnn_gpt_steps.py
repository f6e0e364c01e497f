"""A training step of a CNN, and of a GPT, on NumPy alone, against PyTorch in eager mode."""

from collections.abc import Callable
from functools import partial

from harness import Work, compare
from workloads import cnn_step, gpt_step


def report(name: str, step: Callable[[str], Work], target: float) -> None:
    sides = partial(step, "tinytorch"), partial(step, "torch")
    print(compare(name, *sides, target, starts=4, calls=4, checked_calls=5), flush=True)


if __name__ == "__main__":
    report("CNN step", cnn_step, 3)
    report("GPT step", gpt_step, 2.2)
