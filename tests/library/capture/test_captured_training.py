"""A captured step and an eager twin go through the same random history, and must agree."""

import copy
import random

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn, optim
from tinytorch.core.optimizers import Lion
from tinytorch.core.training import CosineSchedule, Trainer
from tinytorch.optimization.acceleration import accelerate


class Count(torch.Hook):
    def __init__(self):
        self.names = []

    def around(self, op, inputs, attrs, proceed):
        self.names.append(op.name)
        return proceed(op, inputs, attrs)


class Run:
    def __init__(self, wrap, make_optimizer):
        torch.manual_seed(0)
        layers = nn.Linear(4, 6, bias=False), nn.BatchNorm1d(6), nn.Tanh(), nn.Dropout(0.25)
        self.model = nn.Sequential(*layers, nn.Linear(6, 3))
        self.optimizer = make_optimizer(self.model.parameters())
        self.rows, self.dtype, self.is_strided, self.gain = 8, torch.float32, False, 1.0
        self.handles, self.seen, self.results = [], [], []
        self.step = wrap(self.python_step)

    def python_step(self, x, labels, clears=True):
        if clears:
            self.optimizer.zero_grad()
        logits = self.model(x) * self.gain
        loss = nn.functional.cross_entropy(logits, labels)
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
        self.optimizer.step()
        return {"loss": loss, "more": (logits, norm)}

    def take_steps(self, count, **options):
        for _ in range(count):
            x = torch.randn(4, self.rows, dtype=self.dtype).T
            labels = torch.randint(3, (self.rows,))
            labels[1] = -100 if torch.rand(()) < 0.3 else 0
            out = self.step(x if self.is_strided else x.contiguous(), labels, **options)
            self.results += [out["loss"], *out["more"]]

    def everything(self):
        grads = [x.grad for x in self.model.parameters() if x.grad is not None]
        return [*self.results, *self.model.state_dict().values(), *grads, *self.seen, torch.rand(2)]


def set_group(**settings):
    def change(run):
        group = run.optimizer.param_groups[0]
        group.update({name: value for name, value in settings.items() if name in group})

    return change


def replace_layer(run):
    run.model[4] = nn.Linear(6, 3).to(run.dtype)
    run.optimizer.add_param_group({"params": run.model[4].parameters()})


def replace_data(run):
    run.model[0].weight.data = run.model[0].weight.data * 0.9


def write_through_numpy(run):
    run.model[0].weight.detach().numpy()[0] = 0.3


def change_dtype(run):
    run.dtype = torch.float64 if run.dtype == torch.float32 else torch.float32
    run.model.to(run.dtype).zero_grad()
    run.optimizer.state.clear()


def toggle_hook(register):
    return lambda run: (
        run.handles.pop().remove() if run.handles else run.handles.append(register(run))
    )


def under_a_hook(run):
    with Count() as hook:
        run.take_steps(1)
    assert "linear" in hook.names


def in_two_threads(run):
    with accelerate(threads=2):
        run.take_steps(4)


CHANGES = {
    "nothing": lambda run: None,
    "rows": lambda run: setattr(run, "rows", 13 - run.rows),
    "strides": lambda run: setattr(run, "is_strided", not run.is_strided),
    "dtype": change_dtype,
    "mode": lambda run: run.model.train(not run.model.training),
    "one layer's mode": lambda run: run.model[1].train(not run.model[1].training),
    "a layer's setting": lambda run: setattr(run.model[3], "p", 0.5 - run.model[3].p / 2),
    "an attribute": lambda run: setattr(run, "gain", run.gain * 0.9),
    "frozen": lambda run: run.model[0].requires_grad_(not run.model[0].weight.requires_grad),
    "replaced layer": replace_layer,
    "replaced data": replace_data,
    "a write by NumPy": write_through_numpy,
    "loaded weights": lambda run: run.model.load_state_dict(
        {name: x * 1 for name, x in run.model.state_dict().items()}
    ),
    "loaded optimizer": lambda run: run.optimizer.load_state_dict(run.optimizer.state_dict()),
    "cleared optimizer": lambda run: run.optimizer.state.clear(),
    "rate": lambda run: set_group(lr=run.optimizer.param_groups[0]["lr"] * 0.5 + 0.001)(run),
    "no rate": set_group(lr=0),
    "decay": set_group(weight_decay=0.1),
    "no decay": set_group(weight_decay=0.0),
    "betas": set_group(betas=(0.5, 0.9), momentum=0.5),
    "no momentum": set_group(momentum=0),
    "seed": lambda run: torch.manual_seed(5),
    "no gradients": lambda run: run.optimizer.zero_grad(),
    "zero gradients": lambda run: run.optimizer.zero_grad(set_to_none=False),
    "accumulating": lambda run: run.take_steps(5, clears=False),
    "forward hook": toggle_hook(
        lambda run: run.model[2].register_forward_hook(
            lambda layer, args, y: run.seen.append(y.sum().item()) or y * 2
        )
    ),
    "tensor hook": toggle_hook(lambda run: run.model[1].bias.register_hook(lambda grad: grad * 3)),
    "step hook": toggle_hook(
        lambda run: run.optimizer.register_step_post_hook(lambda *_: run.seen.append(1))
    ),
    "op hook": under_a_hook,
    "threads": in_two_threads,
}
OPTIMIZERS = {
    "Adam": lambda x: optim.Adam(x, 0.01, eps=1e-3),
    "AdamW": lambda x: optim.AdamW(x, 0.01, eps=1e-3),
    "SGD": lambda x: optim.SGD(x, 0.05, momentum=0.9),
    "RMSprop": lambda x: optim.RMSprop(x, 0.003, eps=1e-3, momentum=0.3),
    "Lion": lambda x: Lion(x, 0.003),
}


