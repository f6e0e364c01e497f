"""Models with 4-bit weights: which layers change, how well, and their files."""

from pathlib import Path

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.checks import expect, expect_close
from tinytorch.models.llama import Int4Linear, Int8Linear, Llama, to_int4
from tinytorch.models.transformer import GPT
from tinytorch.optimization.quantization import load_quantized, save_quantized

SAMPLE = Path(__file__).parents[2] / "samples" / "quantized-3.safetensors"
MODELS = {
    "gpt": lambda: GPT(50, 24, 1, 2, 16),
    "llama with a head of its own": lambda: Llama(50, 72, 1, 2, 16, tie_embeddings=False),
}


@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
@pytest.mark.parametrize("width", [1, 31, 64, 100])
def test_a_weight_is_within_a_step_of_its_group(width, size):
    torch.manual_seed(0)
    linear = nn.Linear(width, 5)
    linear.weight.data = size * torch.randn(5, width) * (torch.arange(5) > 0)[:, None]
    weight = linear.weight.numpy()
    error = np.abs(to_int4(linear).float().weight.numpy() - weight)
    assert (error <= np.abs(weight).max(axis=1, keepdims=True) / 4).all()
    assert error.mean() < 0.09 * size


def test_a_weight_takes_four_and_a_half_bits():
    layer = Int4Linear(nn.Linear(128, 3))
    assert 8 * (layer.codes.numpy().nbytes + layer.scales.numpy().nbytes) == 4.5 * 128 * 3


def test_the_gradient_goes_straight_through():
    layer, x = Int4Linear(nn.Linear(40, 3)), torch.randn(2, 5, 40, requires_grad=True)
    layer(x).sum().backward()
    expect_close(x.grad, layer.weight.sum(0).expand(2, 5, 40))
    expect(layer.bias.grad, [10, 10, 10])


@pytest.mark.parametrize("name", MODELS)
def test_a_language_model_keeps_an_int8_head_and_can_be_saved(name, tmp_path):
    torch.manual_seed(0)
    model, ids = MODELS[name]().eval(), torch.tensor([[1, 2, 3]])
    before, small = model(ids), to_int4(model)
    assert [layer for layer in small.modules() if type(layer) is Int8Linear] == [small.head]
    assert (small(ids) - before).norm() < 0.15 * before.norm()
    expect(model(ids), before)
    save_quantized(small, tmp_path / "small.safetensors")
    expect(load_quantized(MODELS[name]().eval(), tmp_path / "small.safetensors")(ids), small(ids))


def test_layers_that_share_a_weight_still_do(tmp_path):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    model[1].weight = model[0].weight
    save_quantized(small := to_int4(model), tmp_path / "small.safetensors")
    for each in (small, load_quantized(model, tmp_path / "small.safetensors")):
        assert type(each[1]) is Int4Linear and each[0].codes is each[1].codes


def test_int4_layers_are_stored_as_format_3():
    assert torch.load(SAMPLE)["quantized_format"] == 3
    model = load_quantized(nn.Sequential(nn.Linear(40, 1)), SAMPLE)
    assert type(model[0]) is Int4Linear
    expect(model[0].weight, [[(n % 15 - 7) * (2 if n < 32 else 0.5) for n in range(39)] + [-3.5]])
    with pytest.raises((ValueError, RuntimeError), match="codes"):
        load_quantized(nn.Sequential(nn.Linear(400, 1)), SAMPLE)
