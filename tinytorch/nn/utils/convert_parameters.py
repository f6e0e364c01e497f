"""All of a model's parameters as one vector, as evolution strategies and TRPO want them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tinytorch._support.tensor.functions import cat

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters, flattened and joined in order."""
    return cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """The opposite of `parameters_to_vector`. The parameters then share the vector's memory."""
    parameters = list(parameters)
    sizes = [parameter.numel() for parameter in parameters]
    if vec.shape != (sum(sizes),):
        raise ValueError(f"these parameters need a vector of {sum(sizes)}, not shape {vec.shape}")
    for parameter, values in zip(parameters, vec.detach().split(sizes)):
        parameter.data = values.reshape(parameter.shape)
