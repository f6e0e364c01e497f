"""PyTorch's everyday Tensor methods, each spelled with the ops of the tensor lesson."""

from tinytorch._support.tensor.conversion import Casts, Conversion
from tinytorch._support.tensor.in_place import InPlace
from tinytorch._support.tensor.indexing import Indexing
from tinytorch._support.tensor.later import FromLaterLessons
from tinytorch._support.tensor.operators import Operators
from tinytorch._support.tensor.shaping import Shaping
from tinytorch._support.tensor.summaries import Summaries


class EverydayMethods(
    Casts, Conversion, FromLaterLessons, InPlace, Indexing, Operators, Shaping, Summaries
):
    """All that a Tensor inherits."""
