"""Attention on a KV cache in place, at a position that is an input."""

import numpy as np
import pytest

from tinytorch._support.fast.backend import FAST
from tinytorch._support.fast.cache import attend_to_cache
from tinytorch.optimization.acceleration import accelerate


@pytest.mark.parametrize(("depth", "filled"), [(2, 0), (24, 63), (64, 64), (70, 199)])
def test_queries_see_the_filled_positions_whatever_the_capacity_and_threads(depth, filled):
    rng = np.random.default_rng(0)
    q, keys, values = (rng.normal(size=(2, 3, n, depth)).astype(np.float32) for n in (3, 200, 200))
    keys[:, :, filled + 1 :] = values[:, :, filled + 1 :] = np.nan
    seen = keys[:, :, : filled + 1], values[:, :, : filled + 1]
    weights = np.exp(0.3 * q.astype(float) @ seen[0].swapaxes(2, 3))
    with accelerate(3):
        found = attend_to_cache(q, keys, values, np.array(filled), 0.3)
    expected = weights @ seen[1] / weights.sum(-1, keepdims=True)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_array_equal(attend_to_cache(q, *seen, np.array(filled), 0.3), found)


@pytest.mark.parametrize("filled", [-1, 5, 2**63 - 1])
def test_a_position_outside_the_cache_is_refused(filled):
    token, store = np.ones((1, 1, 1, 4), np.float32), np.zeros((1, 1, 5, 4), np.float32)
    with pytest.raises(IndexError, match="outside the KV cache"):
        attend_to_cache(token, store, store, np.array(filled), 1.0)
    with pytest.raises(IndexError, match="outside the KV cache"):
        FAST["cache_append"].op.forward(store, token, np.array(filled))
    assert not store.any()
