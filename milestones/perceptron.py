"""One neuron, as in Rosenblatt's perceptron, learns to tell handwritten 0s from 1s.

Rosenblatt's had a hard threshold and a learning rule of its own. This one has a sigmoid and learns
by gradient descent. It sees two numbers for each image, so that its decision can be drawn.
"""

import numpy as np
from helpers.common import backend, finish, options
from helpers.yes_or_no import draw_decision, train_yes_or_no, yes_or_no_accuracy
from matplotlib.figure import Figure

import tinytorch as torch
from tinytorch import Tensor, nn, optim
from tinytorch._support.datasets import Examples, split_digits

TARGET = 0.95
# A random line sometimes separates the two, but only training makes the neuron sure.
TARGET_LOSS = 0.1


def zeros_and_ones(examples: Examples) -> tuple[Tensor, Tensor]:
    images, labels = (each[examples[1] < 2] for each in examples)
    middle, sides = images[:, 3:5, 3:5], images[:, 2:6][:, :, [1, 2, 5, 6]]
    ink = np.stack([middle.mean(axis=(1, 2)), sides.mean(axis=(1, 2))], axis=1)
    return Tensor(4 * ink - 2), Tensor(labels)


def run(seed: int) -> tuple[bool, Figure]:
    train, test = map(zeros_and_ones, split_digits())
    torch.manual_seed(seed)
    neuron = nn.Linear(2, 1)
    before = yes_or_no_accuracy(neuron, *test)
    losses = train_yes_or_no(neuron, optim.SGD(neuron.parameters(), lr=0.5), *train, steps=200)
    after = yes_or_no_accuracy(neuron, *test)
    print(f"Right on {len(test[1])} held-out images: {before:.1%} at first, {after:.1%} now")
    print(f"Training loss: {losses[0]:.3f} at first, {losses[-1]:.3f} now")

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    decision, curve = figure.subplots(1, 2)
    draw_decision(decision, neuron, *train, size=22)
    decision.set(xlabel="ink in the middle (scaled)", ylabel="ink at the sides (scaled)")
    decision.legend(title="digit")
    curve.plot(losses)
    curve.set(xlabel="step", ylabel="training loss", ylim=0)
    return after >= TARGET and losses[-1] <= TARGET_LOSS, figure


if __name__ == "__main__":
    chosen = options("perceptron", __doc__).parse_args()
    with backend(chosen):
        met, figure = run(chosen.seed)
    finish(
        figure, chosen.plot, met, f"at least {TARGET:.0%} right, with a loss under {TARGET_LOSS}"
    )
