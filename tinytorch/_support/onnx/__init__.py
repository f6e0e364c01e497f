"""The given half of exporting a model to ONNX."""
