"""Generated inputs, and the table of cases that draw them."""

import random
from functools import cache, partial

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import tinytorch
from tests.parity.compare import function, method

CASES = {}
SEEDS = st.integers(0, 2**32)


def case(*variants):
    """Enters `check(draw)` in the table; or `check(draw, variant)`, once for each variant."""

    def register(check):
        for variant in variants:
            name = getattr(variant, "__name__", variant)
            CASES[f"{check.__name__}-{name}"] = partial(_with_variant, check, variant)
        if not variants:
            CASES[check.__name__] = check
        return check

    return register


def _with_variant(check, variant, draw):
    check(draw, variant)


def run(check, examples):
    @settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # the inputs are small already
        report_multiple_bugs=False,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(st.data())
    def attempt(data):
        check(Draw(data.draw))

    attempt()


@cache
def shapes(ndim, empty):
    sizes = st.sampled_from([3, 2, 1, 4, 2, 3, 1, 0 if empty else 5])
    return st.tuples(*[sizes] * ndim)


class Draw:
    """Hypothesis picks the shapes, and a seed for all else, which is quicker and more varied."""

    def __init__(self, draw):
        self._draw = draw
        self._random = random.Random(draw(SEEDS))

    def choice(self, *options):
        return self._random.choice(options)

    def flag(self):
        return self.choice(False, True)

    def integer(self, low, high):
        return self._random.randint(low, high)

    def order(self, items):
        return self._random.sample(list(items), len(items))

    def size(self, empty=True):
        return self.shape(1, 1, empty)[0]

    def shape(self, min_dims=0, max_dims=3, empty=True):
        shape = self._draw(shapes(self.integer(min_dims, max_dims), empty))
        self._random.seed(f"{self._random.random()}{shape}")  # Hypothesis often reuses a seed
        return shape

    def broadcastable(self, shape):
        """A shape that stretches to this one."""
        return tuple(self.choice(n, n, 1) for n in shape[self.integer(0, len(shape)) :])

    def dim(self, ndim):
        return self.integer(-max(ndim, 1), max(ndim, 1) - 1)

    def dims(self, ndim):
        """One dimension, or a tuple of some."""
        if not ndim or self.flag():
            return self.dim(ndim)
        chosen = self.order(range(ndim))[: self.integer(1, ndim)]
        return tuple(dim - ndim * self.flag() for dim in chosen)

    def array(self, shape=None, ties=True, positive=False):
        """Floats. With `ties`, they often repeat, and fall on the kinks at 0 and 1."""
        shape = self.shape() if shape is None else shape
        rng = self._rng()
        on_grid = ties and self.flag()
        values = rng.integers(-3, 4, shape) / 2 if on_grid else rng.normal(size=shape)
        return self._laid_out(np.abs(values) + 0.5 if positive else values)

    def pair(self, **options):
        shape = self.shape()
        shapes = self.order([self.choice(shape, self.broadcastable(shape)) for _ in range(2)])
        return [self.array(each, **options) for each in shapes]

    def integers(self, low, stop, shape):
        return self._laid_out(self._rng().integers(low, max(stop, low + 1), shape))

    def mask(self, shape):
        return self._laid_out(self._rng().random(shape) < 0.5)

    def spelling(self, name, *args, **kwargs):
        """The method, or the function of that name if there is one."""
        form = self.choice(method, function) if callable(getattr(tinytorch, name, None)) else method
        return form(name, *args, **kwargs)

    def _rng(self):
        return np.random.default_rng(self.integer(0, 999))

    def _laid_out(self, values):
        values = np.asarray(values)
        layout = self.choice("rows", "columns", "gaps") if values.ndim else "rows"
        if layout == "gaps":
            return values.repeat(2, axis=-1)[..., ::2]
        return np.asfortranarray(values) if layout == "columns" else values
