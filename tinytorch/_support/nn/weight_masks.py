"""A pruned weight's mask, which lasts as long as the zeros that it made, and is saved with them."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base import step_hooks
from tinytorch._support.base.arrays import Array
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

SUFFIX = ".mask"  # in a state dict. No parameter has children, so it clashes with no other key.
_in_state_dicts: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def apply_mask(weight: Tensor, mask: Array | None) -> None:
    """Give the weight this mask, or none, and zero it where that is false."""
    weight.mask = vars(weight)["_applied_mask"] = mask
    if mask is not None:
        weight.detach().mul_(core.Tensor.wrap(mask))


def current_mask(weight: Tensor) -> Array | None:
    """`weight.mask`, without the places that have been given new values since it was applied."""
    mask, values = weight.mask, weight._array
    if mask is None:
        return None
    if _is_set_by_hand(weight):
        return np.broadcast_to(np.asarray(mask), values.shape) != 0
    if mask.shape != values.shape:
        return None
    nonzero = values != 0
    if (nonzero > mask).any():
        mask = mask | nonzero
    was_cleared = mask.any() and not nonzero.any()
    return None if was_cleared or mask.all() else mask


def _is_set_by_hand(weight: Tensor) -> bool:
    """And not yet applied."""
    return weight.mask is not vars(weight).get("_applied_mask")


def _masked(optimizer: Any) -> list[Tensor]:
    return [p for group in optimizer.param_groups for p in group["params"] if p.mask is not None]


def _release_new_values(optimizer: Any, args: Any, kwargs: Any) -> None:
    """Before a step, since afterwards they could not be told from what the step has moved."""
    for weight in _masked(optimizer):
        if not _is_set_by_hand(weight):
            weight.mask = vars(weight)["_applied_mask"] = current_mask(weight)


def _apply_masks(optimizer: Any, args: Any, kwargs: Any) -> None:
    for weight in _masked(optimizer):
        apply_mask(weight, current_mask(weight) if _is_set_by_hand(weight) else weight.mask)


# Always, since a mask may be loaded, unpickled or set by hand, with no pruning in this process.
step_hooks.register_optimizer_step_pre_hook(_release_new_values)
step_hooks.register_optimizer_step_post_hook(_apply_masks, early=True)


def mask_for_state(weight: Tensor) -> Tensor | None:
    """In the weight's dtype, as in PyTorch, so that arithmetic over a whole state dict works."""
    if (mask := current_mask(weight)) is None:
        return None
    tensor = core.Tensor.wrap(mask.astype(weight.dtype))
    _in_state_dicts[id(tensor)] = tensor
    return tensor


def as_stored(item: Tensor | Array) -> Array:
    """In a file, a state dict's mask is bools. A copy of one is like any other tensor."""
    return np.asarray(item, bool if id(item) in _in_state_dicts else None, order="C")


def checked_mask(key: str, value: Any, weight: Tensor) -> Array:
    mask = np.asarray(value) != 0
    if mask.shape != weight.shape:
        raise ValueError(
            f"this state does not fit the model: {key} has shape {mask.shape}, "
            f"but the model needs {weight.shape}"
        )
    return mask


def settle_mask(weight: Tensor, loaded: Array | None) -> None:
    """For a weight that has just been loaded, with or without a mask."""
    if loaded is not None:  # a weight that was replaced in the state dict is not pruned again
        apply_mask(weight, loaded | (weight._array != 0))
    elif weight.mask is not None:
        # Only the very zeros that a mask made show that it belongs to these weights.
        nonzero = weight._array != 0
        apply_mask(weight, nonzero if np.array_equal(nonzero, weight.mask) else None)


def without_masks(state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        key: tensor
        for key, tensor in state.items()
        if not (key.endswith(SUFFIX) and key.removesuffix(SUFFIX) in state)
    }
