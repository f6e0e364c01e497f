"""PyTorch's `onnx`. The library's own exporter is `tinytorch.core.mlops.export_onnx`."""

from tinytorch._support.base.unavailable import unavailable

export = unavailable("onnx.export", "use tinytorch.core.mlops.export_onnx(model, example, path)")


def is_in_onnx_export() -> bool:
    """False."""
    return False
