"""PyTorch's `nn.functional`: each layer, activation and loss as a function."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch.core.activations import gelu, leaky_relu, relu, sigmoid, silu, softmax, tanh
    from tinytorch.core.layers import dropout, linear
    from tinytorch.core.losses import (
        binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, log_softmax,
        mse_loss, nll_loss,
    )  # fmt: skip
else:
    __getattr__, __dir__ = deferred_names(__name__)
