"""The uniform distribution."""

from typing import Any

import tinytorch as torch
from tinytorch.core.tensor import Shape, Tensor
from tinytorch.distributions.distribution import Distribution, broadcast_all


class Uniform(Distribution):
    """Every number from `low` up to but not `high` is equally likely."""

    has_rsample, _shown = True, ("low", "high")

    def __init__(self, low: Any, high: Any, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)
        self._require(self.low < self.high, "each low below its high", self.low)

    def _mean(self) -> Tensor:
        return (self.low + self.high) / 2

    def _variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def _draw(self, shape: Shape) -> Tensor:
        return self._icdf(torch.rand(shape, dtype=self.low.dtype))

    def _log_prob(self, value: Tensor) -> Tensor:
        value, low, high = broadcast_all(value, self.low, self.high)
        self._require((low <= value) & (value <= high), "values from low to high", value)
        return (
            torch.where((low <= value) & (value < high), 0, -float("inf")).to(low.dtype)
            - self._entropy()
        )

    def _entropy(self) -> Tensor:
        return (self.high - self.low).log()

    def _cdf(self, value: Tensor) -> Tensor:
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def _icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)
