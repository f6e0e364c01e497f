"""What a dtype is, what its limits are, and which one floats get by default."""

from importlib import import_module
from typing import Any

import numpy as np

FLOATS = "efdE"  # NumPy's letters for float16, 32 and 64, and for bfloat16, whose `kind` is not "f"
NARROW = "eE"


class dtype:  # in lower case, as PyTorch has it
    """The type of a tensor's elements, such as `float32`. It can stand wherever NumPy's can.

    >>> x = torch.ones(2)
    >>> x.dtype == torch.float32, x.dtype == np.float32, x.dtype.is_floating_point
    (True, True, True)
    """

    is_complex = False

    def __init__(self, numpys: np.dtype[Any]) -> None:
        self.dtype = self.__numpy_dtype__ = numpys  # what NumPy looks for, before and since 2.4
        self.char, self.itemsize = numpys.char, numpys.itemsize
        self.is_floating_point = numpys.char in FLOATS
        self.kind = "f" if self.is_floating_point else numpys.kind
        self.is_signed = self.kind in "fi"

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dtype, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """NumPy's dtypes cannot be subclassed, but `isinstance` asks this too."""
        return type(self.dtype)

    def __eq__(self, other: object) -> bool:
        if type(other) is dtype:
            return self is other
        return other is not None and self.dtype == other  # to NumPy, None is float64

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype_of, (self.dtype,)

    def __str__(self) -> str:
        return str(self.dtype)

    def __repr__(self) -> str:
        return f"tinytorch.{self.dtype}"


class _OneOfEach(dict[np.dtype[Any], Any]):
    def __missing__(self, numpys: np.dtype[Any]) -> Any:
        return self.setdefault(numpys, dtype(np.dtype(numpys)))


OURS = _OneOfEach()  # by NumPy's


def dtype_of(anything: Any) -> Any:
    """Our dtype for whatever NumPy takes for one."""
    if type(anything) is dtype:
        return anything
    if isinstance(anything, str) and anything == "bfloat16":
        import_module("ml_dtypes")  # which teaches NumPy the name
    return OURS[np.dtype(anything)]


default = dtype_of(np.float32)


def get_default_dtype() -> Any:
    """The dtype that Python's floats and new layers get: float32, unless it has been set."""
    return default


def set_default_dtype(d: Any) -> None:
    """Give Python's floats, and new layers, this floating-point dtype from now on."""
    global default
    if dtype_of(d).char not in FLOATS:
        raise TypeError(f"the default dtype is a floating-point one, not {dtype_of(d)}")
    default = dtype_of(d)


class finfo:
    """The limits of a floating-point dtype: `min`, `max`, `eps` (the step above 1) and `tiny`.

    >>> torch.finfo(torch.float16).max
    65504.0
    """

    def __init__(self, type: Any = None) -> None:
        chosen = default if type is None or type is float else dtype_of(type)
        if not chosen.is_floating_point:
            raise TypeError(f"finfo describes floats, not {chosen}: use iinfo")
        if chosen.char == "E":
            from ml_dtypes import finfo as describe
        else:
            describe = np.finfo  # type: ignore[assignment,misc]
        info: Any = describe(chosen.dtype)
        self.dtype, self.bits = str(chosen), info.bits
        self.min, self.max, self.eps = float(info.min), float(info.max), float(info.eps)
        self.tiny = self.smallest_normal = float(info.smallest_normal)
        self.resolution = 10.0**-info.precision

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype: `min` and `max`.

    >>> torch.iinfo(torch.uint8).max
    255
    """

    def __init__(self, type: Any) -> None:
        if (chosen := dtype_of(type)).kind not in "iu":
            raise TypeError(f"iinfo describes integers, not {chosen}: for floats, use finfo")
        info = np.iinfo(chosen.dtype)
        self.dtype, self.bits, self.min, self.max = str(chosen), info.bits, info.min, info.max

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
