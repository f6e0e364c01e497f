"""The geometry of a sliding window, and the checks on what convolution and pooling are given."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from tinytorch._support.base.arguments import Function, at_least, require_one_float_dtype
from tinytorch._support.base.arrays import Array, Shape
from tinytorch._support.nn.padding import pad
from tinytorch._support.tensor.functions import cat, is_tensor

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

Pair = tuple[int, int]
Size = int | Sequence[int]

# By the number of dimensions that a window slides over
KINDS = {1: ("signal", "L"), 2: ("image", "H, W"), 3: ("volume", "D, H, W")}


class Window(NamedTuple):
    """Each field is (for the height, for the width)."""

    kernel: Pair
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)

    @property
    def span(self) -> Pair:
        """From the first pixel that the window reads to the last."""
        height, width = (d * (k - 1) + 1 for k, d in zip(self.kernel, self.dilation))
        return height, width

    def output_size(self, shape: Shape) -> Pair:
        """How many places it stops at, down and across images of this shape."""
        axes = zip(shape[-2:], self.span, self.stride, self.padding)
        down, across = ((size + 2 * p - span) // s + 1 for size, span, s, p in axes)
        if min(down, across, *shape[-2:]) < 1:
            raise ValueError(
                f"a kernel of {self.kernel} with dilation {self.dilation} spans {self.span}, which "
                f"is larger than an input of {shape[-2:]} with padding {self.padding}: use a "
                "smaller kernel, more padding or larger images"
            )
        return down, across


def per_axis(value: Any, dims: int, name: str, least: int) -> tuple[int, ...]:
    """`dims` sizes, from as many or from one number for all. None may be below `least`."""
    values = tuple(value) if isinstance(value, tuple | list) else (value,)
    if len(values) not in (1, dims):
        each = ["", ", or two for the height and the width", ", or three for (D, H, W)"][dims - 1]
        raise ValueError(f"{name} is one number{each}, not {value}")
    return tuple([at_least(least, n, name) for n in values]) * (dims // len(values))


def as_pair(value: Any, name: str, least: int) -> Pair:
    """(height, width), from a pair or from one number for both. Neither may be below `least`."""
    return cast(Pair, per_axis(value, 2, name, least))


def as_row(**settings: Any) -> dict[str, Any]:
    """A signal's settings as those of an image that is one row high."""
    unused = {name: 0 if name.endswith("padding") else 1 for name in settings}
    return {
        name: x if isinstance(x, str) else (unused[name], *per_axis(x, 1, name, unused[name]))
        for name, x in settings.items()
    }


