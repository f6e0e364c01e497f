from itertools import accumulate

import numpy as np
import pytest

from tinytorch._support import gpt2
from tinytorch._support.checks import expect, expect_close, expect_error, python_steps
from tinytorch.core.autograd import gradcheck
from tinytorch.core.tensor import Tensor, manual_seed
from tinytorch.models import transformer as lesson

CHANCES = np.random.default_rng(0).dirichlet(np.ones(7), size=5)


def normal(*shape):
    return Tensor(np.random.default_rng(shape).normal(size=shape))


def small_gpt(**options):
    manual_seed(0)
    model = lesson.GPT(11, 8, 2, 2, max_seq_len=6, **options)
    for parameter in model.parameters():  # large enough for every part to show in the logits
        parameter.data += np.random.default_rng(parameter.numel()).normal(0, 0.3, parameter.shape)
    return model


@pytest.mark.exercise("normalized_dims")
def test_layer_norm_works_on_each_vector_alone():
    x = normal(2, 3, 4).requires_grad_()
    out = lesson.LayerNorm(4)(x).numpy()
    expect_close([out.mean(-1), out.std(-1)], [np.zeros((2, 3)), np.ones((2, 3))], atol=1e-3)
    assert gradcheck(lambda x: lesson.layer_norm(x, (3, 4)), [x])
    expect(lesson.normalized_dims((4,), (4,)), (0,))
    expect_error(ValueError, lambda: lesson.normalized_dims((4,), (4, 4)))
    expect_error(ValueError, lambda: lesson.normalized_dims((2, 3, 4), (2, 4)))


@pytest.mark.exercise("MLP")
def test_the_mlp_widens_and_narrows():
    shapes = {name: each.shape for name, each in lesson.MLP(3).named_parameters()}
    expected = {"up.weight": (12, 3), "up.bias": (12,), "down.weight": (3, 12), "down.bias": (3,)}
    expect(shapes, expected)
    expect(len(lesson.MLP(3, bias=False).parameters()), 2, hint="Pass `bias` to both layers.")


@pytest.mark.exercise("TransformerBlock")
def test_attention_reads_the_first_norm_and_gets_every_argument():
    block, x, calls = lesson.TransformerBlock(4, 2), normal(1, 3, 4), []

    def attention(x, mask=None, cache=None, *, is_causal=False):
        calls.append((mask, cache, is_causal))
        return 2 * x

    block.attention, block.mlp = attention, lambda x: 0 * x
    block.norm1.bias.data += 1
    expect_close(block(x, "the mask", "the cache", is_causal=True), x + 2 * block.norm1(x))
    expect(calls, [("the mask", "the cache", True)], hint="This is what the attention was given.")
    expect(x, normal(1, 3, 4), hint="Leave x as it was: write x = x + ..., and not +=.")


@pytest.mark.exercise("TransformerBlock")
def test_the_mlp_reads_the_second_norm():
    block, x = lesson.TransformerBlock(4, 2), normal(1, 3, 4)
    block.attention, block.mlp = lambda x, *_, **__: 0 * x, lambda x: 3 * x
    block.norm2.bias.data += 1
    expect_close(block(x), x + 3 * block.norm2(x))


@pytest.mark.exercise("keep_top_k")
@pytest.mark.parametrize("k", [1, 3, 7])
def test_the_k_likeliest_stay(k):
    expected = [[c if sum(other > c for other in row) < k else 0 for c in row] for row in CHANCES]
    given = CHANCES.copy()
    expect(lesson.keep_top_k(given, k), expected)
    expect(given, CHANCES, hint="Leave `chances` as it was.")
    expect(lesson.keep_top_k(np.array([[0.4, 0.2, 0.4]]), 1), [[0.4, 0, 0.4]], "Keep the ties.")
    assert python_steps(lesson.keep_top_k, np.ones((300, 300)), k) < 100, "Use no loop."


