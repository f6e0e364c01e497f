"""The activations that lesson 02 does not build, each as a function and as a layer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch import nn
from tinytorch._support import ops as given
from tinytorch._support.base.arguments import fitting
from tinytorch._support.base.precision import in_float32
from tinytorch._support.lessons import names_from
from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.creation import full
from tinytorch._support.tensor.elementwise import where
from tinytorch._support.tensor.in_place import overwrite
from tinytorch._support.tensor.random import rand

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor
else:
    __getattr__ = names_from("tinytorch.nn", __name__)  # ReLU and the lesson's other layers

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@in_float32("input")
def _exponential(input: Tensor, alpha: float, width: float = 1.0, scale: float = 1.0) -> Tensor:
    positive = input > 0
    # `where` computes both sides, so the side that is not chosen must not overflow.
    below = (input.masked_fill(positive, 0) / width).exp() - 1
    return where(positive, scale * input, scale * alpha * below)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Like `relu`, but a negative x becomes `alpha * (exp(x) - 1)`.

    >>> F.elu(Tensor([-1, 2]))
    Tensor([-0.6321,  2.    ])
    """
    return overwrite(input, _exponential, alpha) if inplace else _exponential(input, alpha)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`elu` with a slope of 1 at 0 for any `alpha`: below 0, `alpha * (exp(x / alpha) - 1)`."""
    if alpha == 0:
        raise ValueError("celu divides by alpha, so it cannot be 0")
    return overwrite(input, celu, alpha) if inplace else _exponential(input, alpha, alpha)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu`, scaled so that inputs of mean 0 and variance 1 give outputs that have them too."""
    return overwrite(input, selu) if inplace else _exponential(input, SELU_ALPHA, 1, SELU_SCALE)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with learned slopes: one in all, or one for each channel (dimension 1)."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise ValueError(
            f"an input of shape {input.shape} needs 1 or {channels} slopes, not {weight.shape}"
        )
    slopes = weight.reshape((-1, *[1] * (input.ndim - 2)) if input.ndim else ())
    return where(input > 0, input, slopes * input)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Clamp to the range from `min_val` to `max_val`. At its ends the gradient is 0."""
    if min_val > max_val:
        raise ValueError(f"min_val, {min_val}, is above max_val, {max_val}")
    if inplace:
        return overwrite(input, hardtanh, min_val, max_val, needs_old=False)
    dtype = np.dtype(input.dtype)  # the ends are rounded to it, so that outputs can equal them
    low, high = (np.array(fitting(end, dtype)).astype(dtype).item() for end in (min_val, max_val))
    return given.HARDTANH(input, low=low, high=high)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`relu` that stops at 6, so that its outputs fit in few bits. MobileNet uses it."""
    return hardtanh(input, 0, 6, inplace)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """A sigmoid of straight lines: 0 up to -3, then rising to 1 at 3."""
    return overwrite(input, hardsigmoid) if inplace else (hardtanh(input, -3, 3) + 3) / 6


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`silu` with `hardsigmoid` as its gate."""
    return overwrite(input, hardswish) if inplace else input * hardsigmoid(input)


def softsign(input: Tensor) -> Tensor:
    """`x / (1 + |x|)`: from -1 to 1 like `tanh`, but slower to get there."""
    return input / (1 + input.abs())


@in_float32("input")
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """A smooth `relu`, `log(1 + exp(beta * x)) / beta`. Where `beta * x > threshold` it is x.

    >>> F.softplus(Tensor([0, 100]))
    Tensor([  0.6931, 100.    ])
    """
    scaled = input * beta
    straight = scaled > threshold
    return where(straight, input, scaled.masked_fill(straight, 0).exp().log1p() / beta)


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(x))`, finite for any finite x."""
    return -softplus(-input, threshold=40)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`, a close relative of `silu`."""
    return overwrite(input, mish) if inplace else input * softplus(input).tanh()


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The gated linear unit: the first half along `dim`, times the sigmoid of the second."""
    if not input.ndim or input.size(dim) % 2:
        raise ValueError(f"glu halves dim {dim}, so its size must be even, in {input.shape}")
    values, gates = input.chunk(2, dim)
    return values * gates.sigmoid()


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A random choice of a class that has a gradient: the softmax of noisy logits, over `tau`.

    With `hard` the result is one-hot, and its gradient is still the soft one's.
    """
    chances = rand(logits.shape).clamp(min=1e-20)
    soft = ((logits - (-chances.log()).log().to(logits.dtype)) / tau).softmax(dim)
    if not hard:
        return soft
    one_hot = soft.new_zeros(soft.shape).scatter(dim, soft.argmax(dim, keepdim=True), 1)
    return one_hot + (soft - soft.detach())


class ELU(Module):
    """`elu` as a layer."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Tensor) -> Tensor:
        return elu(input, self.alpha, self.inplace)


class CELU(Module):
    """`celu` as a layer."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Tensor) -> Tensor:
        return celu(input, self.alpha, self.inplace)


class _MayBeInPlace(Module):
    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace


class SELU(_MayBeInPlace):
    """`selu` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return selu(input, self.inplace)


class Hardsigmoid(_MayBeInPlace):
    """`hardsigmoid` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return hardsigmoid(input, self.inplace)


class Hardswish(_MayBeInPlace):
    """`hardswish` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return hardswish(input, self.inplace)


class Mish(_MayBeInPlace):
    """`mish` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return mish(input, self.inplace)


class PReLU(Module):
    """`prelu` as a layer, whose `num_parameters` slopes start at `init`."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        self.num_parameters, self.init = num_parameters, init
        self.weight = nn.Parameter(full((num_parameters,), float(init), dtype=dtype, device=device))

    def reset_parameters(self) -> None:
        """Set every slope to `init` again."""
        nn.init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return prelu(input, self.weight)


class Hardtanh(Module):
    """`hardtanh` as a layer."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, input: Tensor) -> Tensor:
        return hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(Hardtanh):
    """`relu6` as a layer."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


class Softsign(Module):
    """`softsign` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return softsign(input)


class Softplus(Module):
    """`softplus` as a layer."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Tensor) -> Tensor:
        return softplus(input, self.beta, self.threshold)


class LogSigmoid(Module):
    """`logsigmoid` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return logsigmoid(input)


class GLU(Module):
    """`glu` as a layer."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return glu(input, self.dim)
