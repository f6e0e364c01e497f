"""The beta distribution."""

from typing import Any

import tinytorch as torch
from tinytorch.core.tensor import Shape, Tensor
from tinytorch.distributions.dirichlet import Dirichlet
from tinytorch.distributions.distribution import Distribution, broadcast_all


class Beta(Distribution):
    """A probability, drawn towards 1 by `concentration1` and towards 0 by `concentration0`.

    It is the first half of a `Dirichlet` of two classes, and has no `rsample`.
    """

    _shown = ("concentration1", "concentration0")

    def __init__(
        self, concentration1: Any, concentration0: Any, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = both = broadcast_all(
            concentration1, concentration0
        )
        super().__init__(both[0].shape, (), validate_args)
        stacked = torch.stack(both, -1)
        self._require(stacked > 0, "each concentration above 0", stacked)
        self._pair = Dirichlet(stacked, validate_args=False)

    def _mean(self) -> Tensor:
        return self._pair.mean[..., 0]

    def _variance(self) -> Tensor:
        return self._pair.variance[..., 0]

    def _draw(self, shape: Shape) -> Tensor:
        return self._pair._draw((*shape, 2))[..., 0].clone()

    def _log_prob(self, value: Tensor) -> Tensor:
        self._require((value >= 0) & (value <= 1), "values from 0 to 1", value)
        return self._pair.log_prob(torch.stack([value, 1 - value], -1))

    def _entropy(self) -> Tensor:
        return self._pair.entropy()
