"""Every optimizer in PyTorch's `optim_db`, on each of the settings that it lists."""

import copy

import pytest
import torch
from torch.testing._internal.common_optimizers import optim_db

import tinytorch
from tests.parity.compare import assert_same, normal, observe, plain, under

WHOLE = {"Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "SGD"}
STARTS = [(3, 2), (2,), ()]


def moved(value, lib):
    """The same nest of values, with that library's tensors."""
    if isinstance(value, torch.Tensor | tinytorch.Tensor):
        return lib.tensor(plain(value))
    if isinstance(value, dict):
        return {key: moved(item, lib) for key, item in value.items()}
    return [moved(x, lib) for x in value] if isinstance(value, list) else copy.copy(value)


def train(lib, optimizer, parameters, steps):
    weight, bias, scale = parameters
    x = lib.tensor(normal(8, 3, dtype=str(weight.dtype).removeprefix("torch.")))

    def closure():
        optimizer.zero_grad()
        loss = ((x @ weight + bias - 1) * (1 + scale.sin() / 9)).square().mean() + scale**2
        loss.backward()
        return loss

    return [[optimizer.step(closure), *(p.detach().clone() for p in parameters)] for _ in steps]


def trajectory(name, settings, steps):
    def run(lib, *starts):
        parameters = [lib.nn.Parameter(start.clone()) for start in starts]
        optimizer = getattr(lib.optim, name)(parameters, **moved(settings, lib))
        path = train(lib, optimizer, parameters, range(steps))
        kept = [sorted(optimizer.state[p].items()) for p in parameters] if name in WHOLE else []
        return path, [{key: x if x.ndim else x.float() for key, x in each} for each in kept[:2]]

    return run


@pytest.mark.parametrize("info", optim_db, ids=lambda info: info.name)
def test_none_answers_wrongly_and_none_that_was_whole_refuses(info):
    name, refusals = info.optim_cls.__name__, []
    # L-BFGS takes 20 moves in a step, which magnify float32's rounding.
    dtypes, steps = (["float64"], 2) if name == "LBFGS" else (["float32", "float64"], 8)
    for each in info.optim_inputs_func(device="cpu", dtype=torch.float32):
        try:
            getattr(tinytorch.optim, name)([tinytorch.zeros(1)], **moved(each.kwargs, tinytorch))
        except (AttributeError, NotImplementedError) as error:
            refusals.append(f"{each.desc}: {error}")
            continue
        for dtype in dtypes:
            # PyTorch keeps NAdam's product of momenta, and a rate that is a tensor, in float32.
            is_rounded = name == "NAdam" or torch.is_tensor(each.kwargs.get("lr"))
            starts = [normal(*shape, dtype=dtype) for shape in STARTS]
            run = trajectory(name, each.kwargs, steps)
            with under(tolerance=2e-5 if is_rounded else None):
                ours, theirs = (observe(lib, run, starts) for lib in (tinytorch, torch))
                assert_same(ours, theirs, f"{name}, {each.desc}")
    assert (name in WHOLE) == (not refusals), f"{name}: {refusals or 'add it to WHOLE'}"


@pytest.mark.parametrize("name", [*sorted(WHOLE), "LBFGS"])
def test_training_goes_on_from_pytorchs_state_and_from_our_file(name, tmp_path):
    settings = {
        "SGD": {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1},
        "AdamW": {"amsgrad": True, "betas": (0.5, 0.5), "lr": 0.3},
        "LBFGS": {"max_iter": 3, "history_size": 2, "lr": 0.5},
    }.get(name, {"lr": 0.1})
    theirs = [torch.nn.Parameter(torch.tensor(normal(*shape))) for shape in STARTS]
    oracle = getattr(torch.optim, name)(theirs, **settings)
    train(torch, oracle, theirs, range(3))
    ours = [tinytorch.nn.Parameter(moved(p, tinytorch)) for p in theirs]
    state = moved(oracle.state_dict(), tinytorch)
    for _ in range(2):
        optimizer = getattr(tinytorch.optim, name)(ours)
        optimizer.load_state_dict(state)
        found = train(tinytorch, optimizer, ours, range(3))
        with under(tolerance=1e-6):
            assert_same(plain(found), plain(train(torch, oracle, theirs, range(3))))
        tinytorch.save(optimizer.state_dict(), tmp_path / "state.pt")
        state = tinytorch.load(tmp_path / "state.pt")
