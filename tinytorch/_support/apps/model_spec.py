"""A sequence of standard layers as plain data, from which it can be built again with no code."""

import math
from collections.abc import Iterator
from typing import Any

from tinytorch._support.measure.evaluation import evaluating, seeded
from tinytorch._support.nn.module import class_of
from tinytorch._support.nn.windows import as_window
from tinytorch.core import activations, layers, spatial
from tinytorch.core.layers import Layer, Sequential
from tinytorch.core.tensor import Tensor
from tinytorch.optimization.quantization import QuantizedConv2d, QuantizedLinear

ModelSpec = list[dict[str, Any]]
MAX_LAYERS, MAX_WEIGHTS, MAX_ACTIVATIONS = 100, 10**7, 2**17
MAX_SETTING = 16  # of a window: its size, stride, padding or dilation
WINDOW = ("kernel_size", "stride", "padding", "dilation")
# Each kind's class, and the attributes that are also its arguments
KINDS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "Linear": (layers.Linear, ("in_features", "out_features")),
    "Conv2d": (spatial.Conv2d, ("in_channels", "out_channels", *WINDOW, "groups")),
    "BatchNorm2d": (spatial.BatchNorm2d, ("num_features", "eps", "affine")),
    "BatchNorm1d": (spatial.BatchNorm1d, ("num_features", "eps", "affine")),
    "MaxPool2d": (spatial.MaxPool2d, WINDOW),
    "AvgPool2d": (spatial.AvgPool2d, WINDOW[:3]),
    "AdaptiveAvgPool2d": (spatial.AdaptiveAvgPool2d, ("output_size",)),
    "Flatten": (layers.Flatten, ("start_dim", "end_dim")),
    "LeakyReLU": (activations.LeakyReLU, ("negative_slope",)),
    "GELU": (activations.GELU, ("approximate",)),
    **{name: (getattr(activations, name), ()) for name in ("ReLU", "Sigmoid", "Tanh", "SiLU")},
}
# A submission does not record these options, so they must have these values.
USUAL = {
    "padding_mode": "zeros", "ceil_mode": False, "return_indices": False,
    "count_include_pad": True, "divisor_override": None,
}  # fmt: skip
QUANTIZED = {"Linear": QuantizedLinear, "Conv2d": QuantizedConv2d}


def layers_of(model: Any) -> Iterator[Layer]:
    """In the order in which they run, without dropout, which does nothing in a prediction."""
    if class_of(model) in (Sequential, spatial.SimpleCNN):
        for part in model if class_of(model) is Sequential else (model.features, model.classifier):
            yield from layers_of(part)
    elif class_of(model) is not layers.Dropout:
        yield model


def describe(model: Any) -> ModelSpec:
    """The model's layers and their settings, as data that JSON can hold."""
    return [_described(layer) for layer in layers_of(model)]


def _described(layer: Any) -> dict[str, Any]:
    kind = type(layer).__name__.removeprefix("Quantized")
    if kind not in KINDS or class_of(layer) not in (KINDS[kind][0], QUANTIZED.get(kind)):
        raise ValueError(
            f"a {type(layer).__name__} cannot be submitted, because no code comes with a "
            f"submission. Use a Sequential of these, quantized or not, and with no hooks: "
            f"{', '.join(KINDS)}"
        )
    _require_usual(kind, vars(layer))
    if kind.startswith("BatchNorm") and layer.affine and layer.bias is None:
        raise ValueError(f"a {kind} cannot be submitted with bias=False")
    if class_of(layer) is QuantizedConv2d:
        (out, each, *kernel), (*window, groups) = layer.weight_shape, layer.settings
        entry = dict(zip(KINDS[kind][1], [each * groups, out, tuple(kernel), *window, groups]))
    else:
        entry = {name: getattr(layer, name) for name in KINDS[kind][1]}
    entry |= {"bias": layer.bias is not None} if kind in QUANTIZED else {}
    return {
        "kind": kind,
        **_in_one_spelling(entry),
        **({"int8": layer.granularity} if hasattr(layer, "codes") else {}),
    }


def _require_usual(kind: str, settings: dict[str, Any]) -> None:
    for name, usual in USUAL.items():
        if settings.get(name, usual) != usual:
            raise ValueError(f"a {kind} cannot be submitted with {name}={settings[name]!r:.60}")


def _in_one_spelling(entry: dict[str, Any]) -> dict[str, Any]:
    """So that 2, (2, 2) and JSON's [2, 2] compare equal, and "same" equals the size it means."""
    if isinstance(entry.get("padding"), str):
        window = as_window(*(entry[name] for name in WINDOW))
        if entry["padding"] == "valid" or all(span % 2 for span in window.span):
            entry = entry | {"padding": window.padding}
    return entry | {
        name: tuple(value) if isinstance(value, list | tuple) else (value, value)
        for name, value in entry.items()
        if name in (*WINDOW, "output_size") and not isinstance(value, str)
    }


def _weights(entry: dict[str, Any]) -> int:
    """At most. It also bounds the settings, before any memory is taken."""
    settings = (entry.get(name, 1) for name in (*WINDOW, "output_size"))
    for value in (
        n for each in settings for n in (each if isinstance(each, list | tuple) else [each])
    ):
        if not isinstance(value, str) and not 0 <= value <= MAX_SETTING:
            raise ValueError(f"a window's settings are at most {MAX_SETTING}, not {value}")
    kernel = entry.get("kernel_size", 1) if entry["kind"] == "Conv2d" else 1
    sizes = [entry[name] for name in entry if name.endswith(("_features", "_channels"))]
    sizes += kernel if isinstance(kernel, list | tuple) else [kernel] * 2
    if not all(type(size) is int and size > 0 for size in sizes):
        raise ValueError(f"a layer's sizes are whole numbers from 1, not {sizes}")
    return math.prod(sizes)


def build(spec: ModelSpec, example: Tensor) -> Sequential:
    """With any weights. Each layer is tried on one example, to keep it within the limits."""
    if not 0 < len(spec) <= MAX_LAYERS:
        raise ValueError(f"a model has 1 to {MAX_LAYERS} layers, not {len(spec)}")
    for entry in spec:
        if entry["kind"] not in KINDS:
            raise ValueError(f"there is no kind of layer {entry['kind']!r:.60}")
        _require_usual(entry["kind"], entry)
    if sum(map(_weights, spec)) > MAX_WEIGHTS:
        raise ValueError(f"a model has at most {MAX_WEIGHTS:,} weights")
    model = Sequential()
    for entry in spec:
        kind, arguments = (
            entry["kind"],
            {k: v for k, v in entry.items() if k not in ("kind", "int8")},
        )
        if example.ndim == 4:  # where one layer could make far more than it is given
            channels = max(entry.get("out_channels", 1), example.shape[1])
            if channels * math.prod(example.shape[2:]) > MAX_ACTIVATIONS:
                raise ValueError(f"a layer has at most {MAX_ACTIVATIONS:,} outputs for an image")
        with seeded(0):
            layer = KINDS[kind][0](**arguments)
        model.append(QUANTIZED[kind](layer, entry["int8"]) if "int8" in entry else layer)
        with evaluating([model]):
            example = model[-1](example)
        if example.numel() > MAX_ACTIVATIONS:
            raise ValueError(f"a layer has at most {MAX_ACTIVATIONS:,} outputs for an image")
    return model.eval()
