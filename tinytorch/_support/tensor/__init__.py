"""PyTorch's everyday Tensor methods, each spelled with the ops of the tensor lesson."""

from tinytorch._support.tensor.activations import Activations
from tinytorch._support.tensor.casts import Casts
from tinytorch._support.tensor.conversion import ArrayAttributes, Conversion
from tinytorch._support.tensor.creation import NewTensors
from tinytorch._support.tensor.diagonals import Diagonals
from tinytorch._support.tensor.elementwise import Elementwise
from tinytorch._support.tensor.gradients import Gradients
from tinytorch._support.tensor.in_place import InPlace
from tinytorch._support.tensor.indexing import Indexing
from tinytorch._support.tensor.linalg import Linalg
from tinytorch._support.tensor.logic import Logic
from tinytorch._support.tensor.maths import Maths
from tinytorch._support.tensor.memory import Memory
from tinytorch._support.tensor.movement import Movement
from tinytorch._support.tensor.products import Products
from tinytorch._support.tensor.random import RandomFills, Sampling
from tinytorch._support.tensor.rearranging import Rearranging
from tinytorch._support.tensor.reduce import Reduce
from tinytorch._support.tensor.scatter import Scatter
from tinytorch._support.tensor.searching import Searching
from tinytorch._support.tensor.shared_memory import SharedMemory
from tinytorch._support.tensor.statistics import Statistics


class TensorMethods(
    Activations,
    Casts,
    Conversion,
    Elementwise,
    Gradients,
    Indexing,
    InPlace,
    Logic,
    Maths,
    Memory,
    Movement,
    NewTensors,
    RandomFills,
    Reduce,
    Diagonals,
    Linalg,
    Products,
    Rearranging,
    Scatter,
    Searching,
    SharedMemory,
    Statistics,
    Sampling,
    ArrayAttributes,
):
    """All that a Tensor inherits."""
