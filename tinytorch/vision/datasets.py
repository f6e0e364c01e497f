"""Data sets of labelled images, in torchvision's folders, read by lesson 08's readers."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tinytorch._support.data import downloads
from tinytorch._support.data.pickled_batches import cifar10_batches
from tinytorch.core.tensor import Tensor
from tinytorch.data.loader import Dataset, read_cifar10, read_idx

Transform = Callable[[Any], Any] | None
IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


class VisionDataset(Dataset):
    """Samples are (`transform` of a Pillow image, `target_transform` of its label)."""

    classes: list[str]
    data: Any
    targets: Any

    def __init__(
        self, root: Any = None, *, transform: Transform = None, target_transform: Transform = None
    ) -> None:
        self.root = root and os.path.expanduser(root)
        self.transform, self.target_transform = transform, target_transform

    def _number_classes(self) -> None:
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}

    def _sample(self, index: int) -> tuple[Any, int]:
        return Image.fromarray(np.asarray(self.data[index])), int(self.targets[index])

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        image, label = self._sample(index)
        return (
            image if self.transform is None else self.transform(image),
            label if self.target_transform is None else self.target_transform(label),
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} samples, transform={self.transform})"


def _absent(what: str, folder: Any) -> RuntimeError:
    return RuntimeError(f"{what} is not in {folder}: pass download=True, or put its files there")


class MNIST(VisionDataset):
    """Handwritten digits of 28 by 28 pixels, from the IDX files in `root/MNIST/raw`."""

    _download = "mnist"
    classes = [
        "0 - zero", "1 - one", "2 - two", "3 - three", "4 - four",
        "5 - five", "6 - six", "7 - seven", "8 - eight", "9 - nine",
    ]  # fmt: skip

    def __init__(
        self,
        root: Any,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train, self.raw_folder = train, os.path.join(self.root, type(self).__name__, "raw")
        part = "train" if train else "t10k"
        files = (
            self._file(f"{part}-images-idx3-ubyte", download),
            self._file(f"{part}-labels-idx1-ubyte", download),
        )
        images, labels = map(read_idx, files)
        if images.ndim != 3 or labels.shape != images.shape[:1]:
            raise ValueError(
                f"{self.raw_folder} has images {images.shape}, but labels {labels.shape}"
            )
        self.data, self.targets = Tensor.wrap(images), Tensor.wrap(labels.astype(np.int64))
        self._number_classes()

    @property
    def train_data(self) -> Tensor:
        """An older name for `data`."""
        return self.data

    @property
    def train_labels(self) -> Tensor:
        """An older name for `targets`."""
        return self.targets

    test_data = train_data
    test_labels = train_labels

    def _file(self, name: str, download: bool) -> Path:
        plain, packed = (Path(self.raw_folder, name + ending) for ending in ("", ".gz"))
        if not (plain.is_file() or packed.is_file()):
            if not download:
                raise _absent(name, self.raw_folder)
            downloads.fetch(downloads.DOWNLOADS[self._download], packed.parent, packed.name)
        return plain if plain.is_file() else packed


class FashionMNIST(MNIST):
    """Zalando's pictures of clothes, in MNIST's form, from `root/FashionMNIST/raw`."""

    _download = "fashion-mnist"
    classes = [
        "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
        "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
    ]  # fmt: skip


class CIFAR10(VisionDataset):
    """Colour photographs of 32 by 32 pixels, from CIFAR-10's Python or binary version in `root`."""

    classes = [
        "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck",
    ]  # fmt: skip

    def __init__(
        self,
        root: Any,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train, folder = train, Path(self.root)
        found = cifar10_batches(folder, train)
        if not found and not _is_unpacked(folder / "cifar-10-batches-bin", train):
            if not download:
                raise _absent("cifar-10-batches-py", folder)
            downloads.fetch(downloads.DOWNLOADS["cifar-10"], folder)
        images, labels = found or read_cifar10(folder, train)
        self.data, self.targets = images.transpose(0, 2, 3, 1).copy(), labels.tolist()
        self._number_classes()


def _is_unpacked(folder: Path, train: bool) -> bool:
    names = [f"data_batch_{number}" for number in range(1, 6)] if train else ["test_batch"]
    return all((folder / f"{name}.bin").is_file() for name in names)


class FakeData(VisionDataset):
    """Random images with random labels, for trying a program. Each index always gives the same."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Transform = None,
        target_transform: Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size, self.num_classes = size, image_size, num_classes
        self.random_offset = random_offset

    def __len__(self) -> int:
        return self.size

    def _sample(self, index: int) -> tuple[Any, int]:
        draws = np.random.default_rng(range(self.size)[index] + self.random_offset)
        channels, *sides = self.image_size
        pixels = draws.integers(
            256, size=(*sides, channels) if channels > 1 else sides, dtype=np.uint8
        )
        return Image.fromarray(pixels), int(draws.integers(self.num_classes))


def default_loader(path: str) -> Image.Image:
    """The image in a file, in red, green and blue."""
    with Image.open(path) as image:
        return image.convert("RGB")


class ImageFolder(VisionDataset):
    """The images under `root`, which has a folder for each class: `root/cat/1.jpg`.

    Hidden files and folders, such as `.ipynb_checkpoints`, are passed over.
    """

    def __init__(
        self,
        root: Any,
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        folders = (each.name for each in Path(self.root).iterdir() if each.is_dir())
        self.loader, self.classes = loader, sorted(name for name in folders if name[0] != ".")
        if not self.classes:
            raise FileNotFoundError(f"{root} has no folders: put each class's images in one")
        self._number_classes()
        is_wanted = is_valid_file or (lambda path: path.lower().endswith(IMG_EXTENSIONS))
        self.samples = self.imgs = list[tuple[str, int]]()
        for name, label in self.class_to_idx.items():
            paths = list(filter(is_wanted, _files_under(os.path.join(self.root, name))))
            if not paths and not allow_empty:
                raise FileNotFoundError(
                    f"{Path(root, name)} has no images: {', '.join(IMG_EXTENSIONS)}"
                )
            self.samples += [(path, label) for path in paths]
        self.targets = [label for _, label in self.samples]

    def __len__(self) -> int:
        return len(self.samples)

    def _sample(self, index: int) -> tuple[Any, int]:
        path, label = self.samples[index]
        return self.loader(path), label


def _files_under(top: str) -> list[str]:
    found = []
    for folder, inner, names in os.walk(top, followlinks=True):
        inner[:] = [name for name in inner if name[0] != "."]
        found += [(folder, name) for name in names if name[0] != "."]
    return [os.path.join(*each) for each in sorted(found)]
