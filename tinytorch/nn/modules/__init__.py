"""The layers that no lesson builds, composed from the lessons' ops, a file to a family.

A file here reaches a lesson only when it is called, by names such as `F.linear` and `nn.Parameter`.
So it can be imported before any lesson is done, and a missing lesson is named.
"""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import names_from

if not TYPE_CHECKING:
    __getattr__ = names_from("tinytorch.nn", __name__)
