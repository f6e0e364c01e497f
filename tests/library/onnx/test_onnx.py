import numpy as np
import onnx
import pytest

import tinytorch as torch
from tests.library.ops.samples import library_ops
from tinytorch import nn
from tinytorch._support.base.op import Op
from tinytorch._support.measure.tasks import mlp
from tinytorch._support.onnx.builder import runtime
from tinytorch.core.mlops import export_onnx
from tinytorch.core.spatial import SimpleCNN
from tinytorch.models.transformer import GPT
from tinytorch.nn import functional as F
from tinytorch.optimization.quantization import quantize_model
from tinytorch.profiling.profiler import OpMetrics


class Of(nn.Module):
    def __init__(self, function):
        self.function, self.token = function, nn.Parameter(torch.randn(1, 1, 5))

    def forward(self, x):
        return self.function(x, self.token)


def in_place(x, token):
    y = F.relu(x * token, inplace=True)
    y += x
    return y


def accumulated(x, token):
    total = torch.zeros(x.shape)
    total += x
    x *= 2
    return F.relu((total - x).flatten(1), inplace=True)


def with_a_mask_built_in_place(x, token):
    mask = torch.zeros(5)
    mask[:2] = 1
    return x * mask


def through_a_view(x, token):
    y = x * 2
    y[:, 0].mul_(3)
    return y


def with_an_older_view(x, token):
    y = x * 2
    view = y.flatten(1)
    y += 1
    return view + 1


def with_a_constant_that_changes(x, token):
    scale = torch.ones(5)
    y = x * scale
    scale += 1
    return y * scale


def trained_cnn():
    model = SimpleCNN(10, 1)
    model(torch.randn(4, 1, 9, 11) + 1)  # which moves the running statistics
    return model


ROWS, IMAGES = (4, 5), (4, 7, 9)
MODELS = {
    "mlp": (lambda: mlp(20, 9, 3), ROWS),
    "cnn": (trained_cnn, (1, 9, 11)),
    "gpt": (lambda: GPT(11, 12, 2, 3, dropout=0.5), None),
    "int8 gpt": (lambda: quantize_model(GPT(11, 12, 1, 3), granularity=5), None),
    "int8 cnn": (lambda: quantize_model(trained_cnn()), (1, 9, 11)),
    "windows": (
        lambda: nn.Sequential(
            nn.ConvTranspose2d(4, 6, (2, 3), (2, 3), (0, 1), (1, 2), groups=2),
            nn.InstanceNorm2d(6, affine=True),
            nn.Conv2d(6, 3, 2, padding="same", dilation=(1, 2)),
            nn.BatchNorm2d(3, track_running_stats=False),
            nn.AvgPool2d(3, 2, 1),
            nn.MaxPool2d(2, 1, 1, 2),
        ),
        IMAGES,
    ),
}
FUNCTIONS = {
    "arithmetic": lambda x, t: (
        -((x - t) ** 2) / (x.abs() + 1).sqrt() + (x.exp() + 1).log() * x.sin().cos()
    ),
    "steps": lambda x, t: x.floor() + x.round() + x.clamp(-1, 0.5) + x.maximum(t).minimum(-t),
    "masks": lambda x, t: x.masked_fill(~((x > 0) & (x <= 1) | x.eq(t)) ^ x.ne(0), 3),
    "activations": lambda x, t: F.leaky_relu(x) + F.silu(x) + F.gelu(x) + x.tanh() + x.sigmoid(),
    "composed activations": lambda x, t: F.softplus(x) + F.elu(x) + F.relu6(x) + F.mish(x),
    "softmax": lambda x, t: x.softmax(1) + x.log_softmax(-1),
    "reductions": lambda x, t: (
        x.mean(1) + x.amax(1) * x.amin((1, 2)).unsqueeze(1) + x.var(1) + (x > 0).sum(1)
    ),
    "indexing": lambda x, t: (
        x[:, -1, None, ::2] + x[..., [4, 0, 0]] + x[:, ::-1, 1:4] + x[:, [3, 1, 1, 0], 2:]
    ),
    "heads": lambda x, t: (x.reshape(len(x) * 2, 2, 5) @ x.view(-1, 2, 5).mT).view(len(x), -1),
    "class token": lambda x, t: torch.cat(
        [t.expand(len(x), -1, -1), x, x.new_zeros(len(x), 1, 5)], 1
    ),
    "expanding": lambda x, t: x[:, :1].expand(-1, 3, -1) + t.exp(),
    "masked attention": lambda x, t: F.scaled_dot_product_attention(
        x, x, x, x[..., :4] > 0.5, is_causal=True
    ),
    "in place": in_place,
    "accumulated": lambda x, t: accumulated(x.clone(), t),
    "mask built in place": with_a_mask_built_in_place,
    "compiled": torch.compile(lambda x, t: (x * t + 1).tanh()),
    "einsum": lambda x, t: torch.einsum("bii,bid->bd", x[..., :4], x.roll(1, 1).movedim(1, -1).mT),
    "angles": lambda x, t: (y := x.tanh() / 2).tan() + y.asin() + y.acos() + y.atan() + y.erf(),
    "hyperbolic": lambda x, t: x.sinh().asinh() + (1 + x.cosh()).acosh() + (x.tanh() / 2).atanh(),
    "max": lambda x, t: x.max(1).values + x.argmax(1),
}
MODELS |= {name: (lambda f=function: Of(f), ROWS) for name, function in FUNCTIONS.items()}


