"""The settings of NVIDIA's library of layers, which is not used here."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tinytorch.cuda import is_available as is_available

enabled = allow_tf32 = True
benchmark = deterministic = False


def version() -> None:
    """None, since cuDNN is not loaded."""


def flags(*settings: Any, **named: Any) -> AbstractContextManager[None]:
    """Settings for the length of a `with` block. They change nothing on a CPU."""
    return nullcontext()
