"""The option of PyTorch's embedding that the lesson does not teach."""

from tinytorch._support.tensor.elementwise import where
from tinytorch.core.tensor import Tensor


def limit_norms(table: Tensor, ids: Tensor, max_norm: float, norm_type: float) -> None:
    """Shorten, in place, each of these rows of the table that is longer than `max_norm`."""
    rows = table.detach()[ids]
    norms = rows.norm(norm_type, -1, keepdim=True)
    if (too_long := norms > max_norm).any():
        table.detach()[ids] = where(too_long, rows * (max_norm / (norms + 1e-7)), rows)
