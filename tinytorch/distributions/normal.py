"""The normal distribution."""

import math
from typing import Any

import tinytorch as torch
from tinytorch.core.tensor import Shape, Tensor
from tinytorch.distributions.distribution import Distribution, broadcast_all

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Normal(Distribution):
    """The bell curve with mean `loc` and standard deviation `scale`.

    >>> torch.distributions.Normal(0, 1).log_prob(Tensor([0, 2]))
    Tensor([-0.9189, -2.9189])
    """

    has_rsample, _shown = True, ("loc", "scale")

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        self._require(~self.loc.isnan(), "a number for each loc", self.loc)
        self._require(self.scale > 0, "each scale above 0", self.scale)

    def _mean(self) -> Tensor:
        return self.loc

    _mode = _mean

    def _variance(self) -> Tensor:
        return self.scale.square()

    def _draw(self, shape: Shape) -> Tensor:
        return self.loc + self.scale * torch.randn(shape, dtype=self.loc.dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        return -((value - self.loc) / self.scale).square() / 2 - self.scale.log() - LOG_ROOT_TWO_PI

    def _entropy(self) -> Tensor:
        return self.scale.log() + (LOG_ROOT_TWO_PI + 0.5)

    def _cdf(self, value: Tensor) -> Tensor:
        return (((value - self.loc) / (self.scale * math.sqrt(2))).erf() + 1) / 2

    def _icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()
