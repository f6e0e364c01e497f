"""CIFAR-10's Python version, whose files are pickles. They are read with none of their code run."""

import pickle
import tarfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from tinytorch._support.base.arrays import Array

FOLDER, ARCHIVE = "cifar-10-batches-py", "cifar-10-python.tar.gz"


class _Parts:
    """Stands for what a pickle would call to make an array, and only keeps the arguments."""

    def __init__(self, *arguments: Any) -> None:
        self.parts = arguments

    def __setstate__(self, state: Any) -> None:
        self.parts = state


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, encoding: text.encode("latin1")
        if module.startswith("numpy") and name in (
            "_reconstruct",
            "_frombuffer",
            "ndarray",
            "dtype",
        ):
            return _Parts
        raise ValueError(f"it asks to run {module}.{name}")


def _batch(file: IO[bytes], place: str) -> tuple[Array, Array]:
    try:
        stored = _Reader(file, encoding="bytes").load()
        fields = {key.decode() if isinstance(key, bytes) else key: x for key, x in stored.items()}
        parts, labels = fields["data"].parts, np.array(fields["labels"], np.int64)
        (pixels,) = (part for part in parts if isinstance(part, bytes | bytearray))
        is_by_column = any(part is True or part == "F" for part in parts)
        rows = np.frombuffer(pixels, np.uint8).reshape(
            len(labels), 3072, order="F" if is_by_column else "C"
        )
    except (
        pickle.PickleError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise ValueError(f"{place} is damaged, or is not a CIFAR-10 batch: {error}") from None
    return rows.reshape(-1, 3, 32, 32), labels


def cifar10_batches(root: Path, train: bool) -> tuple[Array, Array] | None:
    """Images (N, 3, 32, 32) and labels, if that version is in `root`, unpacked or not."""
    names = [f"data_batch_{number}" for number in range(1, 6)] if train else ["test_batch"]
    found = {}
    if all((root / FOLDER / name).is_file() for name in names):
        for name in names:
            with (root / FOLDER / name).open("rb") as file:
                found[name] = _batch(file, file.name)
    elif (root / ARCHIVE).is_file():
        try:
            with tarfile.open(root / ARCHIVE) as archive:
                for member in archive:
                    if (name := Path(member.name).name) in names and (
                        inner := archive.extractfile(member)
                    ):
                        found[name] = _batch(inner, f"{name} in {root / ARCHIVE}")
        except (tarfile.TarError, EOFError) as error:
            raise ValueError(
                f"{root / ARCHIVE} is damaged or cut short: delete it ({error})"
            ) from None
    if len(found) < len(names):
        return None
    images, labels = zip(*(found[name] for name in names))
    return np.concatenate(images), np.concatenate(labels)
