"""The helpers that judge an answer's method."""

import pytest

from tinytorch._support.base.precision import in_float32
from tinytorch._support.checks import forbid, python_steps


@in_float32("x")
def shortcut(x):
    for _ in range(10):
        x = abs(x)
    return x


def test_a_decorator_hides_neither_a_shortcut_nor_a_loop():
    for function in (shortcut, lambda x: shortcut(x)):
        with pytest.raises(AssertionError, match="uses `abs`"):
            forbid(function, "abs")
    assert python_steps(shortcut, 1) > 10
