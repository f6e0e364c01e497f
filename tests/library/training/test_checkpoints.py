import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import tinytorch as torch
from tests.library.training import resumable
from tests.library.training.resumable import new_loader, new_trainer
from tinytorch._support.checks import expect, expect_close
from tinytorch.core.training import Trainer

SAMPLES = Path(__file__).parents[2] / "samples"


def trained(steps, seed=0, **options):
    trainer = new_trainer(seed)
    trainer.fit(new_loader(), epochs=3, max_steps=steps, **options)
    return trainer


def everything_in(trainer, tmp_path):
    (tmp_path / "everything").unlink(missing_ok=True)
    trainer.save_checkpoint(tmp_path / "everything")
    return (tmp_path / "everything").read_bytes()


def test_three_steps_then_two_in_a_new_process_equal_five(tmp_path):
    trained(3).save_checkpoint(tmp_path / "run")
    subprocess.run([sys.executable, resumable.__file__, tmp_path / "run", "5"], check=True)
    assert (tmp_path / "run").read_bytes() == everything_in(trained(5), tmp_path)


@pytest.mark.parametrize("accumulation_steps", [1, 3])
@pytest.mark.parametrize("stop", range(1, 6))
def test_stopping_at_any_step_changes_nothing(tmp_path, stop, accumulation_steps):
    options = {"accumulation_steps": accumulation_steps}
    expected = everything_in(trained(None, **options), tmp_path)
    trained(stop, **options).save_checkpoint(tmp_path / "run")
    resumed = new_trainer(seed=1)
    resumed.load_checkpoint(tmp_path / "run")
    loader = new_loader()  # which draws from the generator
    resumed.save_checkpoint(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "run").read_bytes()
    resumed.fit(loader, epochs=3, **options)
    assert everything_in(resumed, tmp_path) == expected


def edited(change):
    def damage(path):
        saved = torch.load(path)
        change(saved)
        torch.save(saved, path)

    return damage


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:40]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_bytes(pickle.dumps({"model": 1})), "not a safetensors file"),
        (lambda path: torch.save(new_trainer(0).model.state_dict(), path), "only weights"),
        (
            lambda path: new_trainer(0, hidden=6).save_checkpoint(path),
            r"1.weight.*\(6, 4\).*\(5, 4\)",
        ),
        (
            lambda path: new_trainer(0, kind=torch.optim.AdamW).save_checkpoint(path),
            "AdamW, not Adam",
        ),
        (edited(lambda saved: saved.update(checkpoint_format=2)), "newer tinytorch"),
        (edited(lambda saved: saved["model"].pop("4.bias")), "4.bias is missing"),
        (edited(lambda saved: saved["optimizer"]["param_groups"][0]["params"].pop()), "groups of"),
        (
            edited(lambda saved: saved["optimizer"]["state"][3].update(exp_avg=torch.ones(9))),
            "exp_avg",
        ),
        (edited(lambda saved: saved["rng"].pop("state")), "damaged"),
        (edited(lambda saved: saved.pop("history")), "damaged"),
    ],
)
def test_a_bad_checkpoint_is_explained_and_changes_nothing(tmp_path, damage, message):
    path = tmp_path / "run.safetensors"
    trained(3).save_checkpoint(path)
    damage(path)
    trainer = trained(2, seed=1)
    before = everything_in(trainer, tmp_path)
    with pytest.raises(ValueError, match=f"run.safetensors.*{message}"):
        trainer.load_checkpoint(path)
    assert everything_in(trainer, tmp_path) == before


def test_an_epoch_cannot_be_finished_with_another_batch_size():
    with pytest.raises(ValueError, match="after 3 of an epoch's 4 batches, but this loader has 6"):
        trained(3).fit(new_loader(batch_size=2), epochs=3)


