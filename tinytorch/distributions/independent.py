"""Treating part of a batch as one event."""

from collections.abc import Sequence
from typing import Any

from tinytorch.core.tensor import Tensor
from tinytorch.distributions.distribution import Distribution


class Independent(Distribution):
    """Makes the last dimensions of a batch into one event, so that `log_prob` sums over them."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        base, count = base_distribution, reinterpreted_batch_ndims
        if not 0 <= count <= len(base.batch_shape):
            raise ValueError(f"a batch of shape {base.batch_shape} has no {count} last dimensions")
        self.base_dist, self.reinterpreted_batch_ndims, self.has_rsample = (
            base,
            count,
            base.has_rsample,
        )
        kept = len(base.batch_shape) - count
        super().__init__(
            base.batch_shape[:kept], (*base.batch_shape[kept:], *base.event_shape), validate_args
        )

    def _summed(self, values: Tensor) -> Tensor:
        dims = tuple(range(-self.reinterpreted_batch_ndims, 0))
        return values.sum(dims) if dims else values

    def _own(self, name: str, *arguments: Any) -> Tensor:
        if name in ("mean", "mode", "variance"):
            return getattr(self.base_dist, name)
        if name in ("log_prob", "entropy"):
            return self._summed(getattr(self.base_dist, name)(*arguments))
        return super()._own(name, *arguments)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """The base distribution's draws."""
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """The base distribution's draws, with gradients."""
        return self.base_dist.rsample(sample_shape)

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"
