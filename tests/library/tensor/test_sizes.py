"""A shape is a Size, and sizes can ask for a tensor."""

import pickle

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import Size, Tensor, nn
from tinytorch._support.checks import expect, expect_error


def test_a_shape_is_a_tuple_that_stays_a_size():
    shape = torch.ones(2, 3, 4).shape
    assert shape == (2, 3, 4) and hash(shape) == hash((2, 3, 4)) and shape[-1] == 4
    made = [shape[1:], shape + (5,), (5,) + shape, shape[:1] * 2, 2 * shape[:1], shape[:0]]
    made += [pickle.loads(pickle.dumps(shape)), torch.ones(7).size()]
    assert {type(each) for each in made} == {Size}
    assert [each.numel() for each in made] == [12, 120, 120, 4, 4, 1, 24, 7]
    with pytest.raises(TypeError):
        shape + 1


def test_a_shape_is_a_size_inside_a_compiled_function():
    assert torch.compile(lambda x: (x + 1).shape[1:].numel())(torch.ones(2, 3, 4)) == 12


def test_a_size_reads_as_a_tuple_in_messages_and_checks():
    shape = torch.ones(2, 5).shape
    assert (f"{shape}", str(shape[1:]), repr(shape)) == ("(2, 5)", "(5,)", "tinytorch.Size([2, 5])")

    def refuse():
        raise ValueError("these do not fit", [shape, shape[1:], shape[:0]])

    expect_error(ValueError, refuse, (2, 5), (5,), ())
    with pytest.raises(AssertionError, match=r"actual: +\(2, 5\)"):
        expect(shape, (5, 2))


def test_a_size_is_saved_as_a_tuple(tmp_path):
    torch.save(Size([2, 5]), tmp_path / "size")
    torch.save((2, 5), tmp_path / "tuple")
    assert (tmp_path / "size").read_bytes() == (tmp_path / "tuple").read_bytes()


@pytest.mark.parametrize(
    "sizes, shape",
    [((3, 1), (3, 1)), ((3, 0), (3, 0)), ((2, np.int64(3), 4, 5), (2, 3, 4, 5)), ((), (0,)),
     ((Size([2, 3]),), (2, 3)), ((Size([2, 3])[1:],), (3,)), ((Size([]),), ())],
)  # fmt: skip
def test_sizes_ask_for_zeros(sizes, shape):
    x = Tensor(*sizes)
    assert (x.shape, x.dtype, x.requires_grad, x.any().item()) == (shape, np.float32, False, False)
    assert x.fill_(1).sum() == x.numel()
    assert Tensor(*sizes, dtype=torch.float64, requires_grad=True).shape == shape


@pytest.mark.parametrize("sizes", [(2.5, 1), (2, -1), (2, 3, 4.0), ([1.0], 2)])
def test_what_cannot_be_sizes(sizes):
    with pytest.raises(TypeError, match="sizes.*one list"):
        Tensor(*sizes)


def test_numbers_stay_numbers():
    assert [Tensor(x).tolist() for x in (3, (2, 3), [2, 3])] == [3, [2, 3], [2, 3]]
    assert torch.tensor(Size([2, 3])).tolist() == [2, 3] and Tensor(data=3) == 3
    for x in (Tensor(2, True), Tensor(2, requires_grad=True), Tensor(2, True, np.float64)):
        assert x.requires_grad and x.tolist() == 2
    for x in (3, torch.tensor(3.0), Tensor(3.0), Tensor(3) * 1, Tensor(3, dtype=np.float64)):
        assert nn.Parameter(x).tolist() == 3


def test_a_parameter_from_one_size_has_that_many_elements():
    assert nn.init.ones_(nn.Parameter(Tensor(3))).tolist() == [1, 1, 1]
    for filled in (Tensor(3).zero_(), nn.init.ones_(Tensor(3))):
        with pytest.raises(ValueError, match=r"zeros\(3\)"):
            nn.Parameter(filled)


@pytest.mark.parametrize("fill", [Tensor.uniform_, Tensor.normal_])
def test_a_random_fill_refuses_what_could_be_a_size_and_integers(fill):
    with pytest.raises(ValueError, match=r"zeros\(3\)"):
        nn.Parameter(fill(Tensor(3)) * 0.1)
    with pytest.raises(TypeError, match="floats"):
        fill(torch.arange(3))


def test_a_number_that_was_given_other_data_is_no_size():
    x = Tensor(3)
    x.data = torch.ones(2)
    assert nn.Parameter(x).tolist() == [1, 1]
