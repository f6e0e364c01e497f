"""Activations as methods. Later lessons do the work."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinytorch._support.base.arguments import Dims, as_dims, numpy_spellings, softmax_dim
from tinytorch._support.base.precision import in_float32
from tinytorch._support.lessons import Deferred

if TYPE_CHECKING:
    import tinytorch.core.activations as activations
    import tinytorch.core.losses as losses
    from tinytorch.core.tensor import Tensor
else:
    activations = Deferred("tinytorch.core.activations")
    losses = Deferred("tinytorch.core.losses")


class Activations:
    def relu(self: Tensor) -> Tensor:
        return activations.relu(self)

    def sigmoid(self: Tensor) -> Tensor:
        return activations.sigmoid(self)

    def tanh(self: Tensor) -> Tensor:
        return activations.tanh(self)

    @numpy_spellings
    def softmax(self: Tensor, dim: int | None = None) -> Tensor:
        return activations.softmax(self, softmax_dim(dim, self.ndim))

    @numpy_spellings
    def log_softmax(self: Tensor, dim: int | None = None) -> Tensor:
        return losses.log_softmax(self, softmax_dim(dim, self.ndim))

    @numpy_spellings
    @in_float32("self")
    def logsumexp(self: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
        if not self.numel():  # there is no maximum to shift by, and nothing to overflow
            return self.exp().sum(dim, keepdim).log()
        total, dims = self, as_dims(dim, self.ndim)
        for each in dims or (0,):
            total = losses.logsumexp(total, each, keepdim=True)
        return total if keepdim else total.squeeze(dims)
