"""PyTorch's `nn.parameter`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch.core.layers import Parameter
else:
    __getattr__, __dir__ = deferred_names(__name__)


def is_lazy(parameter: object) -> bool:
    """False, since every parameter here has its shape from the start."""
    return False
