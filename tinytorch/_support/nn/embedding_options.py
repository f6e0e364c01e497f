"""The options of PyTorch's embedding that the lesson does not teach."""

import numpy as np

from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.tensor.elementwise import where
from tinytorch.core.tensor import Tensor


def limit_norms(table: Tensor, ids: Tensor, max_norm: float, norm_type: float) -> None:
    """Shorten, in place, each of these rows of the table that is longer than `max_norm`."""
    rows = table.detach()[ids]
    norms = rows.norm(norm_type, -1, keepdim=True)
    if (too_long := norms > max_norm).any():
        table.detach()[ids] = where(too_long, rows * (max_norm / (norms + 1e-7)), rows)


def with_mean_gradients(vectors: Tensor, ids: Tensor) -> Tensor:
    """The same vectors. A token that comes several times gets the mean of its gradients."""
    if not is_recorded(vectors):
        return vectors
    counts = np.bincount(ids.numpy().ravel())[ids.numpy()][..., None]
    return vectors.detach() + (vectors - vectors.detach()) / Tensor(counts, dtype=vectors.dtype)
