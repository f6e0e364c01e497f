"""The exponential distribution."""

from typing import Any

import tinytorch as torch
from tinytorch.core.tensor import Shape, Tensor
from tinytorch.distributions.distribution import Distribution, broadcast_all


class Exponential(Distribution):
    """The wait for an event that happens `rate` times in a unit of time, on average."""

    has_rsample, _shown = True, ("rate",)

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)
        self._require(self.rate > 0, "each rate above 0", self.rate)

    def _mean(self) -> Tensor:
        return 1 / self.rate

    def _variance(self) -> Tensor:
        return self.rate**-2

    def _draw(self, shape: Shape) -> Tensor:
        return self._icdf(torch.rand(shape, dtype=torch.float64)).to(self.rate.dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        self._require(value >= 0, "values of 0 or more", value)
        return self.rate.log() - self.rate * value

    def _entropy(self) -> Tensor:
        return 1 - self.rate.log()

    def _cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * value.clamp(min=0)).expm1()

    def _icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate
