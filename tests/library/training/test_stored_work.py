"""Nothing that was stored is lost, goes stale, or is damaged unnoticed."""

import copy
import json
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import tinytorch as torch
from tests.library.training import resumable
from tinytorch import nn, optim
from tinytorch._support.checks import expect
from tinytorch._support.datasets import load_text
from tinytorch._support.distributed.fake_communicator import fake_ranks
from tinytorch.applications.tinygpt import CompleteTinyGPTPipeline
from tinytorch.competition import submit
from tinytorch.core.mlops import ModelRegistry
from tinytorch.core.training import CosineSchedule, Trainer
from tinytorch.distributed.parallel import DistributedDataParallel, DistributedTrainer
from tinytorch.optimization.compression import magnitude_prune, measure_sparsity
from tinytorch.optimization.quantization import load_quantized, quantize_model, save_quantized
from tinytorch.utils.data import DataLoader, TensorDataset

SAMPLES = Path(__file__).parents[2] / "samples"
X, Y = np.sin(np.arange(120, dtype=np.float32) ** 2).reshape(12, 10), np.arange(12) % 5


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


def mlp(seed=0, hidden=20):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(10, hidden), nn.Tanh(), nn.Linear(hidden, 5))
    model[2].weight.data[:] *= 1.4  # or pruning would take all of it
    return model


def trainer_of(model=None, kind=optim.Adam, loss_fn=None, schedule=None, clip=None, **settings):
    model = mlp() if model is None else model
    optimizer = kind(model.parameters(), **{"lr": 0.01} | settings)
    return Trainer(model, optimizer, loss_fn or nn.CrossEntropyLoss(), schedule, clip)


def loader_of(count=12, batch_size=4, seed=0):
    return DataLoader(TensorDataset(X[:count], Y[:count]), batch_size, True, seed=seed)


def weights(model):
    return np.concatenate([each.numpy().ravel() for each in model.parameters()])


def pipeline_of(**options):
    pipeline = CompleteTinyGPTPipeline(257, 8, 1, 2, 8, **options)
    return pipeline, pipeline.prepare_training_data(load_text()[:300], 16)


# Checkpoints of other runs


@pytest.mark.parametrize("schedule", [None, CosineSchedule(0.1, 0, 4)])
@pytest.mark.parametrize("stop", [2, 6])
def test_a_new_trainer_resumes_and_says_so(path, capsys, stop, schedule):
    straight, resumed = trainer_of(schedule=schedule), trainer_of(mlp(1), schedule=schedule)
    straight.fit(loader_of(), 4)
    trainer_of(schedule=schedule).fit(loader_of(), 4, max_steps=stop, checkpoint=path)
    assert capsys.readouterr().out == ""
    assert resumed.fit(loader_of(), 4, checkpoint=path) == straight.history
    assert f"Resuming from {path}" in capsys.readouterr().out
    expect(weights(resumed.model), weights(straight.model))
    before = path.read_bytes()
    with pytest.warns(UserWarning, match="4 epochs and 12 steps are done already"):
        trainer_of(schedule=schedule).fit(loader_of(), 1, checkpoint=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "trainer, loader, cause",
    [
        (lambda: trainer_of(mlp(hidden=7)), {}, r"shape of 0.weight is \(20, 10\)"),
        (lambda: trainer_of(kind=optim.AdamW), {}, "optimizer is Adam, and not AdamW"),
        (lambda: trainer_of(lr=0.1), {}, "lr is 0.01, and not 0.1"),
        (lambda: trainer_of(betas=(0.5, 0.9)), {}, "betas"),
        (lambda: trainer_of(schedule=CosineSchedule(1, 0, 9)), {}, "max_lr"),
        (trainer_of, {"batch_size": 6}, "number of batches is 3, and not 2"),
        (trainer_of, {"batch_size": 5}, "batch size is 4, and not 5"),
        (trainer_of, {"count": 11}, "number of samples is 12, and not 11"),
        (trainer_of, {"seed": 1}, "seed is 0, and not 1"),
    ],
)
def test_the_checkpoint_of_another_run_is_refused(path, trainer, loader, cause):
    trainer_of().fit(loader_of(), 2, checkpoint=path)
    before, other = path.read_bytes(), trainer()
    with pytest.raises(ValueError, match=f"another run.*{cause}"):
        other.fit(loader_of(**loader), 3, checkpoint=path)
    assert path.read_bytes() == before and other.step == 0


