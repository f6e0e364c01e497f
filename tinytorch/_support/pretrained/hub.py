"""Finding a published model's files: in a folder, or on the Hugging Face hub."""

import glob
import hashlib
import json
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from tinytorch._support.base.arrays import Array
from tinytorch._support.base.installing import install_command
from tinytorch._support.pretrained.downloads import download, published_sha256

Source = str | os.PathLike[str]
PARTS = 64
MAX_LAYERS = 1000
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
# The values that we compute. The first of each is also what an absent setting means.
FOR_ANY_MODEL: dict[str, tuple[Any, ...]] = {
    "attention_chunk_size": (None,),
    "auto_map": (None, {}),
    "is_causal": (True,),
    "is_encoder_decoder": (False,),
    "per_layer_config": (None, {}),
    "quantization_config": (None,),
    "sliding_window": (None,),
    "transformers_weights": (None, WEIGHTS, INDEX),
}


def model_folder(name_or_folder: Source, *files: str, revision: str | None = None) -> Path:
    """A folder with the model's files that match these patterns. A download is kept.

    On the hub, `revision` names a commit. By default it is the newest.
    """
    folder = Path(name_or_folder).expanduser()
    if folder.is_dir():
        return folder
    if folder.exists() or not (
        isinstance(name_or_folder, str) and HUB_NAME.fullmatch(name_or_folder)
    ):
        raise FileNotFoundError(
            f"{folder} is not a folder. Give the folder that holds {files[0]}, "
            "or a name on the hub, such as 'openai-community/gpt2'"
        )
    try:
        from huggingface_hub import snapshot_download
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            f"there is no folder {name_or_folder!r}, and downloading a model needs the `models` "
            f"extra: run {install_command('huggingface_hub')}"
        ) from None
    try:
        wanted: Any = {
            "allow_patterns": list(files),
            **({"revision": revision} if revision else {}),
        }
        folder = download(partial(snapshot_download, name_or_folder, **wanted))
    except Exception as error:  # the hub's client has many kinds, which differ between its versions
        raise OSError(
            f"there is no folder {name_or_folder!r}, and no model of that name could be "
            f"downloaded. Check the name and the connection, or give a folder. The cause: {error}"
        ) from error
    for path in sorted({path for pattern in files for path in folder.glob(pattern)}):
        if path.is_file() and (expected := published_sha256(name_or_folder, folder, path)):
            _require_intact(path.resolve(), expected)
    return folder


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _require_intact(stored: Path, expected: str) -> None:
    """The hub's client compares only the size."""
    if (found := sha256_of(stored)) != expected:
        raise ValueError(
            f"the download {stored} is corrupt: its SHA-256 is {found}, and should be "
            f"{expected}. Delete it, and it will be downloaded again"
        )


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is cut short, damaged or not JSON: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} should hold a JSON object, not a {type(content).__name__}")
    return content


def read_any(path: Path) -> dict[str, Any]:
    """Of a file that a model need not have."""
    return read_json(path) if path.is_file() else {}


def weights_folder(name_or_folder: Source, *more_files: str) -> Path:
    folder = model_folder(name_or_folder, WEIGHTS, INDEX, *more_files)
    if (shards := weight_files(folder)) != [WEIGHTS]:
        return model_folder(name_or_folder, INDEX, *more_files, *map(glob.escape, shards))
    return folder


def weight_files(folder: Path) -> list[str]:
    """The one file; or else the shards that the index names."""
    if (folder / WEIGHTS).is_file():
        return [WEIGHTS]
    if not (folder / INDEX).is_file():
        raise FileNotFoundError(
            f"{folder} has no {WEIGHTS}, and no {INDEX} that names its shards. "
            "Pickled weights, such as pytorch_model.bin, are never opened"
        )
    places = read_json(folder / INDEX).get("weight_map")
    if not isinstance(places, dict) or not places:
        raise ValueError(f"{folder / INDEX} needs a weight_map, with each weight's file")
    for name in places.values():
        if not re.fullmatch(r"[^/\\:]+\.safetensors", str(name)):
            raise ValueError(
                f"in {folder / INDEX}, weight_map names {name!r}, "
                "but a shard is a safetensors file in the same folder"
            )
    return sorted(set(places.values()))


