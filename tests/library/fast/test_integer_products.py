"""A row of an integer product has the same bits in any batch, so batching changes no reply."""

import numpy as np
import pytest

import tinytorch as torch
from tests.library.fast.listing import listed
from tinytorch import nn
from tinytorch.models.llama import Int4Linear, Int8Linear
from tinytorch.optimization.acceleration import accelerate
from tinytorch.optimization.quantization import QuantizedEmbedding
from tinytorch.profiling.profiler import OpMetrics

LAYERS = {
    "groups of 64": lambda: Int8Linear(nn.Linear(192, 37)),
    "groups of two steps": lambda: Int8Linear(nn.Linear(192, 37), 128),
    "uneven groups": lambda: Int8Linear(nn.Linear(100, 37), 40),
    "one narrow step": lambda: Int8Linear(nn.Linear(32, 37)),
    "int4": lambda: Int4Linear(nn.Linear(130, 37)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_row_does_not_depend_on_its_neighbours(name):
    torch.manual_seed(0)
    layer = LAYERS[name]().requires_grad_(False)
    x = torch.randn(35, layer.in_features)
    x[1, 0] = np.nan
    with accelerate(1):
        alone = np.concatenate([layer(row[None]).numpy() for row in x])
    np.testing.assert_allclose(alone, layer(x).numpy(), atol=1e-5)
    with accelerate(3):
        for count in (2, 5, 7, 8, 9, 16, 35):
            np.testing.assert_array_equal(layer(x[:count]).numpy(), alone[:count])


@pytest.mark.parametrize("rows", [1, 8, 16])
def test_the_largest_codes_do_not_saturate(rows):
    linear = nn.Linear(128, 32, bias=False).requires_grad_(False)
    linear.weight[:16], linear.weight[16:] = 1, -1
    x = torch.ones(rows, 128) * torch.tensor([1, -1] * 8)[:rows, None]
    with accelerate():
        found = Int8Linear(linear)(x)
    np.testing.assert_allclose(found.numpy(), linear(x).numpy(), rtol=1e-6)


def test_a_quantized_lookup_can_be_replayed():
    table, ids = QuantizedEmbedding(nn.Embedding(9, 72)), torch.tensor([[8, 0, 3], [1, 1, 2]])
    with listed(2), OpMetrics() as metrics:
        found = table(ids)
    np.testing.assert_array_equal(found.numpy(), table.weight[ids].numpy())
    views = {"expand", "index", "reshape"}
    assert all(name.endswith("[fast]") or name in views for name in metrics.ops), metrics.ops