def edges_of(kernel: Sequence[int], stride: Any, padding: Any, dilation: Any) -> list[Pair]:
    """The padding before and after each axis. `padding` may also be "same" or "valid"."""
    if not isinstance(padding, str) or padding == "valid":
        sizes = per_axis(0 if padding == "valid" else padding, len(kernel), "padding", 0)
        return list(zip(sizes, sizes))
    if padding != "same":
        raise ValueError(f"padding is a size, 'same' or 'valid', not {padding!r}")
    if max(per_axis(stride, len(kernel), "stride", 1)) > 1:
        raise ValueError(f"padding='same' needs a stride of 1, not {stride}: give a size instead")
    lost = [d * (k - 1) for k, d in zip(kernel, per_axis(dilation, len(kernel), "dilation", 1))]
    return [(n // 2, n - n // 2) for n in lost]


def as_window(kernel: Any, stride: Any, padding: Any, dilation: Any) -> Window:
    """A `Window`, from numbers or pairs. `padding` may also be "same" or "valid"."""
    kernel = as_pair(kernel, "kernel_size", 1)
    (top, _), (left, _) = edges_of(kernel, stride, padding, dilation)
    return Window(
        kernel, as_pair(stride, "stride", 1), (top, left), as_pair(dilation, "dilation", 1)
    )


def evened(x: Tensor, window: Window) -> Tensor:
    """To keep its size under a window of even span, an image needs one more zero at its end."""
    below, right = (1 - span % 2 for span in window.span)
    return pad(x, (0, right, 0, below)) if below or right else x


def pooling_window(x: Tensor, kernel: Any, stride: Any, padding: Any, dilation: Any) -> Window:
    """The `Window` for pooling `x`. A stride of None means the kernel's size."""
    stride = kernel if stride in (None, (), []) else stride
    window = as_window(kernel, stride, as_pair(padding, "padding", 0), dilation)
    if any(2 * p > k for p, k in zip(window.padding, window.kernel)):
        raise ValueError(f"padding {padding} must be at most half of the kernel, which is {kernel}")
    require_one_float_dtype("pooling", x)
    return window


def comparable(columns: Array, finite: Array) -> Array:
    """Columns whose first highest pixel is the one that PyTorch sends max pooling's gradient to.

    NaN equals nothing, and -inf ties with the padding. PyTorch takes a window's last NaN.
    """
    nans = np.isnan(columns)
    order = np.arange(nans[0, :, :, 0, 0, 0].size, dtype=columns.dtype) + 1
    ranked = nans * order.reshape(*nans.shape[1:3], 1, 1, 1)
    return np.where(nans.any(axis=(1, 2), keepdims=True), ranked, finite)


def takes(dims: int) -> Callable[[Function], Function]:
    """Check that the first argument is (N, C) and `dims` more sizes. N may be left out or 0."""
    kind, letters = KINDS[dims]

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(input: Tensor, *args: Any, **kwargs: Any) -> Any:
            if not is_tensor(input):
                raise TypeError(f"{function.__name__} takes a Tensor, not {type(input).__name__}")
            if input.ndim not in (dims + 1, dims + 2):
                raise ValueError(
                    f"{function.__name__} takes {kind}s (N, C, {letters}), or one {kind} "
                    f"(C, {letters}), not shape {input.shape}"
                )
            if input.ndim == dims + 1:
                return _each(call(input.unsqueeze(0), *args, **kwargs), lambda x: x.squeeze(0))
            if not len(input):  # the kernels need a sample, so lend them one
                lent = cat([input, input.new_zeros(1, *input.shape[1:])])
                return _each(call(lent, *args, **kwargs), lambda x: x[:0])
            return function(input, *args, **kwargs)

        return cast(Function, call)

    return decorate


takes_images = takes(2)


def _each(result: Any, change: Callable[[Tensor], Tensor]) -> Any:
    return tuple(map(change, result)) if isinstance(result, tuple) else change(result)


def require_groups(in_channels: int, out_channels: int, groups: int) -> None:
    """Raise unless `groups` divides both numbers of channels."""
    at_least(1, in_channels, "in_channels")
    at_least(1, out_channels, "out_channels")
    if in_channels % at_least(1, groups, "groups") or out_channels % groups:
        raise ValueError(
            f"groups={groups} must divide both the {in_channels} input channels "
            f"and the {out_channels} output channels"
        )


def convolution_inputs(
    x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, transposed: bool = False
) -> tuple[Tensor, ...]:
    """The inputs for a convolution's op. It raises if their shapes do not fit together."""
    layout = "(in, out / groups, kh, kw)" if transposed else "(out, in / groups, kh, kw)"
    if weight.ndim != 4:
        raise ValueError(f"the weight must be {layout}, not shape {weight.shape}")
    sides = weight.shape[0], weight.shape[1] * at_least(1, groups, "groups")
    in_channels, out_channels = sides if transposed else sides[::-1]
    require_groups(in_channels, out_channels, groups)
    if x.shape[1] != in_channels:
        raise ValueError(
            f"images of shape {x.shape} have {x.shape[1]} channels, but a weight of shape "
            f"{weight.shape} with groups={groups} takes {in_channels}. Images are (N, C, H, W): "
            "unsqueeze(1) gives grey images their channel, and permute moves one that is last"
        )
    if bias is not None and bias.shape != (out_channels,):
        raise ValueError(f"the bias must have shape {(out_channels,)}, not {bias.shape}")
    inputs = (x, weight) if bias is None else (x, weight, bias)
    require_one_float_dtype("a convolution", *inputs)
    return inputs


def transposed_size(shape: Shape, window: Window, output_padding: Any) -> Pair:
    """The height and width of a transposed convolution's output."""
    extra = as_pair(output_padding, "output_padding", 0)
    if (np.array(extra) >= np.maximum(window.stride, window.dilation)).any():
        raise ValueError(
            f"output_padding {extra} must be less than the stride {window.stride} "
            f"or the dilation {window.dilation}"
        )
    axes = zip(shape[-2:], window.span, window.stride, window.padding, extra)
    height, width = ((size - 1) * s + span - 2 * p + more for size, span, s, p, more in axes)
    if min(height, width, *shape[-2:]) < 1:
        raise ValueError(
            f"an input of {shape[-2:]} with padding {window.padding} leaves an output of "
            f"{(height, width)}: use less padding or larger images"
        )
    return height, width
