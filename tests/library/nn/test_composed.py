"""The layers that are composed from the lessons' ops, in the rest of the library."""

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.checks import expect_close
from tinytorch._support.onnx.builder import runtime
from tinytorch.core.mlops import export_onnx
from tinytorch.optimization.acceleration import accelerate
from tinytorch.profiling.profiler import Profiler

F = nn.functional


class Mixture(nn.Module):
    """Something of each family that a model has."""

    def __init__(self):
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.chain = nn.Sequential(nn.ELU(), nn.Dropout1d(), nn.Mish(), nn.Hardswish(), nn.PReLU(3))
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.bilinear = nn.Bilinear(4, 4, 2)

    def forward(self, x):
        y = self.chain(self.encoder(x, nn.Transformer.generate_square_subsequent_mask(3)))
        return self.bilinear(F.normalize(y, dim=-1), self.attention(x, y, y)[0])


def test_onnx_runs_them_on_another_batch_size(tmp_path):
    torch.manual_seed(0)
    model, x = Mixture().eval(), torch.randn(5, 3, 4)
    path = export_onnx(model, x[:2], tmp_path / "model.onnx")
    expect_close(runtime(path)(x), model(x).detach())


def test_they_have_the_right_gradients_in_float64_and_stay_finite_in_float16():
    torch.manual_seed(0)
    model, x = Mixture().eval().double(), torch.randn(1, 3, 4).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: F.smooth_l1_loss(model(x), x[..., :2]), x)
    extremes = torch.tensor([-6e4, -30, 0, 30, 6e4]).half().requires_grad_()
    for function in (F.elu, F.celu, F.softplus, F.logsigmoid, F.mish, F.hardswish):
        y = function(extremes)
        assert y.dtype == torch.float16 and y.isfinite().all()
        assert torch.autograd.grad(y, extremes, torch.ones_like(y))[0].isfinite().all()


def gradients(model, run, x):
    model.zero_grad()
    F.huber_loss(run(x), x[..., :2]).backward()
    return np.concatenate([each.grad.numpy().ravel() for each in model.parameters()])


@pytest.mark.slow
def test_they_are_accelerated_and_profiled():
    torch.manual_seed(0)
    model, x = Mixture().eval(), torch.randn(2, 3, 4)
    wanted = gradients(model, model, x)
    with accelerate():
        expect_close(gradients(model, model, x), wanted)
    assert (
        Profiler().count_flops(model, (4, 3, 4)) == 2 * Profiler().count_flops(model, x.shape) > 0
    )


def test_a_compiled_model_runs_its_hooks_once_for_each_call():
    torch.manual_seed(0)
    model, x, seen = nn.Sequential(nn.Linear(4, 2), nn.Softsign()), torch.randn(3, 4), []
    compiled = torch.compile(model)
    compiled.register_forward_hook(lambda *_: seen.append("forward"))
    model[1].register_full_backward_hook(lambda _, grads, __: (3 * grads[0],))
    expect_close(gradients(model, compiled, x), gradients(model, model, x))
    assert seen == ["forward"] * 2


X, LABELS = torch.zeros(2, 3), torch.tensor([0, 1])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: F.l1_loss(torch.zeros(2, 1), torch.zeros(2)), r"\(2, 1\) need targets"),
        (lambda: F.cross_entropy(X, LABELS, torch.ones(2)), r"shape \(3,\), not one of shape \(2,"),
        (lambda: F.cross_entropy(X, LABELS, [1, 2, 3]), r"a Tensor of shape \(3,\), not \[1, 2"),
        (lambda: F.cross_entropy(X, LABELS, label_smoothing=2), "from 0 to 1, not 2"),
        (lambda: F.cross_entropy(X, X, ignore_index=0), "needs class labels"),
        (lambda: F.binary_cross_entropy_with_logits(X, X, pos_weight=LABELS), "pos_weight of"),
        (lambda: F.prelu(X, torch.ones(2)), r"1 or 3 slopes, not \(2,\)"),
        (lambda: F.embedding_bag(LABELS, X, torch.tensor([1])), r"they are \[1, 2\]"),
        (lambda: nn.MultiheadAttention(4, 2)(X, X, X), r"queries \(T, B, 4\).* not \(2, 3\)"),
        (lambda: nn.MultiheadAttention(3, 1)(X, X, X, attn_mask=X), r"\(2, 2\) or .* not \(2, 3"),
        (lambda: nn.Linear(2, 2, device="cuda"), "cuda"),
        (lambda: nn.ReLU().cuda(), "cuda"),
    ],
)
def test_an_error_shows_the_values(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_truncated_normal_far_in_the_tail_stays_within_its_bounds():
    values = nn.init.trunc_normal_(torch.zeros(50), a=40, b=41).numpy()
    assert np.all((values >= 40) & (values <= 41))
