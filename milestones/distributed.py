"""Several processes train one CNN on your code, and get the weights that one process gets.

It starts the ranks itself, with mpiexec. By default it uses the 1,797 digits that come with the
course (E. Alpaydin and C. Kaynak, UCI Machine Learning Repository, CC BY 4.0).
"""

import argparse
import copy
import io
import sys
import time
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from helpers.common import backend, finish, options, positive, refuse
from helpers.image_training import Data, logits_of, parse_with_images
from matplotlib.figure import Figure

import tinytorch as torch
from tinytorch import nn, optim
from tinytorch._support.datasets import split_digits
from tinytorch._support.distributed.launching import mpiexec
from tinytorch._support.kernels.matrices import usable_cores
from tinytorch.distributed.parallel import (
    DistributedDataParallel,
    DistributedSampler,
    DistributedTrainer,
    ring_allreduce,
    world,
)
from tinytorch.utils.data import DataLoader, TensorDataset

BATCH, COMPARED_STEPS, TOLERANCE, EMBEDDED_TARGET = 32, 10, 1e-5, 0.95


def new_cnn(shape: tuple[int, ...], classes: int) -> nn.Module:
    """With no batch norm, whose statistics would be each rank's own."""
    layers: list[nn.Module] = []
    for before, after in [(shape[0], 32), (32, 64)]:
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    features = 64 * (shape[1] // 4) * (shape[2] // 4)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, classes))


def loader_for(dataset: TensorDataset, rank: int, size: int, batch: int, seed: int) -> DataLoader:
    return DataLoader(dataset, batch, sampler=DistributedSampler(dataset, size, rank, seed=seed))


def first_steps(model: nn.Module, loader: DataLoader) -> tuple[Any, float]:
    """The weights after a few steps, and the median seconds of one."""
    optimizer, seconds = optim.SGD(model.parameters(), lr=0.05), []
    for x, y in islice(loader, COMPARED_STEPS):
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    weights = np.concatenate([each.numpy().ravel() for each in model.parameters()])
    return weights, float(np.median(seconds))


def run(comm: Any, chosen: argparse.Namespace, data: Data | None) -> tuple[bool, Figure]:
    """Only rank 0's verdict counts."""
    (images, labels), test = (
        (x[:, None] if x.ndim == 3 else x, y) for x, y in data or split_digits()
    )
    torch.manual_seed(chosen.seed + comm.rank)  # so that the broadcast has work to do
    model = new_cnn(images.shape[1:], int(max(labels.max(), test[1].max())) + 1)
    dataset, alone = TensorDataset(images, labels), copy.deepcopy(model)
    loader = loader_for(dataset, comm.rank, comm.size, BATCH, chosen.seed)

    mine = np.random.default_rng(comm.rank).integers(100, size=100_001).astype(np.float32)
    comm.Allreduce(mine, theirs := np.empty_like(mine))
    is_same = bool((ring_allreduce(mine, comm) == theirs).all())
    print(f"Your ring all-reduce gives {'the same as' if is_same else 'NOT the same as'} MPI's")

    parallel, distance = DistributedDataParallel(model, comm), 0.0
    weights, seconds = first_steps(parallel, loader)
    if comm.rank == 0:
        combined = loader_for(dataset, 0, 1, BATCH * comm.size, chosen.seed)
        wanted, seconds_alone = first_steps(alone, combined)
        distance = float(np.abs(weights - wanted).max())
        print(
            f"After {COMPARED_STEPS} steps the weights are within {distance:.1e} of one process's"
        )
        print(f"A step takes {seconds * 1000:.1f} ms; on one rank, {seconds_alone * 1000:.1f} ms")

    trainer = DistributedTrainer(
        parallel, optim.Adam(model.parameters(), 0.003), nn.CrossEntropyLoss()
    )
    epochs = chosen.epochs or (8 if len(images) < 10_000 else 3)
    if chosen.checkpoint:
        try:
            trainer.resume(chosen.checkpoint, loader)
        except (OSError, ValueError) as error:  # which every rank gets
            if comm.rank:
                sys.exit(2)
            refuse(str(error), "A --checkpoint resumes only the run that wrote it.")
    if trainer.epoch < epochs:
        trainer.fit(loader, epochs, checkpoint=chosen.checkpoint)
    losses = trainer.history["train_loss"]
    accuracy = float(np.mean(logits_of(model, test[0]).argmax(1) == test[1]))
    print(f"Right on {len(test[1]):,} held-out images: {accuracy:.1%}")

    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(range(1, len(losses) + 1), losses, "o-")
    axes.set(title="one model, on all the ranks' shares of the data", xlabel="epoch", ylabel="loss")
    return is_same and distance <= TOLERANCE and (bool(data) or accuracy >= EMBEDDED_TARGET), figure


if __name__ == "__main__":
    parser = options("distributed", __doc__)
    parser.add_argument("--ranks", type=positive, default=2, help="how many processes (2)")
    parser.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="save here, and resume from it"
    )
    parser.add_argument("--as-rank", action="store_true", help="it was started by your own mpiexec")
    chosen, data = parse_with_images(parser)
    if not chosen.as_rank:
        crowded = f", on only {usable_cores()} cores" * (chosen.ranks > usable_cores())
        print(f"Starting {chosen.ranks} ranks with mpiexec{crowded}", flush=True)
        try:
            sys.exit(mpiexec(chosen.ranks, [*sys.argv, "--as-rank"]).returncode)
        except (OSError, ValueError) as error:
            refuse(str(error), "`tito milestone run distributed -- --help` lists the options.")
    comm = world()
    threads = max(usable_cores() // comm.size, 1)
    with redirect_stdout(sys.stdout if comm.rank == 0 else io.StringIO()), backend(chosen, threads):
        met, figure = run(comm, chosen, data)
    if comm.rank == 0:
        accuracy = "" if data else f", and {EMBEDDED_TARGET:.0%} right"
        finish(figure, chosen.plot, met, f"one process's weights within {TOLERANCE}{accuracy}")
