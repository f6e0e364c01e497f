"""Training a classifier of images, for the milestones that need one."""

import argparse
from itertools import chain, repeat
from typing import Any

import numpy as np

import tinytorch as torch
from helpers.common import positive, refuse
from helpers.image_data import ADVICE, read_images
from helpers.training_loop import train
from tinytorch import Tensor, nn, optim
from tinytorch._support.datasets import Examples, split_digits
from tinytorch.core.spatial import SimpleCNN
from tinytorch.core.tensor import Array
from tinytorch.core.training import CosineSchedule
from tinytorch.utils.data import DataLoader, TensorDataset

Data = tuple[Examples, Examples]


def parse_with_images(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, Data | None]:
    parser.add_argument("--data", metavar="NAME_OR_PATH", help=ADVICE)
    parser.add_argument("--epochs", type=positive, help="by default 8, or 3 from 10,000 images up")
    chosen = parser.parse_args()
    try:
        data = None if chosen.data is None else read_images(chosen.data)
        if data and min(data[0][0].shape[-2:]) < 4:
            raise ValueError(f"SimpleCNN needs 4 x 4 pixels or more, not {data[0][0].shape[-2:]}")
    except (OSError, ValueError) as error:
        refuse(str(error), ADVICE)
    return chosen, data


def new_cnn(seed: int, data: Data | None) -> tuple[SimpleCNN, Examples, Examples]:
    """An untrained model, and the training and test examples as it takes them."""
    training, test = ((x[:, None] if x.ndim == 3 else x, y) for x, y in data or split_digits())
    torch.manual_seed(seed)
    return (
        SimpleCNN(int(max(training[1].max(), test[1].max())) + 1, test[0].shape[1]),
        training,
        test,
    )


def fit(
    model: nn.Module,
    examples: tuple[Array, Array],
    epochs: int | None,
    loss_fn: Any,
    rate: float = 0.006,
    reads_values: bool = False,
) -> list[float]:
    epochs = epochs or (8 if len(examples[0]) < 10_000 else 3)
    loader = DataLoader(TensorDataset(*examples), 64, shuffle=True)
    steps = epochs * len(loader)
    print(f"Training on {len(examples[0]):,} images for {epochs} epochs, which is {steps:,} steps")
    schedule = CosineSchedule(rate, 0, steps, warmup=steps // 10)
    batches = chain.from_iterable(repeat(loader))
    optimizer = optim.AdamW(model.parameters())
    return train(model, optimizer, loss_fn, batches, schedule, reads_values=reads_values)


@torch.no_grad()
def logits_of(model: nn.Module, images: Array) -> Array:
    model.eval()
    return np.concatenate([model(part).numpy() for part in Tensor.wrap(images).split(128)])
