"""Nested dicts and lists of tensors as a safetensors file, which holds no code.

Each tensor is stored under its dotted path, so a saved state dict is an ordinary safetensors file.
The rest is JSON in the file's metadata: the nesting, the plain values, the checksums, and which
tensors are parameters or require a gradient.
"""

import hashlib
import io
import json
import os
import shutil
import tempfile
import zlib
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from tinytorch._support.base.arguments import as_dtype
from tinytorch._support.base.devices import require_cpu
from tinytorch._support.nn.module import dotted
from tinytorch._support.nn.weight_masks import as_stored
from tinytorch.core.layers import Parameter
from tinytorch.core.tensor import Array, Tensor

FILE_FORMAT = 2  # written only where there is a namespace, which format 1 lacks
MAX_DEPTH = 100
READABLE = {"BOOL", "U8", "I8", "I16", "I32", "I64", "BF16", "F16", "F32", "F64"}


def to_bytes(value: Any) -> bytes:
    """The bytes of the file that `save` would write for this value."""
    arrays: dict[str, Array] = {}
    learned: dict[str, dict[str, bool]] = {}
    version = 1

    def described(item: Any, path: str, depth: int) -> Any:
        nonlocal version
        if depth > MAX_DEPTH:
            raise ValueError(f"cannot save something that is nested over {MAX_DEPTH} levels deep")
        if isinstance(item, Tensor | np.ndarray):
            as_dtype(item.dtype)
            name = path or "tensor"
            while name in arrays or name == "__metadata__":
                name += "'"
            arrays[name] = as_stored(item)
            if isinstance(item, Tensor) and (item._is_parameter or item.requires_grad):
                learned[name] = {"parameter": item._is_parameter, "grad": item.requires_grad}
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
        is_settings = isinstance(item, Namespace | SimpleNamespace) or is_dataclass(item)
        if is_settings and hasattr(item, "__dict__") and not callable(item):
            version = FILE_FORMAT
            return {"namespace": described(vars(item), path, depth + 1)}
        item = item.item() if isinstance(item, np.generic) else item
        if item is None or isinstance(item, bool | int | float | str):
            return item
        raise TypeError(
            f"cannot save the {type(item).__name__}{f' at {path}' if path else ''}: save tensors, "
            "numbers and text, in dicts and lists. For a model, save model.state_dict()"
        )

    nesting = described(value, "", 0)
    checksums = {"value": _crc(nesting), "tensors": _checksums(arrays)}
    # One key, since the library writes several in an order that changes from run to run.
    layout = {"format": version, "value": nesting, "crc32": checksums}
    if learned:  # beside the nesting, so that an older release reads plain tensors, as it did
        layout["learned"], checksums["learned"] = learned, _crc(learned)
    return save(arrays, {"tinytorch": json.dumps(layout)})


def _crc(plain: Any) -> int:
    return zlib.crc32(json.dumps(plain).encode())


def _checksums(arrays: dict[str, Array]) -> dict[str, int]:
    return {
        name: zlib.crc32(x.reshape(-1).view(np.uint8).data, _crc([x.dtype.name, x.shape]))
        for name, x in arrays.items()
    }


def how_to_open(path: Path | str) -> str:
    return f"To open it anyway, use tinytorch.load({str(path)!r}, verify=False)"


def read_any(source: str | os.PathLike[str] | IO[bytes], map_location: Any, verify: bool) -> Any:
    """From a path or an open file, in our format or in PyTorch's. Every tensor is on the CPU."""
    if not callable(map_location):
        places = map_location.values() if isinstance(map_location, Mapping) else [map_location]
        for place in places:
            require_cpu(place)
    if isinstance(source, str | os.PathLike):
        return _read_either(Path(source), Path(source), verify)
    if isinstance(source, io.TextIOBase):
        raise TypeError("load reads bytes: open the file with the mode 'rb'")
    with tempfile.TemporaryDirectory() as folder:  # since safetensors opens only paths
        with Path(folder, "copy").open("wb") as copy:
            shutil.copyfileobj(source, copy)
        if not os.path.getsize(copy.name):
            raise EOFError("there is nothing left to read in this file: call its seek(0) first")
        return _read_either(Path(copy.name), getattr(source, "name", "the file"), verify)


