"""The Bernoulli distribution."""

from typing import Any

import tinytorch as torch
from tinytorch.core.tensor import Shape, Tensor
from tinytorch.distributions.distribution import (
    Distribution,
    broadcast_all,
    clamp_probs,
    probs_or_logits,
)
from tinytorch.nn import functional as F


class Bernoulli(Distribution):
    """A coin that gives 1 with probability `probs`, which is the sigmoid of `logits`, or else 0."""

    _shown = ("probs",)

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        given = probs_or_logits(probs, logits)
        super().__init__(given.shape, (), validate_args)
        self.probs = given.sigmoid() if probs is None else given
        self._require((self.probs >= 0) & (self.probs <= 1), "probs from 0 to 1", self.probs)
        self.logits = (
            given if probs is None else clamp_probs(given).log() - (-clamp_probs(given)).log1p()
        )

    def _mean(self) -> Tensor:
        return self.probs

    def _mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, float("nan"))

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _draw(self, shape: Shape) -> Tensor:
        return (torch.rand(shape, dtype=torch.float64) < self.probs).to(self.probs.dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        self._require((value == 0) | (value == 1), "values of 0 or 1", value)
        logits, value = broadcast_all(self.logits, value)
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def _entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")