@pytest.mark.exercise("keep_top_p")
@pytest.mark.parametrize("p", [1e-9, 0.5, 0.9, 1])
def test_the_fewest_that_reach_p_stay(p):
    expected = [[c if row[row > c].sum() < p else 0 for c in row] for row in CHANCES]
    given = CHANCES.copy()
    expect(lesson.keep_top_p(given, p), expected)
    expect(given, CHANCES, hint="Leave `chances` as it was.")
    expect(lesson.keep_top_p(np.array([[0.125, 0.5, 0.375]]), 0.5), [[0, 0.5, 0]], "0.5 reaches p.")
    assert python_steps(lesson.keep_top_p, np.ones((300, 300)) / 300, p) < 100, "Use no loop."


@pytest.mark.exercise("draw_tokens")
def test_evenly_spread_darts_pick_in_proportion():
    row = [0.1, 0, 0.25, 0.05, 0]
    drawn = lesson.draw_tokens(np.array([row] * 80), (np.arange(80) + 0.5) / 80)
    expect(list(accumulate(np.bincount(drawn, minlength=5).tolist())), [20, 20, 70, 80, 80])


@pytest.mark.exercise("next_logits")
def test_a_long_text_is_seen_through_a_sliding_window():
    class LastTwo(lesson.LanguageModel):
        """Predicts the sum of what it sees, to the last digit."""

        vocab_size, max_seq_len = 10, 2

        def forward(self, tokens, cache=None, *, last_only=False):
            logits = Tensor(np.eye(10)[tokens.numpy().cumsum(1) % 10])
            return logits[:, -1:] if last_only else logits

    written = LastTwo().generate([[9, 9, 0, 1], [0, 0, 2, 2]], 6, temperature=0)
    expect(written, [[9, 9, 0, 1, 1, 2, 3, 5, 8, 3], [0, 0, 2, 2, 4, 6, 0, 6, 6, 2]])


@pytest.mark.exercise("GPT")
@pytest.mark.parametrize("name", ["q_proj", "k_proj"])
def test_queries_and_keys_matter(name):
    model = small_gpt()
    before = model([[1, 2, 3, 4]])
    getattr(model.blocks[1].attention, name).weight.data *= -1
    assert (model([[1, 2, 3, 4]]) - before).abs().max() > 1e-3, "Is every block being used?"


@pytest.mark.exercise("GPT")
def test_start_and_each_blocks_own_cache_are_passed_on():
    model, used = small_gpt(), []
    caches = [lambda k, v, n=n: used.append(n) or (k, v) for n in range(2)]
    tokens = Tensor([[1, 2]], dtype=np.int64)
    moved = model.run_blocks(tokens, 3, caches)
    expect(used, [0, 1], hint="These are the caches that were called.")
    model.embedding.positions.weight.data[:2] = model.embedding.positions.weight.data[3:5]
    expect_close(moved, model.run_blocks(tokens, 0, [None] * 2), "Pass `start` to the embedding.")


@pytest.mark.exercise("GPT")
def test_dropout_follows_the_embedding():
    stream = small_gpt(dropout=1).run_blocks(Tensor([[1, 2]]), 0, [None] * 2)
    expect(
        stream,
        np.zeros((1, 2, 8)),
        hint="With a dropout of 1, and without the last norm, nothing should be left.",
    )


@pytest.mark.exercise("gpt2_state")
def test_greedy_text_is_the_published_models_own():
    model, expected = lesson.GPT.from_pretrained(gpt2.TINY_GPT2), gpt2.tiny_expected()
    written = model.generate([expected["prompt_ids"]], 40, temperature=0)
    expect(written[0], expected["prompt_ids"] + expected["greedy_ids"])


@pytest.mark.exercise("gpt2_state")
def test_any_number_of_blocks_is_mapped():
    sizes, published = gpt2.read_checkpoint(gpt2.TINY_GPT2)
    first = {name[4:]: array for name, array in published.items() if name.startswith("h.0.")}
    published |= {f"h.{n}.{name}": array + n for n in range(12) for name, array in first.items()}
    state = lesson.gpt2_state(published, 12)
    wanted = lesson.GPT(**sizes | {"num_layers": 12}).state_dict()
    expect(sorted(set(state) ^ set(wanted)), [], hint="These are missing or extra, with 12 blocks.")
    expect(state["blocks.11.attention.k_proj.bias"], first["attn.c_attn.bias"][48:96] + 11)
