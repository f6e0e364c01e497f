"""The checks on what is quantized, and the file that a quantized model is saved in."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arguments import at_least
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.hooks import Hook, Inputs, Proceed, Results
from tinytorch._support.base.op import Op
from tinytorch._support.compression import int4
from tinytorch._support.lessons import from_lesson
from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.creation import as_tensor
from tinytorch.core.tensor import Tensor
from tinytorch.core.training import load, save

QUANTIZED_FORMAT = 3  # 2 is 1 with `int8_layers`, and 3 adds `int4_layers`
Granularity = int | str  # the weights that share a scale: a group's size, "channel" or "tensor"


def finite_values(values: Any, what: str) -> Array:
    """The values as an array. It raises on NaN, and on any that float32 cannot hold."""
    array = as_tensor(values).numpy()
    largest = np.finfo(np.float32).max
    if not -largest <= array.min(initial=0) <= array.max(initial=0) <= largest:
        bad = ~(np.abs(array) <= largest)
        raise ValueError(
            f"cannot quantize {what}: {int(bad.sum())} of its {array.size} values are NaN or "
            f"infinite in float32, such as {array[bad].flat[0]}. Has its training diverged?"
        )
    return array


def group_size(granularity: Granularity, row_length: int) -> int:
    """How many values of a row share one scale."""
    if granularity in ("tensor", "channel"):
        return row_length
    if isinstance(granularity, str):
        raise ValueError(
            f"granularity is 'tensor', 'channel' or a group's size, not {granularity!r}"
        )
    return min(at_least(1, granularity, "a group's size"), row_length)


def calibration_inputs(data: Any) -> list[Tensor]:
    """From one batch, or from batches, which may be (inputs, targets) as a loader gives them."""
    if isinstance(data, str | int):
        raise TypeError(
            f"calibration needs inputs, not {data!r}. Did you mean granularity={data!r}?"
        )
    batches = [data] if isinstance(data, Tensor | np.ndarray) else list(data)
    if batches and isinstance(batches[0], int | float):
        batches = [batches]
    paired = (
        b[0] if isinstance(b, tuple | list) and hasattr(b[0], "shape") else b for b in batches
    )
    inputs = [x for x in map(as_tensor, paired) if x.numel()]
    if not inputs:
        raise ValueError("there is nothing to calibrate on: give at least one batch of inputs")
    return inputs


class TypicalSizes(Hook):
    """The mean absolute value of each linear layer's inputs."""

    def __init__(self) -> None:
        self._sums_and_counts: dict[int, Array] = defaultdict(lambda: np.zeros(2))

    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        if op == given.LINEAR:
            self._sums_and_counts[id(inputs[1])] += (
                np.abs(inputs[0]).sum(dtype=float),
                inputs[0].size,
            )
        return proceed(op, inputs, attrs)

    def mean(self, weight: Tensor) -> float:
        total, count = self._sums_and_counts[id(weight._array)]
        return float(total / count)


def write_model(model: Module, granularity: Granularity, path: Any) -> None:
    """A tensor that has several names is stored once."""
    first: dict[int, str] = {}
    state = model.state_dict()
    names = {name: first.setdefault(id(tensor._array), name) for name, tensor in state.items()}
    tensors = {name: state[name] for name in first.values()}
    content: dict[str, Any] = {"granularity": granularity, "stored_as": names, "tensors": tensors}
    version, kinds = 1, {name: type(layer).__name__ for name, layer in model.named_modules()}
    for needs, key, kind in ((2, "int8_layers", "Int8Linear"), (3, "int4_layers", "Int4Linear")):
        if layers := [name for name in kinds if kinds[name] == kind]:
            version, content[key] = needs, layers
    save({"quantized_format": version, **content}, path)


class SavedState(dict[str, Tensor]):
    int8_layers: list[str]  # those that `to_int8` made, which compute other numbers
    int4_layers: list[str]

    def load_into(self, quantized: Module) -> None:
        for layers in int4.by_weight(quantized):
            if all(name in self.int4_layers for name in layers):
                kind = from_lesson("tinytorch.models.llama", "Int4Linear", "Int4Linear")
                shared = list(layers.values())
                int4.become(shared, kind, *int4.empty(*shared[0].codes.shape))
        quantized.load_state_dict(self)
        for name, layer in quantized.named_modules():
            if name in self.int8_layers:
                layer.__class__ = from_lesson("tinytorch.models.llama", "Int8Linear", "Int8Linear")


def read_model(path: Any) -> tuple[Granularity, SavedState]:
    """The granularity and the weights in a file that `save_quantized` wrote."""
    content = load(path)
    if not isinstance(content, dict) or "quantized_format" not in content:
        raise ValueError(f"{Path(path)} was not written by save_quantized")
    if content["quantized_format"] > QUANTIZED_FORMAT:
        raise ValueError(
            f"{path} has format {content['quantized_format']}, and needs a newer tinytorch"
        )
    stored_as, tensors = content["stored_as"], content["tensors"]
    state = SavedState({name: tensors[stored] for name, stored in stored_as.items()})
    state.int8_layers = content.get("int8_layers", [])
    state.int4_layers = content.get("int4_layers", [])
    return content["granularity"], state
