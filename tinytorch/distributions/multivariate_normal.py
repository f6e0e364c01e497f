"""The normal distribution of vectors."""

from typing import Any

import tinytorch as torch
from tinytorch import linalg
from tinytorch.core.tensor import Shape, Tensor
from tinytorch.distributions.distribution import Distribution
from tinytorch.distributions.normal import LOG_ROOT_TWO_PI


class MultivariateNormal(Distribution):
    """Vectors around `loc`. Give their covariance, its inverse, or its lower Cholesky factor."""

    has_rsample, _shown = True, ("loc", "scale_tril")

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Any = None,
        precision_matrix: Any = None,
        scale_tril: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        given = [x for x in (covariance_matrix, precision_matrix, scale_tril) if x is not None]
        if len(given) != 1:
            raise ValueError("give one of covariance_matrix, precision_matrix and scale_tril")
        matrix, event = given[0], loc.shape[-1:]
        if not event or matrix.shape[-2:] != (*event, *event):
            raise ValueError(
                f"need shapes (..., n) and (..., n, n), not {loc.shape} and {matrix.shape}"
            )
        batch = torch.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        super().__init__(batch, event, validate_args)
        if scale_tril is None:
            self._require(matrix.isclose(matrix.mT, atol=1e-6), "a symmetric matrix", matrix)
            covariance = matrix if precision_matrix is None else linalg.inv(matrix)
            matrix = linalg.cholesky(covariance)
        self._require(matrix == matrix.tril(), "zeros above scale_tril's diagonal", matrix)
        self._root, diagonal = matrix, matrix.diagonal(0, -2, -1)  # not repeated over the batch
        self._require(diagonal > 0, "scale_tril's diagonal above 0", diagonal)
        self._log_volume = diagonal.log().sum(-1)
        self.loc, self.scale_tril = (
            loc.expand(*batch, *event),
            matrix.expand(*batch, *event, *event),
        )

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return self.scale_tril @ self.scale_tril.mT

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of `covariance_matrix`."""
        return linalg.inv(self.covariance_matrix)

    def _mean(self) -> Tensor:
        return self.loc

    _mode = _mean

    def _variance(self) -> Tensor:
        return self.scale_tril.square().sum(-1)

    def _draw(self, shape: Shape) -> Tensor:
        return self.loc + (self._root @ torch.randn(*shape, 1, dtype=self.loc.dtype))[..., 0]

    def _squared_size(self, columns: Tensor) -> Tensor:
        """Measured in standard deviations, and summed over the columns."""
        return (linalg.inv(self._root.tril()) @ columns).square().sum((-2, -1))

    def _log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared_size((value - self.loc)[..., None])
        return -distance / 2 - self._log_volume - self.event_shape[0] * LOG_ROOT_TWO_PI

    def _entropy(self) -> Tensor:
        entropy = self._log_volume + self.event_shape[0] * (LOG_ROOT_TWO_PI + 0.5)
        return entropy.expand(self.batch_shape)
