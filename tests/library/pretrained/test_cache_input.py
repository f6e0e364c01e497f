import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch.generation.kv_cache import KVCache, enable_kv_cache, new_cache
from tinytorch.models.transformer import GPT


@pytest.mark.parametrize(
    "tokens, message",
    [([[1, 2]] * 2, "full: it holds 3 of max_seq_len=4"), ([[1]], r"batch_size=2.*\(1, 2, 1, 2\)")],
)
def test_what_does_not_fit_is_refused_and_the_cache_still_works(tokens, message):
    model = GPT(5, 4, 2, 2, max_seq_len=9)
    cache, text = (
        new_cache(model, batch_size=2, length=4),
        torch.tensor([[1, 2, 3, 4], [4, 3, 2, 1]]),
    )
    model(text[:, :3], cache)
    with pytest.raises(ValueError, match=message):
        model(tokens, cache)
    assert torch.allclose(model(text[:, 3:], cache), model(text)[:, 3:], atol=1e-5)


def test_the_cache_checks_its_own_methods():
    cache, one = KVCache(1, 2, 1, 1, 2**16), torch.ones(1, 1, 1, 2**16)
    for call, message in [
        (lambda: cache.get(-1), "no layer -1"),
        (lambda: cache.advance(3), "full"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="holds float32, not float64"):
        cache.update(0, one, one.double())
    cache.advance()
    assert cache.get_memory_usage() == {"total_mb": 1, "per_layer_mb": 1, "used_mb": 0.5}
    cache.reset()
    assert cache.get(0)[0].shape == (1, 1, 0, 2**16)


def test_a_gradient_through_the_cache_is_refused_and_not_wrong():
    model = GPT(5, 4, 1, 2)
    with pytest.raises(RuntimeError, match="cache_append has no gradient"):
        model([[1, 2]], new_cache(model)).sum().backward()


def test_an_enabled_model_still_trains_and_never_uses_old_keys():
    torch.manual_seed(0)
    model = enable_kv_cache(GPT(5, 4, 1, 2).double())
    first = model.generate([[1, 2]], 5, 0)
    model([[1, 2, 3]])[..., 4].sum().neg().backward()
    torch.optim.Adam(model.parameters(), lr=1).step()
    fresh = GPT(5, 4, 1, 2).double()
    fresh.load_state_dict(model.state_dict())
    assert (
        first.tolist()
        != model.generate([[1, 2]], 5, 0).tolist()
        == fresh.generate([[1, 2]], 5, 0).tolist()
    )
    with pytest.raises(TypeError, match="not a Linear"):
        enable_kv_cache(nn.Linear(1, 1))
