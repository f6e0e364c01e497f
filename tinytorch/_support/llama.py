"""Checkpoints in Llama's format. What our model would get wrong is refused by name.

tiny_llama/ is such a checkpoint, small enough to ship. transformers trained it to answer "What is
X?" from Python's help pages, and expected.json is what transformers computes from it.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tinytorch._support.base.arrays import Array
from tinytorch._support.pretrained import hub, staging

TINY_LLAMA = Path(__file__).with_name("pretrained") / "tiny_llama"
"""The folder of a tiny model in Llama's format, which `Llama.from_pretrained` opens offline."""
SIZES = {
    "vocab_size": "vocab_size",
    "embed_dim": "hidden_size",
    "num_layers": "num_hidden_layers",
    "num_heads": "num_attention_heads",
    "max_seq_len": "max_position_embeddings",
    "num_kv_heads": "num_key_value_heads",
    "hidden_dim": "intermediate_size",
}
# What transformers takes for a number that is not given
DEFAULTS = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "max_position_embeddings": 2048,
    "intermediate_size": 11008,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e4,
}
# The first of each is also what an absent setting means.
SUPPORTED: dict[str, tuple[Any, ...]] = {
    "model_type": ("llama",),
    "architectures": (["LlamaForCausalLM"], None),
    "hidden_act": ("silu", "swish"),
    "attention_bias": (False,),
    "mlp_bias": (False,),
    "rope_interleaved": (False,),
    "rope_type": ("default",),
    "partial_rotary_factor": (1, None),
    "tie_word_embeddings": (False, True),
}
OUR_NAMES = {
    "model.embed_tokens": "embedding",
    "model.layers": "blocks",
    "model.norm": "norm",
    "lm_head": "head",
    "input_layernorm": "norm1",
    "post_attention_layernorm": "norm2",
    "self_attn": "attention",
    ".o_proj": ".out_proj",
    "gate_proj": "gate",
    "up_proj": "up",
    "down_proj": "down",
}


def tiny_expected() -> dict[str, Any]:
    """A prompt for the tiny Llama, with the token ids and logits that it should give."""
    return hub.read_json(TINY_LLAMA / "expected.json")


def model_folder(name_or_folder: hub.Source, *more_files: str) -> Path:
    """The settings come first, so that a model is refused before its weights are downloaded."""
    _arguments(name_or_folder)
    return hub.weights_folder(name_or_folder, *more_files)


def read_checkpoint(name_or_folder: hub.Source) -> tuple[dict[str, Any], dict[str, Array]]:
    """Llama's arguments, and the weights under our names."""
    arguments, folder = _arguments(name_or_folder), hub.weights_folder(name_or_folder)
    weights = hub.read_weights(folder)
    weights = {name: x for name, x in weights.items() if not name.endswith("rotary_emb.inv_freq")}
    if arguments["tie_embeddings"]:  # but a head that differs is kept, as transformers keeps it
        hub.share_tied(weights, "model.embed_tokens.weight")
        arguments["tie_embeddings"] = "lm_head.weight" not in weights
    hub.require_shapes(weights, dict(_shapes(arguments)), folder)
    state = {_our_name(name): x for name, x in weights.items()}
    return arguments, {"head.weight": state["embedding.weight"]} | state


def origin_of(name_or_folder: hub.Source) -> dict[str, Any]:
    """What a config.json says besides the model's design, which saving writes back."""
    config, folder = hub.read_config(name_or_folder)[0], Path(name_or_folder).expanduser()
    tokens = {key: value for key, value in config.items() if key.endswith("_token_id")}
    return tokens | {"_name_or_path": str(folder.resolve() if folder.is_dir() else name_or_folder)}


