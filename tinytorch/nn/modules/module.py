"""Where PyTorch programs find `Module` and its kin."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import names_from

if not TYPE_CHECKING:
    __getattr__ = names_from("tinytorch.nn", __name__)
