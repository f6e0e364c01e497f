"""Image data sets and transforms, under torchvision's names. `tito run --as-torch` offers it so."""

from typing import TYPE_CHECKING

import tinytorch
from tinytorch._support.lessons import deferred_names

__version__ = tinytorch.__version__

if not TYPE_CHECKING:
    __getattr__, __dir__ = deferred_names(__name__)  # which imports each module on use
