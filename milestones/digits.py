"""A network learns to read handwritten digits, as one read postal codes for LeCun in 1989.

His was convolutional, and this one is an MLP. By default it uses the 1,797 digits that come with
the course (E. Alpaydin and C. Kaynak, UCI Machine Learning Repository, CC BY 4.0).
"""

import math

import numpy as np
from helpers.common import backend, finish, options, refuse
from helpers.downloads import locate
from helpers.image_data import read_idx_folder
from matplotlib.figure import Figure

import tinytorch as torch
from tinytorch import Tensor, nn, optim
from tinytorch._support.datasets import Examples, split_digits
from tinytorch.core.training import CosineSchedule, Trainer
from tinytorch.utils.data import DataLoader, TensorDataset

TARGET = 0.95


def run(seed: int, data: tuple[Examples, Examples] | None = None) -> tuple[bool, Figure]:
    train, test = data or split_digits()
    batch_size, epochs = (32, 30) if len(train[1]) < 10_000 else (128, 10)
    classes = int(max(train[1].max(), test[1].max())) + 1
    torch.manual_seed(seed)
    model = nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(train[0].shape[1:]), 128),
        nn.ReLU(),
        nn.Dropout(0.1),
        nn.Linear(128, classes),
    )
    schedule = CosineSchedule(0.01, 0.0001, epochs, warmup=2)
    trainer = Trainer(model, optim.AdamW(model.parameters()), nn.CrossEntropyLoss(), schedule)
    batches = DataLoader(TensorDataset(*train), batch_size, shuffle=True)
    history = trainer.fit(batches, epochs, DataLoader(TensorDataset(*test), 1024))

    # Counted here, so that the verdict does not rest on the Trainer's own arithmetic.
    with torch.no_grad():
        guesses = model.eval()(Tensor(test[0])).numpy().argmax(axis=1)
    wrong = np.flatnonzero(guesses != test[1])
    accuracy = 1 - len(wrong) / len(guesses)
    print(f"Trained on {len(train[1]):,} images for {epochs} epochs")
    print(f"Right on {len(guesses):,} held-out images: {accuracy:.1%} ({len(wrong)} mistakes)")

    figure = Figure(figsize=(9, 4.8), layout="constrained")
    rows = figure.add_gridspec(2, 1, height_ratios=[2.2, 1])
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    loss_axes, accuracy_axes = top.subplots(1, 2)
    loss_axes.plot(history["eval_epochs"], history["train_loss"], label="training")
    loss_axes.plot(history["eval_epochs"], history["eval_loss"], label="held out")
    loss_axes.set(xlabel="epoch", ylabel="loss", ylim=0)
    loss_axes.legend()
    accuracy_axes.plot(history["eval_epochs"], history["eval_accuracy"], color="C1")
    accuracy_axes.axhline(TARGET, color="gray", linestyle=":", label="target")
    accuracy_axes.set(xlabel="epoch", ylabel="held-out accuracy")
    accuracy_axes.legend(loc="lower right")
    bottom.suptitle(f"mistakes ({min(len(wrong), 10)} of {len(wrong)} shown)", fontsize=10)
    for number, index in enumerate(wrong[:10], start=1):
        axes = bottom.add_subplot(1, min(len(wrong), 10), number, xticks=[], yticks=[])
        axes.imshow(test[0][index], cmap="gray_r")
        axes.set_title(f"{test[1][index]}, read {guesses[index]}", fontsize=9)
    return accuracy >= TARGET, figure


if __name__ == "__main__":
    parser = options("digits", __doc__)
    parser.add_argument("--data", metavar="NAME_OR_PATH", help="mnist, or a folder of IDX files")
    chosen = parser.parse_args()
    try:
        data = read_idx_folder(locate(chosen.data, "mnist")) if chosen.data else None
    except (OSError, ValueError) as error:
        refuse(
            str(error), "Give --data `mnist`, or a folder with its four IDX files, packed or not."
        )
    with backend(chosen):
        met, figure = run(chosen.seed, data)
    caveat = "other images may be too hard for this network. If these are digits, " if data else ""
    finish(figure, chosen.plot, met, f"at least {TARGET:.0%} right on the held-out images", caveat)
