"""Shards, the keys of config.json, and checksums in each kind of hub cache."""

import fnmatch
import json
import shutil
import sys
from types import SimpleNamespace

import pytest
from safetensors.numpy import save_file

from tests.library.pretrained.published_files import copy_of, shard
from tinytorch._support.checks import expect
from tinytorch._support.gpt2 import TINY_GPT2
from tinytorch._support.llama import TINY_LLAMA
from tinytorch._support.pretrained import hub
from tinytorch.models.llama import Llama
from tinytorch.models.transformer import GPT

IDS = [[5, 70, 300]]
both_kinds = pytest.mark.parametrize(
    "kind, source", [(GPT, TINY_GPT2), (Llama, TINY_LLAMA)], ids=["gpt2", "llama"]
)


@both_kinds
def test_shards_load(tmp_path, kind, source):
    folder = shard(copy_of(source, tmp_path))
    expect(kind.from_pretrained(folder)(IDS), kind.from_pretrained(source)(IDS))


def test_a_fault_in_the_shards_is_named(tmp_path):
    folder = shard(copy_of(TINY_GPT2, tmp_path))
    first, second, _ = sorted(folder.glob("*.safetensors"))
    shutil.copy(first, second)
    with pytest.raises(ValueError, match="in another shard too"):
        GPT.from_pretrained(folder)
    second.write_bytes(first.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"model-\[1\].safetensors .* cut short"):
        GPT.from_pretrained(folder)
    second.unlink()
    with pytest.raises(FileNotFoundError, match=r"no model-\[1\].safetensors"):
        GPT.from_pretrained(folder)
    for name in ("../model.safetensors", "pytorch_model-1.bin", None):
        (folder / hub.INDEX).write_text(json.dumps({"weight_map": {"wte.weight": name}}))
        with pytest.raises(ValueError, match="weight_map names"):
            GPT.from_pretrained(folder)


@both_kinds
@pytest.mark.parametrize(
    "key, value",
    [
        ("is_causal", False),
        ("attention_chunk_size", 2),
        ("sliding_window", 2),
        ("layer_types", ["full_attention", "sliding_attention"]),
        ("per_layer_config", {"1": {"rms_norm_eps": 1}}),
        ("auto_map", {"AutoModelForCausalLM": "own.Own"}),
        ("quantization_config", {"quant_method": "gptq"}),
        ("transformers_weights", "other.safetensors"),
    ],
)
def test_a_setting_of_any_model_is_refused_by_name(tmp_path, kind, source, key, value):
    with pytest.raises(ValueError, match=f"config.json, {key} is"):
        kind.from_pretrained(copy_of(source, tmp_path, config={key: value}))


@pytest.mark.parametrize(
    "files, named",
    [
        ({"config": {"n_inner": 7}}, "n_inner is 7"),
        ({"config": {"add_cross_attention": True}}, "add_cross_attention"),
        ({"adapter_config": {"peft_type": "LORA"}}, "adapter_config.json"),
    ],
)
def test_more_of_gpt2s_are(tmp_path, files, named):
    with pytest.raises(ValueError, match=named):
        GPT.from_pretrained(copy_of(TINY_GPT2, tmp_path, **files))


def test_sizes_have_transformers_other_names_and_defaults(tmp_path):
    folder = copy_of(TINY_GPT2, tmp_path / "gpt2", config={"num_attention_heads": 6})
    assert GPT.from_pretrained(folder).num_heads == 6
    config = hub.read_json(TINY_LLAMA / "config.json")
    del config["max_position_embeddings"]
    (copy_of(TINY_LLAMA, tmp_path) / "config.json").write_text(json.dumps(config))
    assert Llama.from_pretrained(tmp_path).max_seq_len == 2048


@both_kinds
def test_a_tied_weight_may_be_stored_as_the_head(tmp_path, kind, source):
    weights = hub.read_weights(source)
    (table,) = (name for name in weights if name.endswith(("wte.weight", "embed_tokens.weight")))
    weights["lm_head.weight"] = weights.pop(table)
    save_file(weights, copy_of(source, tmp_path) / hub.WEIGHTS)
    expect(kind.from_pretrained(tmp_path)(IDS), kind.from_pretrained(source)(IDS))


def test_a_head_that_differs_is_kept_though_the_config_ties_it(tmp_path):
    weights = hub.read_weights(TINY_LLAMA)
    weights["lm_head.weight"] = 2 * weights["model.embed_tokens.weight"]
    save_file(weights, copy_of(TINY_LLAMA, tmp_path) / hub.WEIGHTS)
    expect(Llama.from_pretrained(tmp_path)(IDS), 2 * Llama.from_pretrained(TINY_LLAMA)(IDS))


class Client:
    """Stands in for the hub's, with a cache of plain files, as on Windows."""

    def __init__(self, published, cache):
        self.published, self.snapshot, self.online = published, cache / "snapshots" / "abc", True
        self.snapshot.mkdir(parents=True)

    def snapshot_download(self, name, allow_patterns):
        for path in self.published.iterdir():
            wanted = any(fnmatch.fnmatch(path.name, pattern) for pattern in allow_patterns)
            if wanted and not (self.snapshot / path.name).exists():
                shutil.copy(path, self.snapshot)
        return str(self.snapshot)

    def hf_hub_url(self, name, file, revision):
        assert revision == "abc"
        return self.published / file

    def get_hf_file_metadata(self, url):
        if not self.online:
            raise ConnectionError("the line is down")
        return SimpleNamespace(etag=hub.sha256_of(url))


@pytest.fixture(params=["one file", "shards"])
def client(request, tmp_path, monkeypatch):
    published = copy_of(TINY_LLAMA, tmp_path / "published")
    client = Client(shard(published) if request.param == "shards" else published, tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", client)
    return client


def require_one_bit_noticed(client):
    path = max(client.snapshot.glob("*.safetensors"))
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(ValueError, match="is corrupt.*Delete it"):
        Llama.from_pretrained("some/model")


def test_a_cache_without_links_is_checked_and_later_needs_no_connection(client):
    expect(Llama.from_pretrained("some/model")(IDS), Llama.from_pretrained(TINY_LLAMA)(IDS))
    client.online = False
    assert Llama.from_pretrained("some/model").num_layers == 2
    require_one_bit_noticed(client)


def test_what_was_never_checked_needs_the_hub_or_the_clients_own_list(client, tmp_path):
    client.online = False
    with pytest.raises(OSError, match="cannot be checked.*give the folder.*line is down"):
        Llama.from_pretrained("some/model")
    files = {x.name: {"lfs_sha256": hub.sha256_of(x)} for x in client.published.iterdir()}
    (tmp_path / "trees").mkdir()
    (tmp_path / "trees" / "abc.json").write_text(json.dumps({"files": files}))
    assert Llama.from_pretrained("some/model").num_layers == 2
    require_one_bit_noticed(client)


def test_a_blob_may_be_a_link_to_a_file_that_is_named_by_another_hash(client, tmp_path):
    for number, path in enumerate(client.published.glob("*.safetensors")):
        blob, shared = tmp_path / hub.sha256_of(path), tmp_path / (str(number) * 64)
        blob.symlink_to(shutil.copy(path, shared))
        (client.snapshot / path.name).symlink_to(blob)
    client.online = False
    assert Llama.from_pretrained("some/model").num_layers == 2
    require_one_bit_noticed(client)
