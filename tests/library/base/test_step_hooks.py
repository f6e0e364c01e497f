"""Hooks around an optimizer's step, and the pruning that rests on them."""

import copy
import pickle
import subprocess
import sys

import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from tinytorch.optimization.compression import magnitude_prune, measure_sparsity


class Whole(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self, closure=None):
        for parameter in self.params:
            parameter -= 0.1 * parameter.grad


class Extended(torch.optim.Adam):
    def step(self, closure=None):
        super().step(closure)
        super().step()


class Nudging:
    def step(self):
        self.params[0].detach().add_(0.1)


class Mixed(Nudging, torch.optim.SGD):
    pass


KINDS = [torch.optim.SGD, torch.optim.AdamW, Whole, Extended, Mixed]


def with_gradients():
    torch.manual_seed(0)
    model = nn.Linear(5, 4)
    model(torch.randn(3, 5)).sum().backward()
    return model


@pytest.mark.parametrize("kind", KINDS)
def test_hooks_run_once_and_in_order_until_they_are_removed(kind):
    optimizer, calls = kind(with_gradients().parameters()), []

    def note(name):
        return lambda *given: calls.append((name, *given))

    with (
        register_optimizer_step_post_hook(note("global post")),
        register_optimizer_step_pre_hook(note("global pre")),
    ):
        handles = [
            optimizer.register_step_post_hook(note("post")),
            optimizer.register_step_pre_hook(note("pre")),
        ]
        optimizer.step()
    for handle in handles * 2:
        handle.remove()
    optimizer.step()
    names = ["global pre", "pre", "post", "global post"]
    assert calls == [(name, optimizer, (optimizer,), {}) for name in names]


def test_a_hook_may_change_the_arguments_and_remove_itself():
    optimizer = torch.optim.SGD(with_gradients().parameters())

    def once(optimizer, args, kwargs):
        handle.remove()
        return args, {"closure": lambda: 7}

    handle = optimizer.register_step_pre_hook(once)
    assert [optimizer.step(), optimizer.step()] == [7, None]


def test_hooks_still_run_after_a_step_that_failed():
    optimizer, calls = torch.optim.SGD(with_gradients().parameters()), []
    optimizer.register_step_post_hook(lambda *given: calls.append(1))
    with optimizer.register_step_pre_hook(lambda *given: 3), pytest.raises(RuntimeError, match="3"):
        optimizer.step()
    optimizer.step()
    for other in (copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer))):
        other.step()
    assert calls == [1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("when", ["pre", "post"])
def test_a_hook_sees_pruned_weights_and_may_prune_further(kind, when):
    model, seen = with_gradients(), []
    optimizer = kind(model.parameters())

    def prune(*given):
        seen.append(measure_sparsity(model))
        magnitude_prune(model, len(seen) / 4)

    getattr(optimizer, f"register_step_{when}_hook")(prune)
    for _ in range(3):
        optimizer.step()
    assert [*seen, measure_sparsity(model)] == [0, 0.25, 0.5, 0.75]


def test_loaded_masks_hold_in_a_process_that_never_pruned(tmp_path):
    torch.save(magnitude_prune(with_gradients(), 0.5).state_dict(), tmp_path / "pruned")
    program = """
import sys, tinytorch as torch
model = torch.nn.Linear(5, 4)
model.load_state_dict(torch.load(sys.argv[1]))
model(torch.ones(1, 5)).sum().backward()
torch.optim.SGD(model.parameters(), lr=1).step()
assert (model.weight == 0).sum() == 10 and "tinytorch.optimization" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "pruned"], check=True)


def test_a_moving_average_of_a_pruned_state_dict(tmp_path):
    model = magnitude_prune(with_gradients(), 0.5)
    optimizer, average = torch.optim.SGD(model.parameters()), copy.deepcopy(model.state_dict())
    for _ in range(2):
        optimizer.step()
        for name, value in model.state_dict().items():
            average[name].mul_(0.9).add_(value, alpha=0.1)
        torch.save(average, tmp_path / "average")
        average = torch.load(tmp_path / "average")
    other = nn.Linear(5, 4)
    other.load_state_dict(average)
    assert (other.weight.mask == model.weight.mask).all()
    torch.save(model.state_dict(), tmp_path / "model")
    assert torch.load(tmp_path / "model")["weight.mask"].dtype == torch.bool


def test_a_users_optimizer_may_keep_tensors_of_any_shape():
    weight = nn.Parameter(torch.ones(2, 3))
    optimizer = Whole([weight])
    optimizer.state[weight].update(norm=torch.tensor(2.0), rows=torch.ones(2))
    saved = optimizer.state_dict()
    optimizer.load_state_dict(saved)
    assert [x.tolist() for x in optimizer.state[weight].values()] == [2, [1, 1]]
    saved["state"][0]["exp_avg"] = torch.ones(3)
    with pytest.raises(ValueError, match="exp_avg has shape"):
        optimizer.load_state_dict(saved)
