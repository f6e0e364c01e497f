"""A Trainer with PyTorch's kind of schedule, and optimizers that were written for PyTorch."""

import copy
import inspect

import pytest

import tinytorch as torch
from tinytorch import nn, optim
from tinytorch.core.training import Trainer
from tinytorch.optim import lr_scheduler
from tinytorch.optim.optimizer import required

BATCHES = [(torch.eye(2), torch.tensor([0, 1]))] * 2
SCHEDULES = {
    "step": lambda o: lr_scheduler.StepLR(o, 1, 0.5),
    "cycle": lambda o: lr_scheduler.OneCycleLR(o, 0.5, total_steps=8),
    "plateau": lambda o: lr_scheduler.ReduceLROnPlateau(o, patience=0, threshold=0.9, factor=0.5),
}


def trainer_with(make):
    torch.manual_seed(0)
    model = nn.Linear(2, 2)
    optimizer = optim.RMSprop([{"params": model.weight}, {"params": model.bias}], 0.1, momentum=0.5)
    return Trainer(model, optimizer, nn.CrossEntropyLoss(), make(optimizer))


@pytest.mark.parametrize("name, count", [("step", 4), ("cycle", 8), ("plateau", 4)])
def test_a_trainer_steps_a_schedule_and_resumes_it_exactly(name, count, tmp_path):
    whole = trainer_with(SCHEDULES[name])
    whole.fit(BATCHES, 4, BATCHES, progress=False)
    assert whole.scheduler.last_epoch == count
    assert len(set(whole.history["learning_rates"])) > 2
    for max_steps in (3, 6, None):
        part = trainer_with(SCHEDULES[name])
        part.fit(BATCHES, 4, BATCHES, max_steps=max_steps, checkpoint=tmp_path / "run")
    assert part.history == whole.history and torch.equal(part.model.weight, whole.model.weight)


def test_a_checkpoint_of_another_schedule_is_refused(tmp_path):
    trainer_with(SCHEDULES["step"]).fit(BATCHES, 1, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="schedule's gamma is 0.5, and not 0.1"):
        trainer_with(lambda o: lr_scheduler.StepLR(o, 1)).fit(
            BATCHES, 2, checkpoint=tmp_path / "run"
        )
    with pytest.raises(ValueError, match="no state of a OneCycleLR"):
        trainer_with(SCHEDULES["cycle"]).load_checkpoint(tmp_path / "run")
    with pytest.raises(ValueError, match="made for another optimizer"):
        trainer_with(lambda o: SCHEDULES["step"](copy.copy(o)))


def test_an_optimizer_that_was_written_for_pytorch():
    class Mine(optim.Optimizer):
        def __init__(self, params, lr=required):
            super().__init__(params, {"lr": lr, "eps": (None, 1e-3), "betas": (0.9, 0.9, 0.9)})

        def __setstate__(self, state):
            super().__setstate__(state)

    layer = nn.Linear(2, 2)
    mine = copy.deepcopy(Mine(layer.named_parameters()))
    assert mine.param_groups[0]["param_names"] == ["weight", "bias"]
    mine.state[mine.params[0]]["counts"] = torch.tensor([1, 2])
    mine.load_state_dict(mine.state_dict())
    assert mine.state[mine.params[0]]["counts"].dtype == torch.int64
    assert "fused" in inspect.signature(optim.AdamW).parameters


@pytest.mark.parametrize("name", ["Adagrad", "RMSprop", "Adadelta", "Adamax", "NAdam", "RAdam"])
def test_small_gradients_in_float16_move_weights_as_in_float32(name):
    moved = []
    for dtype in (torch.float16, torch.float32):
        weight = nn.Parameter(torch.zeros(2, dtype=dtype))
        weight.grad = torch.tensor([2**-13, 0], dtype=dtype)
        optimizer = getattr(optim, name)([weight], lr=1)
        for _ in range(3):
            optimizer.load_state_dict(optimizer.state_dict())
            optimizer.step()
        moved.append(weight.detach().float())
    assert torch.allclose(moved[0], moved[1], rtol=0.01)
