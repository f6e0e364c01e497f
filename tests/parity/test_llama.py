"""SmolLM2 and its tokenizer give what transformers gives. The model is downloaded."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tinytorch
from tests.parity import make_llama_references as references
from tests.parity.test_gpt2 import TEXTS
from tinytorch._support.datasets import load_text
from tinytorch._support.llama import tiny_expected
from tinytorch._support.pretrained.chat_format import ChatFormat
from tinytorch.models.llama import Llama

NAME = references.PUBLISHED
FILES = (
    "config.json generation_config.json model.safetensors "
    "special_tokens_map.json tokenizer.json tokenizer_config.json"
)
TURNS = [
    {"role": "user", "content": "What is 12 × 345?"},
    {"role": "assistant", "content": "It is 4,140. 🙂"},
    {"role": "user", "content": "Now write a story about a lighthouse in 1905."},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Both libraries read these very files. test_gpt2.py loads a model by its name on the hub."""
    folder = tmp_path_factory.mktemp("published")
    for name in FILES.split():
        shutil.copy(hf_hub_download(NAME, name), folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def layout(folder):
    return ChatFormat(folder)


def test_ids_are_those_of_the_published_tokenizer_file(folder, layout):
    published = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for text in [load_text(), "a  1\t\t23 ½", *(x for texts in TEXTS.values() for x in texts)]:
        theirs = published.encode(text).ids
        if published.decode(theirs, skip_special_tokens=False) == text:
            assert layout.tokenizer.encode(text) == theirs, text[:80]
        else:  # it drops a byte that the vocabulary lacks, without a word
            with pytest.raises(ValueError, match="no token for a control code"):
                layout.tokenizer.encode(text)


def test_ids_logits_and_forty_greedy_tokens(folder, layout):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = layout.encode(TURNS)
    assert ids == tokenizer.apply_chat_template(
        TURNS, add_generation_prompt=True, return_dict=False
    )
    ours = Llama.from_pretrained(folder)
    theirs = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad(), tinytorch.no_grad():
        np.testing.assert_allclose(ours([ids]).numpy(), theirs(torch.tensor([ids])).logits, 0, 1e-3)
    wanted = theirs.generate(torch.tensor([ids]), max_new_tokens=40, do_sample=False)
    assert wanted.shape[1] == len(ids) + 40
    assert ours.generate([ids], 40, temperature=0).tolist() == wanted.tolist()


def test_gradients_of_a_random_untied_model(tmp_path):
    sizes = {"hidden_size": 24, "intermediate_size": 20, "num_hidden_layers": 2, "vocab_size": 11}
    heads = {"num_attention_heads": 6, "num_key_value_heads": 2, "initializer_range": 0.3}
    torch.manual_seed(0)
    theirs = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **heads))
    theirs.save_pretrained(tmp_path)
    ours, ids = Llama.from_pretrained(tmp_path), [[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]]
    ours(ids).tanh().sum().backward()
    theirs(torch.tensor(ids)).logits.tanh().sum().backward()
    for mine, other in [
        (ours.embedding, theirs.model.embed_tokens),
        (ours.norm, theirs.model.norm),
    ]:
        np.testing.assert_allclose(mine.weight.grad.numpy(), other.weight.grad, 1e-3, 1e-3)


def test_the_records_are_what_transformers_gives(folder):
    stored = [tiny_expected(), json.loads(references.RECORDED.read_text())[NAME]]
    made = [references.tiny_record(), references.published_record(folder)]
    for record, fresh in zip(stored, made):
        assert record == fresh | {"logits": pytest.approx(fresh["logits"], abs=2e-4)}


def test_the_milestone_chats_without_pytorch(folder, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('PyTorch was imported')")
    code = f"import runpy, sys; sys.path[:0] = [{str(tmp_path)!r}, 'milestones']; "
    code += "runpy.run_path('milestones/chat.py', run_name='__main__')"
    result = subprocess.run(
        [sys.executable, "-c", code, "--data", folder, "--plot", tmp_path / "chat.png"],
        cwd=references.RECORDED.parents[2],
        input="What is the capital of France?\nAnd of Spain?\n",
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result
    assert "40 of 40 greedy tokens" in result.stdout and "Madrid" in result.stdout
