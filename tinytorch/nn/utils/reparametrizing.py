"""Weights that a hook computes from other parameters, before each of their layer's calls."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from tinytorch import nn
from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.random import randn
from tinytorch.nn.modules.distance import normalize

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

Layer = TypeVar("Layer", bound=Module)


def _take(module: Module, name: str) -> Any:
    if module._parameters.get(name) is None:
        raise ValueError(f"this {type(module).__name__} has no parameter {name!r}")
    return module._parameters.pop(name)


@dataclass
class _WeightNorm:
    name: str
    dim: int | None

    def lengths(self, weight: Tensor) -> Tensor:
        if self.dim is None or self.dim == -1:
            return weight.norm()
        others = [dim for dim in range(weight.ndim) if dim != self.dim % weight.ndim]
        return weight.square().sum(others, keepdim=True).sqrt() if others else weight.abs()

    def __call__(self, module: Module, args: object = ()) -> None:
        length, direction = (getattr(module, f"{self.name}_{letter}") for letter in "gv")
        setattr(module, self.name, direction * (length / self.lengths(direction)))


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Train a weight's lengths, `weight_g`, apart from its directions, `weight_v`.

    There is a length for each index along `dim`, or one in all for None. It returns the module.
    """
    weight, hook = _take(module, name).detach(), _WeightNorm(name, dim)
    module.register_parameter(f"{name}_g", nn.Parameter(hook.lengths(weight)))
    module.register_parameter(f"{name}_v", nn.Parameter(weight))
    setattr(module, name, weight.clone())
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: Layer, name: str = "weight") -> Layer:
    """Undo `weight_norm`: the weight becomes one parameter again. It returns the module."""
    for handle, hook in list(module._forward_pre_hooks.items()):
        if isinstance(hook, _WeightNorm) and hook.name == name:
            hook(module)
            handle.remove()
            del module._parameters[f"{name}_g"], module._parameters[f"{name}_v"]
            setattr(module, name, nn.Parameter(getattr(module, name).detach()))
            return module
    raise ValueError(f"this {type(module).__name__} has no weight_norm on {name!r}")


@dataclass
class _SpectralNorm:
    name: str
    dim: int
    iterations: int
    eps: float

    def __call__(self, module: Module, args: object = ()) -> None:
        weight, u, v = (getattr(module, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = weight.movedim(self.dim, 0).reshape(len(u), len(v))
        for _ in range(self.iterations if module.training else 0):
            v.copy_(normalize(u @ matrix.detach(), dim=0, eps=self.eps))
            u.copy_(normalize(matrix.detach() @ v, dim=0, eps=self.eps))
        # Copies, since a GAN calls its discriminator again before the backward pass
        setattr(module, self.name, weight / (u.clone() @ matrix @ v.clone()))


def spectral_norm(
    module: Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Layer:
    """Divide a weight by the most that it can stretch a vector, which steadies a GAN's training.

    Power iteration refines that number at each call in training mode. The parameter becomes
    `weight_orig`, whose outputs lie along `dim`. It returns the module.
    """
    if n_power_iterations < 1:
        raise ValueError(f"n_power_iterations must be at least 1, not {n_power_iterations}")
    if dim is None:
        dim = int(any(kind.__name__.startswith("ConvTranspose") for kind in type(module).__mro__))
    weight = _take(module, name)
    module.register_parameter(f"{name}_orig", weight)
    setattr(module, name, weight.detach())
    for letter, size in ("u", weight.shape[dim]), ("v", weight.numel() // weight.shape[dim]):
        module.register_buffer(
            f"{name}_{letter}", normalize(randn(size, dtype=weight.dtype), dim=0)
        )
    module.register_forward_pre_hook(_SpectralNorm(name, dim, n_power_iterations, eps))
    return module
