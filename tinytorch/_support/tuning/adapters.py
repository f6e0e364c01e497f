"""A LoRA adapter's folder, in peft's format. What we would compute wrongly is refused by name."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import regex
from safetensors import safe_open

from tinytorch._support.base.arrays import Array
from tinytorch._support.llama import published_name
from tinytorch._support.pretrained import hub, staging
from tinytorch._support.tuning.layers import adapted_layers, ends_with, linear_layers

CONFIG, WEIGHTS, FORMAT = "adapter_config.json", "adapter_model.safetensors", 1
ON_HUB = r"\w[\w.-]*/\w[\w.-]*"  # unlike a folder's name, this says which model it is
# The first of each is also what an absent setting means. Other initializations change the base.
SUPPORTED: dict[str, tuple[Any, ...]] = {
    "peft_type": ("LORA",),
    "task_type": ("CAUSAL_LM", None),
    "bias": ("none",),
    "use_rslora": (False, True, None),
    "init_lora_weights": (True, False, "gaussian", "orthogonal", "eva"),
    "layers_pattern": (None, "layers", ["layers"], []),
}
# These are followed, or change no result. Any other setting is refused unless it is off.
KNOWN = """r lora_alpha target_modules exclude_modules layers_to_transform base_model_name_or_path
lora_dropout inference_mode revision auto_mapping peft_version megatron_core qalora_group_size
eva_config runtime_config"""


def _key(layer: str, matrix: str) -> str:
    return f"base_model.model.{published_name(layer)}.lora_{matrix}.weight"


def _samples(model: Any) -> dict[str, list[float]]:
    """A few values of each float weight of the base. Unlike a checksum, they survive rounding."""
    return {
        name.replace(".base.", "."): x.numpy().flat[:: -(-x.numel() // 8)].astype(float).tolist()
        for name, x in model.state_dict().items()
        if name.endswith(".weight")
    }


def write_adapter(model: Any, folder: hub.Source) -> None:
    layers, folder = adapted_layers(model), Path(folder).expanduser()
    if not layers:
        raise ValueError("this model has no adapter: call add_lora, and save before merge_lora")
    if len(kinds := {(len(x.A), x.scale) for x in layers.values()}) > 1:
        raise ValueError(f"an adapter has one rank and one scale, and this has {sorted(kinds)}")
    trained = {name for name, x in model.named_parameters() if x.requires_grad}
    if others := trained - {f"{name}.{x}" for name in layers for x in "AB"}:
        raise ValueError(
            f"{min(others)} is not frozen, and an adapter would lose what it has learned: "
            "call merge_lora, and save the whole model"
        )
    if (folder / "config.json").exists():
        raise ValueError(f"{folder} holds a whole model: give the adapter a folder of its own")
    rank, scale = kinds.pop()
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": getattr(model, "_origin", {}).get("_name_or_path"),
        "r": rank,
        "lora_alpha": scale * rank,
        "target_modules": list(map(published_name, layers)),
    }
    pairs = ((_key(name, x), getattr(layer, x)) for name, layer in layers.items() for x in "AB")
    weights = {key: matrix.detach().float().numpy() for key, matrix in pairs}
    with staging.staged(folder, last=CONFIG) as stage:
        notes = {"adapter_format": str(FORMAT), "base_samples": json.dumps(_samples(model))}
        staging.write_weights(stage / WEIGHTS, weights, **notes)
        staging.write_json(stage / CONFIG, config)


def read_adapter(model: Any, source: hub.Source) -> tuple[int, float, dict[str, list[Array]]]:
    """The rank, alpha, and each layer's A and B. It raises unless they are for this model."""
    layers, folder = linear_layers(model), hub.model_folder(source, CONFIG, WEIGHTS)
    if absent := [name for name in (CONFIG, WEIGHTS) if not (folder / name).is_file()]:
        raise FileNotFoundError(f"{folder} is not an adapter's folder: it has no {absent[0]}")
    config = {"r": 8, "lora_alpha": 8} | hub.read_json(path := folder / CONFIG)
    hub.require_settings(config, SUPPORTED, path)
    for key, value in config.items():
        if value and key not in (*SUPPORTED, *KNOWN.split()):
            raise ValueError(f"in {path}, {key} is {value!r:.100}, which is not supported")
    rank, alpha = config["r"], config["lora_alpha"]
    if type(rank) is not int or rank < 1 or type(alpha) not in (int, float) or not abs(alpha) < 1e9:
        raise ValueError(f"in {path}, r is {rank!r} and lora_alpha {alpha!r}: one is out of range")
    try:
        names = [name for name in layers if _is_target(published_name(name), config)]
    except (TypeError, TimeoutError, regex.error) as error:
        raise ValueError(f"in {path}, target_modules or what narrows it is bad: {error}") from None
    weights = hub.read_file(folder / WEIGHTS)
    shapes: dict[str, Any] = {_key(x, "A"): (rank, layers[x].in_features) for x in names}
    shapes |= {_key(x, "B"): (layers[x].out_features, rank) for x in names}
    base = config.get("base_model_name_or_path") or "another model"
    hub.require_shapes(weights, shapes, folder, f"this model (they were made for {base})")
    if not names or not all(np.isfinite(x).all() for x in weights.values()):
        raise ValueError(f"{folder / WEIGHTS} is empty, or holds NaN or infinity")
    _require_same_base(model, folder, str(base))
    alpha *= math.sqrt(rank) if config.get("use_rslora") else 1
    return rank, alpha, {name: [weights[_key(name, x)] for x in "AB"] for name in names}


def _is_target(name: str, config: dict[str, Any]) -> bool:
    """peft's rule: a string is a pattern for the whole name, and a list holds names' endings."""

    def matches(given: Any) -> bool:
        if isinstance(given, str):
            return bool(regex.fullmatch(given, name, timeout=1))
        return any(ends_with(name, each) for each in given or [])

    targets, blocks = config.get("target_modules"), config.get("layers_to_transform")
    if not matches(targets) or matches(config.get("exclude_modules")):
        return False
    if blocks in (None, []) or name in list(targets or []):
        return True
    return any(f".layers.{n}." in name for n in (blocks if isinstance(blocks, list) else [blocks]))


def _require_same_base(model: Any, folder: Path, base: str) -> None:
    """Another model of the same shapes would take the adapter, and write nonsense."""
    with safe_open(folder / WEIGHTS, "numpy") as file:
        notes = file.metadata() or {}
    if notes.get("adapter_format", str(FORMAT)) != str(FORMAT):
        raise ValueError(f"{folder} has format {notes['adapter_format']}: update tinytorch")
    names = base, getattr(model, "_origin", {}).get("_name_or_path", "")
    if "base_samples" in notes:
        theirs = json.loads(notes["base_samples"])
        for name, ours in _samples(model).items():
            if not np.allclose(ours, theirs.get(name, ours), rtol=2**-7, atol=1e-6):
                raise ValueError(
                    f"{folder} is an adapter for {base}, whose weights are not this one's: {name} "
                    "differs. Has either been trained, or had an adapter merged into it?"
                )
    elif base.lower() != names[1].lower() and all(regex.fullmatch(ON_HUB, x) for x in names):
        raise ValueError(
            f"{folder} is an adapter for {base}, and this model is {names[1]}. If one is a copy "
            f"of the other, change base_model_name_or_path in {CONFIG}"
        )
