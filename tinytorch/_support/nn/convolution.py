"""What the convolution layers share, in any number of dimensions: their settings and weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tinytorch._support.lessons import from_lesson
from tinytorch._support.nn.module import Module
from tinytorch._support.nn.padding import MODES, pad
from tinytorch._support.nn.windows import Size, edges_of, per_axis, require_groups

if TYPE_CHECKING:
    from tinytorch.core.layers import Parameter
    from tinytorch.core.tensor import Tensor


def padded_by_mode(
    x: Tensor, kernel: Any, padding: Any, dilation: Any, mode: str
) -> tuple[Any, Any]:
    """The input and the padding for a convolution, which can itself only pad with zeros."""
    if mode == "zeros":
        return x, padding
    return pad(
        x, [n for pair in edges_of(kernel, 1, padding, dilation)[::-1] for n in pair], mode
    ), 0


class Convolution(Module):
    """A layer of learned filters, over the last `dims` dimensions."""

    dims: int
    transposed = False
    padding_mode = "zeros"
    output_padding: Any = 0
    weight: Parameter
    bias: Parameter | None
    _convolve: Callable[..., Tensor]  # such as conv2d

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        require_groups(in_channels, out_channels, groups)
        modes = ("zeros",) if self.transposed else ("zeros", *MODES[1:])
        if padding_mode not in modes:
            raise ValueError(f"this layer's padding_mode is one of {modes}, not {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size: Any = per_axis(kernel_size, self.dims, "kernel_size", 1)
        self.stride: Any = per_axis(stride, self.dims, "stride", 1)
        self.dilation: Any = per_axis(dilation, self.dims, "dilation", 1)
        edges = edges_of(self.kernel_size, stride, padding, dilation)
        self.padding: Any = padding if isinstance(padding, str) else tuple(n for n, _ in edges)
        if padding_mode != "zeros":
            self.padding_mode = padding_mode
        sides = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        shape = (sides[0], sides[1] // groups, *self.kernel_size)
        self.weight = _drawn(shape, shape)
        self.bias = _drawn((out_channels,), shape) if bias else None
        self.to(device=device, dtype=dtype)

    def reset_parameters(self) -> None:
        """Draw the weight and the bias again, as for a new layer."""
        for each in (self.weight, self.bias):
            if each is not None:
                each.detach().copy_(_drawn(each.shape, self.weight.shape).detach())

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """PyTorch's subclasses call this, with a weight that they have changed."""
        how = self.kernel_size, self.padding, self.dilation, self.padding_mode
        x, padding = padded_by_mode(input, *how)
        return self._convolve(x, weight, bias, self.stride, padding, self.dilation, self.groups)


class TransposedConvolution(Convolution):
    """A layer of learned stamps. A call may name the `output_size`, where several would fit."""

    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        how = kernel_size, stride, per_axis(padding, self.dims, "padding", 0), dilation, groups
        super().__init__(in_channels, out_channels, *how, bias, padding_mode, device, dtype)
        self.output_padding = per_axis(output_padding, self.dims, "output_padding", 0)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding
        if output_size is not None:
            how = self.kernel_size, self.stride, self.padding, self.dilation
            axes = zip(input.shape[-self.dims :], *how)
            least = [(n - 1) * s - 2 * p + d * (k - 1) + 1 for n, k, s, p, d in axes]
            extra = [wanted - n for wanted, n in zip(output_size[-self.dims :], least)]
            if len(extra) < self.dims or not all(0 <= n < s for n, s in zip(extra, self.stride)):
                raise ValueError(
                    f"shape {input.shape} gives an output of {least}, or larger by less than the "
                    f"stride {self.stride}, but not {output_size}"
                )
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return self._convolve(input, self.weight, self.bias, *settings)


def _drawn(shape: Sequence[int], weight_shape: Sequence[int]) -> Parameter:
    draw = from_lesson("tinytorch.core.layers", "initial_weights", "a convolution's weight")
    return draw(shape, math.prod(weight_shape[1:]))
