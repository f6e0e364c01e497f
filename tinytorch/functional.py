"""Another way to some top-level functions. Those of layers are in `nn.functional`."""

from typing import Any

import tinytorch

NAMES = "Tensor", "broadcast_tensors", "cdist", "einsum", "meshgrid", "norm", "split", "tensordot"


def __getattr__(name: str) -> Any:
    if name not in NAMES:
        raise AttributeError(f"tinytorch.functional has no {name!r}: did you mean nn.functional?")
    return getattr(tinytorch, name)
