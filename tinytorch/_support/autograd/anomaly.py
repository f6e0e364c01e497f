"""Finding the backward rule in which a NaN first appears."""

from collections.abc import Callable
from typing import Any

from tinytorch._support.base.op import Node

enabled = False


class set_detect_anomaly:  # in lower case, as PyTorch has it
    """From now on, or inside a `with` block, `backward` raises at the first rule that gives a NaN.

    The error names the node. Each gradient is searched, so this slows training down.
    """

    def __init__(self, mode: bool = True, check_nan: bool = True) -> None:
        global enabled
        self._before, enabled = enabled, mode and check_nan

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        global enabled
        enabled = self._before


def detect_anomaly(check_nan: bool = True) -> set_detect_anomaly:
    """`set_detect_anomaly(True)`, for a `with` block."""
    return set_detect_anomaly(True, check_nan)


def checked(rule: Callable[..., Any], node: Node, /, *tensors: Any, **attrs: Any) -> Any:
    """Run the node's rule, and raise if a gradient that is needed holds a NaN."""
    result = rule(*tensors, **attrs)
    gradients = result if isinstance(result, tuple | list) else (result,)
    for position, (gradient, needed) in enumerate(zip(gradients, node.needs)):
        if needed and gradient is not None and gradient.isnan().any():
            raise RuntimeError(f"{node} gave NaN in the gradient for its input {position}")
    return result
