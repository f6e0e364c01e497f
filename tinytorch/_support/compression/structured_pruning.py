"""Finding where a model can be narrowed: two layers, of which one feeds only the other."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tinytorch._support.base.step_hooks import register_optimizer_step_pre_hook
from tinytorch._support.nn.containers import Identity
from tinytorch._support.nn.module import Module, class_of
from tinytorch._support.nn.weight_masks import apply_mask, current_mask
from tinytorch.core import activations, spatial
from tinytorch.core.layers import Dropout, Flatten, Linear, Parameter, Sequential
from tinytorch.core.tensor import Array, Tensor
from tinytorch.models.transformer import MLP

ELEMENTWISE = {Identity, Dropout, activations.ReLU, activations.LeakyReLU, activations.GELU}
ELEMENTWISE |= {activations.Sigmoid, activations.Tanh, activations.SiLU}
POOLING = {spatial.MaxPool2d, spatial.AvgPool2d, spatial.AdaptiveAvgPool2d}


def _refuse_replaced(optimizer: Any, args: Any, kwargs: Any) -> None:
    if any(parameter.replaced for parameter in optimizer.params):
        raise RuntimeError("pruning has replaced this optimizer's parameters: make a new one")


register_optimizer_step_pre_hook(_refuse_replaced)


class Link(NamedTuple):
    first: Any  # a Linear or a Conv2d, whose outputs are the units
    norms: list[Any]  # the batch norms between the two
    second: Any

    def rows(self) -> Array:
        """The weights into each unit, as the norms will scale them."""
        rows = self.first.weight.numpy().reshape(len(self.first.weight), -1)
        for norm in self.norms:
            gain = 1 if norm.weight is None else norm.weight.numpy()[:, None]
            variance = (
                1 if norm.running_var is None else norm.running_var.numpy()[:, None] + norm.eps
            )
            rows = rows * gain / variance**0.5
        return rows

    def columns(self) -> Array:
        """(out, units, weights from each unit): a filter's pixels, or a flattened channel's."""
        return self.second.weight.numpy().reshape(
            len(self.second.weight), len(self.first.weight), -1
        )

    def narrow(self, kept: Array) -> None:
        """Keep only these units."""
        shape, weight = self.columns().shape, self.second.weight
        narrowed = (len(weight), -1, *weight.shape[2:])
        _cut(self.second, "weight", lambda x: x.reshape(shape)[:, kept].reshape(narrowed))
        for layer in (self.first, *self.norms):
            for name in ("weight", "bias", "running_mean", "running_var"):
                if getattr(layer, name, None) is not None:
                    _cut(layer, name, lambda x: x[kept])
        for norm in self.norms:
            norm.num_features = len(kept)
        for layer in (self.first, self.second):
            word = "features" if class_of(layer) is Linear else "channels"
            vars(layer).update(zip([f"out_{word}", f"in_{word}"], layer.weight.shape))


def _cut(layer: Module, name: str, cut: Callable[[Array], Array]) -> None:
    old = getattr(layer, name)
    new = Tensor(cut(old.numpy()), dtype=old.dtype)
    new = Parameter(new, old.requires_grad) if isinstance(old, Parameter) else new
    if (mask := current_mask(old)) is not None:
        apply_mask(new, cut(mask))
    old.replaced = True
    setattr(layer, name, new)


def replaceable_linears(model: Module) -> Iterator[tuple[Module, str, Linear]]:
    """Each linear layer that has a weight to itself, with its owner and its name there.

    If the caller replaces one, the new module takes its mode, and old optimizers are refused.
    """
    held = [(owner, *item) for owner in model.modules() for item in vars(owner).items()]
    uses = Counter(id(value) for _, _, value in held)
    found = [
        (owner, name, layer)
        for owner, name, layer in held
        if class_of(layer) is Linear and uses[id(layer)] == uses[id(layer.weight)] == 1
    ]
    if not found:
        raise ValueError(
            f"this {type(model).__name__} holds no linear layer to replace. "
            "Put a single layer in a Sequential"
        )
    for owner, name, layer in found:
        yield owner, name, layer
        if getattr(owner, name) is not layer:
            getattr(owner, name).train(layer.training)
            layer.weight.replaced = True


def links(model: Module) -> list[Link]:
    """A layer that is used twice, or that shares its weight, is in none."""
    chains = list(_chains(model))
    uses = Counter(id(each) for chain in chains for layer in chain for each in _own(layer))
    return [
        link
        for chain in chains
        for link in _links_in(chain)
        if all(
            uses[id(each)] == 1
            for layer in (link.first, *link.norms, link.second)
            for each in _own(layer)
        )
    ]


def _own(layer: Module) -> list[Tensor]:
    return [value for value in vars(layer).values() if isinstance(value, Tensor)]


def _parts(module: Module) -> list[Module]:
    return [value for value in vars(module).values() if isinstance(value, Module)]


def _in_order(module: Any) -> list[Module]:
    """The layers that it is known to run one after another; or else, itself."""
    known = {
        Sequential.forward: _parts,
        spatial.SimpleCNN.forward: lambda cnn: [cnn.features, cnn.classifier],
        MLP.forward: lambda mlp: [mlp.up, mlp.activation, mlp.down],
    }
    parts: Any = class_of(module) and known.get(type(module).forward)
    return [layer for part in parts(module) for layer in _in_order(part)] if parts else [module]


def _chains(module: Module) -> Iterator[list[Module]]:
    chain = _in_order(module)
    yield chain
    for layer in chain:
        for part in _parts(layer):
            yield from _chains(part)


def _feeds(first: Any, second: Any, images: bool) -> bool:
    """A Linear takes a convolution's channels only after Flatten: before, it takes the width."""
    return images == (type(second) is spatial.Conv2d) and not second.weight.shape[1] % len(
        first.weight
    )


def _links_in(chain: list[Any]) -> Iterator[Link]:
    first: Any = None
    norms: list[Any] = []
    images = False  # whether the units are still the channels of images
    for layer in chain:
        kind = class_of(layer)
        if kind in (Linear, spatial.Conv2d):
            plain = getattr(layer, "groups", 1) == 1
            if first is not None and plain and _feeds(first, layer, images):
                yield Link(first, norms, layer)
            first, norms, images = layer if plain else None, [], kind is spatial.Conv2d
        elif first is None or kind in ELEMENTWISE or (images and kind in POOLING):
            continue
        elif kind is Flatten and images and (layer.start_dim, layer.end_dim) == (1, -1):
            images = False
        elif kind in (spatial.BatchNorm1d, spatial.BatchNorm2d) and layer.num_features == len(
            first.weight
        ):
            norms.append(layer)
        else:
            first = None
