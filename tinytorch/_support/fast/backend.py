"""Importing this enters every kernel in the table."""

from tinytorch._support.fast import (  # noqa: F401
    attention,
    broadcasting,
    cache,
    channel_norms,
    convolution,
    elementwise,
    integer_products,
    layout,
    llama,
    lookups,
    norm_fusions,
    norms,
    optimizers,
    pages,
    pool_fusions,
    pooling,
    products,
    quantized,
    recurrent,
    softmax,
    sums,
)
from tinytorch._support.fast.table import FAST

__all__ = ["FAST"]
