"""Converting a Module's tensors in place: to another dtype, or to shared memory."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from tinytorch._support.base.layouts import require_dense
from tinytorch._support.nn.module_listings import ModuleListings
from tinytorch._support.tensor.conversion import target_dtype
from tinytorch._support.tensor.lesson import core


class ModuleConversion(ModuleListings):
    """Each method returns the module itself."""

    def to(
        self,
        *where: Any,
        dtype: DTypeLike | None = None,
        device: Any = None,
        non_blocking: bool = False,
        memory_format: Any = None,
    ) -> Self:
        """Convert the floating-point parameters and buffers to a dtype, in place, and return this
        module.

        `to("cpu")` changes nothing, and any other device raises an error.

        >>> nn.Linear(2, 3).to(torch.float64).weight.dtype == torch.float64
        True
        """
        require_dense(None, memory_format)
        dtype = target_dtype(where, dtype, device)
        if dtype is None:
            return self
        if dtype.kind != "f":
            raise TypeError(f"a module converts only to a floating-point dtype, not {dtype}")
        for tensor in [*self.parameters(), *self.buffers()]:
            for held in (tensor, tensor.grad):
                if held is not None and held.is_floating_point() and held.dtype != dtype:
                    held.data = held.detach().to(dtype)
        return self

    def cpu(self) -> Self:
        """This very module, since every tensor here is on the CPU."""
        return self

    def cuda(self, device: Any = None) -> Self:
        """Raise an error, since there is no GPU to move to."""
        return self.to("cuda")

    def share_memory(self) -> Self:
        """Let the processes that are given this module change the very same weights."""
        for tensor in (*self.parameters(), *self.buffers()):
            tensor.share_memory_()
        return self

    def type(self, dst_type: Any) -> Self:
        """Convert the floats in this module to a dtype, or to a type such as `FloatTensor`."""
        return self.to(core.Tensor([]).type(dst_type).dtype)

    def half(self) -> Self:
        """Convert the floats in this module to float16, in place, and return it."""
        return self.to(np.float16)

    def bfloat16(self) -> Self:
        """Convert the floats in this module to bfloat16, in place, and return it."""
        return self.to(core.Tensor([]).bfloat16().dtype)

    def double(self) -> Self:
        """Convert the floats in this module to float64, in place, and return it."""
        return self.to(np.float64)

    def float(self) -> Self:
        """Convert the floats in this module to float32, in place, and return it."""
        return self.to(np.float32)
