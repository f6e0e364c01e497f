"""PyTorch's `optim`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch.core.optimizers import SGD, Adam, AdamW, Optimizer
    from tinytorch.optim.adaptive import Adadelta, Adagrad, Adamax, NAdam, RAdam, RMSprop
    from tinytorch.optim.lbfgs import LBFGS
else:
    __getattr__, __dir__ = deferred_names(__name__)
