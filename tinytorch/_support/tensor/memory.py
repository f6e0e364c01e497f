"""Where a tensor's memory is, and how much it takes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tinytorch._support.base import layouts
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.storage import owner_of

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


class UntypedStorage:
    """The whole block of memory that a tensor is on, which its views share."""

    def __init__(self, array: Array) -> None:
        self._owner = owner_of(array)

    def data_ptr(self) -> int:
        return self._owner.ctypes.data

    def nbytes(self) -> int:
        return self._owner.nbytes

    size = __len__ = __sizeof__ = nbytes


class Memory:
    is_cpu = True
    """True, since every tensor here is on the CPU."""
    is_cuda = is_mps = is_xpu = is_meta = is_sparse = is_nested = is_quantized = False
    """False, since every tensor here is a plain one on the CPU."""
    layout = layouts.strided
    """`strided`, since every tensor here is dense."""

    @property
    def nbytes(self: Tensor) -> int:
        """How many bytes the elements take: `numel()` times `itemsize`."""
        return self.numel() * self.itemsize

    def element_size(self: Tensor) -> int:
        """How many bytes one element takes. Times `numel()`, that is the size of the whole tensor.

        >>> Tensor([1, 2, 3]).element_size()
        4
        """
        return self.dtype.itemsize

    itemsize = property(element_size, doc="How many bytes one element takes.")

    def ndimension(self: Tensor) -> int:
        """How many dimensions there are, as `dim()` says."""
        return self.ndim

    def nelement(self: Tensor) -> int:
        """How many elements there are, as `numel()` says."""
        return self.numel()

    def data_ptr(self: Tensor) -> int:
        """The address of the first element. Two tensors that start at one place have the same."""
        return self._array.ctypes.data

    def untyped_storage(self: Tensor) -> UntypedStorage:
        """The whole block of memory that this tensor is on. It has `data_ptr()` and `nbytes()`."""
        return UntypedStorage(self._array)

    def cpu(self: Tensor) -> Tensor:
        """This very tensor, since every tensor here is on the CPU. In PyTorch it leaves the GPU."""
        return self

    def cuda(self: Tensor, device: Any = None, non_blocking: bool = False) -> Tensor:
        """Raises, since tensors here live on the CPU alone."""
        return self.to("cuda")

    def get_device(self) -> int:
        """-1, which stands for the CPU. In PyTorch, a GPU has its number."""
        return -1

    def pin_memory(self: Tensor) -> Tensor:
        """This very tensor. Pinning only speeds up a copy to a GPU."""
        return self

    def is_pinned(self) -> bool:
        """False, since nothing here is pinned."""
        return False

    def is_complex(self) -> bool:
        """False, since tensors here hold real numbers."""
        return False
