"""What a module holds, in which order, and what its copies hold."""

import copy
import pickle

import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.checks import expect_close
from tinytorch.generation.kv_cache import CachedDecoder
from tinytorch.models.transformer import GPT


def parameter():
    return nn.Parameter(torch.ones(2))


def test_a_copy_after_a_step_has_no_gradients_and_its_own_memory():
    model = nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    twin, its_optimizer, state = copy.deepcopy((model, optimizer, model.state_dict()))
    assert twin.weight.grad is None and model.weight.grad is not None
    assert twin.weight in its_optimizer.state and torch.equal(twin.weight, model.weight)
    assert pickle.loads(pickle.dumps(model)).weight.grad is None
    state["weight"].zero_()
    assert twin.weight.all()


def test_a_plain_tensors_deep_copy_keeps_its_gradient():
    x = torch.ones(2, requires_grad=True)
    x.sum().backward()
    twin = copy.deepcopy(x)
    assert twin.grad.tolist() == [1, 1] and twin.grad is not x.grad


@pytest.mark.parametrize("make", [parameter, lambda: nn.Linear(1, 1, bias=False)])
def test_a_part_takes_its_turn_when_it_is_first_a_part(make):
    def names():
        return [name[0] for name in model.state_dict()]

    model = nn.Module()
    model.a, model.b, model.c = None, make(), make()
    model.a = make()
    assert names() == ["b", "c", "a"]
    model.b = None
    model.b = make()
    assert names() == ["b", "c", "a"]
    model.b = None
    del model.b
    model.b = None
    model.d, model.b = make(), make()
    assert names() == ["c", "a", "d", "b"]


def test_registering_none_keeps_a_place():
    model = nn.Module()
    model.register_parameter("a", None)
    model.register_buffer("c", None)
    model.add_module("e", None)
    model.b, model.f = parameter(), nn.Linear(1, 1, bias=False)
    model.register_buffer("d", torch.ones(1))
    with pytest.raises(TypeError, match="is a Parameter"):
        model.a = torch.ones(2)
    model.a, model.c, model.e = parameter(), torch.ones(1), nn.Linear(1, 1, bias=False)
    assert [name[0] for name in model.state_dict()] == list("abcdef")


def test_a_buffer_that_is_deleted_or_becomes_a_parameter_is_no_buffer():
    model = nn.Module()
    model.register_buffer("a", None)
    model.register_buffer("b", torch.ones(1))
    del model.b
    model.a, model.b = parameter(), torch.ones(1)
    assert not model.buffers() and list(model.state_dict()) == ["a"]


def test_containers_hold_none():
    layers = nn.ModuleList([None, nn.ReLU()]).append(nn.Tanh())
    assert len(layers) == 3 and layers[0] is None and len(layers.children()) == 2
    layers[0], layers[1] = nn.Sigmoid(), None
    assert [type(each) for each in layers] == [nn.Sigmoid, type(None), nn.Tanh]
    assert list(nn.ModuleDict({"a": None, "b": nn.ReLU()})) == ["a", "b"]


def test_no_layer_or_loss_is_a_kind_of_another():
    kinds = {kind for name in dir(nn) if isinstance(kind := getattr(nn, name), type)} - {nn.Module}
    assert nn.BatchNorm1d in kinds
    pairs = {(a, b) for a in kinds for b in kinds if a is not b and issubclass(a, b)}
    parents = {nn.Hardtanh, nn.Upsample, nn.ConstantPad1d, nn.ConstantPad2d, nn.ConstantPad3d}
    assert len(pairs) == 6 and {b for _, b in pairs} == parents  # as in PyTorch


def test_a_hook_that_comes_or_goes_empties_a_kv_cache():
    torch.manual_seed(0)
    model, tokens = GPT(11, 8, 2, 2, max_seq_len=8).eval(), torch.tensor([[1, 2, 3, 4]])
    decoder = CachedDecoder(model, 1, 8)
    with torch.no_grad():
        decoder(tokens[:, :2])
        with model.blocks[0].register_forward_hook(lambda _, args, output: -output):
            expect_close(decoder(tokens[:, :3]), model(tokens[:, :3])[:, -1])
        expect_close(decoder(tokens), model(tokens)[:, -1])


def test_a_subclass_may_rename_its_keys_as_they_are_loaded():
    class Renamed(nn.PReLU):
        def _load_from_state_dict(self, state, prefix, *others):
            state[prefix + "weight"] = state.pop(prefix + "slope")
            super()._load_from_state_dict(state, prefix, *others)

    model, state = nn.Sequential(Renamed()), {"0.slope": torch.ones(1).double()}
    model.load_state_dict(state, assign=True)
    assert list(state) == ["0.slope"] and model[0].weight.dtype == torch.float64
    assert model[0].weight.item() == 1 and model[0].weight.requires_grad


def test_old_weights_load_without_a_count_of_batches():
    model = nn.Sequential(nn.BatchNorm2d(2))
    state = {key: x + 1 for key, x in model.state_dict().items() if "num_batches" not in key}
    assert model.load_state_dict(state) == ([], []) and model[0].running_mean.tolist() == [1, 1]


def test_extra_state_is_refused_rather_than_lost():
    class Counting(nn.Module):
        def get_extra_state(self):
            return 3

    with pytest.raises(NotImplementedError, match=r"Counting\.get_extra_state"):
        nn.Sequential(Counting()).state_dict()
