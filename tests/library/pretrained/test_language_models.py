import json
import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.checks import no_warnings
from tinytorch._support.gpt2 import TINY_GPT2
from tinytorch.core.attention import scaled_dot_product_attention
from tinytorch.models.transformer import GPT, choose_tokens
from tinytorch.text.embeddings import EmbeddingLayer

X, HEADS, MODEL = torch.ones(2, 3, 4), nn.MultiHeadAttention(4, 2), GPT(7, 4, 1, 2, max_seq_len=3)
ADDITIVE = torch.tensor([[0, -np.inf, -np.inf]] * 3)
REFUSED = [
    (lambda: nn.Embedding(5, 2)([1, 5]), "from 0 to 4", "is 5"),
    (lambda: nn.Embedding(5, 2)([-1]), "from 0 to 4", "is -1"),
    (lambda: nn.Embedding(5, 2)([0.5]), "whole number", "is 0.5"),
    (lambda: EmbeddingLayer(5, 2, 3, "sinusoidal")([[0] * 4]), "4 tokens", "max_seq_len=3"),
    (lambda: EmbeddingLayer(5, 2, pos_encoding="rope"), "'learned'", "not 'rope'"),
    (lambda: nn.MultiHeadAttention(10, 3), "num_heads=3", "embed_dim=10"),
    (lambda: HEADS(X[0]), "(B, T, 4)", "(3, 4)"),
    (lambda: HEADS(X, torch.ones(2, 3)), "shape (2, 3)", "(3, 3)", "unsqueeze(1)"),
    (lambda: HEADS(X, torch.ones(5, 3, 3)), "shape (5, 3, 3)", "(2, 3, 3)"),
    (lambda: HEADS(X, ADDITIVE), "1, where attention is allowed", "-inf", "mask == 0"),
    (lambda: scaled_dot_product_attention(X, X, X, ADDITIVE.clamp(min=-1e9)), "-1e+09", "additive"),
    (lambda: scaled_dot_product_attention(X, X[..., :2], X), "(2, 3, 4), (2, 3, 2)"),
    (lambda: MODEL([[1, 2, 3, 4]]), "4 tokens", "max_seq_len=3"),
    (lambda: MODEL([1, 2]), "(B, T)", "(2,)", "[ids]"),
    (lambda: MODEL.generate([[]]), "(B, T)", "(1, 0)"),
    (lambda: MODEL.generate([[7, 1, 1, 1, 1]]), "from 0 to 6", "is 7"),
    (lambda: MODEL.generate([[1]], -1), "max_new_tokens", "-1"),
    (lambda: MODEL.generate([[1]], temperature=-1), "temperature", "-1"),
    (lambda: MODEL.generate([[1]], top_k=0), "top_k", "at least 1"),
    (lambda: MODEL.generate([[1]], top_p=1.5), "top_p", "1.5"),
]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[1])
def test_the_error_gives_the_values(case):
    call, *mentions = case
    with pytest.raises(ValueError, match=".*".join(map(re.escape, mentions))):
        call()


@pytest.mark.parametrize("position", [1, 2, 3])
def test_a_later_token_never_changes_an_earlier_logit(position):
    model, tokens = GPT(7, 8, 2, 2, max_seq_len=4).eval(), [1, 2, 3, 4]
    before = model([tokens])
    tokens[position] = 6
    after = model([tokens])
    assert torch.equal(after[:, :position], before[:, :position])
    assert not torch.equal(after[:, position], before[:, position])


@pytest.mark.parametrize("dropout", [0, 0.5])
def test_a_fully_masked_row_gives_zeros_and_finite_gradients(dropout):
    x = torch.randn(2, 3, 4, requires_grad=True)
    with no_warnings():
        out = nn.MultiHeadAttention(4, 2, dropout=dropout, bias=False)(x, [[1], [0], [1]])
        out.sum().backward()
    assert not out[:, 1].any() and out[:, 0].any() and x.grad.isfinite().all()


def test_generation_slides_the_window_and_leaves_each_mode_alone():
    torch.manual_seed(0)
    model = GPT(7, 8, 2, 2, max_seq_len=3, dropout=0.5)
    model.blocks[0].eval()
    modes = [module.training for module in model.modules()]
    written = model.generate(torch.Tensor([[1, 2, 3, 4], [6, 5, 4, 3]]), 6, temperature=0)
    assert [module.training for module in model.modules()] == modes
    assert written.shape == (2, 10) and written.dtype == np.int64
    for end in range(4, 10):
        assert torch.equal(
            model.eval()(written[:, end - 3 : end])[:, -1].argmax(1), written[:, end]
        )
    assert model.generate([[1, 2]], 0).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "settings, odds",
    [
        ((1,), [4, 1, 3, 2]),
        ((0.5,), [16, 1, 9, 4]),
        ((1e-30,), [1, 0, 0, 0]),
        ((1, 2), [4, 0, 3, 0]),
        ((1, 99, 0.75), [4, 0, 3, 2]),
        ((1, 3, 0.75), [4, 0, 3, 0]),
    ],
)
def test_sampling_draws_in_the_right_proportions(settings, odds):
    torch.manual_seed(0)
    drawn = choose_tokens(np.log(np.float32([[4, 1, 3, 2]] * 20_000)), *settings)
    shares = np.bincount(drawn, minlength=4) / len(drawn)
    np.testing.assert_allclose(shares, np.divide(odds, sum(odds)), rtol=0.15)


def test_the_options_decide_the_parameters():
    def names(**options):
        return {name for name, _ in GPT(7, 4, 1, 2, **options).named_parameters()}

    assert names(tie_embeddings=False) - names() == {"head.weight"}
    assert names(bias=False) == {name for name in names() if not name.endswith("bias")}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(TINY_GPT2, tmp_path / "my model")


@pytest.mark.parametrize(
    "name, array, message",
    [
        ("h.1.ln_2.bias", None, r"h.1.ln_2.bias \(48,\) is missing"),
        ("wpe.weight", np.ones((3, 48), "f"), r"shape \(3, 48\), but should have \(64, 48\)"),
        ("h.2.ln_1.bias", np.ones(48, "f"), "h.2.ln_1.bias has no place"),
        ("ln_f.bias", np.ones(48, "i1"), "holds int8"),
    ],
)
def test_weights_that_do_not_fit_are_named(folder, name, array, message):
    weights = load_file(folder / "model.safetensors") | {f"transformer.{name}": array}
    save_file({k: v for k, v in weights.items() if v is not None}, folder / "model.safetensors")
    with pytest.raises(ValueError, match=message):
        GPT.from_pretrained(folder)


@pytest.mark.parametrize(
    "key, value",
    [
        ("model_type", "llama"),
        ("activation_function", "relu"),
        ("n_embd", "48"),
        ("n_layer", 10**9),
    ],
)
def test_a_model_of_another_kind_is_refused(folder, key, value):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {key: value}))
    with pytest.raises(ValueError, match=f"config.json.*{value}"):
        GPT.from_pretrained(folder)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_file_that_is_cut_short_or_absent_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(ValueError, match=f"{name}.*cut short"):
        GPT.from_pretrained(str(folder))
    (folder / name).unlink()
    with pytest.raises(FileNotFoundError, match=name):
        GPT.from_pretrained(folder)
