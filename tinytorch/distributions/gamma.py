"""The gamma distribution."""

from typing import Any

import tinytorch as torch
from tinytorch._support.tensor.random import STANDARD_GAMMA
from tinytorch.core.tensor import Shape, Tensor
from tinytorch.distributions.distribution import Distribution, broadcast_all


class Gamma(Distribution):
    """The wait for `concentration` events, which happen at `rate`. It has no `rsample`."""

    _shown = ("concentration", "rate")

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)
        self._require(self.concentration > 0, "each concentration above 0", self.concentration)
        self._require(self.rate > 0, "each rate above 0", self.rate)

    def _mean(self) -> Tensor:
        return self.concentration / self.rate

    def _mode(self) -> Tensor:
        return (self.concentration - 1).clamp(min=0) / self.rate

    def _variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    def _draw(self, shape: Shape) -> Tensor:
        drawn = log_gamma_draws(self.concentration, shape).exp() / self.rate
        return drawn.to(self.rate.dtype).clamp(min=torch.finfo(self.rate.dtype).tiny)

    def _log_prob(self, value: Tensor) -> Tensor:
        self._require(value >= 0, "values of 0 or more", value)
        a, b = self.concentration, self.rate
        return a * b.log() + (a - 1).xlogy(value) - b * value - a.lgamma()

    def _entropy(self) -> Tensor:
        a = self.concentration
        return a + a.lgamma() + (1 - a) * a.digamma() - self.rate.log()


def log_gamma_draws(concentration: Tensor, shape: Shape) -> Tensor:
    """The logarithms of draws with rate 1, since a small concentration's draws round to 0."""
    a = concentration.double().expand(shape)
    # Gamma(a) is Gamma(a + 1) times a uniform number to the power 1 / a.
    return STANDARD_GAMMA(a + 1).log() + (-torch.rand(shape, dtype=torch.float64)).log1p() / a
