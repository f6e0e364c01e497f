"""Training, scoring and drawing a model that answers yes or no about points in a plane."""

import numpy as np
from matplotlib.axes import Axes

import tinytorch as torch
from helpers.common import replayed
from tinytorch import Tensor, nn, optim


def train_yes_or_no(
    model: nn.Module, optimizer: optim.Optimizer, points: Tensor, answers: Tensor, steps: int
) -> list[float]:
    """Full-batch descent on a model with one logit. Returns the loss at each step."""

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(model(points).squeeze(1), answers)
        loss.backward()
        optimizer.step()
        return loss

    run = replayed(step) or step
    return [run().item() for _ in range(steps)]


@torch.no_grad()
def yes_or_no_accuracy(model: nn.Module, points: Tensor, answers: Tensor) -> float:
    return float(((model(points).squeeze(1) > 0) == answers).float().mean())


@torch.no_grad()
def draw_decision(axes: Axes, model: nn.Module, points: Tensor, answers: Tensor, size: int) -> None:
    """The points, over the model's probability of a yes everywhere around them."""
    low, high = points.numpy().min(axis=0) - 0.4, points.numpy().max(axis=0) + 0.4
    x, y = np.meshgrid(*np.linspace(low, high, 120).T)
    chance = model(Tensor(np.stack([x, y], axis=-1))).sigmoid().squeeze(-1).numpy()
    axes.contourf(x, y, chance, np.linspace(0, 1, 12), cmap="RdBu_r", alpha=0.5)
    for answer, colour, marker in ((0, "C0", "o"), (1, "C3", "^")):
        across, up = points.numpy()[answers.numpy() == answer].T
        axes.scatter(across, up, s=size, c=colour, marker=marker, edgecolors="w", label=str(answer))