def test_a_trainer_that_is_under_way_takes_only_its_own_past(path, tmp_path):
    early, first, other = tmp_path / "early", trainer_of(), trainer_of(mlp(1))
    first.fit(loader_of(), 1, checkpoint=early)
    first.fit(loader_of(), 3, checkpoint=path)
    other.fit(loader_of(), 4)
    behind, before = trainer_of(), path.read_bytes()
    behind.load_checkpoint(early)
    for trainer in (other, behind):
        with pytest.raises(ValueError, match="another run"):
            trainer.fit(loader_of(), 5, checkpoint=path)
    assert path.read_bytes() == before
    behind.load_checkpoint(path)
    behind.fit(loader_of(batch_size=6), 4, checkpoint=early)
    assert torch.load(early)["position"]["epoch"] == 4


def test_two_runs_at_once_do_not_share_a_file(path):
    first, second = trainer_of(), trainer_of(mlp(1))
    second.resume(path, loader_of())
    first.fit(loader_of(), 2, checkpoint=path)
    with pytest.raises(ValueError, match="another run"):
        second.fit(loader_of(), 1, checkpoint=path)
    assert torch.load(path)["position"]["epoch"] == 2


@pytest.mark.parametrize(
    "write", [lambda path: torch.save(mlp().state_dict(), path), lambda path: path.write_text("a")]
)
def test_a_file_that_is_no_checkpoint_is_kept(path, write):
    write(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="not written over"):
        trainer_of().fit(loader_of(), 1, checkpoint=path)
    assert path.read_bytes() == before
    path.write_bytes(b"")  # as a temporary file starts
    trainer_of().fit(loader_of(), 1, checkpoint=path)


def test_saving_by_hand_keeps_another_runs_checkpoint(path, capsys):
    trainer_of().fit(loader_of(), 2, checkpoint=path)
    before, other = path.read_bytes(), trainer_of(mlp(1))
    for _ in range(2):
        other.train_epoch(loader_of())
        other.save_checkpoint(path)
    assert "run-earlier-1.safetensors" in capsys.readouterr().out
    others = path.read_bytes()
    pipeline_of()[0].save(path)
    assert [each.read_bytes() for each in sorted(path.parent.glob("*-*"))] == [before, others]


@pytest.mark.parametrize("name", ["checkpoint-1", "checkpoint-between-epochs-1"])
def test_a_checkpoint_of_the_first_release_resumes_by_itself(path, name):
    shutil.copy(SAMPLES / f"{name}.safetensors", path)
    by_hand, loader = resumable.new_trainer(5), resumable.new_loader()
    by_hand.load_checkpoint(path)
    by_hand.fit(loader, 3)
    wrong = resumable.new_loader(batch_size=1)
    wrong.seed = loader.seed
    with pytest.raises(ValueError, match="number of (batches|steps) is 4, and not 11"):
        resumable.new_trainer(6).fit(wrong, 3, checkpoint=path)
    assert resumable.new_trainer(6).fit(loader, 3, checkpoint=path) == by_hand.history


def test_the_pipeline_refuses_another_rate_and_never_goes_back(path):
    pipeline, loader = pipeline_of()
    pipeline.train(loader, 1, checkpoint=path)
    losses = pipeline.train(loader, 3)
    assert pipeline.train(loader, 2, checkpoint=path) == losses
    with pytest.raises(ValueError, match="lr is 0.003, and not 0.1"):
        pipeline_of(learning_rate=0.1)[0].train(loader, 2, checkpoint=path)


