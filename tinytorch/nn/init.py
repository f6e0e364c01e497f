"""PyTorch's `nn.init`: each fills a tensor in place, unrecorded, and returns it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import tinytorch

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Fill `tensor` in place with random numbers spread evenly from `a` to `b`, and return it.

    Like all of `nn.init`, it is not recorded for `backward`, so it works on a layer's weights.

    >>> weight = nn.init.uniform_(nn.Linear(4, 3).weight, -0.5, 0.5)
    >>> weight.abs().max().item() <= 0.5
    True
    """
    tensor.detach().uniform_(a, b)
    return tensor


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Fill `tensor` in place with draws from a normal distribution, and return it.

    >>> weight = nn.init.normal_(nn.Linear(100, 100).weight, std=0.02)
    >>> round(weight.std().item(), 2)
    0.02
    """
    tensor.detach().normal_(mean, std)
    return tensor


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Tensor:
    """Like `normal_`, but only from `a` to `b`, which are values and not standard deviations.

    >>> nn.init.trunc_normal_(torch.zeros(100), a=-1, b=1).abs().max().item() <= 1
    True
    """
    from statistics import NormalDist  # here, since `import tinytorch` must stay quick

    if not a <= b:
        raise ValueError(f"a, {a}, is above b, {b}")
    values = normal_(tensor, mean, std).detach()
    outside = (values < a) | (values > b)
    if count := int(outside.sum()):  # these are drawn again, by way of the inverse of the CDF
        bell = NormalDist(mean, std)
        low, high = bell.cdf(a), bell.cdf(b)
        chances = low + (high - low) * tinytorch.rand(count, dtype=tinytorch.float64)
        drawn = [bell.inv_cdf(chance) for chance in chances.clamp(1e-300, 1 - 1e-16).tolist()]
        values[outside] = chances.new_tensor(drawn).clamp(a, b).to(tensor.dtype)
    return tensor


def orthogonal_(tensor: Tensor, gain: float = 1) -> Tensor:
    """Fill `tensor` in place with a random matrix that keeps lengths, times `gain`, and return it.

    Its rows, or its columns if they are fewer, have length 1 and are at right angles. Dimensions
    after the first count as one. Recurrent networks and reinforcement learning favour it.

    >>> weight = nn.init.orthogonal_(torch.zeros(2, 5))
    >>> torch.allclose(weight @ weight.T, torch.eye(2), atol=1e-6)
    True
    """
    import numpy as np

    _calculate_fan_in_and_fan_out(tensor)  # which refuses a vector
    rows, columns = len(tensor), math.prod(tensor.shape[1:])
    q, r = np.linalg.qr(tinytorch.randn(max(rows, columns), min(rows, columns)).double().numpy())
    q *= np.where(r.diagonal() < 0, -gain, gain)  # QR alone favours some signs
    tensor.detach().copy_(
        tinytorch.from_numpy((q if rows >= columns else q.T).reshape(tensor.shape))
    )
    return tensor


def eye_(tensor: Tensor) -> Tensor:
    """Make a matrix the identity, in place, and return it."""
    if tensor.ndim != 2:
        raise ValueError(f"an identity matrix has two dimensions, not shape {tensor.shape}")
    tensor.detach().copy_(tinytorch.eye(*tensor.shape))
    return tensor


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Set every element of `tensor` to `val`, in place, and return it.

    >>> nn.init.constant_(nn.Linear(4, 2).bias, 0.5).tolist()
    [0.5, 0.5]
    """
    tensor.detach().fill_(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """Set every element of `tensor` to 0, in place, and return it. Biases often start so.

    >>> nn.init.zeros_(nn.Linear(4, 2).bias).tolist()
    [0.0, 0.0]
    """
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Set every element of `tensor` to 1, in place, and return it.

    >>> nn.init.ones_(torch.zeros(2))
    Tensor([1., 1.])
    """
    return constant_(tensor, 1)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor for initial weights that makes up for how much an activation shrinks its input.

    `param` is the slope of a "leaky_relu".

    >>> round(nn.init.calculate_gain("relu"), 4)
    1.4142
    """
    slope = 0.01 if param is None else param
    convolutions = [f"{kind}{n}d" for kind in ("conv", "conv_transpose") for n in (1, 2, 3)]
    gains = dict.fromkeys(["linear", *convolutions, "sigmoid"], 1.0) | {"selu": 3 / 4}
    gains |= {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2))}
    if nonlinearity not in gains:
        raise ValueError(f"nonlinearity is one of {', '.join(gains)}, not {nonlinearity!r}")
    return gains[nonlinearity]


def _fan(tensor: Tensor, mode: str) -> int:
    if tensor.ndim < 2:
        raise ValueError(f"a weight has at least two dimensions, not shape {tensor.shape}")
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode is 'fan_in' or 'fan_out', not {mode!r}")
    return max(tensor.shape[mode == "fan_in"] * math.prod(tensor.shape[2:]), 1)


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    return _fan(tensor, "fan_in"), _fan(tensor, "fan_out")


_calculate_correct_fan = _fan  # programs call these two by PyTorch's private names


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor)))


def _uniform_with_std(tensor: Tensor, std: float) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Xavier (or Glorot) initialisation, which suits tanh and sigmoid: fill `tensor` in place with
    evenly spread random numbers, and return it.

    Their standard deviation is `gain * sqrt(2 / (fan_in + fan_out))`. For a weight (out, in), the
    fan-in is `in` and the fan-out is `out`.

    >>> round(nn.init.xavier_uniform_(torch.zeros(100, 100)).std().item(), 2)
    0.1
    """
    return _uniform_with_std(tensor, _xavier_std(tensor, gain))


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Like `xavier_uniform_`, with the same standard deviation, but from a normal distribution.

    >>> round(nn.init.xavier_normal_(torch.zeros(100, 100)).std().item(), 2)
    0.1
    """
    return normal_(tensor, 0, _xavier_std(tensor, gain))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Kaiming (or He) initialisation, which suits ReLU: fill `tensor` in place with evenly spread
    random numbers, and return it.

    Their standard deviation is `calculate_gain(nonlinearity, a) / sqrt(fan_in)`, where the fan-in
    is how many inputs each output adds up. That keeps the activations' size steady from layer to
    layer. `mode="fan_out"` does so for the gradients instead.

    >>> round(nn.init.kaiming_uniform_(torch.zeros(100, 200)).std().item(), 2)
    0.1
    """
    return _uniform_with_std(tensor, calculate_gain(nonlinearity, a) / _fan(tensor, mode) ** 0.5)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Like `kaiming_uniform_`, with the same standard deviation, but from a normal distribution.

    >>> round(nn.init.kaiming_normal_(torch.zeros(100, 200)).std().item(), 2)
    0.1
    """
    return normal_(tensor, 0, calculate_gain(nonlinearity, a) / _fan(tensor, mode) ** 0.5)


# Older programs leave out the underscore.
uniform, normal, constant, orthogonal = uniform_, normal_, constant_, orthogonal_
xavier_uniform, xavier_normal = xavier_uniform_, xavier_normal_
kaiming_uniform, kaiming_normal = kaiming_uniform_, kaiming_normal_
