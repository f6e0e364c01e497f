"""A pruned weight's mask, which lasts as long as the zeros that it made, and is saved with them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arrays import Array

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

SUFFIX = ".mask"  # in a state dict. No parameter has children, so it clashes with no other key.


def apply_mask(weight: Tensor, mask: Array | None) -> None:
    """Give the weight this mask, or none, and zero it where that is false."""
    weight.mask = vars(weight)["_applied_mask"] = mask
    if mask is not None:
        weight.detach().mul_(mask)


def current_mask(weight: Tensor) -> Array | None:
    """`weight.mask`, without the places that have been given new values since it was applied."""
    mask, values = weight.mask, weight._array
    if mask is None:
        return None
    if id(mask) != id(vars(weight).get("_applied_mask")):  # set by hand, and not yet used
        return np.broadcast_to(np.asarray(mask), values.shape) != 0
    if mask.shape != values.shape:
        return None
    nonzero = values != 0
    if (nonzero > mask).any():
        mask = mask | nonzero
    was_cleared = mask.any() and not nonzero.any()
    return None if was_cleared or mask.all() else mask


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