def test_ranks_resume_or_refuse_together(path, capsys):
    def run(epochs, lr, where=lambda rank: path):
        models = [mlp(seed) for seed in range(2)]

        def job(comm):
            model, batches = models[comm.rank], [(X[comm.rank :: 2], Y[comm.rank :: 2])]
            optimizer = optim.SGD(model.parameters(), lr)
            trainer = DistributedTrainer(model, optimizer, nn.CrossEntropyLoss(), comm=comm)
            try:
                return trainer.fit(batches, epochs, checkpoint=where(comm.rank))["train_loss"]
            except ValueError as error:
                return str(error)

        return fake_ranks(2, job)

    first, again = run(2, 0.1), run(3, 0.1)
    assert again[0] == again[1] and again[0][:2] == first[0] and again[0][2] < first[0][1]
    assert capsys.readouterr().out.count("Resuming") == 1
    assert all("another run" in answer for answer in run(4, 0.5))
    unshared = run(4, 0.1, lambda rank: path.with_name("absent") if rank else path)
    assert all("different steps" in answer for answer in unshared)


# Weights that are not finite


def spoiled_at(step, spoil):
    calls = iter(range(1, 99))

    def loss_fn(out, y):
        loss = nn.functional.cross_entropy(out, y)
        return loss + spoil(out) if next(calls) == step else loss

    return loss_fn


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("clip", [None, 1.0])
@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda out: (out * 0).sqrt().mean(), "gradient of 0.weight"),
        (lambda out: (out - out.detach()).sqrt().mean(), "gradient of 0.weight"),
        (lambda out: float("inf"), "loss is inf"),
    ],
)
def test_training_stops_before_a_bad_update(path, spoil, cause, clip):
    def new_trainer():
        model = mlp().append(nn.BatchNorm1d(5))
        return trainer_of(model, loss_fn=spoiled_at(6, spoil), clip=clip)

    trainer, good = new_trainer(), new_trainer()
    good.fit(loader_of(), 2, max_steps=5)
    with pytest.raises(FloatingPointError, match=f"{cause}.* step 6"):
        trainer.fit(loader_of(), 2, checkpoint=path)
    for name, tensor in good.model.state_dict().items():
        expect(trainer.model.state_dict()[name], tensor)
    assert torch.load(path)["position"]["step"] == 3


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_one_ranks_bad_gradient_stops_them_all():
    models = [mlp() for _ in range(2)]

    def job(comm):
        model = models[comm.rank]
        loss_fn = lambda out, y: (out * (1 - comm.rank)).abs().sqrt().mean()  # noqa: E731
        trainer = DistributedTrainer(model, optim.SGD(model.parameters()), loss_fn, comm=comm)
        with pytest.raises(FloatingPointError, match="gradient"):
            trainer.train_epoch([(X, Y)])

    fake_ranks(2, job)
    expect(weights(models[0]), weights(mlp()))


@pytest.mark.filterwarnings("ignore:overflow")
def test_an_update_that_overflows_is_not_saved(path):
    trainer = trainer_of(kind=optim.SGD, loss_fn=lambda out, y: 1e5 * out.mean())
    trainer.fit([(X, Y)], 1, checkpoint=path)
    before, trainer.optimizer.param_groups[0]["lr"] = path.read_bytes(), 1e38
    with pytest.raises(FloatingPointError, match="nothing was saved"):
        trainer.fit([(X, Y)], 2, checkpoint=path)
    assert path.read_bytes() == before


def test_a_buffer_may_be_infinite_on_purpose(path):
    model = mlp()
    model.register_buffer("hidden", torch.full((2,), -np.inf))
    assert len(trainer_of(model).fit(loader_of(), 1, checkpoint=path)["train_loss"]) == 1


def test_the_pipeline_saves_no_nan(path):
    pipeline, loader = pipeline_of()
    pipeline.train(loader, 1)
    pipeline.model.head.weight.data[0, 0] = np.nan
    with pytest.raises(FloatingPointError, match="before the update"):
        pipeline.trainer.train_step(*next(iter(loader)))
    with pytest.raises(FloatingPointError, match="nothing was saved"):
        pipeline.save(path)
    assert not path.exists() and np.isnan(weights(pipeline.model)).sum() == 1


# Checksums


