"""What programs do with dtypes, constructors, `out=`, in-place methods and hooks on tensors."""

import copy
import pickle

import numpy as np
import pytest
import torch

import tinytorch
from tests.parity.compare import compare, normal
from tinytorch._support.tensor.in_place import InPlace

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
CLASSES = ["Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double"]


def test_dtypes_know_their_facts_and_limits():
    def facts(lib):
        dtypes = [getattr(lib, name) for name in DTYPES + FLOATS]
        floats, integers = map(lib.finfo, dtypes[-4:]), map(lib.iinfo, dtypes[1:-4])
        return [
            [(x.is_floating_point, x.is_signed, x.is_complex, x.itemsize) for x in dtypes],
            [isinstance(x, lib.dtype) and lib.ones(1, dtype=x).dtype is x for x in dtypes],
            [pickle.loads(pickle.dumps(x)) is x is copy.deepcopy(x) for x in dtypes],
            [(x.min, x.max, x.eps, x.tiny, x.bits, x.resolution, x.dtype) for x in floats],
            [(x.min, x.max, x.bits, x.dtype) for x in integers],
            [(lib.ones(1, dtype=a) * lib.ones(1, dtype=b)).dtype for a in dtypes for b in dtypes],
            [lib.promote_types(a, b) for a in dtypes for b in dtypes],
        ]

    compare(facts)


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_for_each_dtype(name):
    def use(lib):
        kind = getattr(lib, f"{name}Tensor")
        x, ones = kind([[1, 0]]), lib.ones(2)
        made = [
            kind(3),
            kind(2, 3),
            kind(x.shape),
            kind(),
            x.new(4),
            x.new(),
            x.new_empty(size=[2]),
        ]
        return [
            [x, kind(np.ones(2, np.int64).tolist()), x.new([1]), x.new_tensor([1])],
            [ones.type(kind), ones.type(x.type()), ones.type(x.dtype), x.type(), x.nbytes],
            [(tuple(each.shape), each.dtype) for each in made],
            [isinstance(each, kind) for each in (x, ones, [1])],
        ]

    compare(use)


def test_the_default_dtype_reaches_numbers_and_layers():
    def use(lib):
        lib.set_default_dtype(lib.float64)
        try:
            nn, counts = lib.nn, lib.arange(3)
            layers = nn.Linear(2, 2), nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1), nn.LayerNorm(2)
            layers += nn.Embedding(2, 2), nn.GRU(2, 2), nn.PReLU(), nn.RMSNorm(2)
            made = [lib.tensor(0.1), lib.Tensor([1]), lib.zeros(1), lib.rand(1), lib.eye(1)]
            made += [lib.arange(2.0), lib.full((1,), 1.0), counts / 2, counts * 0.5, counts.exp()]
            made += [x for layer in layers for x in layer.state_dict().values()]
            return [x.dtype for x in made], lib.get_default_dtype()
        finally:
            lib.set_default_dtype(lib.float32)

    compare(use)


def test_out():
    def use(lib, x, y):
        outs = [lib.empty(0, dtype=x.dtype) for _ in range(4)] + [lib.zeros(3, 3)]
        pair = x.new_empty(3), lib.empty(3, dtype=lib.long)
        results = [
            lib.mul(x, 2, out=outs[0]),
            lib.cat([x, y], out=outs[1]),
            lib.arange(4, out=outs[2]),
            lib.where(x > 0, x, y, out=outs[3]),
            lib.add(input=x, other=y, out=outs[4]),
        ]
        lib.max(x, 1, out=pair)
        lib.matmul(x, y.clone(), out=y)
        return outs, pair, [a is b for a, b in zip(results, outs)]

    compare(use, normal(3, 3), normal(3, 3, seed=1))
    for wrong in (lambda lib, x: lib.exp(x, out=x.long()), lambda lib, x: lib.exp(x, out=x * 1)):
        compare(wrong, normal(3), derivatives=1, may_refuse=True)


def arguments_for(name, x, y):
    counts = {"addcdiv_": (y, y + 1), "addcmul_": (y, y + 1), "lerp_": (y, y / 2)}
    counts |= {"cumsum_": (0,), "cumprod_": (1,), "unsqueeze_": (1,), "transpose_": (0, 1)}
    return counts.get(name, (y,))


