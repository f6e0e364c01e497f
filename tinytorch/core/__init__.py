"""The framework itself: tensors, layers, gradients and training."""