def saved(path):
    torch.save(mlp().state_dict(), path)
    return path, lambda: torch.load(path)


def checkpointed(path):
    trainer_of().save_checkpoint(path)
    return path, lambda: trainer_of().fit(loader_of(), 1, checkpoint=path)


def quantized(path):
    save_quantized(quantize_model(mlp(hidden=99)), path)
    return path, lambda: load_quantized(mlp(hidden=99), path)


def bundled(path):
    pipeline_of()[0].save(path)
    return path, lambda: CompleteTinyGPTPipeline.load(path)


def registered(path):
    registry = ModelRegistry(path)
    return registry.weights_path(registry.register(mlp())), lambda: registry.load(mlp(), 1)


def entered(path):
    entry = path.with_suffix(".json")
    content = json.loads((SAMPLES / "submission-1" / "entry.json").read_bytes())
    model = submit.competition.as_submitted(magnitude_prune(submit.load_baseline_model("mlp"), 0.1))
    submit.competition.write_submission(content, model, entry)
    return path, lambda: submit.competition.read_submission(entry)


@pytest.mark.parametrize("store", [saved, checkpointed, quantized, bundled, registered, entered])
def test_a_zeroed_end_is_noticed_and_the_file_can_still_be_opened(path, store):
    file, open_it = store(path)
    file.write_bytes(file.read_bytes()[:-1000] + bytes(1000))
    for attempt in (open_it, lambda: torch.load(file)):
        with pytest.raises(ValueError, match=r"damaged.*tinytorch.load\(.*verify=False\)"):
            attempt()
    torch.save(torch.load(file, verify=False), file)
    assert torch.load(file) and load_file(file)


