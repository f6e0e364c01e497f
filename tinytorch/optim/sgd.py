"""PyTorch's `optim.sgd`."""

from tinytorch.core.optimizers import SGD