def published_form(model: Any) -> tuple[dict[str, Any], dict[str, Array]]:
    """A float Llama's config.json, and its weights under transformers' names."""
    weights = {published_name(k): x.detach().numpy() for k, x in model.named_parameters()}
    if any(name.endswith(".A") for name in weights):
        raise ValueError("this model has an adapter: call merge_lora first, or use save_adapter")
    if any(hasattr(layer, "codes") for layer in model.modules()):
        raise ValueError("this model is quantized: save the float one that it was made from")
    sizes = {name: getattr(model, name, None) for name in SIZES}
    sizes["hidden_dim"] = model.blocks[0].mlp.up.out_features
    sizes["tie_embeddings"] = model.head.weight is model.embedding.weight
    if odd := {(k, x.shape) for k, x in weights.items()} ^ set(_shapes(sizes)):
        raise ValueError(f"this model is not a plain Llama: look at {min(odd)[0]}")
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_act": "silu"}
    return config | getattr(model, "_origin", {}) | {
        **{theirs: sizes[ours] for ours, theirs in SIZES.items()},
        "rope_theta": float(model.theta),
        "rms_norm_eps": model.norm.eps,
        "tie_word_embeddings": sizes["tie_embeddings"],
        "dtype": weights["model.norm.weight"].dtype.name,
    }, weights


def write_checkpoint(model: Any, folder: hub.Source) -> None:
    """What `read_checkpoint` and transformers read."""
    (config, weights), folder = published_form(model), Path(folder).expanduser()
    if (folder / "adapter_config.json").exists():
        raise ValueError(f"{folder} holds an adapter: give the model a folder of its own")
    config.pop("_name_or_path", None)
    with staging.staged(folder, last="config.json") as stage:
        staging.write_weights(stage / hub.WEIGHTS, weights)
        staging.write_json(stage / "config.json", config)


def published_name(name: str) -> str:
    """What transformers calls one of our layers or weights."""
    theirs = {ours.strip("."): theirs.strip(".") for theirs, ours in OUR_NAMES.items()}
    return ".".join(theirs.get(part, part) for part in name.split("."))


def _our_name(name: str) -> str:
    for theirs, ours in OUR_NAMES.items():
        name = name.replace(theirs, ours)
    return name


def _arguments(name_or_folder: hub.Source) -> dict[str, Any]:
    given, path = hub.read_config(name_or_folder)
    given = {"model_type": None, **DEFAULTS, **given}
    config = given
    hub.require_settings(config, SUPPORTED, path)
    # transformers has kept the rotary settings under each of these names. The last one counts.
    for key in ("rope_parameters", "rope_scaling"):
        if rope := config.get(key):
            if not isinstance(rope, dict):
                raise ValueError(f"in {path}, {key} should be an object, not {rope!r}")
            unnamed = "default" if rope.keys() <= {"rope_theta", *SUPPORTED} else rope
            config = given | {"rope_type": rope.get("type", unnamed)} | rope
            hub.require_settings(config, SUPPORTED, path)
    if config.get("num_key_value_heads") is None:
        config["num_key_value_heads"] = config.get("num_attention_heads")
    sizes = hub.read_sizes(config, SIZES, path)
    for key in ("rms_norm_eps", "rope_theta"):
        if type(config[key]) not in (int, float) or not 0 < config[key] < math.inf:
            raise ValueError(f"in {path}, {key} must be a positive number, not {config[key]!r}")
    hub.require_settings(
        config, {"head_dim": (sizes["embed_dim"] // sizes["num_heads"], None)}, path
    )
    tied = config.get("tie_word_embeddings", False)
    return sizes | {
        "theta": config["rope_theta"],
        "eps": config["rms_norm_eps"],
        "tie_embeddings": tied,
    }


def _shapes(sizes: dict[str, Any]) -> Iterator[tuple[str, tuple[int, ...]]]:
    D, H, V = sizes["embed_dim"], sizes["hidden_dim"], sizes["vocab_size"]
    K = D // sizes["num_heads"] * sizes["num_kv_heads"]
    yield from {"model.embed_tokens.weight": (V, D), "model.norm.weight": (D,)}.items()
    if not sizes["tie_embeddings"]:
        yield "lm_head.weight", (V, D)
    block: dict[str, tuple[int, ...]] = {"input_layernorm": (D,), "post_attention_layernorm": (D,)}
    block |= {f"self_attn.{x}_proj": (K if x in "kv" else D, D) for x in "qkvo"}
    block |= {"mlp.gate_proj": (H, D), "mlp.up_proj": (H, D), "mlp.down_proj": (D, H)}
    for n in range(sizes["num_layers"]):
        yield from ((f"model.layers.{n}.{name}.weight", shape) for name, shape in block.items())