def compare(optimizer, history):
    outcomes = []
    for wrap in (lambda step: step, torch.capture):
        run = Run(wrap, OPTIMIZERS[optimizer])
        for change, steps in [("nothing", 5), *history]:
            CHANGES[change](run)
            run.take_steps(steps)
        outcomes.append([torch.as_tensor(x).detach().numpy() for x in run.everything()])
    for eager, captured in zip(*outcomes, strict=True):
        assert eager.dtype == captured.dtype
        np.testing.assert_allclose(captured, eager, rtol=2e-3, atol=2e-4, err_msg=str(history))
    return run.step


@pytest.mark.parametrize("change", CHANGES)
def test_it_follows_each_change_and_then_replays_again(change):
    step = compare("Adam", [(change, 5), (change, 6)])
    assert step.why_python == "" and step.replays >= 3


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.filterwarnings("ignore:.*have run as Python")
def test_it_follows_a_random_history(seed):
    rng = random.Random(seed)
    history = [(rng.choice(list(CHANGES)), rng.randint(1, 6)) for _ in range(7)]
    assert compare(list(OPTIMIZERS)[seed % len(OPTIMIZERS)], history).replays >= 2


@pytest.mark.parametrize("optimizer", ["Adam", "SGD", "RMSprop"])
def test_a_schedule_needs_no_new_recording(optimizer):
    assert compare(optimizer, [("rate", 1), ("betas", 1)] * 4).replays == 13 - 3


def test_an_ordinary_step_never_returns_to_python():
    model = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 3))
    optimizer = optim.AdamW(model.parameters())

    @torch.capture
    def step(x, labels):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()

    for _ in range(4):
        step(torch.randn(8, 4), torch.randint(3, (8,)))
    assert [str(each) for each in step.program.steps if not hasattr(each, "kernel")] == []
    with pytest.raises(ValueError, match="from 0 to 2, but one is 7"):
        step(torch.randn(8, 4), torch.full((8,), 7))
    assert copy.deepcopy(step).replays == 0


def test_a_trainer_that_captures_learns_the_same_and_still_stops_before_a_bad_update():
    x, labels, histories = torch.randn(40, 4), torch.randint(3, (40,)), []
    for capture in (False, True):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Dropout(0.2), nn.Linear(6, 3))
        optimizer, schedule = optim.AdamW(model.parameters()), CosineSchedule(0.05, 0.01, 5)
        trainer = Trainer(model, optimizer, nn.CrossEntropyLoss(), schedule, grad_clip_norm=0.5)
        trainer.capture, batches = capture, list(zip(x.split(16), labels.split(16)))
        histories.append(trainer.fit(batches, 5, batches, progress=False)["train_loss"])
    np.testing.assert_allclose(*histories, rtol=1e-4)
    assert trainer._captured.gradients.replays >= 7 and trainer._captured.update.replays >= 10
    weight = model[0].weight.clone()
    with pytest.raises(FloatingPointError):
        trainer.train_epoch([(x[:16] * np.nan, labels[:16])])
    assert torch.equal(weight, model[0].weight)
