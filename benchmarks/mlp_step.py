"""A training step of an MLP (784, 256, 10; batch 128; Adam) against PyTorch in eager mode."""

from functools import partial

import psutil
from harness import compare, own_process
from workloads import mlp_step


def memory_over_steps() -> dict[int, float]:
    step, readings = mlp_step("tinytorch"), {}
    for number in range(1, 2001):
        step()
        if number in (100, 500, 1000, 2000):
            readings[number] = psutil.Process().memory_info().rss / 2**20
    return readings


def main() -> None:
    sides = partial(mlp_step, "tinytorch"), partial(mlp_step, "torch")
    print(compare("MLP step", *sides, 1.2, starts=15, calls=60, checked_calls=10))
    with own_process() as process:
        readings = process.submit(memory_over_steps).result()
    print("memory:", ", ".join(f"{mb:.1f} MB at step {step}" for step, mb in readings.items()))


if __name__ == "__main__":
    main()
