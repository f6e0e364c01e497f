from pathlib import Path

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.gpt2 import TINY_GPT2, tiny_expected
from tinytorch.core.spatial import SimpleCNN
from tinytorch.generation.kv_cache import enable_kv_cache
from tinytorch.models.transformer import GPT
from tinytorch.optimization.quantization import (
    QuantizationComplete,
    QuantizedLinear,
    load_quantized,
    perplexity,
    quantize_int8,
    quantize_model,
    save_quantized,
)

SAMPLE = Path(__file__).parents[2] / "samples" / "quantized-1.safetensors"
each_granularity = pytest.mark.parametrize("granularity", ["tensor", "channel", 5, 64])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "granularity, scales", [("tensor", (1, 1)), ("channel", (64, 1)), (100, (64, 3))]
)
def test_the_layer_holds_bytes_and_scales_and_no_floats_of_the_weight(granularity, scales):
    linear, x = nn.Linear(256, 64), torch.randn(2, 3, 256)
    layer = QuantizedLinear(linear, granularity)
    assert (layer.codes.dtype, layer.scales.shape) == (np.int8, scales)
    assert not any(value is linear or value is linear.weight for value in vars(layer).values())
    assert (
        layer.memory_usage()["quantized_bytes"] == 64 * 256 + 4 * layer.scales.numel() + 4 * 64 + 12
    )
    assert layer(x).dtype == np.float32 and torch.allclose(layer(x), linear(x), atol=0.03)


def test_calibration_rounds_and_clips_the_inputs():
    identity = nn.Linear(1, 1, bias=False)
    identity.weight.data[...] = 1
    layer, x = QuantizedLinear(identity), torch.tensor([[0.3], [0.8], [999]], requires_grad=True)
    layer.calibrate([np.array([[127.5]]), np.array([[1.0]])])
    layer(x).sum().backward()
    assert layer(x).flatten().tolist() == pytest.approx([0.5, 1, 127.5])
    assert x.grad.flatten().tolist() == pytest.approx([1, 1, 1])


def test_inputs_with_a_large_outlier_are_left_as_floats():
    x = torch.randn(100, 8)
    assert quantize_model(nn.Linear(8, 2), x).input_scale > 0
    x[0, 0] = 500
    assert quantize_model(nn.Linear(8, 2), x).input_scale == 0


def test_calibration_data_comes_in_any_usual_form():
    model, x = nn.Sequential(nn.Linear(2, 2)), torch.randn(6, 2)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, x[:, 0] * 99), 4)
    forms = [x, x.numpy(), list(x.split(2)), iter(x), loader, x.tolist()]
    assert len({quantize_model(model, form)[0].input_scale.item() for form in forms}) == 1
    with pytest.raises(ValueError, match="nothing to calibrate on"):
        quantize_model(model, [])


@each_granularity
def test_a_gpt_stays_tied_and_close_and_can_use_a_cache(granularity):
    model, expected = GPT.from_pretrained(TINY_GPT2), tiny_expected()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    small, ids = (
        quantize_model(model, granularity=granularity),
        expected["prompt_ids"] + expected["greedy_ids"],
    )
    assert small.head.codes is small.embedding.tokens.codes and not small.training
    assert not any(type(module) in (nn.Linear, nn.Embedding) for module in small.modules())
    assert perplexity(small, ids, 20) == pytest.approx(perplexity(model, ids, 20), rel=0.03)
    assert torch.equal(
        small.generate([ids[:3]], 9, 0), enable_kv_cache(small).generate([ids[:3]], 9, 0)
    )
    small.norm.weight.data[...] = 0
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())


