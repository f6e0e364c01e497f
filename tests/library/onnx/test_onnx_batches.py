"""An exported file is the model at every batch size, or the export is refused."""

from types import SimpleNamespace

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.onnx.builder import runtime
from tinytorch.core.mlops import export_onnx

SPECIAL = 333


class Of(nn.Module):
    chunk = 45

    def __init__(self, function):
        self.function, self.limit = function, 777
        self.config = SimpleNamespace(batch=37, sizes={"train": np.int64(48)})

    def forward(self, x):
        return self.function(self, x)


def written_to(self, x):
    y = x * 2
    if len(x) == 9:
        y[0] = 1
    return y


@pytest.mark.parametrize("example", [torch.zeros(1, 2), torch.ones(2, 2)], ids=["one", "two"])
@pytest.mark.parametrize(
    "function, batch",
    [
        (lambda self, x: x * 2 if x.shape[0] == 1 else x * 3, 1),
        (lambda self, x: x.relu() if len(x) == 1 else x.abs(), 1),
        (lambda self, x: x.softmax(int(len(x) > 1)), 1),
        (lambda self, x: x.exp() if len(x) > 1 else torch.ones(1, 2), 1),
        (lambda self, x: x + (len(x) % 7 == 0), 7),
        (lambda self, x: x.softmax(int(len(x) != 100)), 100),
        (lambda self, x: -x if len(x) == SPECIAL else x, SPECIAL),
        (lambda self, x: x * (2 if len(x) < self.limit else 3), 777),
        (lambda self, x: x * (2 if x.numel() < 1e5 else 3), 65536),
        (lambda self, x: x[:256].softmax(0), 257),
        (lambda self, x: (x, -x)[: 1 + (len(x) == 5)], 5),
        (lambda self, x: x if len(x) != 6 or x.sum() > 0 else -x, 6),
        (written_to, 9),
        (lambda self, x: -x if len(x) == self.config.batch else x, 37),
        (lambda self, x: -x if len(x) == self.config.sizes["train"] else x, 48),
        (lambda self, x: -x if len(x) == self.chunk else x, 45),
        (lambda self, x: -x if x.numel() == 400 else x, 200),
        (lambda self, x: nn.functional.leaky_relu(x, 0.1 if len(x) == 1 else 0.2), 1),
    ],
)
def test_a_branch_on_the_batch_size_is_refused(tmp_path, function, batch, example):
    with pytest.raises(ValueError, match=rf"a batch of (shape \()?{batch},"):
        export_onnx(Of(function), example, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_the_size_of_the_example_is_tried(tmp_path):
    model = Of(lambda self, x: x * (2 if len(x) * 0.5 == 61.5 else 3))
    with pytest.raises(ValueError, match="a batch of 123,"):
        export_onnx(model, torch.ones(123, 2), tmp_path / "model.onnx")


def at_most_eight(self, x):
    assert len(x) <= 8
    return x.exp()


def limited(kind):
    def forward(self, x):
        if len(x) > 8:
            raise kind("too many")
        return x.exp()

    return forward


def with_a_learned_query(self, x):
    """BLAS rounds a product of one row otherwise than one of several."""
    weight = torch.arange(300.0).view(3, 100).sin()
    query = weight[0].cos().expand(len(x), -1)
    return x + nn.functional.linear(query, weight).unsqueeze(1).abs()


def merged_and_changed(self, x):
    y = x.transpose(0, 1).contiguous().view(2, -1, 3).permute(1, 2, 0).reshape(len(x), -1)
    y += 1
    return y


@pytest.mark.parametrize(
    "function",
    [
        lambda self, x: x.sum((1, 2)).unsqueeze(1).squeeze(),
        lambda self, x: x.mean(1, keepdim=True).squeeze().softmax(-1),
        lambda self, x: x[-1:] * x[0],
        at_most_eight,
        limited(RuntimeError),
        limited(NotImplementedError),
        with_a_learned_query,
        merged_and_changed,
    ],
)
def test_what_only_looks_like_a_branch_is_exported(tmp_path, function):
    model, x = Of(function), torch.arange(30.0).view(5, 2, 3) / 30
    run = runtime(export_onnx(model, x[:1], tmp_path / "model.onnx"))
    for batch in (x[:1], x):
        np.testing.assert_allclose(run(batch).ravel(), model(batch).numpy().ravel(), rtol=1e-5)


def test_a_mask_that_comes_from_the_input_hides_no_branch(tmp_path):
    def attend(self, ids):
        out = self.attention(self.embedding(ids), ids.ne(0).unsqueeze(1))
        return out * (len(ids) != 20)

    model = Of(attend)
    model.embedding, model.attention = nn.Embedding(3, 4), nn.MultiHeadAttention(4, 2)
    with pytest.raises(ValueError, match="a batch of 20,"):
        export_onnx(model, torch.tensor([[0, 2, 1]]), tmp_path / "model.onnx")
