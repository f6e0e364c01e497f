"""PyTorch's choice among kernels for attention. It changes no result, and here there is one."""

from enum import Enum

from tinytorch.backends.cuda import sdp_kernel

sdpa_kernel = sdp_kernel


class SDPBackend(Enum):
    """The kernels that PyTorch has."""

    MATH, FLASH_ATTENTION, EFFICIENT_ATTENTION, CUDNN_ATTENTION = range(4)
