"""A Module's state dict: making one, and loading one."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinytorch._support.lessons import Deferred
from tinytorch._support.nn import weight_masks
from tinytorch._support.nn.module_listings import ModuleListings, dotted
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core import layers
    from tinytorch.core.tensor import Tensor
else:
    layers = Deferred("tinytorch.core.layers")


class KeyMismatch(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class ModuleState(ModuleListings):
    """The parameters and buffers that are saved, by name."""

    _persistent: Mapping[str, bool] = {}  # whether each buffer belongs in the state dict

    def _own_buffers(self) -> Iterator[tuple[str, Tensor]]:
        found = ((name, vars(self).get(name)) for name in self._persistent)
        return ((name, tensor) for name, tensor in found if tensor is not None)

    def _named_state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for prefix, module in self._from_layers("walk", "state_dict()"):
            if hasattr(type(module), "get_extra_state"):  # which would be lost without a word
                raise NotImplementedError(
                    f"{type(module).__name__}.get_extra_state is not supported: use a buffer"
                )
            own = [item for item in vars(module).items() if isinstance(item[1], layers.Parameter)]
            own += [item for item in module._own_buffers() if module._persistent[item[0]]]
            state |= {dotted(prefix, name): tensor for name, tensor in own}
        return state

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """A dict of the parameters and buffers by name: what you save to keep a trained model.

        The tensors share the module's memory, so they change as it trains. A shared one is there
        under each of its names. A pruned weight is followed by its mask, as "NAME.mask". With
        `keep_vars`, they are the parameters themselves, and not detached.

        >>> list(nn.Linear(2, 3).state_dict())
        ['weight', 'bias']
        """
        state: dict[str, Tensor] = {}
        mask_of = functools.cache(weight_masks.mask_for_state)  # a shared weight has one
        for name, tensor in self._named_state().items():
            state[prefix + name] = tensor if keep_vars else tensor.detach()
            if tensor.mask is not None and (mask := mask_of(tensor)) is not None:
                state[prefix + name + weight_masks.SUFFIX] = mask
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> KeyMismatch:
        """Copy the values of a `state_dict()` into this module's own parameters and buffers.

        Names and shapes must match. Without `strict`, names that only one side has are passed over,
        and returned as (missing_keys, unexpected_keys). A weight that is loaded takes the state's
        mask, or lack of one, in place of its own. With `assign`, it takes its memory and dtype too.

        >>> trained, fresh = nn.Linear(2, 3), nn.Linear(2, 3)
        >>> missing, unexpected = fresh.load_state_dict(trained.state_dict())
        >>> torch.equal(fresh.weight, trained.weight)
        True
        """
        tensors, values = self._named_state(), dict(state_dict)
        for path, module in self.named_modules():
            faults: list[str] = []
            about = {"version": getattr(module, "_version", 1)}
            module._load_from_state_dict(values, path and f"{path}.", about, strict, [], [], faults)
            if faults:
                raise ValueError(f"this state does not fit the model: {'; '.join(faults)}")
        masks = {
            name: weight_masks.checked_mask(key, values.pop(key), tensor)
            for name, tensor in tensors.items()
            if (key := name + weight_masks.SUFFIX) in values
        }
        # A subclass's state_dict may hold more, or less.
        own = weight_masks.without_masks(self.state_dict())
        mismatch = KeyMismatch(
            [key for key in own if key not in values],
            [key for key in values if key not in own],
        )
        skipped = () if strict else {*mismatch.missing_keys, *mismatch.unexpected_keys}
        given = {
            key: value.detach() if isinstance(value, core.Tensor) else _as_tensor(value)
            for key, value in values.items()
            if key not in skipped
        }
        layers.load_state({key: value for key, value in own.items() if key not in skipped}, given)
        for name in filter(tensors.__contains__, given):
            weight_masks.settle_mask(tensors[name], masks.get(name))
            if assign:
                tensors[name].data = given[name]
        return mismatch

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *others: Any, **named: Any
    ) -> None:
        """A subclass may override this, to rename or drop its keys before they are loaded."""


def _as_tensor(value: Any) -> Tensor:
    return core.Tensor(value, dtype=np.asarray(value).dtype)
