"""Activations as methods. Later lessons do the work."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinytorch._support.base.arguments import (
    Dims,
    as_dims,
    numpy_spellings,
    softmax_dim,
    takes_dtype,
)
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
        """Negative elements become 0, and the others stay as they are. Needs lesson 02.

        >>> Tensor([-2, 0, 3]).relu()
        Tensor([0., 0., 3.])
        """
        return activations.relu(self)

    def sigmoid(self: Tensor) -> Tensor:
        """Squeeze each element into the range from 0 to 1, to read it as a probability.

        0 becomes 0.5. Needs lesson 02.

        >>> Tensor([-2, 0, 2]).sigmoid()
        Tensor([0.1192, 0.5   , 0.8808])
        """
        return activations.sigmoid(self)

    def tanh(self: Tensor) -> Tensor:
        """Squeeze each element into the range from -1 to 1, with the hyperbolic tangent.

        0 stays 0. Needs lesson 02.

        >>> Tensor([-2, 0, 2]).tanh()
        Tensor([-0.964,  0.   ,  0.964])
        """
        return activations.tanh(self)

    @takes_dtype
    @numpy_spellings
    def softmax(self: Tensor, dim: int | None = None) -> Tensor:
        """Turn scores into probabilities that add up to 1 along `dim`. The shape stays the same.

        A higher score gets a higher probability. With one or two dimensions `dim` may be left out,
        and is then the last. Needs lesson 02.

        >>> Tensor([[0, 1], [5, 5]]).softmax(dim=-1)
        Tensor([[0.2689, 0.7311],
                [0.5   , 0.5   ]])
        """
        return activations.softmax(self, softmax_dim(dim, self.ndim))

    @takes_dtype
    @numpy_spellings
    def log_softmax(self: Tensor, dim: int | None = None) -> Tensor:
        """The logarithms of the probabilities that `softmax(dim)` gives.

        Use it in place of `softmax(dim).log()`, which gives -inf when a probability rounds to 0.
        Needs lesson 04.

        >>> Tensor([0, 1]).log_softmax(dim=0)
        Tensor([-1.3133, -0.3133])
        """
        return losses.log_softmax(self, softmax_dim(dim, self.ndim))

    @numpy_spellings
    @in_float32("self")
    def logsumexp(self: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
        """The value of `x.exp().sum(dim).log()`, but with no overflow: a smooth kind of maximum.

        `dim` is removed from the shape, or kept with size 1 if `keepdim`. Needs lesson 04.

        >>> Tensor([[0, 0], [100, 0]]).logsumexp(dim=1)
        Tensor([  0.6931, 100.    ])
        """
        if not self.numel():  # there is no maximum to shift by, and nothing to overflow
            return self.exp().sum(dim, keepdim).log()
        total, dims = self, as_dims(dim, self.ndim)
        for each in dims or (0,):
            total = losses.logsumexp(total, each, keepdim=True)
        return total if keepdim else total.squeeze(dims)