def test_convolutions_shared_layers_and_borrowed_weights_all_work():
    class Model(nn.Module):
        def __init__(self):
            self.cnn, twice = SimpleCNN(4, 1), nn.Linear(4, 4)
            self.parts = nn.ModuleDict({"chain": nn.Sequential(twice, nn.Tanh(), twice)})
            self.borrowed, self.tied = nn.Linear(4, 4), nn.Linear(4, 4)
            self.table = self.tied.weight

        def forward(self, x):
            return self.tied(self.parts.chain(self.cnn(x)) @ self.borrowed.weight @ self.table)

    model, x = Model().eval(), torch.randn(2, 1, 8, 8)
    small = quantize_model(model)
    assert torch.allclose(small(x), model(x), atol=0.01)
    assert small.parts.chain[0] is small.parts.chain[2] and small.table is small.tied.weight
    assert QuantizationComplete.compare_models(model, small)["compression_ratio"] > 3.3
    with pytest.raises(ValueError, match="quantized already"):
        quantize_model(small)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_weights_that_are_not_finite_are_named(bad):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight.data[0, 1] = bad
    with pytest.raises(ValueError, match=f"1.weight: 1 of its 4 values.*{bad}"):
        quantize_model(model)
    with pytest.raises(ValueError, match="NaN or infinite"):
        quantize_int8(model[1].weight)
    with pytest.raises(ValueError, match="cannot quantize an input"):
        quantize_model(model[0], torch.full((1, 2), bad))
    assert type(model[0]) is nn.Linear


@pytest.mark.parametrize("granularity", ["row", 0])
def test_an_unknown_granularity_is_refused(granularity):
    with pytest.raises(ValueError, match=f"not .?{granularity}"):
        quantize_model(nn.Linear(2, 2), granularity=granularity)


@each_granularity
def test_a_saved_model_comes_back_exactly_with_tied_codes_stored_once(granularity, tmp_path):
    ids = torch.randint(2000, (2, 4))
    small = quantize_model(GPT(2000, 20, 1, 2, 4), ids, granularity=granularity)
    save_quantized(small, tmp_path / "small.safetensors")
    loaded = load_quantized(GPT(2000, 20, 1, 2, 4), tmp_path / "small.safetensors")
    assert (
        torch.equal(loaded(ids), small(ids)) and loaded.head.codes is loaded.embedding.tokens.codes
    )
    stored = torch.load(tmp_path / "small.safetensors")["tensors"]
    assert "head.codes" not in stored and stored["embedding.tokens.codes"].dtype == np.int8
    with pytest.raises(ValueError, match="does not fit the model"):
        load_quantized(GPT(2000, 20, 2, 2, 4), tmp_path / "small.safetensors")


def test_format_1_still_opens_and_others_are_refused(tmp_path):
    logits = load_quantized(GPT(5, 4, 1, 2, 3), SAMPLE)([[1, 2, 3]])[0, -1]
    assert logits.tolist() == pytest.approx(
        [0.913639, 0.291098, -1.159967, 1.124481, -0.84131], abs=1e-5
    )
    for content, message in [
        (torch.load(SAMPLE) | {"quantized_format": 4}, "newer"),
        ([1], "not written by"),
    ]:
        torch.save(content, tmp_path / "other")
        with pytest.raises(ValueError, match=message):
            load_quantized(GPT(5, 4, 1, 2, 3), tmp_path / "other")


def test_a_layer_that_a_hook_or_an_option_changes_stays_as_it_is():
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Embedding(4, 3, max_norm=0.1), nn.utils.weight_norm(nn.Linear(3, 3)), nn.Linear(3, 3),
        nn.Linear(3, 2),
    )  # fmt: skip
    model[2].register_forward_hook(lambda layer, args, output: output * 5)
    small, ids = quantize_model(model), torch.tensor([1, 3])
    assert [type(x) for x in small] == [nn.Embedding, nn.Linear, nn.Linear, QuantizedLinear]
    assert torch.allclose(small(ids), model(ids), atol=0.05)


def test_a_backward_hook_or_a_replaced_forward_is_not_lost():
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3), nn.Linear(3, 2))
    model[0].register_full_backward_hook(lambda *_: None)
    model[1].forward = lambda x: x
    model[2].compile()
    assert [type(x) for x in quantize_model(model)] == [nn.Linear, nn.Linear, QuantizedLinear]