def batch(count, shape):
    return torch.randint(11, (count, 6)) if shape is None else torch.randn(count, *shape)


@pytest.mark.parametrize("name", MODELS)
def test_the_file_passes_the_checker_and_gives_our_outputs_for_any_batch(tmp_path, name):
    torch.manual_seed(0)
    model, shape = MODELS[name][0](), MODELS[name][1]
    with torch.no_grad():
        path = export_onnx(model, batch(1, shape), tmp_path / "model.onnx")
    assert model.training
    onnx.checker.check_model(path, full_check=True)
    for count in (1, 7):
        x = batch(count, shape)
        np.testing.assert_allclose(runtime(path)(x), model.eval()(x).numpy(), atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_is_followed_to_its_end_at_other_batch_sizes(tmp_path, name):
    model, shape = MODELS[name][0]().eval(), MODELS[name][1]
    branching = Of(lambda x, t: model(x) * (len(x) != 5))
    with pytest.raises(ValueError, match="a batch of 5,"):
        export_onnx(branching, batch(1, shape), tmp_path / "model.onnx")


def test_several_outputs_are_numbered(tmp_path):
    path = export_onnx(
        Of(lambda x, t: (x, {"b": x.sum((0, 1))})), batch(1, ROWS), tmp_path / "two.onnx"
    )
    assert [each.name for each in onnx.load(path).graph.output] == ["output_0", "output_1"]


def test_every_converter_is_tried():
    with OpMetrics() as metrics:
        for make, shape in MODELS.values():
            make().eval()(batch(2, shape))
    declared = {name for name, op in library_ops().items() if op.onnx}
    assert declared - {name.removeprefix("batched_") for name in metrics.ops} == set()


def test_two_ops_of_one_name_each_have_their_own_converter(tmp_path):
    def scaling(factor, is_convertible=True):
        converter = (lambda graph, x: graph.node("Mul", x, factor)) if is_convertible else None
        return Op("a user's scaling", lambda x: x * factor, onnx=converter)

    unknown, double, triple, x = scaling(5.0, False), scaling(2.0), scaling(3.0), batch(4, ROWS)
    path = export_onnx(Of(lambda x, t: double(x) - triple(x)), x, tmp_path / "model.onnx")
    np.testing.assert_allclose(runtime(path)(x), -x, atol=1e-5)
    with pytest.raises(NotImplementedError, match="a user's scaling"):
        export_onnx(Of(lambda x, t: unknown(x)), x, path)
    with pytest.raises(ValueError, match="a batch of 5,"):
        export_onnx(Of(lambda x, t: (double if len(x) != 5 else triple)(x)), x, path)


@pytest.mark.parametrize(
    "function, cause",
    [
        (lambda x, t: x.cumsum(1).sort().values, "does not support the op cumsum, argsort"),
        (lambda x, t: x[:, [0, 1], [1, 2]], "does not support the op index"),
        (lambda x, t: x if x.sum() > 0 else -x, "reads numbers"),
        (lambda x, t: x - x.mean(0), "depends on the batch size"),
        (lambda x, t: x + torch.randn(5), "is random"),
        (lambda x, t: x + torch.arange(len(x)).view(-1, 1, 1), "depends on the batch size"),
        (lambda x, t: torch.stack([row.exp() for row in x]), "which ops it runs"),
        (lambda x, t: x.relu() if len(x) > 3 else x.exp(), "which ops it runs"),
        (lambda x, t: x.clone().fill_(0), "assigns to a tensor's elements"),
        (through_a_view, "through a view"),
        (with_an_older_view, "through a view"),
        (with_a_constant_that_changes, "changes a constant"),
        (lambda x, t: x + t.add_(x.mean(0).mean(0)), "for the next call"),
        (lambda x, t: x * (torch.rand(()) < 2), "is random"),
        (lambda x, t: torch.Tensor(x), "dimension: the model reads"),
        (lambda x, t: t, "computed from its input"),
    ],
)
def test_what_would_be_exported_wrongly_is_refused_and_the_old_file_stays(
    tmp_path, function, cause
):
    (tmp_path / "model.onnx").write_text("the last export")
    with pytest.raises((NotImplementedError, ValueError), match=cause):
        export_onnx(Of(function), batch(4, ROWS), tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").read_text() == "the last export"


def test_bfloat16_is_refused_by_name(tmp_path):
    with pytest.raises(NotImplementedError, match="bfloat16"):
        export_onnx(Of(lambda x, _: x.bfloat16()), torch.ones(2, 3), tmp_path / "model.onnx")
