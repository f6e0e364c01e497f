"""peft, transformers and gguf's reader take the files that we write, and we take peft's."""

import gguf
import numpy as np
import peft
import pytest
import torch
import transformers

import tinytorch
from tinytorch._support.llama import TINY_LLAMA, tiny_expected
from tinytorch.models.llama import ChatFormat, Llama
from tinytorch.tuning import finetune

IDS = [tiny_expected()["prompt_ids"]]
TURNS = [{"role": role, "content": f"I am the {role}."} for role in ("user", "assistant") * 2]


def theirs(folder=TINY_LLAMA):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def tuned(targets=None):
    tinytorch.manual_seed(0)
    model = finetune.add_lora(Llama.from_pretrained(TINY_LLAMA), 4, 6, targets)
    for layer in finetune.adapted_layers(model).values():
        layer.B.data.normal_(std=0.1)
    return model


def assert_same_logits(ours, other):
    found = ours(IDS).detach().numpy()
    assert np.abs(found - Llama.from_pretrained(TINY_LLAMA)(IDS).detach().numpy()).max() > 0.1
    np.testing.assert_allclose(found, other(torch.tensor(IDS)).logits.detach(), atol=1e-3, rtol=0)


@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
@pytest.mark.parametrize("targets", [None, "all-linear", ["blocks.1.mlp.up", "head"]])
def test_peft_loads_our_adapter_and_transformers_the_merged_model(tmp_path, targets):
    model, layout = tuned(targets), ChatFormat(TINY_LLAMA)
    finetune.save_adapter(model, tmp_path / "adapter")
    assert_same_logits(model, peft.PeftModel.from_pretrained(theirs(), tmp_path / "adapter"))
    finetune.merge_lora(model).save_pretrained(tmp_path)
    layout.save_pretrained(tmp_path)
    assert_same_logits(model, theirs(tmp_path))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert tokenizer.apply_chat_template(TURNS)["input_ids"] == layout.encode(TURNS, False)


def saved_by_peft(folder, **settings):
    torch.manual_seed(0)
    config = peft.LoraConfig(**{"init_lora_weights": False, "lora_alpha": 3} | settings)
    model = peft.get_peft_model(theirs(), config).eval()
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"target_modules": "all-linear", "task_type": "CAUSAL_LM", "lora_dropout": 0.1},
        {"target_modules": r".*\.(o|down)_proj", "use_rslora": True, "r": 3},
        {"layers_to_transform": 0},
        {"layers_to_transform": [1], "layers_pattern": "layers", "exclude_modules": ["q_proj"]},
    ],
)
def test_we_load_pefts_adapter(tmp_path, settings):
    other = saved_by_peft(tmp_path, **settings)
    assert_same_logits(finetune.load_adapter(Llama.from_pretrained(TINY_LLAMA), tmp_path), other)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "key, value, named",
    [
        ("use_dora", True, None),
        ("bias", "all", None),
        ("lora_bias", True, None),
        ("modules_to_save", ["norm"], None),
        ("rank_pattern", {"q_proj": 2}, None),
        ("alpha_pattern", {"q_proj": 2}, None),
        ("init_lora_weights", "pissa", None),
        ("layer_replication", [(0, 2), (1, 2)], None),
        ("trainable_token_indices", [3], None),
        ("target_modules", ["embed_tokens"], "embed_tokens"),
    ],
)
def test_what_we_do_not_compute_is_refused_by_name(tmp_path, key, value, named):
    saved_by_peft(tmp_path, **{key: value})
    model = Llama.from_pretrained(TINY_LLAMA)
    with pytest.raises(ValueError, match=named or f"json, {key} is"):
        finetune.load_adapter(model, tmp_path)
    assert all(x.requires_grad for x in model.parameters()) and not finetune.adapted_layers(model)


def test_the_loss_and_its_gradients_are_pefts(tmp_path):
    model, layout = tuned(), ChatFormat(TINY_LLAMA)
    finetune.save_adapter(model, tmp_path)
    other = peft.PeftModel.from_pretrained(theirs(), tmp_path, is_trainable=True)
    examples = [finetune.as_example(layout, each) for each in (TURNS, TURNS[:2])]
    inputs, labels = finetune.pad_batch(examples)
    (loss := finetune.reply_loss(model, inputs, labels)).backward()
    logits = other(torch.tensor(inputs.numpy())).logits.transpose(1, 2)
    (wanted := torch.nn.functional.cross_entropy(logits, torch.tensor(labels.numpy()))).backward()
    assert loss.item() == pytest.approx(wanted.item(), rel=1e-4)
    found = other.base_model.model.model.layers[0].self_attn.k_proj.lora_A.default.weight.grad
    np.testing.assert_allclose(model.blocks[0].attention.k_proj.A.grad.numpy(), found, atol=1e-4)


@pytest.mark.parametrize(
    "dtype, error", {"f32": 0, "f16": 1e-3, "q8_0": 5e-3, "q4_0": 0.13}.items()
)
def test_a_gguf_file_has_the_weights_tokenizer_and_template(tmp_path, dtype, error):
    model, layout = finetune.merge_lora(tuned()), ChatFormat(TINY_LLAMA)
    finetune.export_gguf(model, layout, tmp_path / "tiny.gguf", dtype)
    assert [path.name for path in tmp_path.iterdir()] == ["tiny.gguf"]
    reader = gguf.GGUFReader(tmp_path / "tiny.gguf")
    tensors, fields = {x.name: x for x in reader.tensors}, reader.fields
    assert len(tensors) == len(model.parameters())
    assert tensors["token_embd.weight"].tensor_type.name.lower() == dtype.replace("4", "8")
    keys = tensors["blk.1.attn_k.weight"]
    assert keys.tensor_type.name.lower() == dtype
    paired = [16 * head + n + half for head in (0, 1) for n in range(8) for half in (0, 8)]
    wanted = model.blocks[1].attention.k_proj.weight.detach().numpy()[paired]
    found = gguf.dequantize(keys.data, keys.tensor_type)
    assert np.abs(found - wanted).max() <= error * np.abs(wanted).max()
    vocab = transformers.AutoTokenizer.from_pretrained(TINY_LLAMA).get_vocab()
    assert fields["tokenizer.ggml.tokens"].contents() == sorted(vocab, key=vocab.get)
    assert len(fields["tokenizer.ggml.merges"].contents()) == len(layout.tokenizer.merges)
    assert fields["tokenizer.ggml.eos_token_id"].contents() == vocab["<|im_end|>"]
    assert fields["tokenizer.chat_template"].contents() == layout.template


def test_a_failed_export_leaves_the_old_file(tmp_path):
    model, layout = tuned(), ChatFormat(TINY_LLAMA)
    (path := tmp_path / "tiny.gguf").write_text("old")
    with pytest.raises(ValueError, match="merge_lora first"):
        finetune.export_gguf(model, layout, path)
    with pytest.raises(ValueError, match="q4_0, not 'q5'"):
        finetune.export_gguf(finetune.merge_lora(model), layout, path, "q5")
    model.blocks[0].mlp.up.weight.data[0, 0] = 1e6
    with pytest.raises(ValueError, match="layers.0.mlp.up_proj.weight holds"):
        finetune.export_gguf(model, layout, path, "f16")
    assert path.read_text() == "old"
