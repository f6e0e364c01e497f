"""Losses as people write them by hand, through a Trainer, the lesson's functions and ranks."""

import copy

import numpy as np
import pytest

import tinytorch as torch
from tests.library.training.test_ignored_labels import (
    EVEN,
    EVERY,
    UNEVEN,
    F,
    X,
    Y,
    cases,
    flat,
    new_model,
    one_gradient,
    pieces,
    ranks_gradient,
    smoothed,
    trainer_of,
)
from tinytorch import nn
from tinytorch._support.checks import expect, expect_close
from tinytorch.core.training import accumulate_gradients, evaluate_model


def named(losses):
    return pytest.mark.parametrize("loss_fn", losses.values(), ids=losses)


@named(
    {
        "reciprocal": lambda out, y: 1 / len(y) * out.square().sum(),
        "twice that": lambda out, y: 2 / len(y) * out.square().sum(),
        "divided inside": lambda out, y: (out.square() / (2 * len(y))).sum(),
        "over the positives": lambda out, y: out.square().sum() / (y > 0).sum(),
        "relative": lambda out, y: out.square().sum() / y.clamp(min=0).float().std(),
    }
)
def test_a_trainer_takes_no_average_for_a_sum(loss_fn):
    batches, model = [(X[:7], Y[:7]), (X[5:], Y[5:])], new_model()
    wanted = sum(loss_fn(model(x), y) for x, y in batches) / 2
    wanted.backward()
    trainer = trainer_of(loss_fn)
    expect_close(trainer.evaluate(batches)[0], wanted.item())
    expect_close(trainer.train_epoch(batches, accumulation_steps=2), wanted.item())
    expect_close(*(flat(p.grad for p in each.parameters()) for each in (trainer.model, model)))


@named(
    {
        "reciprocal": lambda out, y: -1 / len(y) * out.square().sum(),
        "loop": lambda out, y: sum(row.square().mean() for row in out) / len(y),
        "stacked": lambda out, y: torch.stack([row.norm() for row in out]).mean(),
        "small penalty": lambda out, y: F.cross_entropy(out, y) + 1e-3 * out.abs().sum(),
    }
)
def test_ranks_take_a_loss_that_has_one_reading(loss_fn):
    def loss_of(model, x, y):
        return loss_fn(model(x), y)

    for sizes in (EVEN, UNEVEN, (3, 3, 3, 3)):
        found = ranks_gradient(loss_of, [[batch] for batch in pieces(sizes)])
        expect_close(found, one_gradient(loss_of, [(X, Y)]))


@named(
    {
        "pairs": lambda out, y: sum((a * b).sum() for a in out for b in out) / len(y),
        "one sample": lambda out, y: out[0].sum() / len(y),
        "centred": lambda out, y: sum((a - out.mean(0)).norm() for a in out) / len(y),
    }
)
def test_a_loop_that_compares_samples_is_still_refused(loss_fn):
    with pytest.raises(ValueError, match="cannot tell"):
        ranks_gradient(lambda model, x, y: loss_fn(model(x), y), [[each] for each in pieces(EVEN)])


@pytest.mark.parametrize("proportions", [(0.3, 0.6), (1.0, 0.6)])
def test_each_rank_may_mix_up_in_its_own_proportions(proportions):
    def loss_of(model, x, y):
        out, part = model(x), proportions[len(x) == 5]
        return part * F.cross_entropy(out, y) + (1 - part) * F.cross_entropy(out, 4 - y)

    batches = pieces((7, 5), Y.clamp(min=0))
    wanted = one_gradient(lambda model, x, y: loss_of(model, x, y) * len(x) / 12, batches)
    expect_close(ranks_gradient(loss_of, [[batch] for batch in batches]), wanted)


def test_two_tenths_of_a_sum_over_ten_samples_may_be_a_mean():
    def loss_fn(out, y):
        return 2 / len(y) * out.square().sum()

    wanted = loss_fn(new_model()(X[:10]), Y[:10]).item()
    expect_close(trainer_of(loss_fn).train_epoch([(X[:10], Y[:10])] * 2, 2), wanted)


def test_evaluating_weights_each_mean_by_its_own_count():
    for sizes in (EVEN, UNEVEN):
        found = trainer_of(smoothed).evaluate(pieces(sizes))[0]
        expect_close(found, smoothed(new_model()(X), Y).item())


def test_a_penalty_that_comes_first_does_not_make_the_loss_a_sum():
    def loss_fn(out, y):
        return 0.2 * out.abs().sum() + F.cross_entropy(out, y)

    wanted = loss_fn(new_model()(X), Y).item()
    expect_close(trainer_of(loss_fn).evaluate([(X, Y)])[0], wanted)
    expect_close(trainer_of(loss_fn).train_epoch([(X, Y)]), wanted)


@named(
    {
        "logits": F.binary_cross_entropy_with_logits,
        "probabilities": lambda out, y: F.binary_cross_entropy(out.sigmoid(), y),
    }
)
def test_a_binary_loss_has_an_accuracy_however_it_is_written(loss_fn):
    model, labels = new_model(), (X @ X[:5].T > 0).float()
    right = ((model(X) > 0) == (labels > 0)).float().mean().item()
    expect_close(trainer_of(loss_fn).evaluate(pieces(UNEVEN, labels))[1], right)
    expect_close(evaluate_model(model, loss_fn, pieces(UNEVEN, labels))[1], right)


@cases(EVERY)
def test_accumulate_gradients_adds_the_gradient_of_one_large_batch(loss_fn, labels):
    for sizes in (EVEN, UNEVEN):
        whole, split = new_model(), new_model()
        for model in (whole, split):
            model(X).sum().backward()  # earlier work, which stays
        (wanted := loss_fn(whole(X), labels)).backward()
        expect_close(accumulate_gradients(split, loss_fn, pieces(sizes, labels)), wanted.item())
        expect_close(*(flat(p.grad for p in each.parameters()) for each in (split, whole)))


def test_correcting_the_shares_sees_the_same_dropout_and_counts_once():
    start = nn.Sequential(nn.Dropout(0.5), nn.Linear(4, 5), nn.BatchNorm1d(5))

    def after(loss_fn):
        torch.manual_seed(0)
        model = copy.deepcopy(start)
        accumulate_gradients(model, loss_fn, pieces(EVEN, Y.clamp(min=0)))
        return flat([*model.buffers(), *(p.grad for p in model.parameters()), torch.rand(1)])

    hidden = after(lambda out, y: F.cross_entropy(out, y, ignore_index=0))
    expect_close(hidden, after(nn.CrossEntropyLoss(ignore_index=0)))


def test_clipping_scales_by_a_factor_that_float16_cannot_hold():
    weight = nn.Parameter(torch.ones(10_000).half())
    weight.grad = torch.ones(10_000).half() * 6e4
    expect(round(nn.utils.clip_grad_norm_([weight], 0.1).item()), 6_000_000)
    np.testing.assert_allclose(weight.grad.float().numpy(), 1e-3, rtol=2e-3)
