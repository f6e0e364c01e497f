"""PyTorch's `cuda`, for the line with which most programs choose their device."""


def is_available() -> bool:
    """Tensors always live on the CPU."""
    return False
