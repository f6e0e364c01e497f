"""PyTorch's `optim.adam`."""

from tinytorch.core.optimizers import Adam
