"""Your SimpleCNN learns to recognise pictures, as LeNet-5 read cheques in 1998.

By default it uses the 1,797 digits that come with the course (E. Alpaydin and C. Kaynak, UCI
Machine Learning Repository, CC BY 4.0).
"""

import numpy as np
from helpers.common import backend, finish, options
from helpers.image_training import Data, fit, logits_of, new_cnn, parse_with_images
from helpers.training_loop import draw_losses
from matplotlib.figure import Figure

from tinytorch import Tensor, nn

EMBEDDED_TARGET, GREY_TARGET = 0.97, 0.90
SHOWN = 10


def target_for(data: Data | None) -> float | None:
    """Colour photographs have none, because the reference has not been measured on any."""
    return EMBEDDED_TARGET if data is None else GREY_TARGET if data[0][0].ndim == 3 else None


def run(seed: int, data: Data | None = None, epochs: int | None = None) -> tuple[bool, Figure]:
    model, training, (test_images, test_labels) = new_cnn(seed, data)
    losses = fit(model, training, epochs, nn.CrossEntropyLoss())
    guesses = logits_of(model, test_images).argmax(1)
    maps = model.features[:3](Tensor(test_images[:1]))[0].numpy()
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
    filters = model.features[0].weight.numpy()[:SHOWN, 0]
    for number, (weights, found) in enumerate(zip(filters, maps), start=1):
        limit = np.abs(weights).max()
        above, below = (
            p.add_subplot(1, SHOWN, number, xticks=[], yticks=[]) for p in (middle, bottom)
        )
        above.imshow(weights, cmap="RdBu_r", vmin=-limit, vmax=limit)
        below.imshow(found, cmap="gray_r")
    return accuracy >= (target_for(data) or 0), figure


if __name__ == "__main__":
    chosen, data = parse_with_images(options("cnn", __doc__))
    with backend(chosen):
        met, figure = run(chosen.seed, data, chosen.epochs)
    target = target_for(data)
    caveat = "the target is for MNIST and Fashion-MNIST. If this is one of them, " if data else ""
    wording = f"at least {target:.0%} right on the held-out images" if target else None
    finish(figure, chosen.plot, met, wording, caveat)
