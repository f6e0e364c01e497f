"""The Dirichlet distribution."""

from typing import Any

import tinytorch as torch
from tinytorch.core.tensor import Shape, Tensor
from tinytorch.distributions.distribution import Distribution, broadcast_all
from tinytorch.distributions.gamma import log_gamma_draws


class Dirichlet(Distribution):
    """Probabilities that are on average in proportion to `concentration`. It has no `rsample`."""

    _shown = ("concentration",)

    def __init__(self, concentration: Any, validate_args: bool | None = None) -> None:
        (a,) = broadcast_all(concentration)
        if not a.ndim:
            raise ValueError("concentration needs a dimension for the classes, and has shape ()")
        super().__init__(a.shape[:-1], a.shape[-1:], validate_args)
        self._require(a > 0, "each concentration above 0", a)
        self.concentration = a

    def _mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    def _variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def _draw(self, shape: Shape) -> Tensor:
        logs, limits = (
            log_gamma_draws(self.concentration, shape),
            torch.finfo(self.concentration.dtype),
        )
        drawn = (logs - logs.logsumexp(-1, keepdim=True)).exp().to(self.concentration.dtype)
        return drawn.clamp(limits.tiny, 1 - limits.eps / 2)

    def _log_normalizer(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    def _log_prob(self, value: Tensor) -> Tensor:
        is_valid = (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-5)
        self._require(is_valid, "values from 0 to 1 that add up to 1", value)
        return (self.concentration - 1).xlogy(value).sum(-1) - self._log_normalizer()

    def _entropy(self) -> Tensor:
        return self._log_normalizer() - ((self.concentration - 1) * self._mean_log()).sum(-1)