def test_a_save_that_fails_keeps_the_old_file(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    torch.save([1], tmp_path / "run")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        torch.save([2], tmp_path / "run")
    assert torch.load(tmp_path / "run") == [1] and os.listdir(tmp_path) == ["run"]


def test_nested_values_of_any_layout_come_back_as_they_were(tmp_path):
    matrix = torch.arange(6).reshape(2, 3)
    plain = {"text": "Zoë", 1: (None, True, 2**100, float("inf")), "1": {"tensor": []}}
    tensors = {"a.b": matrix.T, "a": {"b": torch.tensor(0.5)}, "empty": torch.zeros(0, 2).bool()}
    torch.save([plain, tensors, np.ones(2)], tmp_path / "values")
    loaded_plain, loaded, array = torch.load(tmp_path / "values", map_location="cpu")
    assert loaded_plain == plain and isinstance(array, np.ndarray)
    for found, saved in [(loaded["a.b"], matrix.T), (loaded["a"]["b"], tensors["a"]["b"]),
                         (loaded["empty"], tensors["empty"])]:  # fmt: skip
        expect(found, saved)
        assert found.dtype == saved.dtype


def test_a_state_dict_is_an_ordinary_safetensors_file(tmp_path):
    state = new_trainer(0).model.state_dict()
    torch.save(state, tmp_path / "ours")
    save_file(load_file(tmp_path / "ours"), tmp_path / "theirs")
    loaded = torch.load(tmp_path / "theirs")
    assert loaded.keys() == state.keys() and all(torch.equal(loaded[k], state[k]) for k in state)


def test_what_cannot_be_stored_or_read_is_named(tmp_path):
    with pytest.raises(TypeError, match="Sequential at model.*state_dict"):
        torch.save({"model": new_trainer(0).model}, tmp_path / "file")
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="100 levels"):
        torch.save(endless, tmp_path / "file")
    with pytest.raises(FileNotFoundError):
        torch.load(tmp_path / "file")
    save_file({}, tmp_path / "file", {"tinytorch": json.dumps({"format": 3})})
    with pytest.raises(ValueError, match="format 3, and needs a newer"):
        torch.load(tmp_path / "file")


def test_a_checkpoint_of_format_1_opens_whole_and_trains_on():
    trainer = new_trainer(seed=5)
    trainer.load_checkpoint(SAMPLES / "checkpoint-1.safetensors")
    stored = load_file(SAMPLES / "checkpoint-1.safetensors")
    assert (trainer.epoch, trainer.step, trainer.position.batches) == (1, 6, 2)
    expect_close(trainer.history["learning_rates"], [0.1])
    for number, (name, parameter) in enumerate(trainer.model.named_parameters()):
        state = trainer.optimizer.state[parameter]
        expect(parameter, stored[f"model.{name}"])
        expect(state["exp_avg_sq"], stored[f"optimizer.state.{number}.exp_avg_sq"])
        assert state["step"] == 6
    trainer.fit(new_loader(), epochs=3)
    assert (trainer.epoch, trainer.step, len(trainer.history["train_loss"])) == (3, 12, 3)


def test_a_saved_file_of_format_1_opens_whole():
    saved = torch.load(SAMPLES / "saved-1.safetensors")
    expect(saved.pop("weights"), [[0, 1, 2], [3, 4, 5]])
    assert saved.pop("array").tolist() == [True, False]
    assert saved == {"notes": ["Zoë", None, 0.5], 7: (1, 2)}


@pytest.mark.parametrize("stop", [2, 4, 6])
def test_a_seed_set_after_the_loader_was_made_decides_a_run_that_resumes(tmp_path, stop):
    def run(earlier_seed, seed, **options):
        torch.manual_seed(earlier_seed)
        loader = new_loader()
        trainer = new_trainer(seed)
        trainer.fit(loader, epochs=3, **options)
        return everything_in(trainer, tmp_path)

    run(1, 0, max_steps=stop, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="another run.*seed"):
        run(1, 7, checkpoint=tmp_path / "run")
    assert run(2, 0, checkpoint=tmp_path / "run") == run(3, 0)


def test_an_optimizers_state_follows_its_parameters_into_another_order(tmp_path):
    def trainer_with(names):
        model = torch.nn.Sequential({name: torch.nn.Linear(2, 2) for name in names})
        return Trainer(model, torch.optim.Adam(model.parameters()), torch.nn.MSELoss())

    first, second = trainer_with("abc"), trainer_with("bca")
    first.train_epoch([(torch.randn(3, 2), torch.randn(3, 2))])
    first.save_checkpoint(tmp_path / "run")
    second.load_checkpoint(tmp_path / "run")
    for name, parameter in first.model.named_parameters():
        twin = dict(second.model.named_parameters())[name]
        expect(second.optimizer.state[twin]["exp_avg"], first.optimizer.state[parameter]["exp_avg"])


def test_parameters_and_requires_grad_are_kept(tmp_path):
    x = torch.tensor([1.0, 2])
    weight = torch.nn.Parameter(x)
    torch.save([weight, torch.nn.Parameter(x, False), weight * 1, x], tmp_path / "file")
    for path in (tmp_path / "file", SAMPLES / "saved-parameters-1.safetensors"):
        loaded = torch.load(path)
        assert [type(each) for each in loaded] == [torch.nn.Parameter] * 2 + [torch.Tensor] * 2
        assert [each.requires_grad for each in loaded] == [True, False, True, False]
        assert all(each.is_leaf and each.tolist() == [1, 2] for each in loaded)
    intact = (tmp_path / "file").read_bytes()
    for word in (b"learned", b"grad"):
        (tmp_path / "file").write_bytes(intact.replace(word, word.upper(), 1))
        with pytest.raises(ValueError, match="damaged"):
            torch.load(tmp_path / "file")
