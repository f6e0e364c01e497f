import numpy as np
import pytest

import tinytorch as torch
from tinytorch._support.checks import expect, expect_close, python_steps
from tinytorch._support.llama import TINY_LLAMA, tiny_expected
from tinytorch.generation.kv_cache import new_cache
from tinytorch.models import llama as lesson


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def by_complex_numbers(x, angles):
    half = x.shape[-1] // 2
    turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], -1)


def by_loops(q, k, v):
    out, group = np.zeros(q.shape), q.shape[1] // k.shape[1]
    for b, h, t in np.ndindex(q.shape[:3]):
        seen = k.shape[2] - q.shape[2] + t + 1
        odds = np.exp(k[b, h // group, :seen] @ q[b, h, t] / np.sqrt(q.shape[3]))
        out[b, h, t] = odds @ v[b, h // group, :seen] / odds.sum()
    return out


@pytest.mark.exercise("rms_norm")
def test_each_row_gets_a_mean_square_of_one_and_keeps_its_dtype():
    x = (normal(2, 3, 5) + 4).astype(np.float32)
    out = lesson.rms_norm_forward(x, np.ones(5, np.float32), 0.0)
    expect_close(np.linalg.norm(out, axis=-1), np.full((2, 3), 5**0.5))
    expect(out.dtype, x.dtype)


@pytest.mark.exercise("rope_angles")
def test_the_frequencies_fall_by_one_factor():
    angles = lesson.rope_angles(np.array([7]), 10, 32.0)
    expect_close(angles, [[7, 3.5, 1.75, 0.875, 0.4375]])


@pytest.mark.exercise("rope")
def test_rotating_is_multiplying_by_a_complex_number():
    x, angles = normal(2, 3, 5, 6), normal(5, 3)
    kept = x.copy()
    expect_close(
        lesson.rope_forward(x, np.cos(angles), np.sin(angles)), by_complex_numbers(kept, angles)
    )
    expect(x, kept, hint="The input should be left as it was.")


@pytest.mark.exercise("SwiGLU")
def test_it_follows_the_formula():
    mlp, x = lesson.SwiGLU(3), normal(2, 4, 3)
    gate, up = x @ mlp.gate.weight.numpy().T, x @ mlp.up.weight.numpy().T
    wanted = (gate / (1 + np.exp(-gate)) * up) @ mlp.down.weight.numpy().T
    expect_close(mlp(torch.Tensor(x)), wanted, atol=1e-5)


@pytest.mark.exercise("grouped_attention")
@pytest.mark.parametrize("heads, kv, length", [(6, 2, 1), (6, 3, 2), (2, 2, 4), (3, 1, 1)])
def test_each_head_reads_its_groups_keys(heads, kv, length):
    q, (k, v) = normal(2, heads, length, 4), normal(2, 2, kv, 4, 4)
    expect_close(lesson.grouped_attention(*map(torch.tensor, (q, k, v))), by_loops(q, k, v))


@pytest.mark.exercise("GroupedQueryAttention")
def test_the_cache_gets_rotated_keys_and_what_it_returns_is_used():
    layer, x, angles = lesson.GroupedQueryAttention(8, 2, 1).double(), normal(1, 2, 8), normal(2, 2)
    old_k, old_v = normal(2, 1, 1, 3, 4)

    def cache(k, v):
        return torch.cat([torch.tensor(old_k), k], 2), torch.cat([torch.tensor(old_v), v], 2)

    q, k, v = (
        (x @ each.weight.numpy().T).reshape(1, 2, -1, 4).swapaxes(1, 2)
        for each in (layer.q_proj, layer.k_proj, layer.v_proj)
    )
    keys = np.concatenate([old_k, by_complex_numbers(k, angles)], 2)
    heads = by_loops(by_complex_numbers(q, angles), keys, np.concatenate([old_v, v], 2))
    wanted = heads.swapaxes(1, 2).reshape(1, 2, 8) @ layer.out_proj.weight.numpy().T
    found = layer(*map(torch.tensor, (x, np.cos(angles), np.sin(angles))), cache)
    expect_close(found, wanted, "Store the rotated keys, and attend to what cache(k, v) returns.")


@pytest.mark.exercise("LlamaBlock")
def test_each_part_has_its_own_norm_and_the_cache_reaches_the_attention():
    block, x = lesson.LlamaBlock(8, 2, 1, None, 0.5), torch.Tensor(normal(1, 3, 8))
    expect([block.norm1.eps, block.norm2.eps], [0.5, 0.5], hint="Pass eps to both norms.")
    expect(block.attention.k_proj.weight.shape, (4, 8), hint="There is one KV head, of size 4.")
    block.norm1.weight.data[:], block.norm2.weight.data[:] = 2, -3
    arguments = *lesson.rope_tables(0, 3, 4), lambda k, v: (k, 5 * v)
    halfway = x + block.attention(block.norm1(x), *arguments)
    hint = "Use norm1 for the attention and norm2 for the mlp, and pass `cache` to the attention."
    expect_close(block(x, *arguments), halfway + block.mlp(block.norm2(halfway)), hint, atol=1e-5)


@pytest.mark.exercise("Llama")
def test_a_cache_gives_the_same_logits_in_float64():
    model = lesson.Llama(11, 8, 2, 2, num_kv_heads=1).double()
    for parameter in model.parameters():  # large enough for the positions to show in the logits
        parameter.data += normal(*parameter.shape)
    text, cache = torch.tensor([[1, 2, 3, 4], [9, 8, 7, 6]]), new_cache(model, 2)
    with torch.no_grad():
        pieces = [model(text[:, start:end], cache) for start, end in [(0, 2), (2, 3), (3, 4)]]
        expect_close(torch.cat(pieces, 1), model(text))
        expect_close(model(text, last_only=True), model(text)[:, 3:], "This is with last_only.")


@pytest.mark.exercise("stream_text")
def test_text_comes_before_the_next_token_is_asked_for():
    tokens = iter([0, 1, 1])
    expect(next(lesson.stream_text(tokens, [b"a", b"b"], {9})), "a")
    expect(list(tokens), [1, 1], hint="These should not have been taken yet.")


@pytest.mark.exercise("stream_text")
def test_a_reply_may_run_out_with_no_end_token():
    vocab = [bytes([byte]) for byte in range(256)]
    expect("".join(lesson.stream_text("🙂 é".encode()[:-1], vocab, {0})), "🙂 �")


@pytest.mark.exercise("grouped_dot")
@pytest.mark.parametrize("k, group", [(12, 4), (10, 4), (5, 5)])
def test_it_is_the_product_of_the_restored_matrices(k, group):
    rng, groups = np.random.default_rng(0), -(-k // group)
    left, right = (rng.integers(-127, 128, (rows, k), np.int8) for rows in (2, 3))
    a, b = rng.random((2, groups)), rng.random((3, groups))
    wanted = (left * a.repeat(group, 1)[:, :k]) @ (right * b.repeat(group, 1)[:, :k]).T
    expect_close(lesson.grouped_dot(left, a, right, b, group), wanted, atol=0.01)


def test_the_tiny_model_gives_transformers_logits_and_tokens():
    model, record = lesson.Llama.from_pretrained(TINY_LLAMA), tiny_expected()
    prompt = [record["prompt_ids"]]
    expect_close(model(prompt).numpy()[0, -1, :: record["logit_step"]], record["logits"], atol=1e-3)
    written = model.generate(prompt, 40, temperature=0)
    expect(written[0, len(prompt[0]) :].tolist(), record["greedy_ids"])


@pytest.mark.exercise("grouped_attention")
@pytest.mark.parametrize("length", [1, 3])
def test_the_keys_are_never_copied_for_each_head(length):
    sizes = []

    class Sizes(torch.Hook):
        def around(self, op, inputs, attrs, proceed):
            sizes.extend(x.size for x in inputs if 0 not in x.strides)
            return proceed(op, inputs, attrs)

    q, k = torch.ones(1, 6, length, 16), torch.ones(1, 2, 50, 16)
    with Sizes():
        lesson.grouped_attention(q, k, k)
    assert max(sizes) <= k.numel(), "The keys were copied. Reshape the queries into groups instead."


@pytest.mark.exercise("grouped_dot")
def test_a_whole_group_of_the_largest_codes_does_not_overflow():
    codes, scale = np.full((1, 64), 127, np.int8), np.ones((1, 1))
    found = lesson.grouped_dot(codes, scale, -codes, scale, 64)
    expect(found, [[-64 * 127**2]], hint="That is too large for int16 or float16. Use float32.")


@pytest.mark.exercise("pack_int4")
def test_every_byte_unpacks_to_its_two_codes_and_back():
    packed = np.arange(256, dtype=np.uint8).reshape(2, 8, 16)
    low, high = (each.astype(int) - 8 for each in (packed % 16, packed // 16))
    codes = np.concatenate([low, high], axis=2).astype(np.int8)
    given = packed.copy(), codes.copy()
    expect(lesson.unpack_int4(given[0]), codes, hint="A group is the last axis, of any number.")
    expect(lesson.pack_int4(given[1]), packed, hint="A group is the last axis, of any number.")
    assert (given[0] == packed).all() and (given[1] == codes).all(), "Do not change the input."


@pytest.mark.exercise("best_scales")
def test_no_other_divisor_has_a_smaller_squared_error():
    groups, divisors = normal(40, 32), [-7, -9, -7.5, -8.5, -8]
    wanted = []
    for group in groups:
        scales = [max(group, key=abs) / divisor for divisor in divisors]
        errors = [np.linalg.norm(group - s * np.round(group / s).clip(-8, 7)) for s in scales]
        wanted.append(scales[np.argmin(errors)])
    found = lesson.best_scales(groups, divisors)
    expect_close(found, wanted, hint="Use the squared error, and compare it with the least so far.")


@pytest.mark.exercise("best_scales")
def test_the_search_does_not_loop_over_the_groups():
    few, many = (python_steps(lesson.best_scales, normal(count, 32)) for count in (2, 200))
    assert many < 2 * few, "Loop over the divisors, and take all the groups at once."
