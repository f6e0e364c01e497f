"""Images for a milestone, in the layout of MNIST or of CIFAR-10."""

import re
from pathlib import Path

import numpy as np

from helpers.downloads import locate
from tinytorch._support.datasets import Examples
from tinytorch.data.loader import read_cifar10, read_idx

MAX_CLASSES = 10_000
ADVICE = (
    "Give --data one of fashion-mnist, mnist and cifar-10 to download it; or a folder with MNIST's "
    "four IDX files, packed or not, or with CIFAR-10's .bin files."
)


def read_images(name_or_path: str) -> tuple[Examples, Examples]:
    """The training and the test examples: (N, H, W) if they are grey, and else (N, 3, H, W)."""
    folder = locate(name_or_path, "fashion-mnist", "mnist", "cifar-10")
    if not any([*folder.glob("*_batch*.bin"), *folder.glob("cifar-10-batches-bin")]):
        return read_idx_folder(folder)
    train, test = read_cifar10(folder), read_cifar10(folder, train=False)
    return (train[0] / np.float32(255), train[1]), (test[0] / np.float32(255), test[1])


def read_idx_folder(folder: Path) -> tuple[Examples, Examples]:
    """The training and the test examples, with pixels scaled to at most 1."""
    train, test = _examples(folder.expanduser(), "train"), _examples(folder.expanduser(), "t10k")
    if train[0].shape[1:] != test[0].shape[1:]:
        shapes = f"{train[0].shape[1:]} and {test[0].shape[1:]}"
        raise ValueError(f"the training and the test images in {folder} have shapes {shapes}")
    brightest = np.float32(np.abs(train[0]).max() or 1)
    return (train[0] / brightest, train[1]), (test[0] / brightest, test[1])


def _examples(folder: Path, part: str) -> Examples:
    images, labels = (read_idx(_find(folder, part, kind)) for kind in ("images", "labels"))
    if images.ndim != 3 or not images.size or labels.shape != images.shape[:1]:
        raise ValueError(
            f"the {part} files in {folder} hold shapes {images.shape} and {labels.shape}, "
            "but should be (N, height, width) and (N,)"
        )
    if not np.isin(labels, range(MAX_CLASSES)).all() or not np.isfinite(images).all():
        raise ValueError(
            f"the {part} files in {folder} need finite pixels, "
            f"and labels from 0 to {MAX_CLASSES - 1}"
        )
    return images.astype(np.float32), labels.astype(np.int64)


def _find(folder: Path, part: str, kind: str) -> Path:
    """Copies of MNIST differ in whether a dash or a dot comes before `idx`, and in `.gz`."""
    pattern = re.compile(rf"{part}[-_.]{kind}[-_.]idx\d[-_.]ubyte(\.gz)?", re.IGNORECASE)
    for path in sorted(folder.iterdir()):
        if pattern.fullmatch(path.name) and path.is_file():
            return path
    example = f"{part}-{kind}-idx{3 if kind == 'images' else 1}-ubyte.gz"
    raise ValueError(f"{folder} has no file of {part} {kind}, such as {example}")
