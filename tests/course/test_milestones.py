import gzip
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

from tinytorch._support.datasets import split_digits
from tinytorch.core import optimizers
from tito.handout import SOLUTION, handout
from tito.notebook import notebook_text

NAMES = ["perceptron", "xor", "digits"]


@pytest.fixture
def milestone(course, monkeypatch):
    monkeypatch.syspath_prepend(course.root / course.settings.milestones_path)
    return import_module


@pytest.mark.parametrize("name", NAMES)
def test_the_reference_meets_the_target_on_twenty_seeds(milestone, name):
    assert [seed for seed in range(20) if not milestone(name).run(seed)[0]] == []


@pytest.mark.parametrize("name, seeds", [("perceptron", 20), ("xor", 20), ("digits", 1)])
def test_no_seed_is_lucky_enough_without_learning(milestone, monkeypatch, name, seeds):
    monkeypatch.setattr(optimizers, "descend", lambda *arguments: None)
    assert [seed for seed in range(seeds) if milestone(name).run(seed)[0]] == []


def test_an_optimizer_that_does_nothing_exits_1(course, workspace, tito):
    lesson = course.lesson("optimizers")
    tito("skip", lesson.name, "--through")
    assert tito("milestone", "run", "xor").returncode == 0
    cells = [
        replace(cell, source=SOLUTION.sub(r"\1pass", cell.source))
        if cell.grade_id == "descend"
        else cell
        for cell in handout(course, lesson)
    ]
    tito("start", lesson.name, "--no-open")
    workspace.notebook_path(lesson).write_text(notebook_text(cells, lesson.name), encoding="utf-8")
    tito("export", lesson.name)
    result = tito("milestone", "run", "xor")
    assert result.returncode == 1 and "Target missed" in result.stdout
    assert "not passing its tests yet: 06_optimizers" in result.stdout


def test_digits_runs_on_a_folder_of_idx_files(workspace, tito, tmp_path):
    tito("skip", "08", "--through")
    folder = tmp_path / "my digits"
    folder.mkdir()
    refused = tito("milestone", "run", "digits", "--data", folder)
    assert refused.returncode == 2 and "train-images-idx3-ubyte.gz" in refused.stderr
    for part, (images, labels) in zip(["train", "T10K"], split_digits()):
        for kind, array in {"images.idx3": images * 16, "labels-idx1": labels}.items():
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            data = header + array.astype(np.uint8).tobytes()
            (folder / f"{part}-{kind}-ubyte.gz").write_bytes(gzip.compress(data))
    result = tito("milestone", "run", "digits", "--data", folder)
    assert result.returncode == 0 and "359 held-out images" in result.stdout
    assert (workspace.root / "plots" / "digits.png").read_bytes().startswith(b"\x89PNG")
