"""PyTorch's `optim.adamw`."""

from tinytorch.core.optimizers import AdamW
