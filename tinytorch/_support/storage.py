"""Nested dicts and lists of tensors as a safetensors file, which holds no code.

Each tensor is stored under its dotted path, so a saved state dict is an ordinary safetensors file.
The nesting and the plain values are JSON in the file's metadata.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from tinytorch._support.arguments import as_dtype
from tinytorch._support.module import dotted
from tinytorch.core.tensor import Array, Tensor

FILE_FORMAT = 1
MAX_DEPTH = 100


def to_bytes(value: Any) -> bytes:
    arrays: dict[str, Array] = {}

    def described(item: Any, path: str, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(f"cannot save something that is nested over {MAX_DEPTH} levels deep")
        if isinstance(item, Tensor | np.ndarray):
            as_dtype(item.dtype)
            name = path or "tensor"
            while name in arrays or name == "__metadata__":
                name += "'"
            arrays[name] = np.asarray(item, order="C")
            return {"tensor" if isinstance(item, Tensor) else "array": name}
        if isinstance(item, Mapping) and all(isinstance(key, str | int) for key in item):
            return {
                "dict": [
                    [k, described(v, dotted(path, str(k)), depth + 1)] for k, v in item.items()
                ]
            }
        if isinstance(item, list | tuple):
            parts = [described(v, dotted(path, str(k)), depth + 1) for k, v in enumerate(item)]
            return {"list" if isinstance(item, list) else "tuple": parts}
        item = item.item() if isinstance(item, np.generic) else item
        if item is None or isinstance(item, bool | int | float | str):
            return item
        raise TypeError(
            f"cannot save the {type(item).__name__}{f' at {path}' if path else ''}: save tensors, "
            "numbers and text, in dicts and lists. For a model, save model.state_dict()"
        )

    layout = {"format": FILE_FORMAT, "value": described(value, "", 0)}
    return save(arrays, {"tinytorch": json.dumps(layout)})


def read_file(path: Path) -> Any:
    """What was saved; or, from another program's safetensors file, a dict of its tensors."""
    with path.open("rb"):  # raises Python's own errors, which name the path
        pass
    try:
        with safe_open(path, framework="numpy") as file:
            metadata, names = file.metadata() or {}, file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        for array in arrays.values():
            as_dtype(array.dtype)
        if "tinytorch" not in metadata:
            return {name: Tensor.wrap(array) for name, array in arrays.items()}
        layout = json.loads(metadata["tinytorch"])
        if layout["format"] <= FILE_FORMAT:
            return _rebuilt(layout["value"], arrays)
    except (SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(
            f"{path} cannot be read: it is cut short, damaged, or not a safetensors file ({error})"
        ) from None
    raise ValueError(f"{path} has format {layout['format']}, and needs a newer tinytorch")


def _rebuilt(item: Any, arrays: dict[str, Array]) -> Any:
    if not isinstance(item, dict):
        return item
    ((kind, content),) = item.items()
    if kind in ("tensor", "array"):
        return Tensor.wrap(arrays[content]) if kind == "tensor" else arrays[content]
    if kind == "dict":
        return {key: _rebuilt(value, arrays) for key, value in content}
    return {"list": list, "tuple": tuple}[kind](_rebuilt(part, arrays) for part in content)
