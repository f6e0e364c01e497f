"""Exclusive or is 1 when its two inputs differ. No straight line separates its 1s from its 0s.

Minsky and Papert's book of 1969 made such limits of one layer famous. In 1986 Rumelhart, Hinton
and Williams showed a hidden layer learning it by backpropagation.
"""

from helpers.common import backend, finish, options
from helpers.yes_or_no import draw_decision, train_yes_or_no, yes_or_no_accuracy
from matplotlib.figure import Figure

import tinytorch as torch
from tinytorch import Tensor, nn, optim

# Random weights sometimes get all four right, but only training makes the network sure.
TARGET_LOSS = 0.05


def run(seed: int) -> tuple[bool, Figure]:
    points, answers = Tensor([[0, 0], [0, 1], [1, 0], [1, 1]]), Tensor([0, 1, 1, 0])
    torch.manual_seed(seed)
    models: dict[str, nn.Module] = {
        "One layer": nn.Linear(2, 1),
        "Two layers": nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1)),
    }
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    *decisions, curves = figure.subplots(1, 3)
    results = []
    for axes, (name, model) in zip(decisions, models.items()):
        optimizer = optim.Adam(model.parameters(), lr=0.05)
        losses = train_yes_or_no(model, optimizer, points, answers, steps=200)
        right = round(4 * yes_or_no_accuracy(model, points, answers))
        results.append((right, losses[-1]))
        print(f"{name}: {right} of 4 right, with a loss of {losses[-1]:.3f}")
        draw_decision(axes, model, points, answers, size=160)
        axes.set(title=f"{name}: {right} of 4", xlabel="first input", ylabel="second input")
        axes.set(xticks=[0, 1], yticks=[0, 1])
        curves.plot(losses, label=name)
    decisions[0].legend(title="answer", loc="center", markerscale=0.7)
    curves.set(xlabel="step", ylabel="loss", ylim=0)
    curves.legend()
    (one_right, _), (two_right, two_loss) = results
    return one_right < 4 and two_right == 4 and two_loss <= TARGET_LOSS, figure


if __name__ == "__main__":
    chosen = options("xor", __doc__).parse_args()
    with backend(chosen):
        met, figure = run(chosen.seed)
    target = f"one layer fails, and two get all 4 with a loss under {TARGET_LOSS}"
    finish(figure, chosen.plot, met, target)
