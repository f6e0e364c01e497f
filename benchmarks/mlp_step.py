"""A training step of an MLP (784, 256, 10; batch 128; Adam) against PyTorch in eager mode."""

from functools import partial
from importlib import import_module
from itertools import cycle

import numpy as np
import psutil
from harness import Work, compare, own_process

BATCHES = 256  # enough that the model is still learning when the timing ends


def training_step(library: str) -> Work:
    """One program, for either library, from the same weights and on the same batches."""
    torch = import_module(library)
    nn, rng = torch.nn, np.random.default_rng(0)
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(torch.from_numpy(rng.uniform(-0.04, 0.04, tuple(parameter.shape))))
    optimizer, loss_fn = torch.optim.Adam(model.parameters()), nn.CrossEntropyLoss()
    images = torch.from_numpy(rng.standard_normal((BATCHES, 128, 784), dtype=np.float32))
    labels = torch.from_numpy(rng.integers(10, size=(BATCHES, 128)))
    batches = cycle(list(zip(images, labels)))

    def step() -> float:
        inputs, targets = next(batches)
        optimizer.zero_grad()
        loss = loss_fn(model(inputs), targets)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def memory_over_steps() -> dict[int, float]:
    step, readings = training_step("tinytorch"), {}
    for number in range(1, 2001):
        step()
        if number in (100, 500, 1000, 2000):
            readings[number] = psutil.Process().memory_info().rss / 2**20
    return readings


def main() -> None:
    sides = partial(training_step, "tinytorch"), partial(training_step, "torch")
    print(compare("MLP step", *sides, 1.2, starts=15, calls=60, checked_calls=10))
    with own_process() as process:
        readings = process.submit(memory_over_steps).result()
    print("memory:", ", ".join(f"{mb:.1f} MB at step {step}" for step, mb in readings.items()))


if __name__ == "__main__":
    main()
