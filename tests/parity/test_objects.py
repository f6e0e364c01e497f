"""What tensors, shapes and modules are as Python objects: their kinds, copies and files."""

import copy
import operator
import pickle

import pytest
import torch

import tinytorch
from tests.parity.compare import compare, normal


def test_data_gives_a_tensors_answers():
    def program(lib, x):
        out = lib.nn.Parameter(x) * 2
        right = (out.data.max(1)[1] == x.argmax(1)).sum()
        return right, out.data.std(), out.data.size(0), out.data.requires_grad

    compare(program, normal(4, 3))


def test_training_through_data():
    def program(lib, x):
        p = lib.nn.Parameter(x.clone())
        (p * p).sum().backward()
        p.data -= 0.1 * p.grad
        p.data.add_(p.grad.data, alpha=0.5)
        p.data[0] = 3
        p.data = p.data.clamp(-1, 2)
        p.detach().numpy()[1, 1] = 7
        p.grad.data.zero_()
        return p, p.grad, p.is_leaf, p.requires_grad

    compare(program, normal(4, 3))


def test_sizes():
    def program(lib, x):
        shape = x.shape
        made = [x.size(), shape[1:], shape[:0], shape * 2, operator.add((5,), shape)]
        made += [operator.add(shape, (5,)), lib.Size([1, 2]), lib.Tensor().shape]
        made += [lib.Tensor(3, 1).shape, lib.Tensor(x.size()).shape, lib.Tensor((2, 3)).shape]
        made += [lib.nn.Parameter(each).shape for each in (lib.Tensor(3), lib.tensor(3.0))]
        return [(repr(each).removeprefix(lib.__name__), each.numel()) for each in made]

    compare(program, normal(2, 3, 4))


@pytest.mark.parametrize("way", [copy.deepcopy, copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_after_a_backward_pass(way):
    def program(lib, x):
        layer, x = lib.nn.Linear(3, 1).double(), x.clone().requires_grad_()
        layer(x).sum().backward()
        twins = [way(layer).weight, way(layer.weight), way(x)]
        return [(type(each).__name__, each.requires_grad, each.grad is None) for each in twins]

    compare(program, normal(3))


def test_parts_that_were_none_at_first():
    def program(lib):
        nn, model = lib.nn, lib.nn.Module()
        model.late, model.gain, model.table = None, None, None
        model.add_module("kept", None)
        model.register_parameter("scale", None)
        model.register_buffer("mean", None)
        model.register_buffer("promoted", None)
        model.early, model.bias = nn.Linear(1, 1), nn.Parameter(lib.ones(1))
        model.register_buffer("count", lib.ones(1))
        model.late, model.kept, model.early = nn.Linear(1, 1), nn.Linear(1, 1), None
        model.gain, model.scale, model.promoted = (nn.Parameter(lib.ones(1)) for _ in range(3))
        model.mean, model.table, model.early = lib.ones(1), lib.ones(1), nn.Linear(1, 1)
        model.list = nn.ModuleList([None, nn.Linear(1, 1), None])
        model.list[0] = nn.Linear(1, 1)
        walks = (model.named_parameters, model.named_buffers, model.named_modules)
        return [[name for name, _ in walk()] for walk in walks], list(model.state_dict())

    compare(program)


def test_which_class_is_a_kind_of_which():
    names = []
    for place in ("nn", "optim", "utils.data"):
        ours, theirs = map(operator.attrgetter(place), (tinytorch, torch))
        shared = [name for name in dir(ours) if hasattr(theirs, name)]
        names += [f"{place}.{name}" for name in shared if isinstance(getattr(ours, name), type)]

    def program(lib):
        kinds = {name: operator.attrgetter(name)(lib) for name in [*names, "Tensor"]}
        return {a: [b for b in kinds if issubclass(kinds[a], kinds[b])] for a in kinds}

    assert len(names) > 30
    compare(program)


def test_what_a_saved_tensor_loads_as(tmp_path):
    def program(lib, x):
        weight = lib.nn.Parameter(x)
        lib.save([weight, lib.nn.Parameter(x, False), weight * 2, weight.data], tmp_path / "file")
        loaded = lib.load(tmp_path / "file")
        return [(each, type(each).__name__, each.requires_grad, each.is_leaf) for each in loaded]

    compare(program, normal(3))


def test_which_epochs_have_the_same_order():
    def program(lib):
        loaders = [lib.utils.data.DataLoader(range(30), 30, shuffle=True) for _ in range(2)]
        orders = []
        for number, seed in [(0, 1), (0, None), (0, 1), (1, None), (1, 2), (1, 1)]:
            if seed:
                lib.manual_seed(seed)
            orders += [batch.tolist() for batch in loaders[number]]
        return [orders.index(order) for order in orders]

    compare(program)