def test_no_flipped_bit_changes_what_is_loaded_unnoticed(path):
    torch.save({"a": torch.ones(2, 1), "b": [torch.tensor(3), 0.25, "text"]}, path)
    whole, wanted = path.read_bytes(), repr(torch.load(path))
    unmarked = range(whole.index(b"tinytorch"), whole.index(b"tinytorch") + len("tinytorch"))
    for place in sorted(set(range(len(whole))) - set(unmarked)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            assert repr(torch.load(path)) == wanted
        except ValueError as error:
            assert "damaged" in str(error)


def test_bfloat16_loads_as_it_is_and_other_dtypes_are_named(path):
    save_file({"w": np.array([1.5, -(2.0**100)], ml_dtypes.bfloat16), "n": np.arange(2)}, path)
    loaded = torch.load(path)
    assert (loaded["w"].dtype, loaded["n"].dtype) == (torch.bfloat16, torch.int64)
    torch.save(loaded, path)
    assert torch.load(path)["w"].dtype == torch.bfloat16
    expect(torch.load(path)["w"], [1.5, -(2.0**100)])
    save_file({"ids": np.ones(2, np.uint32)}, path)
    with pytest.raises(ValueError, match="ids has the dtype U32, which a tensor cannot hold"):
        torch.load(path)


# Masks


def sparsity_after_training(model):
    trainer_of(model).train_epoch(loader_of())
    return measure_sparsity(model)


def through_a_checkpoint(source, target, path):
    trainer_of(source).save_checkpoint(path)
    trainer_of(target).load_checkpoint(path)


def through_a_file(source, target, path):
    torch.save(source.state_dict(), path)
    save_file(load_file(path), path)  # as another program would pass it on
    target.load_state_dict(torch.load(path))


def through_a_registry(source, target, path):
    ModelRegistry(path).load(target, ModelRegistry(path).register(source))


def through_a_broadcast(source, target, path):
    fake_ranks(2, lambda comm: DistributedDataParallel([source, target][comm.rank], comm))


@pytest.mark.parametrize(
    "move", [through_a_checkpoint, through_a_file, through_a_registry, through_a_broadcast]
)
@pytest.mark.parametrize("theirs, ours", [(0.8, 0), (0.8, 0.8), (0.5, 1), (0, 0.8)])
def test_masks_go_with_their_weights(path, move, theirs, ours):
    source, target = magnitude_prune(mlp(0), theirs), magnitude_prune(mlp(1), ours)
    move(source, target, path)
    assert sparsity_after_training(source) == sparsity_after_training(target) == theirs
    expect(weights(target), weights(source))


def test_only_a_pruned_weight_adds_a_key():
    keys = ["0.weight", "0.bias", "2.weight", "2.bias"]
    assert list(mlp().state_dict()) == list(magnitude_prune(mlp(), 0).state_dict()) == keys
    state = magnitude_prune(mlp(), 0.5).state_dict()
    assert state.keys() - keys == {"0.weight.mask", "2.weight.mask"}
    model = mlp(1)
    with pytest.raises(ValueError, match=r"2.weight.mask has shape \(3,\)"):
        model.load_state_dict(state | {"2.weight.mask": torch.ones(3)})
    expect(weights(model), weights(mlp(1)))


def test_a_partial_load_replaces_only_its_own_masks():
    model = magnitude_prune(mlp(), 0.5)
    model.load_state_dict({"2.weight": mlp(1)[2].weight}, strict=False)
    assert model[2].weight.mask is None and model[0].weight.mask is not None


def test_pruned_weights_that_were_saved_with_no_masks_keep_the_ones_that_made_them():
    model = magnitude_prune(mlp(), 0.8)
    model.load_state_dict({name: p.clone() for name, p in model.named_parameters()})
    assert sparsity_after_training(model) == 0.8


@pytest.mark.parametrize(
    "start_again",
    [
        nn.init.xavier_uniform_,
        nn.init.zeros_,
        lambda weight: nn.init.normal_(weight.data),
        lambda weight: weight.detach().copy_(torch.randn(weight.shape)),
        lambda weight: setattr(weight, "data", torch.randn(weight.shape).data),
    ],
)
def test_new_values_end_a_mask(start_again):
    pruned = magnitude_prune(mlp(), 0.8)
    model = copy.deepcopy(pruned)
    start_again(model[0].weight)
    assert "0.weight.mask" not in model.state_dict()
    trainer_of(model).train_epoch(loader_of())
    assert model[0].weight.numpy()[~pruned[0].weight.mask].any() and model[0].weight.mask is None
    assert not model[2].weight.numpy()[~pruned[2].weight.mask].any()
    assert sparsity_after_training(pruned) == 0.8


def test_pruning_new_values_forgets_the_old_mask():
    model = magnitude_prune(mlp(), 0.8)
    for layer in (model[0], model[2]):
        nn.init.normal_(layer.weight)
    assert sparsity_after_training(magnitude_prune(model, 0.5)) == 0.5


def test_a_mask_that_is_set_by_hand_is_applied():
    model = mlp()
    model[0].weight.mask = np.arange(10) < 4
    assert sparsity_after_training(model) == 120 / 300


def test_a_tinygpt_file_keeps_its_masks(path):
    pipeline, _ = pipeline_of()
    magnitude_prune(pipeline.model, 0.5)
    pipeline.save(path)
    again = CompleteTinyGPTPipeline.load(path)
    again.train(again.prepare_training_data(load_text()[:300]), 1)
    assert measure_sparsity(again.model) == 0.5


def test_a_quantized_file_keeps_the_masks_of_what_stays_float(path):
    class StaysFloat(nn.Linear):
        pass

    source, target = (
        magnitude_prune(mlp(seed).append(StaysFloat(5, 50)), 0.5) for seed in range(2)
    )
    save_quantized(quantize_model(source), path)
    expect(load_quantized(target, path)[3].weight.mask, source[3].weight.mask)


def test_a_stored_checkpoint_with_masks_and_checksums_opens_whole(path):
    shutil.copy(SAMPLES / "checkpoint-pruned-1.safetensors", path)
    trainer = trainer_of(mlp(1))
    trainer.fit(loader_of(), 2, checkpoint=path)
    assert (trainer.step, measure_sparsity(trainer.model)) == (6, 0.8)
    damaged = (SAMPLES / "checkpoint-pruned-1.safetensors").read_bytes()[:-100] + bytes(100)
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match="damaged"):
        torch.load(path)
