"""However a loss is written, batches and ranks add up to one large batch, without its padding."""

import copy
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.checks import expect, expect_close
from tinytorch._support.distributed.fake_communicator import fake_ranks
from tinytorch.benchmarking.benchmark import Benchmark
from tinytorch.core.mlops import MLOpsPipeline, ModelMonitor, ModelRegistry
from tinytorch.core.training import Trainer, accumulate_gradients, evaluate_model
from tinytorch.distributed.parallel import DistributedDataParallel, DistributedTrainer
from tinytorch.optimization.compression import KnowledgeDistillation

F = nn.functional
X = torch.tensor(np.sin(np.arange(48.0) ** 2).reshape(12, 4)).float()
Y = torch.tensor([1, 2, 4, 3, -100, 1, -100, -100, -100, 2, -100, 4])
EVEN, UNEVEN = (6, 6), (5, 1, 3, 3)  # the third of these is all padding

WEIGHTS = torch.tensor([0.1, 0.05, 0.4, 0.15, 0.3])  # they add up to 1, as a mean's would


def new_model():
    torch.manual_seed(2)
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 5))


def pieces(sizes, labels=Y):
    return list(zip(X.split(sizes), labels.split(sizes)))


def flat(tensors):
    return np.concatenate([each.numpy().ravel() for each in tensors])


def each_loss(out, y):
    return F.cross_entropy(out, y.clamp(min=0), reduction="none")


def masked_mean(out, y):
    mask = (y >= 0).float()
    return (each_loss(out, y) * mask).sum() / mask.sum()


def zero_for_padding(loss_fn):
    return loss_fn, Y.clamp(min=0)


PADDED = {
    "function": (F.cross_entropy, Y),
    "lambda": (lambda out, y: F.cross_entropy(out, y), Y),
    "float labels": (lambda out, y: F.cross_entropy(out, y), Y.float()),
    "nll": (lambda out, y: F.nll_loss(out.log_softmax(1), y), Y),
    "class": zero_for_padding(nn.CrossEntropyLoss(ignore_index=0)),
    "partial": zero_for_padding(partial(F.cross_entropy, ignore_index=0)),
    "another index": zero_for_padding(lambda out, y: F.cross_entropy(out, y, ignore_index=0)),
    "class inside": zero_for_padding(lambda out, y: nn.CrossEntropyLoss(ignore_index=0)(out, y)),
    "relabelled": zero_for_padding(lambda o, y: F.cross_entropy(o, y.masked_fill(y == 0, -100))),
    "selected": zero_for_padding(lambda out, y: F.cross_entropy(out[y > 0], y[y > 0])),
    "masked": (masked_mean, Y),
    "losses selected": (lambda out, y: each_loss(out, y)[y >= 0].mean(), Y),
    "divided": (lambda o, y: F.cross_entropy(o, y, reduction="none").sum() / (y >= 0).sum(), Y),
}
SUMMED = {
    "summed class": (nn.CrossEntropyLoss(reduction="sum"), Y),
    "summed lambda": (lambda out, y: F.cross_entropy(out, y, reduction="none").sum(), Y),
}


def smoothed(out, y):
    """Two means, over different things."""
    return F.cross_entropy(out, y) + 0.1 * (out * out).mean()


def distilled(out, y):
    return KnowledgeDistillation(None, None).distillation_loss(out, out.detach() ** 2, y)


