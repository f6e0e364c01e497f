import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinytorch as torch
from tinytorch._support.llama import TINY_LLAMA
from tinytorch.generation.serving import (
    Engine,
    PagedKVCache,
    PagePool,
    Request,
    Scheduler,
    fingerprint,
    page_fingerprints,
    page_write_forward,
    paged_attention_forward,
    share_budget,
    slots_for,
)
from tinytorch.models.llama import Chat, ChatFormat, Llama


@pytest.mark.exercise("slots_for")
@pytest.mark.parametrize("size", [1, 3, 16])
def test_the_slots_follow_the_table(size):
    table = [5, 0, 9, 2]
    in_order = [page * size + offset for page in table for offset in range(size)]
    slots = slots_for(np.array(table), np.arange(4 * size)[::-1], size)
    assert slots.tolist() == in_order[::-1]
    assert slots.dtype.kind == "i", "Slots are indices, so they must be integers: divide with //."


@pytest.mark.exercise("page_write")
@pytest.mark.parametrize("rows", [1, 2, 7])
def test_each_row_lands_in_its_slot(rows):
    rng = np.random.default_rng(rows)
    store, new = rng.normal(size=(4, 2, 3, 5)), rng.normal(size=(rows, 2, 5))
    slots, wanted = rng.permutation(12)[:rows], store.copy()
    for row, slot in zip(new, slots):
        wanted[slot // 3, :, slot % 3] = row
    assert page_write_forward(store, new, slots) is store
    assert_allclose(store, wanted)


@pytest.mark.exercise("paged_attention")
@pytest.mark.parametrize("heads, kv, size, scale", [(6, 2, 4, 1), (3, 3, 1, 1), (4, 1, 5, 300)])
def test_each_row_attends_to_its_own_text(heads, kv, size, scale):
    rng = np.random.default_rng(0)
    q, (keys, values) = scale * rng.normal(size=(3, heads, 9)), rng.normal(size=(2, 7, kv, size, 9))
    tables = np.array([[6, 2, 0], [1, 10**6, 10**6], [6, 3, 10**6]])
    lengths, wanted = np.array([3 * size, 1, size + 1]), np.zeros_like(q)
    for row, head in np.ndindex(3, heads):
        places = [
            (tables[row, n // size], head * kv // heads, n % size) for n in range(lengths[row])
        ]
        scores = np.array([q[row, head] @ keys[place] / 3 for place in places])
        weights = np.exp(scores - scores.max())
        wanted[row, head] = weights @ [values[place] for place in places] / weights.sum()
    assert_allclose(paged_attention_forward(q, keys, values, tables, lengths), wanted, atol=1e-9)


@pytest.mark.exercise("PagePool")
def test_a_page_is_free_exactly_when_nobody_holds_it():
    rng, pool, tables = np.random.default_rng(0), PagePool(6), []
    for _ in range(200):
        if len(pool.free) >= 2 and rng.random() < 0.6:
            pool.share(shared := int(rng.integers(6)))
            tables.append([shared, pool.take()])
        elif tables:
            pool.release(table := tables.pop(rng.integers(len(tables))))
            assert len(table) == 2, "Leave the table itself as it is."
        users = [sum(page in table for table in tables) for page in range(6)]
        assert pool.users == users
        assert sorted(pool.free) == [page for page in range(6) if not users[page]]


@pytest.mark.exercise("page_fingerprints")
@pytest.mark.parametrize("length, pages", [(0, 0), (2, 0), (3, 1), (11, 3), (12, 4)])
def test_each_full_page_has_a_fingerprint_that_follows_from_the_last(length, pages):
    tokens = list(range(length))
    found = page_fingerprints(tokens, 3)
    assert len(found) == pages
    for n, (before, mark) in enumerate(zip([b"", *found], found)):
        assert mark == fingerprint(before, [3 * n, 3 * n + 1, 3 * n + 2])


def cache_that_held(tokens, num_pages, page_size=2):
    cache, table = PagedKVCache(num_pages, page_size), []
    cache.grow(table, len(tokens))
    cache.remember(tokens, table)
    cache.release(table)
    return cache


@pytest.mark.exercise("PagedKVCache")
def test_released_pages_are_reused_until_they_are_overwritten():
    cache = cache_that_held([1, 2, 3, 4, 5, 6], num_pages=3)
    assert cache.take() == 2
    assert cache.reuse([1, 2, 3, 4, 5, 6, 7]) == [0, 1]
    assert (cache.users, list(cache.free)) == ([1, 1, 1], [])


@pytest.mark.exercise("PagedKVCache")
def test_it_stops_at_the_first_page_that_is_not_known():
    cache = cache_that_held([1, 2, 3, 4, 5, 6], num_pages=3)
    del cache.known[page_fingerprints([1, 2, 3, 4], 2)[1]]
    assert cache.reuse([1, 2, 3, 4, 5, 6, 7]) == [0]
    assert cache.users == [1, 0, 0]


@pytest.mark.exercise("share_budget")
def test_the_budget_goes_to_the_first():
    needs = [4, 1, 7, 2]
    for budget in range(1, 17):
        rows = [n for n, need in enumerate(needs) for _ in range(need)][:budget]
        assert share_budget(needs, budget) == [rows.count(n) for n in range(4)]
    assert needs == [4, 1, 7, 2]
    assert share_budget([], 5) == []


def started(num_pages, *lengths, **limits):
    scheduler = Scheduler(PagedKVCache(num_pages, 2), **limits)
    requests = [Request([n] * length) for n, length in enumerate(lengths)]
    scheduler.waiting.extend(requests)
    scheduler.admit()
    return scheduler, requests


@pytest.mark.exercise("Scheduler")
def test_it_admits_only_while_there_is_a_place():
    scheduler, requests = started(20, 1, 1, 1, max_running=2)
    assert (scheduler.running, list(scheduler.waiting)) == (requests[:2], requests[2:])
    scheduler, (a, b, c) = started(20, 3, 9, 1, token_budget=8)
    assert scheduler.schedule() == [(a, 3), (b, 5)]
    assert (len(b.table), c.table) == (5, [])


@pytest.mark.exercise("Scheduler")
def test_nobody_overtakes_a_request_that_waits_for_pages():
    scheduler, (a, b, c) = started(3, 2, 5, 1)
    assert (scheduler.running, list(scheduler.waiting)) == ([a], [b, c])


@pytest.mark.exercise("Scheduler")
def test_reused_tokens_count_as_computed():
    scheduler, request = Scheduler(cache_that_held([7] * 9, 5, 3)), Request([7] * 11)
    scheduler.waiting.append(request)
    assert scheduler.schedule() == [(request, 2)]
    assert (request.table, request.computed) == ([0, 1, 2, 3], 9)


@pytest.mark.exercise("Scheduler")
def test_a_preempted_request_gets_no_pages():
    scheduler, (a, b) = started(3, 2, 4)
    b.tokens.append(1)  # the youngest needs a page itself
    scheduler.make_room()
    assert (scheduler.running, list(scheduler.waiting), b.table) == ([a], [b], []), (
        "A request can preempt itself. After that, stop trying to grow its table."
    )
    scheduler, (a, b, c) = started(5, 2, 2, 6)
    a.tokens.append(1)  # and here it is preempted before its turn
    scheduler.make_room()
    assert (scheduler.running, c.table, len(scheduler.cache.free)) == ([a, b], [], 2)


@pytest.mark.exercise("Scheduler")
def test_it_preempts_as_many_as_it_must():
    scheduler, (a, b, c, d) = started(4, 2, 2, 2, 2)
    a.tokens += [1, 1, 1]
    scheduler.make_room()
    assert (scheduler.running, list(scheduler.waiting), len(a.table)) == ([a, b], [c, d], 3)


@pytest.fixture(scope="module")
def model():
    return Llama.from_pretrained(TINY_LLAMA)


def finish(engine):
    for _ in range(300):
        engine.step()
    assert not engine.is_busy, "Some request has not finished after 300 steps."
    assert sorted(engine.cache.free) == list(range(engine.cache.num_pages))


@pytest.mark.exercise("Engine")
@pytest.mark.parametrize(
    "limits", [{}, {"max_running": 2, "token_budget": 5}, {"cache_tokens": 24, "token_budget": 1}]
)
def test_each_reply_is_what_the_model_writes_alone(model, limits):
    prompts = [[*range(40, 49), *range(90, 90 + n)] for n in (3, 0, 6)] + [[7]]
    engine = Engine(model, page_size=4, **limits)
    requests = [engine.submit(prompt, 9 - n) for n, prompt in enumerate(prompts)]
    finish(engine)
    for prompt, request in zip(prompts, requests):
        alone = model.generate([prompt], request.max_tokens, temperature=0)[0].tolist()
        assert (request.tokens, request.finish_reason) == (alone, "length"), (
            "Each request needs its own row of the logits."
        )


@pytest.mark.exercise("Engine")
def test_a_preempted_request_goes_on_where_it_stopped(model):
    engine = Engine(model, page_size=2, cache_tokens=12)
    first, second = engine.submit([40, 41], 10), engine.submit([50, 51], 10)
    assert [engine.step() for _ in range(6)] == [[first, second]] * 5 + [[first]]
    finish(engine)
    assert second.tokens == model.generate([[50, 51]], 10, temperature=0)[0].tolist()


@pytest.mark.exercise("Engine")
def test_a_reply_ends_at_the_end_token_and_leaves_its_pages_for_the_next_turn(model):
    layout = ChatFormat(TINY_LLAMA)
    engine = Engine(model, layout, page_size=4)
    request = engine.submit(layout.encode([{"role": "user", "content": "What is assert?"}]), 100)
    finish(engine)
    assert request.finish_reason == "stop", "Give `add_token` the layout, which has the end tokens."
    wanted = "".join(Chat(model, layout).reply("What is assert?"))
    assert layout.tokenizer.decode(request.reply[:-1]) == wanted
    assert len(engine.cache.known) == (len(request.tokens) - 1) // 4


def test_a_seed_repeats_whatever_else_is_running(model):
    engine, how = Engine(model), {"temperature": 2.0, "top_k": 50}
    alone = engine.generate([[40, 41]], seed=1, **how)
    requests = [engine.submit([40, 41], seed=seed, **how) for seed in (2, 1, None)]
    finish(engine)
    assert [request.reply == alone[0] for request in requests] == [False, True, False]


def test_a_cancelled_request_frees_its_pages(model):
    engine = Engine(model, max_running=1)
    running, waiting = engine.submit([40, 41]), engine.submit([50])
    engine.step()
    for request in (waiting, running, running):
        engine.cancel(request)
    assert (running.finish_reason, len(running.reply)) == ("cancelled", 1)
    finish(engine)


def test_pages_from_other_weights_are_not_reused():
    model, prompt = Llama.from_pretrained(TINY_LLAMA), list(range(40, 60))
    engine = Engine(model, page_size=2)
    before = engine.generate([prompt], 8)
    with torch.no_grad():
        model.blocks[0].attention.v_proj.weight.mul_(-3)
    assert engine.generate([prompt], 8) == Engine(model).generate([prompt], 8) != before
