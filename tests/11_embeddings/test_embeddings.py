import math

import numpy as np
import pytest

from tinytorch._support.checks import expect, expect_close, no_warnings
from tinytorch.core.autograd import gradcheck
from tinytorch.core.tensor import Tensor
from tinytorch.text import embeddings as lesson

TABLE = np.random.default_rng(0).normal(size=(5, 3))
each_shape = pytest.mark.parametrize("ids", [3, [4, 0, 4], [[1, 1], [0, 2], [1, 4]]], ids=str)


@pytest.mark.exercise("one_hot")
@each_shape
def test_each_row_has_a_single_1(ids):
    rows = lesson.one_hot(np.array(ids), 6)
    expect(rows.shape, (*np.shape(ids), 6))
    expect(rows.argmax(-1), np.array(ids))
    expect(np.abs(rows).sum(-1), np.ones(np.shape(ids)))


@pytest.mark.exercise("embedding")
@each_shape
def test_each_id_becomes_its_row(ids):
    vectors = lesson.embedding_forward(np.array(ids), TABLE)
    expect(vectors.shape, (*np.shape(ids), 3))
    for place, token in np.ndenumerate(ids):
        expect(vectors[place], TABLE[token])


@pytest.mark.exercise("sum_by_token")
@each_shape
def test_the_gradient_of_a_lookup(ids):
    assert gradcheck(lambda table: lesson.embedding(ids, table), Tensor(TABLE, requires_grad=True))


@pytest.mark.exercise("add_positions")
@pytest.mark.parametrize("shape, start", [((2, 3), 3), ((4, 2, 3), 1), ((2, 1, 5, 3), 0)])
def test_each_token_gets_the_row_of_its_position(shape, start):
    x = Tensor(np.ones(shape))
    placed = lesson.add_positions(x, Tensor(TABLE), start)
    for *batch, position in np.ndindex(shape[:-1]):
        expect_close(
            placed[(*batch, position)], 1 + TABLE[start + position], f"x is {shape}: T is [-2]."
        )
    expect(x, np.ones(shape), hint="Leave x as it was.")


@pytest.mark.exercise("sinusoids")
@pytest.mark.parametrize("width", [1, 6, 7])
def test_far_positions_are_still_accurate(width):
    table = lesson.sinusoids(20_000, width)
    expect(table.shape, (20_000, width))
    for position in (1, 19_999):
        angles = [position / 10000 ** (2 * (column // 2) / width) for column in range(width)]
        expected = [(math.sin, math.cos)[n % 2](angle) for n, angle in enumerate(angles)]
        expect_close(table[position], expected, hint="Are the angles float64?")


@pytest.mark.exercise("similarities")
def test_only_directions_count():
    angles, lengths = np.array([0.3, 1.0, 4.0]), np.array([[1e-6], [1], [50]])
    table = lengths * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    expect_close(
        lesson.similarities(table),
        np.cos(angles[:, None] - angles),
        "The first row is very short. Is there an epsilon?",
    )
    with no_warnings():
        expect(lesson.similarities(np.zeros((2, 3))), np.zeros((2, 2)))