@pytest.mark.parametrize("name", [x for x in vars(InPlace) if x[0] != "_" and "resize" not in x])
def test_an_in_place_method(name):
    if name in ("masked_fill_", "fill_"):
        given = {"masked_fill_": lambda x, y: (y > 0.5, 3), "fill_": lambda x, y: (3,)}[name]
    else:
        probe = torch.ones(2, 2, dtype=torch.int64 if "bitwise" in name else None)
        try:
            getattr(probe, name)()
            given = lambda x, y: ()  # noqa: E731
        except (TypeError, RuntimeError):
            given = lambda x, y: arguments_for(name, x, y)  # noqa: E731

    def use(lib, x, y):
        if "bitwise" in name:
            x, y = (9 * x).long(), (4 * y).long()
        changed = x * 1
        row = changed[0]
        assert getattr(changed, name)(*given(x, y)) is changed
        return changed, row * 1

    arrays = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3, 3))
    has_gradient = not name.startswith(("logical", "floor_divide"))
    compare(use, *arrays, derivatives=int(has_gradient))


def test_a_tensor_that_changes_its_shape_keeps_its_past():
    def use(lib, x):
        y = x * 2
        earlier, row = y + 1, y[0]
        y.t_().unsqueeze_(0).mul_(x[0])
        piece = (whole := x * 3)[:2]
        whole.add_(x)
        piece.t_()
        whole.mul_(2)
        return y, earlier, row, piece

    compare(use, normal(3, 3), derivatives=1)
    compare(lambda lib, x: (x.clone().resize_(2, 2), x.clone().resize_(4, 3)[:3]), normal(3, 3))


def test_hooks_on_tensors():
    def use(lib, x):
        seen, w = [], x.clone().requires_grad_()
        hidden = w * 2
        hidden.register_hook(lambda gradient: gradient * 3)
        hidden.register_hook(seen.append)
        hidden.register_hook(lambda gradient: gradient * 100).remove()
        w.register_hook(lambda gradient: gradient.clamp(-1, 1))
        w.register_post_accumulate_grad_hook(lambda leaf: seen.append(leaf.grad.clone()))
        hidden.mul_(5)  # the hooks stay with the old value
        hidden.retain_grad()
        hidden.register_hook(lambda gradient: -gradient)
        loss = (hidden * x + w).sum()
        loss.backward(retain_graph=True)
        kept = hidden.grad.clone()
        return lib.autograd.grad(loss, w), w.grad, kept, seen

    compare(use, normal(4) / 20)


def test_detaching_in_place_leaves_earlier_results_their_gradient():
    def use(lib, x):
        state = x * 2
        earlier, part = state + 1, state[:2]
        state.mul_(3)
        return earlier, part * 1, state.detach_() * x

    compare(use, normal(3), derivatives=1)


def test_bfloat16_is_computed_wide_and_rounded_once():
    def use(lib, x):
        x = x.bfloat16()
        results = [x * 0.1, x / 3, x + x, x.sum(), x.mean(), x.exp(), x.softmax(0), x @ x]
        results += [lib.ones(1000, dtype=x.dtype).sum(), x.cumsum(0), x.var(), x.norm()]
        results += [lib.cat([x, x.long()]), lib.full((2,), 1e38, dtype=x.dtype)]
        return [(each.dtype, each.float()) for each in results]

    compare(use, normal(64))


def test_bfloat16_trains():
    def use(lib, x, weight):
        model = lib.nn.Sequential(lib.nn.Linear(4, 4, bias=False), lib.nn.LayerNorm(4))
        model[0].weight.data.copy_(weight)
        optimizer = lib.optim.AdamW(model.to(lib.bfloat16).parameters(), lr=0.02)
        for _ in range(10):
            optimizer.zero_grad()
            loss = lib.nn.functional.cross_entropy(model(x.bfloat16()), lib.arange(4))
            loss.backward()
            optimizer.step()
        assert loss.dtype is model[0].weight.grad.dtype is lib.bfloat16
        return loss.item()

    arrays = normal(4, 4), normal(4, 4, seed=1)
    ours, theirs = (use(lib, *map(lib.tensor, arrays)) for lib in (tinytorch, torch))
    assert ours == pytest.approx(theirs, rel=0.03)


EDGES = np.array([-np.inf, -1e30, -3, -2.5, -1, -1e-9, -0.0, 0, 1e-9, 0.5, 1, 90, np.inf, np.nan])


@pytest.mark.parametrize(
    "name",
    "erf erfc erfinv lgamma digamma logit trunc frac signbit nan_to_num expm1 exp2 log2 "  # noqa: SIM905
    "logical_not xlogy logaddexp hypot atan2 copysign fmod fmax fmin isclose".split(),
)
def test_edge_values(name):
    is_binary = name in "xlogy logaddexp hypot atan2 copysign fmod fmax fmin isclose"
    arrays = (EDGES[:, None], EDGES[EDGES != -1e30]) if is_binary else (EDGES,)
    compare(lambda lib, *tensors: getattr(lib, name)(*tensors), *arrays)
