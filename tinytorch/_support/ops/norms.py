"""The ops that normalise."""

from typing import Any

from tinytorch._support.base.arrays import Shape
from tinytorch._support.base.op import Op, unwritten
from tinytorch._support.base.results import of_floats


def _to_onnx(graph: Any, x: Any, weight: Any, *bias: Any, dims: Shape, eps: float) -> str:
    centred = graph.node("Sub", x, graph.node("ReduceMean", x, graph.ints(*dims)))
    variance = graph.node("ReduceMean", graph.node("Mul", centred, centred), graph.ints(*dims))
    standard = graph.node("Div", centred, graph.node("Sqrt", graph.node("Add", variance, eps)))
    scaled = graph.node("Mul", standard, weight)
    return graph.node("Add", scaled, *bias) if bias else scaled


BATCH_NORM = Op("batch_norm", backward=unwritten, result=of_floats, onnx=_to_onnx)
INSTANCE_NORM = Op("instance_norm", backward=unwritten, result=of_floats, onnx=_to_onnx)
LAYER_NORM = Op("layer_norm", backward=unwritten, result=of_floats, onnx=_to_onnx)
RMS_NORM = Op("rms_norm", backward=unwritten, result=of_floats)
