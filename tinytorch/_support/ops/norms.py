"""The ops that normalise."""

import math
from typing import Any

from tinytorch._support.base.arrays import Array, Shape
from tinytorch._support.base.op import Op, unwritten
from tinytorch._support.base.results import of_floats


def _to_onnx(graph: Any, x: Any, weight: Any, *bias: Any, dims: Shape, eps: float) -> str:
    centred = graph.node("Sub", x, graph.node("ReduceMean", x, graph.ints(*dims)))
    variance = graph.node("ReduceMean", graph.node("Mul", centred, centred), graph.ints(*dims))
    standard = graph.node("Div", centred, graph.node("Sqrt", graph.node("Add", variance, eps)))
    scaled = graph.node("Mul", standard, weight)
    return graph.node("Add", scaled, *bias) if bias else scaled


def _track(mean: Array, variance: Array, count: Array, kept: Array, momentum: Any) -> Array:
    count += 1
    for running, found in (mean, kept[:, 0]), (variance, kept[:, 2]):
        running += (found - running) * (1 / count if momentum is None else momentum)
    return mean


# Moves a batch norm's running statistics towards those that its fast kernel has kept
TRACK_STATISTICS = Op("track_statistics", _track, writes=(0, 1, 2))
# Batch norm in evaluation mode, with a scale and a shift for each channel of (N, C, ...)
SCALE_SHIFT = Op(
    "scale_shift",
    lambda x, scale, shift: x * scale + shift,
    gradient=lambda grad, out, x, scale, shift: (
        grad * scale if x.requires_grad else None,
        grad * x if scale.requires_grad else None,
        grad,
    ),
    result=of_floats,
    scalar="{0} * {1} + {2}",
    flops=lambda out, *inputs: 2 * math.prod(out),
    onnx=lambda graph, x, scale, shift: graph.node("Add", graph.node("Mul", x, scale), shift),
)
BATCH_NORM = Op("batch_norm", backward=unwritten, result=of_floats, onnx=_to_onnx)
INSTANCE_NORM = Op("instance_norm", backward=unwritten, result=of_floats, onnx=_to_onnx)
LAYER_NORM = Op("layer_norm", backward=unwritten, result=of_floats, onnx=_to_onnx)
RMS_NORM = Op("rms_norm", backward=unwritten, result=of_floats)
