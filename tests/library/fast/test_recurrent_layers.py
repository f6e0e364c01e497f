"""Inside `accelerate()`, an LSTM or a GRU is one op for each layer, and nothing else changes."""

from contextlib import nullcontext

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.checks import expect_close
from tinytorch._support.onnx.builder import runtime
from tinytorch.core.mlops import export_onnx
from tinytorch.nn.utils import rnn
from tinytorch.optimization.acceleration import accelerate
from tinytorch.profiling.profiler import OpMetrics


def results(layer, form):
    torch.manual_seed(0)
    dtype, is_lstm = layer.weight_hh_l0.dtype, layer.mode == "LSTM"
    first = layer.num_layers * (1 + layer.bidirectional), *([] if form == "single" else [5])
    shapes = [(6, 3) if form == "single" else (5, 5, 3), (*first, layer.proj_size or 4)]
    shapes += [(*first, 4)] * is_lstm
    x, *state = (torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes)
    given = x
    if form == "packed":
        given = rnn.pack_padded_sequence(x, [2, 5, 1, 5, 3], layer.batch_first, False)
    outputs, last = layer(given, state if is_lstm else state[0])
    found = [outputs.data if form == "packed" else outputs, *(last if is_lstm else [last])]
    if form == "changed":
        outputs.relu_()
    leaves = [x, *state, *layer.parameters()]
    loss = sum((y * torch.randn_like(y)).sum() for y in found)
    gradients = torch.autograd.grad(loss, leaves, create_graph=form == "twice")
    if form == "twice":
        gradients = torch.autograd.grad(gradients[0].square().sum(), leaves)
    return [each.detach() for each in (*found, *gradients)]


@pytest.mark.parametrize("form", ["batch", "single", "packed", "changed", "twice"])
@pytest.mark.parametrize(
    "name, settings, is_one_op",
    [
        ("LSTM", {"num_layers": 2, "batch_first": True, "dropout": 0.3}, True),
        ("LSTM", {"bidirectional": True, "bias": False}, True),
        ("GRU", {"num_layers": 2, "bidirectional": True}, True),
        ("LSTM", {"proj_size": 2}, False),
        ("LSTM", {"dtype": torch.float64}, False),
        ("RNN", {}, False),
    ],
)
def test_outputs_states_and_gradients_are_the_same(name, settings, is_one_op, form):
    layer, runs = getattr(nn, name)(3, 4, **settings), []
    for block, is_expected in ((nullcontext(), False), (accelerate(1), is_one_op)):
        with block, OpMetrics() as metrics:
            runs.append(results(layer, form))
        assert any("gated_layer" in label for label in metrics.ops) == is_expected
    for wanted, found in zip(*runs, strict=True):
        expect_close(found, wanted, atol=1e-5)


def test_a_subclass_with_its_own_step_keeps_it():
    class Still(nn.GRU):
        def _step(self, from_input, h, *weights):
            return h

    with accelerate(1):
        assert not Still(3, 4)(torch.ones(2, 1, 3))[0].any()


@pytest.mark.parametrize("name, shape", [("weight_hh_l0", (16, 3)), ("bias_hh_l0", (15,))])
def test_a_weight_of_the_wrong_shape_is_refused(name, shape):
    layer = nn.LSTM(3, 4)
    setattr(layer, name, nn.Parameter(torch.ones(shape)))
    with accelerate(1), pytest.raises(ValueError):
        layer(torch.ones(2, 1, 3))


def test_a_weight_that_changes_before_backward_is_refused():
    layer = nn.LSTM(3, 4)
    with accelerate(1):
        loss = layer(torch.ones(2, 1, 3))[0].sum()
        layer.weight_hh_l0.detach().zero_()
        with pytest.raises(RuntimeError, match="changed in place"):
            loss.backward()


def test_onnx_export_sees_each_step(tmp_path):
    class Reader(nn.Module):
        def __init__(self):
            self.lstm = nn.LSTM(3, 4, batch_first=True)

        def forward(self, x):
            return self.lstm(x)[0]

    model, x = Reader(), torch.randn(5, 2, 3)
    with accelerate(1):
        path = export_onnx(model, x[:1], tmp_path / "model.onnx")
    np.testing.assert_allclose(runtime(path)(x), model(x).numpy(), atol=1e-5)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_a_captured_step_learns_the_same_and_replays_the_layer_as_launches(name):
    def trained(wrap):
        torch.manual_seed(0)
        layer = getattr(nn, name)(3, 4, 2, batch_first=True)
        optimizer = torch.optim.Adam(layer.parameters(), lr=0.1)

        @wrap
        def step(x):
            optimizer.zero_grad()
            layer(x)[0].sum().backward()
            optimizer.step()

        with accelerate(1):
            for _ in range(6):
                step(torch.randn(5, 2, 3))
        return step, layer.weight_hh_l0.detach()

    (_, wanted), (step, found) = trained(lambda step: step), trained(torch.capture)
    expect_close(found, wanted, atol=1e-4)
    assert not [each for each in step.program.steps if "gated" in str(getattr(each, "op", ""))]
