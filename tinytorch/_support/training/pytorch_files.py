"""Reading the files that PyTorch's `save` writes, without running any code from them.

One holds a pickle of the nesting, and apart from it each *storage*: the memory that tensors view.
Since PyTorch 1.6 those are the members of a zip. Before that they followed one another.
"""

import io
import re
import zipfile
import zlib
from collections import Counter, OrderedDict
from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np

from tinytorch._support.base.devices import CPU
from tinytorch._support.base.size import Size
from tinytorch._support.base.type_info import dtype_of
from tinytorch._support.training.pickles import NeedsCode, as_key, as_tuple, unpickle
from tinytorch.core.layers import Parameter
from tinytorch.core.tensor import Array, Tensor

ZIP_START = b"PK\x03\x04"
OLD_START = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
MAX_GROWTH = 100  # PyTorch compresses nothing, but a file may have been zipped again
STORAGES = {
    "Bool": "bool", "Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32",
    "Long": "int64", "Half": "float16", "BFloat16": "bfloat16", "Float": "float32",
    "Double": "float64",
}  # fmt: skip
DAMAGE = (
    ValueError, TypeError, LookupError, AttributeError, ArithmeticError, EOFError, RuntimeError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip


def is_pytorchs(start: bytes) -> bool:
    """From a file's first 32 bytes."""
    return start.startswith(ZIP_START) or (start[:1] == b"\x80" and OLD_START in start)


@dataclass(frozen=True)
class _Storage:
    kind: str
    values: Array

    def fill(self, data: bytes, order: Literal["<", ">"] = "<") -> None:
        if len(data) != self.values.nbytes:
            raise ValueError(f"a storage has {len(data)} bytes, and needs {self.values.nbytes}")
        if self.kind == "bfloat16":  # whose bytes NumPy cannot put in another order
            self.values.view(np.uint16)[:] = np.frombuffer(data, f"{order}u2")
        else:
            dtype = np.dtype("u1" if self.kind == "bool" else self.kind)
            self.values[:] = np.frombuffer(data, dtype.newbyteorder(order))


def _sizes(numbers: Any) -> Size:
    if not all(type(n) is int and 0 <= n < 2**63 for n in as_tuple(numbers)):
        raise ValueError("an offset, size or stride is not a whole number from 0 up")
    return Size(numbers)


def _tensor(
    storage: _Storage,
    offset: int,
    shape: Any,
    strides: Any,
    requires_grad: bool = False,
    *rest: Any,
) -> Tensor:
    if not isinstance(storage, _Storage) or any(rest[1:]):
        raise ValueError("a tensor has no storage, or is stored negated or conjugated")
    values, (offset,), shape, strides = storage.values, *map(_sizes, [(offset,), shape, strides])
    last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if 0 in shape:
        array = np.empty(shape, values.dtype)
    elif last < len(values):
        steps = [step * values.itemsize for step in strides]
        array = np.ndarray(shape, values.dtype, values, offset * values.itemsize, steps)
        # As after `expand`, memory that is repeated cannot be written to.
        array.flags.writeable = all(step or size == 1 for size, step in zip(shape, strides))
    else:
        raise ValueError(f"a tensor reaches element {last} of a storage that has {len(values)}")
    return Tensor.wrap(array).requires_grad_(bool(requires_grad))


def _parameter(tensor: Tensor, requires_grad: bool, *hooks: Any) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise ValueError("a parameter holds no tensor")
    return Parameter(tensor, bool(requires_grad))


def _ordered_dict(pairs: Any = None) -> OrderedDict[Any, Any]:
    """Python 2 gave it its items at once."""
    return OrderedDict((as_key(k), v) for k, v in map(list.copy, list.copy(pairs or [])))


class _NumpyType:
    """A dtype, whose byte order comes later. NumPy itself would accept one that holds objects."""

    def __init__(self, code: str, *flags: Any) -> None:
        if not re.fullmatch(r"[biuf]\d", code):
            raise NeedsCode(f"a NumPy array of the type {code!r:.20}")
        self.dtype = np.dtype(code)


def _with_state(target: Any, state: Any) -> None:
    if isinstance(target, _NumpyType):
        target.dtype = target.dtype.newbyteorder(state[1])
    elif isinstance(target, np.ndarray):
        _, shape, kind, is_fortran, data = as_tuple(state)
        if _sizes(shape).numel() * kind.dtype.itemsize != len(data):
            raise ValueError("an array's shape does not fit its bytes")
        target.__setstate__((1, shape, kind.dtype, is_fortran, data))
    elif not isinstance(target, OrderedDict):  # a state dict's holds its layers' versions
        raise ValueError("it sets attributes on a plain value")


class _Meanings(dict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        """A dtype is made only when a file names it, since bfloat16 is slow to import."""
        kind = name.removeprefix("torch.")
        return dtype_of(kind) if kind in STORAGES.values() else super().__getitem__(name)


MEANINGS: dict[str, Any] = {
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch.Size": _sizes,
    "torch.device": lambda *name: CPU,
    "collections.OrderedDict": _ordered_dict,
    "collections.Counter": lambda counts: Counter(dict(dict.items(counts))),
    "__builtin__.set": lambda items: set(map(as_key, list.copy(items))),
    "__builtin__.bytes": lambda: b"",
    "_codecs.encode": lambda text, encoding: str.encode(text, "latin-1"),
    "numpy.dtype": _NumpyType,
    "numpy.ndarray": None,
}
for _name, _kind in STORAGES.items():
    MEANINGS[f"torch.{_name}Storage"] = MEANINGS[f"torch.cuda.{_name}Storage"] = _kind
    MEANINGS[f"torch.{_kind}"] = None
for _home in ("numpy.core.multiarray", "numpy._core.multiarray"):
    MEANINGS[f"{_home}._reconstruct"] = lambda *empty: np.empty(0)
    MEANINGS[f"{_home}.scalar"] = lambda kind, data: np.frombuffer(data, kind.dtype)[0]


class _Reader:
    def __init__(self, room: int) -> None:
        self.room = room  # the bytes that the storages can have, so that none asks for more
        self.storages: dict[str, _Storage] = {}

    def storage(self, described: Any) -> _Storage:
        _, kind, key, _device, count, *view = described
        if [*map(type, (kind, key, count))] != [str, str, int] or kind not in STORAGES.values():
            raise ValueError("a storage's description is wrong")
        if any(view):
            raise ValueError("a storage is a view of another, as before PyTorch 0.4")
        if key not in self.storages:
            dtype = dtype_of(kind)
            self.room -= count * dtype.itemsize
            if self.room < 0:
                raise ValueError("its tensors need more bytes than it has")
            self.storages[key] = _Storage(kind, np.zeros(count, dtype))
        return self.storages[key]

    def value(self, file: IO[bytes]) -> Any:
        return unpickle(file, _Meanings(MEANINGS), self.storage, _with_state)


def _read_zip(file: IO[bytes], size: int) -> Any:
    with zipfile.ZipFile(file) as archive:
        members = {x.filename.partition("/")[2]: x for x in archive.infolist()}
        unpacked = sum(member.file_size for member in members.values())
        if "constants.pkl" in members:
            raise NeedsCode("a TorchScript program")
        if "data.pkl" not in members:
            raise ValueError("it is a zip, but not one that PyTorch's save wrote")
        if unpacked > MAX_GROWTH * size:
            raise ValueError(f"it unpacks to over {MAX_GROWTH} times its size")
        is_big_endian = "byteorder" in members and archive.read(members["byteorder"]) == b"big"
        reader = _Reader(unpacked)
        value = reader.value(io.BytesIO(archive.read(members["data.pkl"])))
        for key, storage in reader.storages.items():
            storage.fill(archive.read(members[f"data/{key}"]), ">" if is_big_endian else "<")
    return value


def _read_old(data: bytes) -> Any:
    file, reader = io.BytesIO(data), _Reader(len(data))
    _magic, _version, _machine, value, keys = (reader.value(file) for _ in range(5))
    if sorted(keys) != sorted(reader.storages):
        raise ValueError("it lacks the storage of a tensor")
    for storage in (reader.storages[key] for key in keys):
        file.read(8)  # its length, once more
        storage.fill(file.read(storage.values.nbytes))
    return value


def read_pytorch(file: IO[bytes], name: object) -> Any:
    """The tensors, numbers, text and containers in a file that can seek. Errors call it `name`."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    try:
        if file.read(len(ZIP_START)) == ZIP_START:
            return _read_zip(file, size)
        file.seek(0)
        return _read_old(file.read())
    except NeedsCode as error:
        raise ValueError(
            f"{name} holds {error!s:.200}, which is not a plain tensor, number, text or container. "
            "A pickled model or other object can only be made by running code that the file names, "
            "and `load` never does. In PyTorch, save model.state_dict() and plain values instead"
        ) from None
    except DAMAGE as error:
        raise ValueError(f"{name} cannot be read as a PyTorch file: {error!s:.200}") from None
