"""`.data` is a tensor and `.numpy()` is an array, and NumPy and matplotlib take either."""

import inspect
from collections import deque

import numpy as np
import pytest
from matplotlib.figure import Figure

import tinytorch as torch
from tinytorch import Tensor, nn

VALUES = np.array([[1, 5, 2], [7, 3, 4]], np.float32)


@pytest.fixture
def p():
    return nn.Parameter(VALUES)


def test_data_gives_a_tensors_answers(p):
    assert type(p.data) is Tensor and not p.data.requires_grad
    assert np.shares_memory(p.data.numpy(), p.numpy())
    assert (p.data.max(1)[1] == torch.tensor([1, 0])).sum() == 2
    assert torch.tensor([1.0, 2, 3]).data.std() == 1


@pytest.mark.parametrize(
    "function",
    [np.mean, np.sum, np.max, np.min, np.std, np.var, np.prod, np.median, np.argmax, np.argsort,
     np.any, np.all, np.cumsum, np.round, np.squeeze, np.transpose, np.ravel, np.size, np.shape,
     np.exp, np.unique, np.linalg.norm, np.zeros_like, np.count_nonzero,
     lambda x: np.std(a=x, axis=1, keepdims=True), lambda x: np.clip(x, 2, 4),
     lambda x: np.repeat(x, 2), lambda x: np.concatenate([x, x]), lambda x: np.stack(deque([x, x])),
     lambda x: np.where(x > 2, x, 0), lambda x: VALUES[x > 2], lambda x: VALUES[:, x.argmax(1)]],
)  # fmt: skip
def test_numpy_gives_its_own_answers(p, function):
    found, wanted = function(p.data), function(VALUES)
    assert not isinstance(found, Tensor)
    np.testing.assert_array_equal(found, wanted, strict=True)


def test_numpys_assertions(p):
    for check in (
        np.testing.assert_allclose,
        np.testing.assert_array_equal,
        np.testing.assert_equal,
    ):
        check(p.data, VALUES)
        with pytest.raises(AssertionError):
            check(p.data, VALUES + 1)


@pytest.mark.parametrize("function", [np.mean, np.sum, np.exp])
def test_numpy_does_not_drop_a_gradient(p, function):
    with pytest.raises(TypeError, match="detach"):
        function(p)


def test_matplotlib_draws_what_it_would_from_the_array(p):
    def drawn(x):
        axes = Figure().subplots()
        return [
            axes.imshow(x).get_array(),
            axes.plot(x[0], x[1])[0].get_xydata(),
            axes.hist(x[0])[0],
            axes.hist(x)[0],
            axes.scatter(x[0], x[1], c=x[0], s=x[1]).get_offsets(),
            [bar.get_height() for bar in axes.bar(x[0], x[1])],
        ]

    for found, wanted in zip(drawn(p.data), drawn(VALUES)):
        np.testing.assert_array_equal(found, wanted)


WRITES = {
    "p.data -= 0.5 * p.grad": VALUES - 0.5,
    "p.data -= 0.5 * p.grad.numpy()": VALUES - 0.5,
    "p.data = VALUES * 2": VALUES * 2,
    "p.data = p.data * 2": VALUES * 2,
    "p.data[...] = 3": VALUES * 0 + 3,
    "p.data[0] += 1": VALUES + np.array([[1], [0]]),
    "p.data.add_(p.grad.data, alpha=2)": VALUES + 2,
    "p.data.clamp_(2, 4)": VALUES.clip(2, 4),
}


@pytest.mark.parametrize("line", WRITES)
def test_a_write_through_data_happens_and_is_seen(p, line):
    p.sum().backward()
    loss = (p * p).sum()
    exec(line, {"p": p, "VALUES": VALUES})
    np.testing.assert_array_equal(p.data, WRITES[line])
    assert p.is_leaf and p.requires_grad and p.dtype == np.float32
    with pytest.raises(RuntimeError, match="in place"):
        loss.backward()


def test_zeroing_a_gradient_through_data(p):
    p.sum().backward()
    p.grad.data.zero_()
    assert not p.grad.any()


def test_assigned_data_is_shared_unless_it_is_read_only(p):
    other = nn.Parameter(VALUES)
    p.data = other
    assert np.shares_memory(p.numpy(), other.numpy())
    p.data = other.numpy()
    p.data += 1
    assert (p - other).tolist() == [[1] * 3] * 2
    with pytest.raises(TypeError, match="floats"):
        p.data = torch.arange(3)


@pytest.mark.parametrize(
    "array_of",
    [Tensor.numpy, np.asarray, np.ravel, lambda x: x[0].numpy(), lambda x: x.exp().numpy()],
)
def test_the_array_is_read_only_while_a_gradient_is_required(p, array_of):
    with pytest.raises(ValueError, match="read-only"):
        array_of(p)[0] = 6


def test_so_is_that_of_a_view_made_with_grad_mode_off(p):
    with torch.no_grad():
        assert not p.T[0].numpy().flags.writeable and (p * 1).numpy().flags.writeable


def test_a_detached_tensors_array_is_writable(p):
    p.numpy()
    p.detach().numpy()[0, 0] = 6
    p.requires_grad_(False).numpy()[0, 1] = 8
    assert p[0].tolist() == [6, 8, 2]


@pytest.mark.parametrize("name", ["astype", "copy", "flags", "tobytes"])
def test_an_arrays_attribute_points_to_numpy(p, name):
    with pytest.raises(AttributeError, match=rf"\.numpy\(\)\.{name}"):
        getattr(p.data, name)
    assert name not in dir(p) and "backward" in dict(inspect.getmembers(p))


def test_numpys_out_is_told_how_to_write_to_a_tensor(p):
    with pytest.raises(TypeError, match=r"detach\(\)\.numpy\(\)"):
        np.multiply(p.data, 2, out=p.data)