def read_weights(folder: Path) -> dict[str, Array]:
    """As they are stored, but for bfloat16, which NumPy lacks, and which becomes float32."""
    files = weight_files(folder)
    if absent := [name for name in files if not (folder / name).is_file()]:
        raise FileNotFoundError(f"{folder} has no {absent[0]}, which {INDEX} names")
    weights: dict[str, Array] = {}
    for name in files:
        shard = read_file(folder / name)
        if twice := sorted(shard.keys() & weights.keys()):
            raise ValueError(f"{twice[0]} is in {folder / name}, and in another shard too")
        weights |= shard
    return weights


def read_file(path: Path) -> dict[str, Array]:
    from ml_dtypes import bfloat16

    def read(names: list[str]) -> Iterator[tuple[str, Array]]:
        with safe_open(path, "numpy") as file:
            for name in names:
                x = file.get_tensor(name)
                yield name, x.astype("float32") if x.dtype == bfloat16 else x

    try:
        with safe_open(path, "numpy") as file:
            names = list(file.keys())
        # What has been read of an open file stays in memory, so it is opened afresh for each part.
        size = len(names) // PARTS + 1
        return {k: x for n in range(0, len(names), size) for k, x in read(names[n : n + size])}
    except (SafetensorError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{path} cannot be read: it is cut short, damaged, or of an unusual dtype ({error})"
        ) from None


def read_config(name_or_folder: Source) -> tuple[dict[str, Any], Path]:
    """config.json and its path, if it has nothing that changes how any model is run."""
    folder = model_folder(name_or_folder, "config.json", "adapter_config.json")
    if (folder / "adapter_config.json").is_file():
        raise ValueError(
            f"{folder} has an adapter_config.json, so it is an adapter. Load the model that it "
            "was made for, from a folder without that file, and add this with load_adapter or the "
            "server's --adapter. The finetune milestone's --merge saves the two as one model"
        )
    if not (path := folder / "config.json").is_file():
        raise FileNotFoundError(f"{folder} has no config.json, which gives the model's sizes")
    config = read_json(path)
    require_settings(config, FOR_ANY_MODEL, path)
    kinds = config.get("layer_types") or []
    if not isinstance(kinds, list) or any(kind != "full_attention" for kind in kinds):
        raise ValueError(f"in {path}, layer_types is {kinds!r:.200}, but must be full_attention")
    return config, path


def share_tied(weights: dict[str, Array], table: str, head: str = "lm_head.weight") -> None:
    """A tied weight may be stored under either of its names, or both. Leaves it under `table`."""
    if head in weights and np.array_equal(weights.setdefault(table, weights[head]), weights[head]):
        del weights[head]


def require_settings(
    config: dict[str, Any], supported: dict[str, tuple[Any, ...]], path: Path
) -> None:
    for key, values in supported.items():
        if config.get(key, values[0]) not in values:
            raise ValueError(
                f"in {path}, {key} is {config[key]!r}, but this model needs {values[0]!r}"
            )


def read_sizes(config: dict[str, Any], names: dict[str, str], path: Path) -> dict[str, int]:
    """`names` has our name for each size, and the one that it has in the config."""
    for key in names.values():
        if type(config.get(key)) is not int or config[key] < 1:
            raise ValueError(f"in {path}, {key} must be a whole number, not {config.get(key)!r}")
    sizes = {ours: config[theirs] for ours, theirs in names.items()}
    if sizes["num_layers"] > MAX_LAYERS:
        raise ValueError(f"{path} has {sizes['num_layers']} layers, and the limit is {MAX_LAYERS}")
    return sizes


def require_shapes(
    weights: dict[str, Array],
    shapes: dict[str, tuple[int, ...]],
    folder: Path,
    what: str = "its config.json",
) -> None:
    faults = [f"{name} {shape} is missing" for name, shape in shapes.items() if name not in weights]
    for name, array in weights.items():
        if name not in shapes:
            faults.append(f"{name} has no place in the model")
        elif array.shape != shapes[name]:
            faults.append(f"{name} has shape {array.shape}, but should have {shapes[name]}")
        elif array.dtype.kind != "f":
            faults.append(f"{name} holds {array.dtype}, but should hold floats")
    if faults:
        more = f"; and {len(faults) - 5} more" if len(faults) > 5 else ""
        raise ValueError(
            f"the weights in {folder} do not fit {what}: {'; '.join(faults[:5])}{more}"
        )
