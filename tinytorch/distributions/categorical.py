"""The categorical distribution."""

from typing import Any

import tinytorch as torch
from tinytorch.core.tensor import Shape, Tensor
from tinytorch.distributions.distribution import Distribution, clamp_probs, probs_or_logits


class Categorical(Distribution):
    """An index into the last dimension of `probs`, which need not add up to 1, or of `logits`.

    >>> policy = torch.distributions.Categorical(Tensor([0, 3, 0]))
    >>> policy.sample((2,))
    Tensor([1, 1], dtype=int64)
    """

    _shown = ("probs",)

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        given = probs_or_logits(probs, logits)
        if not given.ndim:
            raise ValueError("probs or logits need a dimension for the classes, and have shape ()")
        super().__init__(given.shape[:-1], (), validate_args)
        if probs is None:
            self.logits = given - given.logsumexp(-1, keepdim=True)
            self.probs = self.logits.exp()
        else:
            self.probs = given / given.sum(-1, keepdim=True)
            self.logits = clamp_probs(self.probs).log()
        self._require(self.probs >= 0, "probabilities that are numbers from 0", self.probs)

    def _mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def _draw(self, shape: Shape) -> Tensor:
        # Lay the probabilities end to end, and count those that end before a random point.
        ends = self.probs.double().cumsum(-1)
        return (ends <= torch.rand(*shape, 1, dtype=torch.float64) * ends[..., -1:]).sum(-1)

    def _log_prob(self, value: Tensor) -> Tensor:
        count, index = self.logits.shape[-1], value.long()
        is_class = (index == value) & (index >= 0) & (index < count)
        self._require(is_class, f"whole values from 0 to {count - 1}", value)
        shape = torch.broadcast_shapes(value.shape, self.batch_shape)
        return self.logits.expand(*shape, count).gather(-1, index.expand(shape)[..., None])[..., 0]

    def _entropy(self) -> Tensor:
        return -(self.probs * self.logits.masked_fill(self.probs == 0, 0)).sum(-1)
