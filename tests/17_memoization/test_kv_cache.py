import numpy as np
import pytest

from tinytorch._support.checks import expect, expect_close
from tinytorch.core.tensor import Tensor, manual_seed, no_grad
from tinytorch.generation import kv_cache as lesson
from tinytorch.models.transformer import GPT


@pytest.fixture
def model():
    manual_seed(0)
    made = GPT(11, 8, 2, 2, max_seq_len=6).eval()
    for parameter in made.parameters():  # large enough for every part to show in the logits
        parameter.data += np.random.default_rng(parameter.numel()).normal(0, 0.3, parameter.shape)
    return made


@pytest.mark.exercise("cache_bytes")
def test_the_formula_matches_the_stores():
    stores = lesson.CacheStores(2, 3, 5, 7, 11, np.float16)
    expect(
        lesson.cache_bytes(2, 3, 5, 7, 11, 2),
        sum(x.numpy().nbytes for x in stores.keys + stores.values),
    )


@pytest.mark.exercise("append")
def test_every_text_and_head_is_appended_to():
    whole, store = np.random.default_rng(0).normal(size=(2, 3, 5, 4)), np.zeros((2, 3, 5, 4))
    for start, stop in [(0, 3), (3, 4), (4, 5)]:
        expect(lesson.append_forward(store, whole[:, :, start:stop], start), whole[:, :, :stop])


@pytest.mark.exercise("KVCache")
def test_each_layer_keeps_its_own_keys_and_values():
    cache = lesson.KVCache(1, 4, 2, 1, 1)
    for token in (1, 2):
        for layer in (0, 1):
            new = Tensor([[[[10 * layer + token]]]])
            keys, values = cache.update(layer, new, -new)
        cache.advance()
    expect([keys.flatten().tolist(), values.flatten().tolist()], [[11, 12], [-11, -12]])
    expect([part.flatten().tolist() for part in cache.get(0)], [[1, 2], [-1, -2]])


@pytest.mark.exercise("shared_prefix")
@pytest.mark.parametrize(
    "tokens, shared",
    [([9, 2, 3], 0), ([1, 9, 3, 9], 1), ([1, 2, 3], 3), ([1, 2, 3, 4], 3), ([1], 1), ([], 0)],
)
def test_a_later_match_does_not_count(tokens, shared):
    expect(lesson.shared_prefix(np.array([[1, 2, 3]]), np.array([tokens], int)), shared)


@pytest.mark.exercise("CachedDecoder")
def test_one_prompt_after_another_gives_the_uncached_logits(model):
    decoder = lesson.CachedDecoder(model, 1, 6)
    with no_grad():
        for prompt in ([1, 2, 3], [4, 5], [4, 5, 6, 7, 8], [4, 5, 6], [1, 2, 3]):
            tokens = Tensor([prompt], dtype=np.int64)
            expect_close(decoder(tokens), model(tokens)[:, -1], f"For {prompt}.", rtol=0, atol=1e-5)


@pytest.mark.exercise("CachedDecoder")
def test_a_batch_writes_the_same_text_past_the_context_length(model):
    texts = []
    for switch in (lesson.disable_kv_cache, lesson.enable_kv_cache):
        manual_seed(1)
        texts.append(switch(model).generate([[1, 2, 3], [1, 9, 8]], 12))
    expect(texts[1], texts[0])