OTHERS = {
    "two means": smoothed,
    "distilled": distilled,
    "scaled": lambda out, y: 7 - F.cross_entropy(out, y) / 6,
    "mean and sum": lambda out, y: F.cross_entropy(out, y) + (0.01 * out.abs()).sum(),
    "over samples": lambda out, y: F.cross_entropy(out, y, reduction="sum") / len(y),
    "mean of sums": lambda out, y: out.square().sum(1).mean(),
    "sum of means": lambda out, y: out.square().mean(1).sum(),
    "means of columns": lambda out, y: out.square().mean(0).sum(),
    "clamped": lambda o, y: (each_loss(o, y) * (y >= 0)).sum() / (y >= 0).sum().clamp(min=1),
    "weighted": lambda o, y: (each_loss(o, y) * (y + 101)).sum() / (y + 101).sum(),
    "squares": lambda out, y: F.mse_loss(out, out.detach() ** 2, reduction="sum"),
    "class weights": nn.CrossEntropyLoss(WEIGHTS, label_smoothing=0.2),
    "class weights, summed": lambda out, y: F.nll_loss(out, y, WEIGHTS, reduction="sum"),
    "soft labels": lambda o, y: F.cross_entropy(o, (2 * o.detach()).softmax(1), WEIGHTS),
    "pos_weight": lambda o, y: F.binary_cross_entropy_with_logits(
        o, (o > 0).float(), WEIGHTS, pos_weight=WEIGHTS, reduction="sum"
    ),
    "divergence": lambda o, y: F.kl_div(o, o.detach().softmax(1), reduction="batchmean"),
    "hinge": lambda out, y: F.margin_ranking_loss(out[:, 0], out[:, 1], y.sign(), reduction="sum"),
    "huber": lambda out, y: F.smooth_l1_loss(out, out.detach() ** 2, reduction="sum", beta=6),
}
EVERY = PADDED | SUMMED | {name: (loss_fn, Y) for name, loss_fn in OTHERS.items()}


def cases(losses):
    return pytest.mark.parametrize("loss_fn, labels", losses.values(), ids=losses)


def one_large_step(loss_fn, labels=Y):
    model = new_model()
    loss_fn(model(X), labels).backward()
    return flat(model.parameters()) - flat(each.grad for each in model.parameters())


def trainer_of(loss_fn, kind=Trainer, model=None, **options):
    model = new_model() if model is None else model
    return kind(model, torch.optim.SGD(model.parameters(), lr=1), loss_fn, **options)


@cases(PADDED | SUMMED)
def test_the_figures_are_those_of_the_real_labels(loss_fn, labels):
    out = new_model()(X)[Y >= 0]
    loss, right = F.cross_entropy(out, Y[Y >= 0]), (out.argmax(1) == Y[Y >= 0]).float().mean()
    assert 0 < right < 1
    for sizes in (EVEN, UNEVEN):
        trainer = trainer_of(loss_fn)
        trainer.optimizer.param_groups[0]["lr"] = 0
        history = trainer.fit(pieces(sizes, labels), 1, pieces(sizes, labels))
        expect_close(history["train_loss"] + history["eval_loss"], [loss.item()] * 2)
        expect_close(history["eval_accuracy"], [right.item()])


@cases(EVERY)
def test_accumulation_gives_the_step_of_one_large_batch(loss_fn, labels):
    for sizes in (EVEN, UNEVEN):
        trainer = trainer_of(loss_fn)
        trainer.train_epoch(pieces(sizes, labels), accumulation_steps=4)
        expect_close(flat(trainer.model.parameters()), one_large_step(loss_fn, labels))


@cases(PADDED)
def test_a_step_that_is_all_padding_moves_nothing(loss_fn, labels):
    def trained(batches):
        model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.5), new_model())
        Trainer(model, torch.optim.AdamW(model.parameters()), loss_fn).train_epoch(batches)
        return flat(model.state_dict().values())

    first, _, padding, _ = pieces(UNEVEN, labels)
    expect(trained([first, padding, first]), trained([first, first]))
    with pytest.raises(ValueError, match="nothing to train on"):
        trained([padding])
    with pytest.raises(ValueError, match="nothing to evaluate"):
        trainer_of(loss_fn).evaluate([padding])


@pytest.mark.parametrize("loss_fn", [F.mse_loss, lambda out, y: F.mse_loss(out, y)])
def test_in_a_regression_minus_100_is_a_number(loss_fn):
    model = nn.Sequential(nn.Linear(4, 1), nn.Flatten(0))
    wanted, trainer = F.mse_loss(model(X), Y).item(), trainer_of(loss_fn, model=model)
    expect_close(trainer.evaluate(pieces(UNEVEN))[0], wanted)
    expect_close(trainer.train_epoch(pieces(UNEVEN), 4), wanted)


def test_shifted_labels_of_sequences():
    def loss_fn(out, y):
        return F.cross_entropy(out[:, :-1].flatten(0, 1), y[:, 1:].flatten())

    x, y, model = X.reshape(4, 3, 4), Y.reshape(4, 3), new_model()
    right = (model(x)[:, :-1].argmax(2) == y[:, 1:])[y[:, 1:] >= 0].float().mean()
    found = trainer_of(loss_fn).evaluate(zip(x.split(1), y.split(1)))
    expect_close(found, (loss_fn(model(x), y).item(), right.item()))


