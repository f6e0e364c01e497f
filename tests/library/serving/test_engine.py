"""The engine on compiled kernels, and on bad input."""

import numpy as np
import pytest

import tinytorch as torch
from tinytorch._support.fast.backend import FAST
from tinytorch._support.llama import TINY_LLAMA
from tinytorch._support.serving.text import ReplyText
from tinytorch.generation.serving import Engine
from tinytorch.models.llama import Llama, to_int8
from tinytorch.optimization.acceleration import accelerate

PROMPTS = [[*range(40, 60), *range(100 + n, 100 + 4 * n)] for n in range(8)]


def logits_of(engine):
    seen = [[] for _ in PROMPTS]
    for prompt, rows in zip(PROMPTS, seen):
        request = engine.submit(prompt, 10)

        def add_token(row, layout, rows=rows, usual=request.add_token):
            rows.append(row.copy())
            usual(row, layout)

        request.add_token = add_token
    while engine.is_busy:
        engine.step()
    return np.array(seen)


def test_in_int8_a_row_has_the_same_bits_in_any_batch_and_chunk_replayed_or_not():
    model = to_int8(Llama.from_pretrained(TINY_LLAMA))
    with accelerate(1):
        alone = logits_of(engine := Engine(model, max_running=1))
    assert engine.run.captured.replays == 8 * 9 - 3
    assert all(hasattr(step, "kernel") for step in engine.run.captured.program.steps)
    for limits in ({"max_running": 7}, {"token_budget": 3}, {"cache_tokens": 64}):
        with accelerate(2):
            (engine := Engine(model, **limits)).run.warm_up(7)
            np.testing.assert_array_equal(logits_of(engine), alone)
        assert engine.run.captured.replays > 10 and not any(engine.cache.users)


def test_a_replayed_step_follows_a_layer_that_is_replaced():
    engine = Engine(model := to_int8(Llama.from_pretrained(TINY_LLAMA)))
    with accelerate(1):
        before = engine.generate(PROMPTS[:1])
        model.blocks[0].mlp = model.blocks[1].mlp
        assert engine.generate(PROMPTS[:1]) == Engine(model).generate(PROMPTS[:1]) != before


def test_a_nan_stays_in_its_own_request_and_its_pages_can_be_used_again():
    model = Llama(50, 16, 2, 2, tie_embeddings=False)
    with torch.no_grad():
        model.embedding.weight[13] = float("nan")
    wanted = Engine(model).generate([[1, 2, 3]], 5)
    engine = Engine(model, page_size=4, cache_tokens=12)
    bad, good = engine.submit([13, 1, 2, 3, 4], 5), engine.submit([1, 2, 3], 5)
    while engine.is_busy:
        engine.step()
    assert (bad.finish_reason, bad.reply, [good.reply]) == ("error", [], wanted)
    with pytest.raises(FloatingPointError):
        engine.generate([[13]], 5)


@pytest.mark.parametrize(
    "prompt, settings, message",
    [
        ([], {}, "at least one"),
        ("text", {}, "list of token ids"),
        ([50], {}, "0 to 49"),
        ([-1], {}, "token id"),
        ([1], {"max_tokens": 0}, "max_tokens"),
        ([1] * 20, {}, "context of 32"),
        ([1], {"temperature": -1}, "temperature"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing_behind(prompt, settings, message):
    engine = Engine(Llama(50, 16, 1, 2), cache_tokens=32)
    with pytest.raises(ValueError, match=message):
        engine.generate([[1], prompt], **settings)
    assert not engine.is_busy


@pytest.mark.parametrize("page, length", [(-1, 1), (2, 1), (0, 0), (0, 5), (0, -(2**63))])
def test_the_kernels_check_pages_lengths_and_slots(page, length):
    x, store = np.ones((1, 1, 4), np.float32), np.ones((2, 1, 4, 4), np.float32)
    with pytest.raises(IndexError):
        FAST["paged_attention"].op.forward(x, store, store, np.array([[page]]), np.array([length]))
    with pytest.raises(IndexError):
        FAST["page_write"].op.forward(store, x, np.array([4 * page or 8]))


def test_a_replys_text_does_not_depend_on_how_tokens_cut_it():
    rng = np.random.default_rng(0)
    for _ in range(500):
        whole, *stops = ("".join(rng.choice(list("abé😀"), n)) for n in (12, 2, 3, 5))
        ends = [n for n in range(13) if whole[:n].endswith(tuple(stops))]
        wanted = whole
        if ends:
            wanted = min((whole[: ends[0]].removesuffix(stop) for stop in stops), key=len)
        data, text, found = whole.encode(), ReplyText(stops), ""
        cuts = [0, *sorted(rng.integers(len(data), size=6).tolist()), len(data)]
        for start, end in zip(cuts, cuts[1:]):
            found += "" if text.is_stopped else text.add(data[start:end], end == len(data))
        assert (found, text.is_stopped) == (wanted, bool(ends))
