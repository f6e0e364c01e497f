"""An input that PyTorch reads in one way, and that we could read in another, raises."""

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch.core.attention import causal_mask, padding_mask
from tinytorch.nn import functional as F

BYTES = torch.tensor([1, 0, 1], dtype=torch.uint8)


@pytest.mark.parametrize(
    "key", [BYTES, BYTES.numpy(), list(BYTES.numpy()), BYTES[0], (..., BYTES), (None, BYTES)]
)
def test_a_uint8_index_is_neither_a_mask_nor_positions(key):
    x = torch.tensor([10, 20, 30])
    with pytest.raises(IndexError, match=r"\.bool\(\) or \.long\(\)"):
        x[key]
    with pytest.raises(IndexError, match=r"\.bool\(\) or \.long\(\)"):
        x[key] = 0
    assert x.tolist() == [10, 20, 30]


def test_bytes_are_positions_where_a_mask_would_make_no_sense():
    x = torch.tensor([10, 20, 30])
    assert x.index_select(0, BYTES).tolist() == x.gather(0, BYTES).tolist() == [20, 10, 20]
    assert x[np.uint8(2)] == 30


@pytest.mark.parametrize("key", [[[0, 1], [1, 1]], [torch.tensor([0, 1]), np.array([1, 1])]])
def test_a_list_of_lists_is_neither_one_index_nor_several(key):
    with pytest.raises(IndexError, match=r"tuple\(index\)"):
        torch.eye(2)[key]


@pytest.mark.parametrize(
    "softmax",
    [
        *[F.softmax, torch.softmax, torch.Tensor.softmax, nn.Softmax()],
        *[F.log_softmax, torch.log_softmax, torch.Tensor.log_softmax, nn.LogSoftmax()],
    ],
)
def test_softmax_needs_a_dim_above_two_dimensions(softmax):
    for shape in [(2, 3, 4), (2, 3, 4, 5)]:
        with pytest.raises(ValueError, match="needs `dim`"):
            softmax(torch.zeros(shape))
    x = torch.tensor([[0.0, 1, 2], [5, 5, 5]])
    assert torch.equal(softmax(x)[0], softmax(x[0]))


T = 5
AT = torch.arange(T)
GAP = AT.unsqueeze(1) - AT  # how far back each key is from each query
LAYERS = [nn.MultiHeadAttention(4, 2), nn.TransformerBlock(4, 2)]
USUAL = {
    "causal": causal_mask(T, T),
    "causal, as floats": causal_mask(T, T).float(),
    "for each head": causal_mask(T, T).expand(2, 2, T, T),
    "a window": (GAP >= 0) & (GAP < 3),
    "a band": GAP.abs() < 2,
    "every other token before": (GAP >= 0) & (GAP % 2).eq(0),
    "itself and the first": GAP.eq(0) | AT.eq(0) | AT.eq(0).unsqueeze(1) & AT.eq(2),
    "two texts in one": (AT // 3).unsqueeze(1).eq(AT // 3),
    "padding": padding_mask([T, 3], T),
    "causal and padding": padding_mask([4, 3], T) & causal_mask(T, T),
    "causal and padding on the left": (AT >= 2) & causal_mask(T, T),
    "everything": GAP.eq(GAP),
}
UNUSUAL = {
    "only the past": GAP > 0,
    "all but itself": GAP.ne(0),
    "all but itself and padding": GAP.ne(0) & padding_mask([T, 3], T),
    "backwards": GAP <= 0,
    "the edges of a star": (AT == 2).unsqueeze(1) ^ (AT == 2),
    "the edges of a directed graph": AT.eq((AT * 2 + 1).unsqueeze(1) % T) & GAP.ne(0),
    "padding on the left": (AT >= 1).unsqueeze(0),
    "only filling": padding_mask([0, 0], T) & causal_mask(T, T),
    "a text of no tokens": padding_mask([0, 3], T),
}


@pytest.mark.parametrize("layer", LAYERS, ids=["attention", "block"])
@pytest.mark.parametrize("name", USUAL)
def test_a_mask_that_is_true_where_it_hides_is_refused(layer, name):
    x, mask = torch.ones(2, T, 4), USUAL[name]
    assert layer(x, mask).isfinite().all()
    with pytest.raises(ValueError, match="true means hidden.*`~mask`"):
        layer(x, mask.eq(0).to(mask.dtype))


@pytest.mark.parametrize("name", UNUSUAL)
def test_other_masks_pass(name):
    assert LAYERS[0](torch.ones(2, T, 4), UNUSUAL[name]).isfinite().all()


def test_such_a_mask_can_be_meant():
    layer, x = nn.MultiHeadAttention(4, 2, bias=False), torch.arange(12.0).view(1, 3, 4)
    layer.check_mask = False
    out = layer(x, ~causal_mask(3, 3))
    assert torch.allclose(out[0, 1], layer.out_proj(layer.v_proj(x[0, 2])), atol=1e-5)


def test_a_compiled_layer_checks_each_mask():
    compiled, x = torch.compile(LAYERS[0]), torch.ones(2, T, 4)
    compiled(x, causal_mask(T, T))
    with pytest.raises(ValueError, match="true means hidden"):
        compiled(x, ~causal_mask(T, T))