def test_a_group_that_is_run_again_sees_the_same_dropout_and_counts_once():
    def after_a_step(loss_fn):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Dropout(0.5), nn.Linear(4, 5), nn.BatchNorm1d(5))
        trainer_of(loss_fn, model=model).train_epoch(pieces(EVEN), 2)
        return [*flat(model.buffers()), torch.rand(1).item()]

    expect(after_a_step(smoothed), after_a_step(F.cross_entropy))


def test_a_loss_that_is_no_mean_of_items_is_still_weighted_by_its_labels():
    def loss_fn(out, y):
        return F.cross_entropy(out, y, ignore_index=0).sqrt()

    batches, model = pieces(EVEN, Y.clamp(min=0)), new_model()
    first, second = (loss_fn(model(x), y).item() for x, y in batches)
    batches.insert(1, pieces(UNEVEN, Y.clamp(min=0))[2])
    expect_close(trainer_of(loss_fn).train_epoch(batches, 3), (5 * first + 2 * second) / 7)
    expect_close(trainer_of(loss_fn).evaluate(batches)[0], (5 * first + 2 * second) / 7)


@cases({name: PADDED[name] for name in ("function", "lambda", "partial")})
def test_the_lessons_functions_without_a_trainer(loss_fn, labels):
    wanted = trainer_of(nn.CrossEntropyLoss()).evaluate([(X, Y)])
    expect_close(evaluate_model(new_model(), loss_fn, pieces(EVEN, labels)), wanted)
    expect_close(accumulate_gradients(new_model(), loss_fn, pieces(EVEN, labels)), wanted[0])


def test_evaluate_model_refuses_an_ignored_label_that_it_could_not_foresee():
    loss_fn, labels = PADDED["another index"]
    with pytest.raises(ValueError, match="ignores the label 0"):
        evaluate_model(new_model(), loss_fn, pieces(EVEN, labels))


def ranks_gradient(loss_of, shares, model=None, **options):
    """`shares` has a list of batches for each rank, of which all but the last go under no_sync."""
    models = [copy.deepcopy(model or new_model()) for _ in shares]

    def job(comm):
        wrapped = DistributedDataParallel(models[comm.rank], comm, **options)
        for left, (x, y) in reversed(list(enumerate(reversed(shares[comm.rank])))):
            with wrapped.no_sync() if left else nullcontext(), np.errstate(invalid="ignore"):
                loss_of(wrapped, x, y).backward()
        return flat(each.grad for each in wrapped.parameters())

    first, *others = fake_ranks(len(shares), job)
    expect(first, others[-1])
    return first


def one_gradient(loss_of, batches, model=None):
    model = copy.deepcopy(model or new_model())
    for x, y in batches:
        loss_of(model, x, y).backward()
    return flat(each.grad for each in model.parameters())


@cases(EVERY)
def test_ranks_get_the_gradient_of_one_process(loss_fn, labels):
    def loss_of(model, x, y):
        return loss_fn(model(x), y) + 0.1 * sum(p.square().sum() for p in model.parameters())

    for sizes in (EVEN, (*UNEVEN, 0)):
        found = ranks_gradient(loss_of, [[batch] for batch in pieces(sizes, labels)])
        expect_close(found, one_gradient(loss_of, [(X, labels)]))


@cases({name: EVERY[name] for name in ("function", "masked", "summed class", "two means")})
def test_and_so_they_do_under_no_sync(loss_fn, labels):
    def loss_of(model, x, y):
        return loss_fn(model(x), y)

    a, b, c, d = pieces(UNEVEN)
    wanted = one_gradient(loss_of, pieces(EVEN))
    expect_close(ranks_gradient(loss_of, [[a, c], [b, d]]), wanted)
    expect_close(ranks_gradient(loss_of, [[a], [b, pieces(EVEN)[1]]]), wanted)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_model_may_compute_its_own_loss(reduction):
    class WithLoss(nn.Linear):
        def forward(self, x, y):
            logits = super().forward(x)
            return logits, F.cross_entropy(logits, y, reduction=reduction)

    def loss_of(model, x, y):
        return model(x, y)[1].mean()

    model = WithLoss(4, 5)
    found = ranks_gradient(loss_of, [[batch] for batch in pieces(UNEVEN)], model)
    expect_close(found, one_gradient(loss_of, [(X, Y)], model))


