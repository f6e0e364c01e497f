"""The settings of matrix products on a GPU."""

from types import SimpleNamespace

from tinytorch.backends.cudnn import flags as sdp_kernel
from tinytorch.cuda import is_available as is_built

__all__ = ["is_built", "matmul", "sdp_kernel"]

matmul = SimpleNamespace(allow_tf32=False)
