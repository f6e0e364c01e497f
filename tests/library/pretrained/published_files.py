"""Copies of the tiny published models, with changes to their files."""

import json
import shutil

from safetensors.numpy import save_file

from tinytorch._support.pretrained import hub


def copy_of(source, folder, **files):
    """Each keyword is a JSON file's stem, with keys to set in it, or None to delete the file."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    for stem, keys in files.items():
        path = folder / f"{stem}.json"
        if keys is None:
            path.unlink(missing_ok=True)
        else:
            path.write_text(json.dumps((hub.read_json(path) if path.exists() else {}) | keys))
    return folder


def shard(folder):
    weights, places = hub.read_weights(folder), {}
    for number in range(3):
        name, keys = f"model-[{number}].safetensors", sorted(weights)[number::3]
        save_file({key: weights[key] for key in keys}, folder / name)
        places |= dict.fromkeys(keys, name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    (folder / "model.safetensors").unlink()
    return folder


def added(content, id, **flags):
    off = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"id": id, "content": content} | off | flags


def template_processing(first=(), last=()):
    text = {"Sequence": {"id": "A", "type_id": 0}}
    sides = {"first": list(first), "last": list(last)}
    before, after = ({"SpecialToken": {"id": side, "type_id": 0}} for side in sides)
    return {
        "type": "TemplateProcessing",
        "single": [before, text, after],
        "pair": [text, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {
            side: {"id": side, "ids": ids, "tokens": ["?"] * len(ids)}
            for side, ids in sides.items()
        },
    }
