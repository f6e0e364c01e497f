"""Your SimpleCNN learns to recognise pictures, as LeNet-5 read cheques in 1998.

By default it uses the 1,797 digits that come with the course (E. Alpaydin and C. Kaynak, UCI
Machine Learning Repository, CC BY 4.0).
"""

from itertools import chain, repeat

import numpy as np
from common import finish, options, positive, refuse
from image_data import ADVICE, read_images
from matplotlib.figure import Figure
from training_loop import draw_losses, train

import tinytorch as torch
from tinytorch import Tensor, nn, optim
from tinytorch._support.datasets import Examples, split_digits
from tinytorch.core.spatial import SimpleCNN
from tinytorch.core.training import CosineSchedule
from tinytorch.utils.data import DataLoader, TensorDataset

EMBEDDED_TARGET, GREY_TARGET = 0.97, 0.90
SHOWN = 10


def target_for(data: tuple[Examples, Examples] | None) -> float | None:
    """Colour photographs have none, because the reference has not been measured on any."""
    return EMBEDDED_TARGET if data is None else GREY_TARGET if data[0][0].ndim == 3 else None


def run(
    seed: int, data: tuple[Examples, Examples] | None = None, epochs: int | None = None
) -> tuple[bool, Figure]:
    (images, labels), (test_images, test_labels) = (
        (x[:, None] if x.ndim == 3 else x, y) for x, y in data or split_digits()
    )
    epochs = epochs or (8 if len(labels) < 10_000 else 3)
    torch.manual_seed(seed)
    model = SimpleCNN(int(max(labels.max(), test_labels.max())) + 1, images.shape[1])
    loader = DataLoader(TensorDataset(images, labels), 64, shuffle=True)
    steps = epochs * len(loader)
    schedule = CosineSchedule(0.003, 0, steps, warmup=steps // 10)
    print(f"Training on {len(labels):,} images for {epochs} epochs, which is {steps:,} steps")
    batches = chain.from_iterable(repeat(loader))
    losses = train(model, optim.AdamW(model.parameters()), nn.CrossEntropyLoss(), batches, schedule)

    model.eval()
    with torch.no_grad():
        guesses = torch.cat([model(part).argmax(1) for part in Tensor(test_images).split(128)]).data
        maps = model.features[:3](Tensor(test_images[:1]))[0].data
    accuracy = float(np.mean(guesses == test_labels))
    print(f"Right on {len(guesses):,} held-out images: {accuracy:.1%}")

    figure = Figure(figsize=(9, 5.6), layout="constrained")
    rows = figure.add_gridspec(3, 1, height_ratios=[2.4, 1, 1])
    top, middle, bottom = (figure.add_subfigure(rows[n]) for n in range(3))
    loss_axes, class_axes, image_axes = top.subplots(1, 3, width_ratios=[2, 2, 1])
    draw_losses(loss_axes, losses)
    classes = np.unique(test_labels)
    class_axes.bar(classes, [np.mean(guesses[test_labels == c] == c) for c in classes], color="C1")
    class_axes.set(xlabel="class", ylabel="held-out accuracy", ylim=(0, 1), xticks=classes[:20])
    picture = np.moveaxis(test_images[0], 0, -1)
    image_axes.imshow(picture if picture.shape[-1] == 3 else picture[..., 0], cmap="gray_r")
    image_axes.set(title="a held-out image", xticks=[], yticks=[])
    middle.suptitle("learned filters, on the first channel: red is above zero", fontsize=10)
    bottom.suptitle("what each finds in that image", fontsize=10)
    filters = model.features[0].weight.data[:SHOWN, 0]
    for number, (weights, found) in enumerate(zip(filters, maps), start=1):
        limit = np.abs(weights).max()
        above, below = (
            p.add_subplot(1, SHOWN, number, xticks=[], yticks=[]) for p in (middle, bottom)
        )
        above.imshow(weights, cmap="RdBu_r", vmin=-limit, vmax=limit)
        below.imshow(found, cmap="gray_r")
    return accuracy >= (target_for(data) or 0), figure


if __name__ == "__main__":
    parser = options("cnn", __doc__)
    parser.add_argument("--data", metavar="NAME_OR_PATH", help=ADVICE)
    parser.add_argument(
        "--epochs", type=positive, help="by default 8, or 3 for 10,000 images or more"
    )
    chosen = parser.parse_args()
    try:
        data = None if chosen.data is None else read_images(chosen.data)
        if data and min(data[0][0].shape[-2:]) < 4:
            raise ValueError(f"SimpleCNN needs 4 x 4 pixels or more, not {data[0][0].shape[-2:]}")
    except (OSError, ValueError) as error:
        refuse(str(error), ADVICE)
    met, figure = run(chosen.seed, data, chosen.epochs)
    target = target_for(data)
    caveat = "the target is for MNIST and Fashion-MNIST. If this is one of them, " if data else ""
    wording = f"at least {target:.0%} right on the held-out images" if target else None
    finish(figure, chosen.plot, met, wording, caveat)
