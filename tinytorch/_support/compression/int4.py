"""How a weight is stored in 4 bits, and which of a model's weights are.

`codes` is uint8 (out, groups, 16). `scales` is (out, groups), and holds the bits of bfloat16s, as
int16 so that `model.float()` leaves them alone. Zeros fill a row up to an even number of groups.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.nn.module import Module
from tinytorch.core.layers import Parameter
from tinytorch.core.tensor import Tensor

GROUP = 32
DIVISORS = tuple(-7 - n / 4 for n in range(9))  # of a group's peak, for its scale
Function = Callable[..., Array]


def empty(rows: int, width: int) -> tuple[Array, Array]:
    """Codes and scales for a weight of this shape."""
    groups = 2 * -(-width // (2 * GROUP))
    return np.empty((rows, groups, GROUP // 2), np.uint8), np.empty((rows, groups), np.int16)


def as_floats(scales: Array) -> Array:
    """A bfloat16 is the upper half of a float32."""
    return (scales.astype(np.int32) << 16).view(np.float32)


def round_to_codes(groups: Array, scales: Array) -> Array:
    """The nearest codes, from -8 to 7 but as floats, for `groups` (N, size) and `scales` (N,)."""
    return np.clip(np.rint(groups / np.where(scales == 0, 1, scales)[:, None]), -8, 7)


def quantize(weight: Array, choose_scales: Function, pack: Function) -> tuple[Array, Array]:
    """A weight's codes and scales. It takes a few rows at a time, which then stay in the cache."""
    codes, scales = empty(*weight.shape)
    width = codes.shape[1] * GROUP
    step = max(2**16 // width, 1)
    for start in range(0, len(weight), step):
        rows = slice(start, start + step)
        padded = np.pad(weight[rows].astype(np.float32), [(0, 0), (0, width - weight.shape[1])])
        groups = padded.reshape(-1, GROUP)
        # Relative to each group's peak, so that no square overflows or vanishes in the search.
        peaks = np.maximum(np.abs(groups).max(axis=1), np.finfo(np.float32).tiny)
        chosen = (choose_scales(groups / peaks[:, None]) * peaks).astype(np.float32)
        bits = ((chosen.view(np.int32) + 2**15) >> 16).astype(np.int16)  # the nearest bfloat16
        nearest = round_to_codes(groups, as_floats(bits)).astype(np.int8)
        scales[rows] = bits.reshape(len(padded), -1)
        codes[rows] = pack(nearest).reshape(len(padded), -1, GROUP // 2)
    return codes, scales


def as_int8(codes: Array, scales: Array, width: int) -> tuple[Array, Array, int]:
    """Unpacked codes, their scales and the group, as an int8 layer of this width has them."""
    return (
        codes.reshape(len(codes), -1)[:, :width],
        as_floats(scales[:, : -(-width // GROUP)]),
        GROUP,
    )


def become(layers: list[Any], kind: type, codes: Array, scales: Array) -> None:
    """Turn int8 linear layers that share a weight into this kind, with these codes and scales."""
    held = Parameter(Tensor.wrap(codes), requires_grad=False), Tensor.wrap(scales)
    for layer in layers:
        layer.__class__, layer.group, (layer.codes, layer.scales) = kind, GROUP, held


def by_weight(quantized: Module) -> list[dict[str, Any]]:
    """For each quantized weight, the layers that hold it, by their names."""
    holders: dict[int, dict[str, Any]] = {}
    for name, layer in quantized.named_modules():
        if "codes" in vars(layer):
            holders.setdefault(id(vars(layer)["codes"]), {})[name] = layer
    return list(holders.values())


def linear_weights(
    model: Module, quantized: Module, kind: type
) -> Iterator[tuple[Array, list[Any]]]:
    """Each float weight that only layers of this kind hold in `quantized`, with those layers.

    A language model's head is left out: its errors reach the logits with nothing to dampen them.
    """
    originals: dict[str, Any] = dict(model.named_modules())
    heads = [
        getattr(each, "head", None) for each in quantized.modules() if hasattr(each, "vocab_size")
    ]
    for layers in by_weight(quantized):
        if all(type(layer) is kind and layer not in heads for layer in layers.values()):
            yield originals[next(iter(layers))].weight.numpy(), list(layers.values())