@cases(EVERY)
def test_a_distributed_trainer_takes_the_step_of_one_process(loss_fn, labels):
    a, b, c, d = pieces(UNEVEN, labels)
    models = [new_model() for _ in range(3)]

    def job(comm):
        trainer = trainer_of(loss_fn, DistributedTrainer, models[comm.rank], comm=comm)
        return trainer.train_epoch([[a, d], [c], [b]][comm.rank], accumulation_steps=2)

    losses = fake_ranks(3, job)
    expect_close(flat(models[1].parameters()), one_large_step(loss_fn, labels))
    expect_close(losses, [trainer_of(loss_fn).train_epoch([(X, labels)])] * 3)


@pytest.mark.parametrize(
    "loss_fn",
    [
        lambda out, y: F.cross_entropy(out, y).sqrt(),
        lambda out, y: out.max(),
        lambda out, y: out.T.mean(1).square().sum(),
        lambda out, y: sum(row.square().mean() for row in out),
        lambda out, y: (out - out.mean(0)).square().mean(),
        lambda out, y: (out @ out.T).logsumexp(1).mean(),
        lambda out, y: out.square().sum() / 12,  # twice a rank's batch, or both ranks' batches?
        lambda out, y: (out.square() / 6).sum(),
        lambda out, y: out.square().sum(1).mean() * 6,
        lambda out, y: out.mean() * y[0].item(),
    ],
)
def test_a_loss_that_does_not_tell_is_refused(loss_fn):
    models = [new_model() for _ in range(2)]

    def by_trainer(comm):
        trainer = trainer_of(loss_fn, DistributedTrainer, models[comm.rank], comm=comm)
        trainer.train_epoch([pieces(EVEN)[comm.rank]])

    with pytest.raises(ValueError, match="cannot tell.*reduction="):
        ranks_gradient(lambda model, x, y: loss_fn(model(x), y), [[each] for each in pieces(EVEN)])
    with pytest.raises(ValueError, match="cannot tell.*reduction="):
        fake_ranks(2, by_trainer)


@pytest.mark.parametrize(
    "sizes, divisor, reduction",
    [
        (EVEN, lambda x: 12, "sum"),
        (EVEN, lambda x: 2 * len(x), "mean"),
        (UNEVEN, lambda x: 12, None),
        (UNEVEN, lambda x: 2 * len(x), None),
    ],
)
def test_the_user_or_uneven_batches_can_tell(sizes, divisor, reduction):
    def loss_of(model, x, y):
        return model(x).square().sum() / divisor(x)

    found = ranks_gradient(loss_of, [[each] for each in pieces(sizes)], reduction=reduction)
    expect_close(found, one_gradient(loss_of, [(X, Y)]))


def test_distillation_learns_nothing_from_padding():
    out = new_model()(X)
    expect_close(distilled(out, Y), distilled(out[Y >= 0], Y[Y >= 0]))
    other = KnowledgeDistillation(None, None, ignore_index=0)
    expect_close(other.distillation_loss(out, out.detach() ** 2, Y.clamp(min=0)), distilled(out, Y))


def test_benchmarks_monitors_and_the_pipeline_leave_padding_out(tmp_path):
    model = new_model()
    right = trainer_of(nn.CrossEntropyLoss()).evaluate([(X, Y)])[1]
    (result,) = Benchmark([model], {"padded": pieces(UNEVEN)}).run_accuracy_benchmark().values()
    monitor = ModelMonitor()
    monitor.record(model(X).argmax(1), Y)
    pipeline = MLOpsPipeline(model, (X.numpy(), Y.numpy()), None, ModelRegistry(tmp_path))
    pipeline.serve(X.numpy(), Y.numpy())
    found = result.median, monitor.accuracy, pipeline.baseline_accuracy, pipeline.monitor.accuracy
    expect_close(found, [right] * 4)
    assert monitor.summary()["labelled"] == len(pipeline.labelled) == 7
