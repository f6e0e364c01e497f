import csv
import json
import shutil
from pathlib import Path

import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.apps import competition
from tinytorch.competition import submit
from tinytorch.optimization.quantization import quantize_model

SAMPLE = Path(__file__).parents[2] / "samples" / "submission-1"


@pytest.fixture
def entry(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "entries") / "entry.json"


def edit(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content))


def test_a_submission_of_the_first_format_is_valid_however_an_editor_saves_it(entry):
    entry.write_bytes(entry.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    result = submit.validate_submission(entry)
    assert result["errors"] == [] and result["score"] == result["submission"]["score"] > 10


def test_the_installation_holds_and_the_recipe_remakes_a_baseline():
    assert all(submit.validate_installation().values())
    remade, shipped = competition.train_baseline("mlp"), submit.load_baseline_model("mlp")
    assert submit.validation_accuracy(remade) == pytest.approx(
        submit.validation_accuracy(shipped), abs=0.02
    )
    assert submit.generate_baseline()["mistakes"] == 4


@pytest.mark.slow
@pytest.mark.parametrize("event", ["size", "accuracy"])
def test_the_worked_example_really_optimises(tmp_path, event):
    submit.worked_example_optimization(tmp_path, event)
    result = submit.validate_submission(tmp_path / f"worked-example-{event}.json")
    assert result["valid"] and result["ratios"]["accuracy"] >= 0.98
    assert result["ratios"]["compression"] > (10 if event == "size" else 1)


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda c: c.update(score=c["score"] * 1.001), "score does not follow"),
        (lambda c: c["ratios"].update(speedup=99), "speedup does not follow"),
        (
            lambda c: c["measured"].update(accuracy=c["measured"]["accuracy"] + 1 / 359),
            "accuracy is",
        ),
        (lambda c: c["measured"].update(size_bytes=10), "size_bytes is"),
        (lambda c: c["baseline_measured"].update(mistakes=50), "mistakes is 4"),
        (lambda c: c["measured"].update(latency_ms=0), "not a time"),
        (lambda c: c.update(baseline="mlp"), "closed division"),
        (lambda c: c.update(submission_format=2), "newer"),
        (lambda c: c.update(name=7), "name is missing or of the wrong type"),
        (lambda c: c.update(event="style"), "the event is one of"),
        (lambda c: c.update(weights_sha256="0"), "not the file that was submitted"),
        (lambda c: c["layers"][0].update(kind="os.system"), "no kind of layer"),
        (lambda c: c["layers"][0].update(out_channels=10**9), "at most 10,000,000"),
        (lambda c: c["layers"][0].update(padding=[10**6, 1]), "at most 16"),
        (lambda c: c["layers"][0].update(colour="red"), "damaged"),
        (lambda c: c["layers"].extend([{"kind": "ReLU"}] * 200), "1 to 100 layers"),
        (lambda c: c["layers"].pop(), "does not fit"),
        (lambda c: c["layers"].append(None), "damaged"),
    ],
)
def test_an_edit_is_caught(entry, change, cause):
    edit(entry, change)
    result = submit.validate_submission(entry)
    assert not result["valid"] and cause in " ".join(result["errors"])


@pytest.mark.parametrize("suffix", [".json", ".safetensors"])
@pytest.mark.parametrize("damage", [lambda p: p.write_bytes(p.read_bytes()[:50]), Path.unlink])
def test_a_damaged_or_missing_file_is_named(entry, suffix, damage):
    damage(entry.with_suffix(suffix))
    assert f"entry{suffix}" in submit.validate_submission(entry)["errors"][0]


class Mine(nn.Linear):
    pass


@pytest.mark.parametrize(
    "model, division, cause",
    [
        (nn.Sequential(nn.Flatten(), Mine(64, 10)), "open", "Mine cannot be submitted"),
        (nn.Sequential(nn.Flatten(), nn.Linear(64, 10)), "closed", "division='open'"),
        (nn.Sequential(nn.Flatten(), nn.Linear(64, 9)), "open", "10 scores"),
        (nn.Sequential(nn.Flatten(), nn.Linear(64, 10)).double(), "open", "float32"),
    ],
)
def test_a_model_that_breaks_the_rules_writes_nothing(tmp_path, model, division, cause):
    with pytest.raises(ValueError, match=cause):
        submit.generate_submission(model, tmp_path / "entry.json", "me", "size", division)
    assert not list(tmp_path.iterdir())


def test_a_folder_is_ranked_with_ties_reasons_and_names_as_text(entry):
    torch.manual_seed(0)
    folder, name = entry.parent, "=cmd|<b>\x1b"
    shutil.copytree(SAMPLE, folder / "twin")
    submit.generate_submission(
        quantize_model(submit.load_baseline_model()), folder / "b.json", name, "size"
    )
    untrained = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(64, 10))
    submit.generate_submission(untrained, folder / "c.json", "guess", "size", "open")
    (folder / "d.JSON").write_text("not json")
    board = submit.leaderboard(folder)
    ranks = [(row["file"], row["rank"]) for row in board.rows]
    assert ranks == [
        ("entry.json", 1),
        ("twin/entry.json", 1),
        ("b.json", 3),
        ("c.json", None),
        ("d.JSON", None),
    ]
    assert "too inaccurate" in str(board) and "\x1b" not in str(board)
    assert "=cmd\\|\\<b\\>" in board.to_markdown()
    board.save_csv(folder / "board.csv")
    with (folder / "board.csv").open(newline="") as file:
        assert list(csv.DictReader(file))[2]["name"] == f"'{name}"


def test_another_spelling_of_the_baseline_is_still_closed(tmp_path):
    layers = list(submit.fold_batch_norms(submit.load_baseline_model()))
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            layer.padding = "same"
        elif isinstance(layer, nn.MaxPool2d):
            layer.kernel_size = (2, 2)
        elif isinstance(layer, nn.AdaptiveAvgPool2d):
            layer.output_size = (4, 4)
    submit.generate_submission(nn.Sequential(*layers), tmp_path / "entry.json", "me", "size")
    assert submit.validate_submission(tmp_path / "entry.json")["errors"] == []
