"""Reaching the parts of a model that fine-tuning works on."""

import copy
from collections.abc import Iterable
from typing import Any

from tinytorch._support.llama import published_name
from tinytorch._support.nn.module import Module
from tinytorch.core.tensor import Tensor

ATTENTION = "q_proj", "k_proj", "v_proj", "out_proj"


def hidden_states(model: Any, tokens: Any) -> Tensor:
    """What a language model gives to its `head`: token ids (B, T) -> (B, T, embed_dim)."""
    headless = copy.copy(model)  # which shares every layer
    vars(headless)["head"] = lambda x: x
    return type(model).forward(headless, tokens)


def adapted_layers(model: Module) -> dict[str, Any]:
    """Each layer that has an adapter, by name. Running a cell again makes a new class of them."""
    return {name: x for name, x in model.named_modules() if type(x).__name__ == "LoRALinear"}


def linear_layers(model: Module) -> dict[str, Any]:
    """Float or quantized, by name. It raises if the model has an adapter already."""
    if adapted_layers(model):
        raise ValueError("this model has an adapter already: call merge_lora, or load it afresh")
    return {name: x for name, x in model.named_modules() if name and hasattr(x, "in_features")}


def ends_with(name: str, target: str) -> bool:
    return f".{name}".endswith(f".{target}")


def target_names(model: Module, targets: str | Iterable[str] | None) -> list[str]:
    """The full names of the linear layers whose names, ours or transformers', end in a target."""
    names = list(linear_layers(model))
    if targets == "all-linear":
        targets = [name for name in names if name != "head"]
    wanted = [targets] if isinstance(targets, str) else ATTENTION if targets is None else targets
    chosen: set[str] = set()
    for target in list(wanted) or [""]:
        found = {x for x in names if ends_with(x, target) or ends_with(published_name(x), target)}
        if not found:
            kinds = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in names))
            raise ValueError(f"no linear layer is named {target!r}. Choose targets from: {kinds}")
        chosen |= found
    return [name for name in names if name in chosen]
