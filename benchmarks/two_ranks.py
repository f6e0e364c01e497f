"""Training the CNN on two single-thread ranks, against one: samples per second."""

import os
import statistics
import time
from contextlib import nullcontext
from typing import Any

from results import quartiles, record
from threadpoolctl import threadpool_limits

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.distributed.launching import on_ranks
from tinytorch.distributed.parallel import DistributedDataParallel

ROUNDS, SECONDS = 5, 1.5


def samples_per_second(comm: Any, batch: int, fast: bool) -> float:
    from tinytorch.optimization.acceleration import accelerate

    layers: list[nn.Module] = []
    for before, after in [(1, 32), (32, 64)]:
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    model: nn.Module = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 7 * 7, 10))
    model = DistributedDataParallel(model, comm) if comm.size > 1 else model
    optimizer = torch.optim.Adam(model.parameters())
    batches = [(torch.randn(batch, 1, 28, 28), torch.randint(10, (batch,))) for _ in range(32)]

    def seconds_for(steps: int) -> float:
        start = time.perf_counter()
        for n in range(steps):
            optimizer.zero_grad()
            x, y = batches[n % len(batches)]
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        return float(max(comm.allgather(time.perf_counter() - start)))

    with threadpool_limits(1), accelerate(1) if fast else nullcontext():
        seconds_for(3)
        steps = round(SECONDS / seconds_for(3) * 3)
        return float(comm.size * batch * steps / seconds_for(steps))


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    for fast in (False, True):
        rates: dict[tuple[int, int], list[float]] = {(1, 64): [], (2, 64): [], (2, 32): []}
        for _ in range(ROUNDS):
            for (ranks, batch), found in rates.items():
                found += on_ranks(ranks, samples_per_second, batch, fast)[:1]
        for (ranks, batch), found in rates.items():
            figures: dict[str, Any] = {"Samples/s": statistics.median(found)}
            if ranks > 1:
                figures["Speed-up"] = quartiles([a / b for a, b in zip(found, rates[1, 64])])
            name = f"{'accelerated' if fast else 'NumPy'}, {ranks} x {batch}"
            record("two_ranks", name, figures)