def _read_either(location: Path, name: Path | str, verify: bool) -> Any:
    from tinytorch._support.training import pytorch_files

    with location.open("rb") as file:
        if pytorch_files.is_pytorchs(file.read(32)):
            return pytorch_files.read_pytorch(file, name)
    return read_file(location, verify, name)


def read_file(location: Path, verify: bool = True, shown_as: Path | str | None = None) -> Any:
    """What was saved; or, from another program's safetensors file, a dict of its tensors."""
    path = shown_as or location
    with location.open("rb"):  # raises Python's own errors, which name the path
        pass
    with _reading(path), safe_open(location, framework="numpy") as file:
        metadata, names = file.metadata() or {}, file.keys()
        dtypes = {name: file.get_slice(name).get_dtype() for name in names}
        if "BF16" in dtypes.values():  # only then, since it takes most of a second to import
            import ml_dtypes  # noqa: F401  (which is what lets safetensors read that dtype)
        arrays = {name: file.get_tensor(name) for name in names if dtypes[name] in READABLE}
        layout = json.loads(metadata["tinytorch"]) if "tinytorch" in metadata else None
        is_newer = layout is not None and layout["format"] > FILE_FORMAT
    if layout and is_newer:
        raise ValueError(f"{path} has format {layout['format']}, and needs a newer tinytorch")
    for name in names:
        if name not in arrays:
            raise ValueError(
                f"in {path}, {name} has the dtype {dtypes[name]}, which a tensor cannot hold. "
                "Convert it to float32 or int64 with the program that wrote it"
            )
    if layout and verify:
        _require_intact(path, layout, arrays)
    if layout is None:
        return {name: Tensor.wrap(array) for name, array in arrays.items()}
    with _reading(path):
        return _rebuilt(layout["value"], arrays, layout.get("learned", {}))


def fingerprint(path: Path) -> str | None:
    """What tells one of our files from any other, read from its header alone."""
    try:
        with safe_open(path, framework="numpy") as file:
            header = (file.metadata() or {}).get("tinytorch")
    except SafetensorError:
        return None
    return header and hashlib.sha256(header.encode()).hexdigest()


@contextmanager
def _reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as e:
        raise ValueError(
            f"{path} cannot be read: it is cut short, damaged, or not a safetensors file ({e})"
        ) from None


def _require_intact(path: Path | str, layout: dict[str, Any], arrays: dict[str, Array]) -> None:
    if layout.keys() == {"format", "value"}:  # the first release wrote no checksums
        return
    with _reading(path):
        stored, found = layout.get("crc32", {}), _checksums(arrays)
        expected = stored.get("tensors", {})
        faults = [name for name in expected | found if expected.get(name) != found.get(name)]
        parts = [part for part in ("value", "learned") if part in layout or part in stored]
        faults += ["the header"] * any(stored.get(part) != _crc(layout.get(part)) for part in parts)
    if faults:
        more = f" and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise ValueError(
            f"{path} is damaged: the checksum is wrong for {', '.join(faults[:3])}{more}. "
            f"{how_to_open(path)}. Saving what that returns makes a copy that opens as usual"
        )


def _rebuilt(item: Any, arrays: dict[str, Array], learned: dict[str, Any]) -> Any:
    if not isinstance(item, dict):
        return item
    ((kind, content),) = item.items()
    if kind == "array":
        return arrays[content]
    if kind == "tensor":
        tensor, was = Tensor.wrap(arrays[content]), learned.get(content, {})
        make = Parameter if was.get("parameter") else Tensor.requires_grad_
        return make(tensor, was.get("grad", False))
    if kind == "namespace":
        return Namespace(**_rebuilt(content, arrays, learned))
    if kind == "dict":
        return {key: _rebuilt(value, arrays, learned) for key, value in content}
    return {"list": list, "tuple": tuple}[kind](_rebuilt(part, arrays, learned) for part in content)
