"""PyTorch's everyday Tensor methods, each spelled with the ops of the tensor lesson."""

from tinytorch._support.tensor.activations import Activations
from tinytorch._support.tensor.conversion import ArrayAttributes, Casts, Conversion
from tinytorch._support.tensor.elementwise import Elementwise
from tinytorch._support.tensor.gradients import Gradients
from tinytorch._support.tensor.in_place import InPlace
from tinytorch._support.tensor.indexing import Indexing
from tinytorch._support.tensor.movement import Movement
from tinytorch._support.tensor.random import RandomFills
from tinytorch._support.tensor.reduce import Reduce


class TensorMethods(
    Activations,
    Casts,
    Conversion,
    Elementwise,
    Gradients,
    Indexing,
    InPlace,
    Movement,
    RandomFills,
    Reduce,
    ArrayAttributes,
):
    """All that a Tensor inherits."""
