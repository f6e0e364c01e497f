"""`F.pad` as layers. `padding` is one number for every edge, or the pairs that `F.pad` takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinytorch._support.nn.module import Module
from tinytorch._support.nn.padding import pad
from tinytorch._support.nn.windows import Size

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


class _Pad(Module):
    dims: int
    mode, value = "constant", 0.0

    def __init__(self, padding: Size) -> None:
        self.padding = (padding,) * 2 * self.dims if isinstance(padding, int) else tuple(padding)

    def forward(self, input: Tensor) -> Tensor:
        return pad(input, self.padding, self.mode, self.value)


class _ConstantPad(_Pad):
    def __init__(self, padding: Size, value: float) -> None:
        super().__init__(padding)
        self.value = value


class _ZeroPad(_ConstantPad):
    def __init__(self, padding: Size) -> None:
        super().__init__(padding, 0.0)


class ConstantPad1d(_ConstantPad):
    """Pads signals (..., L) with a `value`."""

    dims = 1


class ConstantPad2d(_ConstantPad):
    """Pads images (..., H, W) with a `value`."""

    dims = 2


class ConstantPad3d(_ConstantPad):
    """Pads volumes (..., D, H, W) with a `value`."""

    dims = 3


class ZeroPad1d(_ZeroPad, ConstantPad1d):
    """Pads signals (..., L) with zeros."""


class ZeroPad2d(_ZeroPad, ConstantPad2d):
    """Pads images (..., H, W) with zeros."""


class ZeroPad3d(_ZeroPad, ConstantPad3d):
    """Pads volumes (..., D, H, W) with zeros."""


class ReflectionPad1d(_Pad):
    """Pads signals (..., L) with their mirror image."""

    dims, mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads images (..., H, W) with their mirror image."""

    dims, mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """Pads volumes (..., D, H, W) with their mirror image."""

    dims, mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Pads signals (..., L) by repeating their edges."""

    dims, mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads images (..., H, W) by repeating their edges."""

    dims, mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Pads volumes (..., D, H, W) by repeating their edges."""

    dims, mode = 3, "replicate"


class CircularPad1d(_Pad):
    """Pads signals (..., L) with what lies at the opposite edge."""

    dims, mode = 1, "circular"


class CircularPad2d(_Pad):
    """Pads images (..., H, W) with what lies at the opposite edge."""

    dims, mode = 2, "circular"


class CircularPad3d(_Pad):
    """Pads volumes (..., D, H, W) with what lies at the opposite edge."""

    dims, mode = 3, "circular"
