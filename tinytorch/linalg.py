"""The part of PyTorch's `linalg` that programs commonly use."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch._support.tensor.linalg import (
        cholesky, cross, det, inv, matmul, matrix_norm, norm, solve, svd, svdvals, vector_norm,
    )  # fmt: skip
else:
    __getattr__, __dir__ = deferred_names(__name__)
