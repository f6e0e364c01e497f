"""Saving files that belong together, such as weights and their settings."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from safetensors.numpy import save

from tinytorch._support.base.arrays import Array


@contextmanager
def staged(folder: Path, last: str = "") -> Iterator[Path]:
    """An empty folder to write in. Its files move to `folder` once all of them are whole.

    `last` is one that a reader cannot do without. It is never left beside another save's files.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".", folder) as name:
        yield (stage := Path(name))
        files = [path.relative_to(stage) for path in stage.rglob("*") if path.is_file()]
        for file in files:
            with (stage / file).open("r+b") as opened:
                os.fsync(opened.fileno())
        if (old := folder / last).is_file() and old.read_bytes() != (stage / last).read_bytes():
            old.unlink()
        for file in sorted(files, key=lambda file: file == Path(last)):
            (folder / file).parent.mkdir(exist_ok=True)
            (stage / file).replace(folder / file)


def write_weights(path: Path, weights: Mapping[str, Array], **notes: str) -> None:
    contiguous = {name: np.ascontiguousarray(x) for name, x in weights.items()}
    path.write_bytes(save(contiguous, {"format": "pt", **notes}))


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", "utf-8")
