"""Depthwise and 1 x 1 convolutions, which unfold nothing, agree with NumPy on awkward shapes."""

import numpy as np
import pytest

from tests.library.fast.test_fast_ops import Draw, observed, on_kernels, require_close
from tinytorch._support.fast import convolution, depthwise, pointwise
from tinytorch._support.fast.runs import SIDE
from tinytorch.nn import functional as F


def one_filter_each(draw, name):
    channels, kernel = draw(SIDE, SIDE + 3, 3 * SIDE), draw.pair(1, 2, 3, 5)
    how = {"groups": channels, "stride": draw.pair(1, 1, 2, 3), "dilation": draw.pair(1, 1, 2)}
    how["padding"], size = draw.pair(0, 1, 4), draw.pair(9, 10, 23)
    if name == "conv2d" and draw(True, False, False):  # planes that are smaller than a register
        how["padding"], size = (4, 4), draw.pair(1, 2, 3)
    if name == "conv_transpose2d":
        how["output_padding"] = tuple(draw(*range(step)) for step in how["stride"])
    return how, [(draw(1, 3), channels, *size), (channels, 1, *kernel), *draw([], [(channels,)])]


def one_pixel_each(draw, name):
    inputs, outputs = draw(1, 5, 24, 70), draw(1, 7, 33)
    weight = (outputs, inputs, 1, 1) if name == "conv2d" else (inputs, outputs, 1, 1)
    return {}, [(draw(1, 2, 5), inputs, *draw.pair(4, 7, 45)), weight, *draw([], [(outputs,)])]


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
@pytest.mark.parametrize(
    "method, build", [(depthwise, one_filter_each), (pointwise, one_pixel_each)]
)
@pytest.mark.parametrize("spoiler", [None, np.nan, np.inf])
def test_it_agrees_with_numpy(name, method, build, spoiler, monkeypatch):
    monkeypatch.setattr(convolution, "METHODS", (method,))
    for seed in range(6 if spoiler else 24):
        draw = Draw(seed)
        draw.is_listed = seed % 2
        how, shapes = build(draw, name)
        arrays = [draw.rng.normal(size=shape).astype(np.float32) for shape in shapes]
        if spoiler:
            spoiled = draw(*arrays)
            spoiled.flat[draw.rng.integers(spoiled.size)] = spoiler

        def function(*tensors, how=how):
            return getattr(F, name)(*tensors, **how)

        both = on_kernels(name, draw, function, arrays), observed(function, arrays)
        require_close(*([np.where(np.isfinite(x), x, np.nan) for x in each] for each in both))
