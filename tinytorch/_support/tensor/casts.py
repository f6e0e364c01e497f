"""A method for each dtype."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.type_info import dtype_of
from tinytorch._support.tensor.tensor_types import dtype_for, type_name

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


class Casts:
    """In a class of their own, because these names hide Python's types."""

    def float(self: Tensor, *, memory_format: Any = None) -> Tensor:
        """As float32, the usual dtype for weights and inputs. It is copied only if the dtype
        changes.

        >>> torch.tensor([True, False]).float()
        Tensor([1., 0.])
        """
        return self.to(np.float32, memory_format=memory_format)

    def double(self: Tensor, *, memory_format: Any = None) -> Tensor:
        """As float64, which has about 16 digits to float32's 7. It is copied only if the dtype
        changes.

        >>> Tensor([1, 2]).double()
        Tensor([1., 2.], dtype=float64)
        """
        return self.to(np.float64, memory_format=memory_format)

    def half(self: Tensor, *, memory_format: Any = None) -> Tensor:
        """As float16, which takes half the memory of float32. It is copied only if the dtype
        changes.

        float16 has about 3 digits, and its largest number is 65,504.

        >>> Tensor([3.14159]).half().item()
        3.140625
        """
        return self.to(np.float16, memory_format=memory_format)

    def long(self: Tensor, *, memory_format: Any = None) -> Tensor:
        """As int64, the dtype of indices and class labels. Fractions are cut off, not rounded.

        It is copied only if the dtype changes.

        >>> Tensor([1.7, -1.7]).long()
        Tensor([ 1, -1], dtype=int64)
        """
        return self.to(np.int64, memory_format=memory_format)

    def int(self: Tensor, *, memory_format: Any = None) -> Tensor:
        """As int32. Fractions are cut off, not rounded. It is copied only if the dtype changes.

        >>> Tensor([1.7, -1.7]).int()
        Tensor([ 1, -1], dtype=int32)
        """
        return self.to(np.int32, memory_format=memory_format)

    def bool(self: Tensor, *, memory_format: Any = None) -> Tensor:
        """As a mask: False where an element is 0, and True elsewhere. It is copied only if the
        dtype changes.

        >>> Tensor([0, 2, -1]).bool()
        Tensor([False,  True,  True], dtype=bool)
        """
        return self.to(np.bool_, memory_format=memory_format)

    def short(self: Tensor, *, memory_format: Any = None) -> Tensor:
        """As int16. Fractions are cut off, not rounded."""
        return self.to(np.int16, memory_format=memory_format)

    def char(self: Tensor, *, memory_format: Any = None) -> Tensor:
        """As int8. Fractions are cut off, not rounded."""
        return self.to(np.int8, memory_format=memory_format)

    def byte(self: Tensor, *, memory_format: Any = None) -> Tensor:
        """As uint8, the dtype of pixels from 0 to 255. Fractions are cut off."""
        return self.to(np.uint8, memory_format=memory_format)

    def bfloat16(self: Tensor, *, memory_format: Any = None) -> Tensor:
        """As bfloat16: half the memory of float32 and all its range, but only 2 or 3 digits."""
        return self.to(dtype_of("bfloat16"), memory_format=memory_format)

    def type(self: Tensor, dtype: Any = None, non_blocking: Any = False) -> Any:
        """As another dtype, given as one or as a class such as `LongTensor`; or, with none, the
        name of this tensor's class in PyTorch.

        >>> Tensor([1.5]).type(torch.LongTensor), Tensor([1.5]).type()
        (Tensor([1], dtype=int64), 'torch.FloatTensor')
        """
        return type_name(self.dtype) if dtype is None else self.to(dtype_for(dtype))
