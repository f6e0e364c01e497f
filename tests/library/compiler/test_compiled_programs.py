"""Generated programs of ops, views, writes, reads and changing state: compiled, they are eager."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

import tinytorch as torch

pytestmark = pytest.mark.usefixtures("plain_kernels")


def counted(a, b, state):
    state.count += 1
    return a * (state.count / 7) - b


def kept(a, b, state):
    state.kept.append(a * 0.5 + b)
    return state.kept[0].detach() * a


def unrecorded(a, b, state):
    with torch.no_grad():
        return a * b + 1


def written_unrecorded(a, b, state):
    with torch.no_grad():
        return a.mul_(0.5)


def assigned(a, b, state):
    a[0] = b[1] * 2 + 1
    return a


def through_numpy(a, b, state):
    state.array += 0.25
    return torch.from_numpy(state.array) + a.detach()


def differentiated(a, b, state):
    if not (a.requires_grad and b.requires_grad):
        return a
    (found,) = torch.autograd.grad(a.sum(), b, create_graph=True, allow_unused=True)
    return a if found is None else found


STEPS = [
    lambda a, b, state: a + b,
    lambda a, b, state: a * b - 1,
    lambda a, b, state: (a + 0.3).tanh(),
    lambda a, b, state: (a - b + 0.123).relu(),
    lambda a, b, state: a / (b * b + 2),
    lambda a, b, state: torch.where(a > 0.217, a.sin(), b * 2),
    lambda a, b, state: a - b.mean(0, keepdim=True),
    lambda a, b, state: (a * 2 + 1).float().double(),
    lambda a, b, state: a.clone(),
    lambda a, b, state: a.detach(),
    lambda a, b, state: a @ b / 3,
    lambda a, b, state: a.T,
    lambda a, b, state: a.reshape(-1).reshape(3, 3),
    lambda a, b, state: a[:1].expand(3, 3) + b,
    lambda a, b, state: a.add_(b * 2 + 1),
    lambda a, b, state: a.mul_(b.sigmoid()),
    lambda a, b, state: [a[1:].sub_(0.5), b][1],
    lambda a, b, state: a if (b + 0.111).sum() > 0 else -a,
    lambda a, b, state: a + (b * 0.5).amax().item(),
    lambda a, b, state: a + (b * 2)[b > 0.313].sum(),
    lambda a, b, state: a * torch.rand(3, 3, dtype=torch.float64) + np.random.rand(),
    counted,
    kept,
    unrecorded,
    written_unrecorded,
    assigned,
    through_numpy,
    differentiated,
]


def program(seed):
    rng = random.Random(seed)
    steps = [(rng.choice(STEPS), *rng.choices(range(4), k=3)) for _ in range(rng.randint(3, 12))]

    def function(values, state):
        values = list(values)
        for step, first, second, target in steps:  # so some results are dropped, and can be fused
            values[target] = step(values[first], values[second], state)
        return values[1:]

    return function


def outcome(function, seed):
    """All that a caller could see of three calls, each with a backward pass."""
    torch.manual_seed(seed)
    np.random.seed(seed)
    state, seen = SimpleNamespace(count=0, kept=[], array=np.zeros((3, 3))), []
    for _ in range(3):
        leaves = [torch.randn(3, 3, dtype=torch.float64, requires_grad=n < 3) for n in range(4)]
        inputs = [x * 1 for x in leaves]
        try:
            results = function(inputs, state)
            held = [*results, *inputs]
            seen.append([[a is b for a in held] for b in held])
            seen.append([[np.shares_memory(a.numpy(), b.numpy()) for a in held] for b in held])
            seen += [[x.requires_grad for x in held], *(x.detach().clone() for x in held)]
            (sum(x.sin().sum() for x in results) + leaves[0].sum()).backward()
            seen += [torch.zeros(3, 3) if x.grad is None else x.grad for x in leaves]
        except RuntimeError as error:
            seen.append(str(error)[-40:])  # the start may name a node
    return [*seen, state.count, *(x.detach() for x in state.kept), torch.rand(1), np.random.rand()]


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_generated_programs(first):
    for seed in range(first, first + 50):
        function = program(seed)
        wanted, found = outcome(function, seed), outcome(torch.compile(function), seed)
        errors = [[x for x in each if isinstance(x, str)] for each in (found, wanted)]
        assert errors[0] == errors[1], seed
        for ours, theirs in zip(found, wanted, strict=True):
            if not isinstance(ours, str):
                np.testing.assert_allclose(ours, theirs, 1e-5, 1e-7, err_msg=f"seed {seed}")
