"""Winograd's method and the bands, on the shapes where each cuts up its work differently."""

import numpy as np
import pytest

import tinytorch as torch
from tinytorch._support.fast import banded, winograd
from tinytorch._support.fast.convolution import method_for
from tinytorch._support.fast.dry_runs import Blank, DryRun
from tinytorch._support.fast.launching import one_thread_pool
from tinytorch._support.nn.windows import Window
from tinytorch.core.spatial import col2im, im2col
from tinytorch.nn import functional as F
from tinytorch.optimization.acceleration import accelerate, convolution_block

# The images, the number of filters, and the padding
TILED = {
    "ragged": ((3, 17, 9, 11), 33, (1, 1)),
    "kept filters": ((9, 80, 13, 22), 40, (0, 3)),
    "large filters": ((7, 170, 21, 30), 210, (1, 1)),
    "one small image": ((1, 130, 7, 7), 70, (1, 1)),
    "wide": ((1, 8, 6, 301), 5, (1, 0)),
    "mostly padding": ((30, 16, 3, 3), 20, (9, 4)),
}
BANDED = {
    "several images": ((11, 5, 7, 6), 9, Window((3, 3), (2, 2), (1, 1))),
    "shared channels": ((3, 150, 7, 7), 260, Window((3, 3), (2, 2), (1, 1))),
    "one large image": ((1, 3, 90, 75), 20, Window((7, 7), (2, 2), (3, 3))),
}


def drawn(images, filters, window):
    rng = np.random.default_rng(0)
    outputs = (images[0], filters, *window.output_size(images))
    shapes = images, (filters, images[1], *window.kernel), (filters,), outputs
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def tiled(name):
    images, filters, padding = TILED[name]
    window = Window((3, 3), padding=padding)
    return window, drawn(images, filters, window)


def results(method, window, x, weight, bias, grad):
    return [
        method.convolved(x, weight, bias, window, 1, grad.shape[2:]),
        method.input_gradient(grad, weight, window, 1, x.shape[2:]),
        method.filter_gradient(grad, x, weight.shape, window, 1),
    ]


def exact(window, *arrays):
    x, weight, bias, grad = (each.astype(np.float64) for each in arrays)
    columns = im2col(x, window)
    with np.errstate(invalid="ignore"):
        return [
            np.tensordot(weight, columns, 3).swapaxes(0, 1) + bias[:, None, None],
            col2im(np.tensordot(weight, grad, (0, 1)), x.shape, window),
            np.tensordot(grad.swapaxes(0, 1), columns, ([1, 2, 3], [3, 4, 5])),
        ]


def require_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=6e-6 * largest)


def require_right_on_any_threads(method, window, arrays):
    assert method_for(arrays[1].shape, window, 1, arrays[3].shape) is method
    expected = exact(window, *arrays)
    for count in (1, 2, 5):
        with one_thread_pool(count):
            require_close(results(method, window, *arrays), expected)


@pytest.mark.parametrize("name", TILED)
def test_winograd_is_within_rounding_of_float64(name):
    require_right_on_any_threads(winograd, *tiled(name))


@pytest.mark.parametrize("name", BANDED)
def test_bands_are_within_rounding_of_float64(name):
    require_right_on_any_threads(banded, BANDED[name][2], drawn(*BANDED[name]))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("which", [0, 1, 3])
def test_a_value_out_of_range_reaches_only_the_windows_that_hold_it(which, value):
    window, arrays = tiled("ragged")
    arrays[which][2, 16, 1, 1] = value
    with one_thread_pool(2):
        found = results(winograd, window, *arrays)
    for ours, theirs in zip(found, exact(window, *arrays)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-3)


def test_a_first_layer_runs_on_the_students_kernel():
    window, listing = Window((3, 3), padding=(1, 1)), DryRun()
    x, weight, bias, grad = drawn((64, 1, 24, 24), 32, window)
    method = method_for(weight.shape, window, 1, grad.shape)
    with one_thread_pool(2):
        listing.call(method.convolved, x, weight, bias, window, 1, grad.shape[2:])
    assert [each.kernel for each in listing.launches] == [convolution_block]


@pytest.mark.parametrize("method", [winograd, banded])
def test_a_method_only_launches(method):
    window, arrays = tiled("kept filters")
    listing = DryRun()
    with one_thread_pool(2):
        found = listing.call(results, method, window, *(Blank(x.shape, x.dtype) for x in arrays))
    assert all(isinstance(each, Blank) for each in found)
    assert len(listing.launches) >= 3


def test_a_replay_notices_an_infinity_that_the_recording_never_had():
    _, (x, weight, _, _) = tiled("ragged")
    weight = torch.tensor(weight)
    step = torch.capture(lambda images: F.conv2d(images, weight, padding=1))
    with accelerate(2):
        for value in (0, 0, 0, 0, np.inf, 0):
            x[1, 2, 3, 4] = value
            assert np.count_nonzero(~np.isfinite(step(torch.tensor(x)).numpy())) == (
                9 * len(weight) if value else 0
            )
