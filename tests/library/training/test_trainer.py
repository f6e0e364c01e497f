import math

import pytest

import tinytorch as torch
from tinytorch import Tensor, nn, optim
from tinytorch._support.checks import expect, expect_close
from tinytorch.core.training import CosineSchedule, Trainer

X = Tensor([[1, 0], [0, 1], [1, 1], [-1, 2]])
CLASSES = [(X, torch.tensor([0, 1, 1, 0]))]


def trainer_of(loss_fn=None, outputs=2, **options):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Dropout(0.1), nn.Linear(2, outputs))
    return Trainer(
        model, optim.SGD(model.parameters(), 0.1), loss_fn or nn.CrossEntropyLoss(), **options
    )


def test_fit_records_each_epoch_and_draws_it(capsys):
    trainer = trainer_of(scheduler=CosineSchedule(1, 0, 2))
    history = trainer.fit(CLASSES, 2, val_loader=CLASSES)
    expect_close(history["learning_rates"], [1, 0.5])
    assert (
        history["eval_epochs"] == [1, 2]
        and history["eval_loss"][-1] == trainer.evaluate(CLASSES)[0]
    )
    training, validation = trainer.plot_history().axes[0].lines
    assert list(training.get_ydata()) == history["train_loss"]
    assert list(validation.get_ydata()) == history["eval_loss"]
    assert capsys.readouterr().out == ""


def test_a_terminal_gets_a_bar_that_ends_at_the_last_step(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    trainer_of().fit(CLASSES * 3, 2, accumulation_steps=2)
    assert "4/4" in capsys.readouterr().out


def test_epochs_count_those_done_before():
    trainer = trainer_of()
    trainer.fit(CLASSES, 2)
    with pytest.warns(UserWarning, match="2 epochs and 2 steps are done already"):
        trainer.fit(CLASSES, 2)
    assert len(trainer.fit(CLASSES, 3)["train_loss"]) == 3


def test_a_schedule_keeps_groups_in_proportion():
    layer = nn.Linear(2, 2)
    optimizer = optim.SGD([{"params": layer.weight}, {"params": layer.bias, "lr": 0.5}], lr=0.1)
    Trainer(layer, optimizer, nn.CrossEntropyLoss(), CosineSchedule(0.4, 0, 2)).fit(CLASSES, 2)
    expect_close([group["lr"] for group in optimizer.param_groups], [0.2, 1])


def test_evaluating_puts_each_mode_back():
    trainer = trainer_of()
    trainer.model[1].eval()
    trainer.evaluate(CLASSES)
    assert [module.training for module in trainer.model.modules()] == [True, True, False]


@pytest.mark.parametrize(
    "loss_fn, outputs, targets, accuracy",
    [
        (nn.BCEWithLogitsLoss(), [0.2, -1, 3], [1, 1, 1], 2 / 3),
        (nn.BCELoss(), [0.2, 0.4, 0.9], [1, 1, 1], 1 / 3),
        (nn.CrossEntropyLoss(), [[1, 0], [1, 0], [1, 0]], [0, 1, -100], 1 / 2),
        (nn.MSELoss(), [1, 2], [1, 2], math.nan),
    ],
)
def test_accuracy_follows_the_kind_of_loss(loss_fn, outputs, targets, accuracy):
    trainer = Trainer(nn.Identity(), trainer_of().optimizer, loss_fn)
    expect_close(trainer.evaluate([(Tensor(outputs), Tensor(targets))])[1], accuracy)


def test_a_batch_whose_labels_are_all_ignored_counts_for_nothing():
    padded = [(X, torch.full((4,), -100)), *CLASSES]
    assert trainer_of().train_epoch(padded, 2) == trainer_of().train_epoch(CLASSES)
    assert trainer_of().evaluate(padded) == trainer_of().evaluate(CLASSES)


@pytest.mark.parametrize(
    "misuse, error, message",
    [
        (lambda: trainer_of().fit(iter(CLASSES), 2), ValueError, "only one epoch"),
        (lambda: trainer_of().evaluate([]), ValueError, "nothing to evaluate"),
        (lambda: trainer_of().train_epoch([X]), TypeError, "pair"),
        (lambda: trainer_of().train_epoch(CLASSES, 0), ValueError, "accumulation_steps"),
        (lambda: trainer_of(nn.MSELoss(reduction="none")), ValueError, "reduction='mean'"),
        (
            lambda: trainer_of().train_epoch([(X * math.nan, CLASSES[0][1])]),
            FloatingPointError,
            "step 1",
        ),
        (lambda: CosineSchedule(0.1, 0.2, 5), ValueError, "min_lr <= max_lr"),
        (lambda: optim.SGD([]), ValueError, "no parameters"),
        (lambda: optim.SGD([X], lr=-1), ValueError, "lr must be"),
        (lambda: optim.SGD([X], nesterov=True), ValueError, "needs a momentum"),
        (lambda: optim.SGD([X, X]), ValueError, "given twice"),
        (lambda: optim.Adam([X], betas=(0.9, 1)), ValueError, "betas"),
        (lambda: optim.SGD([{"params": [X], "amsgrad": True}]), TypeError, "amsgrad"),
    ],
)
def test_misuse_is_explained(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse()


def test_momentum_can_be_read_and_put_back():
    used, idle = nn.Parameter([1, 1]), nn.Parameter([1])
    first, second = (optim.SGD([used, idle], momentum=0.9) for _ in range(2))
    used.grad = Tensor([2, 3])
    first.step()
    second.set_momentum_state(first.get_momentum_state())
    second.step()
    expect_close(second.get_momentum_state()[0], [3.8, 5.7])
    expect(first.get_momentum_state()[0], [2, 3])
    assert second.has_momentum() and second.get_momentum_state()[1] is None
    assert optim.SGD([used]).get_momentum_state() is None
    with pytest.raises(ValueError, match="2 velocities, not 1"):
        second.set_momentum_state([None])
