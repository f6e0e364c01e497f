"""ResNet-18, with its published weights, says what is in a photo. It runs on your convolution.

The weights are timm/resnet18.a1_in1k, a download of 47 MB. They know ImageNet's 1,000 classes:
mostly animals, food, vehicles and household things, and no people.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from helpers.common import OR_YOUR_CODE, backend, finish, options, printable, refuse
from helpers.photos import central_square, read_photo
from matplotlib.figure import Figure

import tinytorch as torch
from tinytorch import Tensor, nn
from tinytorch._support.pretrained import hub

NAME, REVISION = "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"
TOLERANCE = 1e-3
# How the photos that it learned from were prepared, as its config.json says
SIZE, CROP, MEAN, STD = 224, 0.95, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HELPERS = Path(__file__).parent / "helpers"
PORTRAIT = Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")
ADVICE = f"--data takes a folder with the model.safetensors of {NAME}; or tiny, with no download."


class Block(nn.Module):
    """Two convolutions, whose result is added to their input. That shortcut gives the gradient a
    direct way back, which is what lets so many layers train."""

    def __init__(self, before: int, after: int, stride: int) -> None:
        self.conv1 = nn.Conv2d(before, after, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(after)
        self.conv2 = nn.Conv2d(after, after, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(after)
        self.downsample = nn.Sequential()
        if stride > 1:  # the shortcut has to change shape too
            self.downsample.append(nn.Conv2d(before, after, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(after))

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (self.downsample(x) + change).relu()


class ResNet18(nn.Module):
    """Images (N, 3, H, W) -> logits (N, 1000). The attributes have the published weights' names."""

    def __init__(self, width: int = 64) -> None:
        self.conv1 = nn.Conv2d(3, width, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        self.layer1 = nn.Sequential(Block(width, width, 1), Block(width, width, 1))
        self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(n, 2 * n, 2), Block(2 * n, 2 * n, 1))
            for n in (width, 2 * width, 4 * width)
        )
        self.fc = nn.Linear(8 * width, 1000)

    def features(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.bn1(self.conv1(x)).relu())
        return self.layer4(self.layer3(self.layer2(self.layer1(x))))

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.features(x).mean((2, 3)))


def tiny_model() -> ResNet18:
    """A narrow one with fixed random weights. It knows nothing, but it needs all the same code."""
    model = ResNet18(width=4).eval()
    draws = np.random.RandomState(0)  # NumPy promises that these numbers will never change
    for name, value in sorted(model.state_dict().items()):
        if value.ndim > 1:
            value.copy_(Tensor(draws.normal(0, value[0].numel() ** -0.5, value.shape)))
        elif value.ndim:
            low, high = (-0.5, 0.5) if name.endswith(("bias", "mean")) else (0.5, 1.5)
            value.copy_(Tensor(draws.uniform(low, high, value.shape)))
    return model


def load(folder: str | None) -> tuple[ResNet18, str]:
    """The model, and the checksum of its file."""
    if folder is not None and not Path(folder).expanduser().is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    found = hub.model_folder(folder or NAME, hub.WEIGHTS, revision=REVISION)
    model, weights = ResNet18().eval(), hub.read_weights(found)
    if differences := sorted(weights.keys() ^ model.state_dict().keys()):
        raise ValueError(f"{found} holds no ResNet-18: only one of the two has {differences[0]}")
    model.load_state_dict(weights)
    return model, hub.sha256_of(found / hub.weight_files(found)[0])


def as_input(pixels: Any) -> Tensor:
    """Bytes (H, W, 3) -> a batch of one, with each colour standardized."""
    return Tensor(((pixels / 255 - MEAN) / STD).transpose(2, 0, 1)[None].copy())


