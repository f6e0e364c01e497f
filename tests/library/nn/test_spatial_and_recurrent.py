"""Padding, resizing, pooling's options and recurrent layers, in the rest of the library."""

import re

import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.apps import model_spec
from tinytorch._support.checks import expect_close
from tinytorch._support.onnx.builder import runtime
from tinytorch.core.mlops import export_onnx
from tinytorch.nn import functional as F
from tinytorch.nn.utils import rnn
from tinytorch.optimization.acceleration import accelerate
from tinytorch.optimization.quantization import quantize_model
from tinytorch.profiling.profiler import OpMetrics


class Mixture(nn.Module):
    """Something of each family, for images (N, 2, 5, 5)."""

    def __init__(self):
        self.images = nn.Sequential(
            nn.Conv2d(2, 4, 2, padding="same", padding_mode="reflect"),
            nn.GroupNorm(2, 4),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.Upsample(scale_factor=2),
            nn.AvgPool2d(3, 2, 1, count_include_pad=False),
            nn.PixelShuffle(2),
            nn.Upsample((4, 3), mode="bilinear"),
            nn.ZeroPad2d(1),
            nn.Unfold(2),
        )
        self.signals = nn.Sequential(nn.Conv1d(4, 3, 3), nn.AdaptiveMaxPool1d(4))
        self.lstm = nn.LSTM(4, 2, batch_first=True, bidirectional=True)

    def forward(self, x):
        return self.lstm(self.signals(self.images(x)))[0]


@pytest.fixture
def model():
    torch.manual_seed(0)
    return Mixture()


@pytest.mark.slow
def test_onnx_runs_them_on_another_batch_size(model, tmp_path):
    x = torch.randn(7, 2, 5, 5)
    path = export_onnx(model.eval(), x[:2], tmp_path / "model.onnx")
    expect_close(runtime(path)(x), model(x).detach(), atol=1e-5)


@pytest.mark.slow
def test_they_are_the_same_accelerated_and_compiled(model):
    def results(run):
        x = torch.linspace(-3, 3, 100).sin().reshape(2, 2, 5, 5).requires_grad_()
        y = run(x)
        return y, torch.autograd.grad(y.square().sum(), x)[0]

    expected, compiled = results(model), results(torch.compile(model))
    with accelerate():
        accelerated = results(model)
    for found, wanted in zip(compiled + accelerated, expected * 2):
        expect_close(found, wanted, atol=1e-5)


def test_the_profiler_sees_the_lessons_ops(model):
    with OpMetrics() as metrics:
        model(torch.randn(2, 2, 5, 5))
    assert all(name in str(metrics) for name in ("conv2d", "max_pool2d", "instance_norm", "linear"))


def test_a_quantized_convolution_keeps_its_padding_mode():
    layer, x = nn.Conv2d(1, 1, 3, padding=1, padding_mode="circular"), torch.ones(1, 1, 3, 3)
    expect_close(quantize_model(nn.Sequential(layer))(x), layer(x).detach(), atol=0.02)


@pytest.mark.parametrize(
    "layer, option",
    [
        (nn.Conv2d(1, 1, 3, padding_mode="reflect"), "padding_mode"),
        (nn.MaxPool2d(2, ceil_mode=True), "ceil_mode"),
        (nn.AvgPool2d(2, count_include_pad=False), "count_include_pad"),
        (nn.BatchNorm2d(2, bias=False), "bias"),
    ],
)
def test_a_submission_refuses_an_option_that_it_would_lose(layer, option):
    with pytest.raises(ValueError, match=option):
        model_spec.describe(layer)


@pytest.mark.parametrize(
    "kind, sizes",
    [
        (nn.ConvTranspose1d, (2, 2, 1)),
        (nn.BatchNorm2d, (2,)),
        (nn.RNN, (2, 2)),
        (nn.GRUCell, (2, 2)),
    ],
)
def test_a_subclass_may_have_its_own_reset_parameters(kind, sizes):
    class Sevens(kind):
        def reset_parameters(self):
            for each in self.parameters():
                nn.init.constant_(each, 7)

    layer = Sevens(*sizes, dtype=torch.float64)
    assert all(each.dtype == torch.float64 and each.eq(7).all() for each in layer.parameters())
    kind.reset_parameters(layer)
    assert all(each.abs().max() <= 1 for each in layer.parameters())


def test_a_transposed_convolution_takes_the_size_that_is_wanted():
    layer, x = nn.ConvTranspose2d(1, 1, 3, stride=2, padding=1), torch.ones(1, 1, 3, 3)
    assert layer(x, output_size=(1, 1, 6, 5)).shape == (1, 1, 6, 5)
    with pytest.raises(ValueError, match=r"\[5, 5\].*not \(7, 7\)"):
        layer(x, output_size=(7, 7))


def test_a_padded_transpose_can_be_viewed():
    assert F.pad(torch.ones(2, 3, 4).permute(2, 1, 0), (0, 0, 1, 1)).view(-1).sum() == 24


X = torch.ones(2, 5, 3)
REFUSED = [
    (lambda: nn.Conv1d(3, 4, 2)(X), "(2, 5, 3) has 5 channels", "takes 3", "movedim"),
    (lambda: nn.Conv3d(5, 4, 2)(X), "(N, C, D, H, W)", "(2, 5, 3)"),
    (lambda: nn.Conv2d(3, 4, 2, padding_mode="mirror"), "'reflect'", "not 'mirror'"),
    (lambda: F.pad(X, (3, 0), "reflect"), "(3, 0)", "(2, 5, 3)"),
    (lambda: F.pad(X, (1, 1, 1)), "a pair", "(1, 1, 1)"),
    (lambda: F.interpolate(X, 4, mode="bilinear"), "2 more dimensions", "(2, 5, 3)"),
    (lambda: F.interpolate(X, 4, 2), "either size or scale_factor"),
    (lambda: nn.GroupNorm(2, 5), "num_groups=2", "num_channels=5"),
    (lambda: F.fold(X, 4, 2), "(N, C·4, 9)", "(2, 5, 3)"),
    (lambda: nn.LSTM(4, 2)(X), "(T, B, D)", "D = 4", "(2, 5, 3)"),
    (lambda: nn.GRU(3, 4, batch_first=True)(X, torch.ones(2, 1, 4)), "(1, 2, 4), not (2, 1, 4)"),
    (lambda: nn.RNN(3, 4)(X[:0]), "at least one step"),
    (lambda: nn.GRU(3, 4, proj_size=2), "proj_size=2 is for an LSTM"),
    (lambda: rnn.pack_padded_sequence(X, [5, 3]), "batch_first=False", "[5 3]"),
    (lambda: rnn.pack_padded_sequence(X, [3, 5], batch_first=True), "[3 5]", "enforce_sorted"),
]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[1])
def test_the_error_gives_the_values(case):
    call, *mentions = case
    with pytest.raises(ValueError, match=".*".join(map(re.escape, mentions))):
        call()


def test_an_lstm_says_that_its_state_is_a_pair():
    with pytest.raises(TypeError, match=r"a pair of Tensors, \(h, c\), not \(Tensor\)"):
        nn.LSTM(3, 4)(X, torch.zeros(1, 5, 4))


@pytest.mark.parametrize("width, rows", [(1, [0, 0, 1, 1]), (100, [0, 0, 0, 1])])
def test_a_factor_near_2_picks_the_rows_that_pytorch_does(width, rows):
    image = torch.arange(2.0)[:, None].expand(1, 1, 2, width)
    assert F.interpolate(image, scale_factor=2.1)[0, 0, :, 0].tolist() == rows