def test_card() -> Any:
    """A picture whose bytes are the same everywhere, which those of a decoded JPEG are not."""
    y, x, colour = np.indices((SIZE, SIZE, 3))
    return ((x * x + (colour + 1) * y * y) // 64 + 80 * colour + 60 * (x // 32 % 2)) % 256


@torch.no_grad()
def agrees(model: ResNet18, record: dict[str, Any]) -> bool:
    """Whether its logits for the test card are the ones that PyTorch computed."""
    error = float(np.abs(model(as_input(test_card()))[0].numpy() - record["logits"]).max())
    print(f"Against PyTorch, on a test card: {len(record['logits']):,} logits within {error:.1e}")
    return error <= TOLERANCE


def draw(pixels: Any, evidence: Any, names: Sequence[str], chances: Any) -> Figure:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    seen, where, bars = figure.subplots(1, 3)
    seen.imshow(pixels)
    where.imshow(pixels.mean(axis=2), cmap="gray")
    look: dict[str, Any] = {"cmap": "inferno", "alpha": 0.6, "interpolation": "bilinear"}
    where.imshow(evidence, extent=seen.images[0].get_extent(), **look)
    seen.set(title="what the network is given", xticks=[], yticks=[])
    where.set(title=f"where it sees: {names[0]}", xticks=[], yticks=[])
    bars.barh(range(len(names)), 100 * chances, tick_label=names)
    bars.set(xlabel="% sure", xlim=(0, 100), ylim=(len(names) - 0.5, -0.5))
    return figure


@torch.no_grad()
def classify(model: ResNet18, pixels: Any) -> Figure:
    # ImageNet's names for its classes. The README says where the list is from.
    classes = (HELPERS / "imagenet_classes.txt").read_text(encoding="utf-8").splitlines()
    # The last layer is linear, so it can come before the mean, and give logits for each place.
    evidence = model.fc(model.features(as_input(pixels))[0].permute(1, 2, 0))
    chances, best = evidence.mean((0, 1)).softmax(0).topk(5)
    names = [classes[number] for number in best.tolist()]
    print("", *(f"{p:7.1%}  {name}" for p, name in zip(chances.tolist(), names)), "", sep="\n")
    return draw(pixels, evidence[:, :, best[0]].numpy(), names, chances.numpy())


def run(model: ResNet18, checksum: str, pixels: Any) -> tuple[bool, Figure]:
    records = hub.read_json(HELPERS / "resnet_expected.json")
    if checksum == records[NAME]["weights_sha256"]:
        met = agrees(model, records[NAME])
    else:
        print("These are not the published weights, so your code is checked on the tiny model.")
        met = agrees(tiny_model(), records["tiny"])
    return met, classify(model, pixels)


if __name__ == "__main__":
    parser = options("resnet", __doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="a JPEG, PNG or WebP of your own")
    parser.add_argument("--data", metavar="FOLDER", help=ADVICE)
    chosen = parser.parse_args()
    if chosen.photo is None:
        print("This is a portrait of Grace Hopper. For your own: tito milestone run resnet FILE")
    try:
        pixels = central_square(read_photo((chosen.photo or PORTRAIT).expanduser()), SIZE, CROP)
    except ValueError as error:
        refuse(printable(str(error)), "Give a JPEG or a PNG. Any photo program can export one.")
    if chosen.photo and chosen.plot.exists() and chosen.plot.samefile(chosen.photo.expanduser()):
        refuse(f"the plot would replace the photo, {chosen.plot}", "Choose another with --plot.")
    try:
        if chosen.data == "tiny" and not Path("tiny").is_dir():
            print("The tiny model has random weights, so its answers mean nothing.")
            model, checksum = tiny_model(), ""
        else:
            print(f"Loading {chosen.data or NAME}")
            model, checksum = load(None if chosen.data == NAME else chosen.data)
    except (OSError, ValueError, ImportError) as error:
        refuse(str(error), f"{ADVICE} {OR_YOUR_CODE}")
    print(f"{sum(parameter.numel() for parameter in model.parameters()):,} parameters")
    with backend(chosen):
        met, figure = run(model, checksum, pixels)
    finish(figure, chosen.plot, met, f"PyTorch's logits, within {TOLERANCE}")
