import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.datasets import load_digits
from tinytorch._support.measure.tasks import fitted, mlp
from tinytorch.core.mlops import (
    DriftDetector,
    MLOpsPipeline,
    ModelMonitor,
    ModelRegistry,
    RetrainingTrigger,
)

IMAGES, LABELS = load_digits()


def shifted(images, axis=2, step=1):
    moved = np.roll(images, step, axis)
    moved.swapaxes(0, axis)[0 if step > 0 else -1] = 0
    return moved


def test_few_false_alarms_and_nearly_every_shift_of_one_pixel():
    rng, alarms = np.random.default_rng(0), []
    for trial in range(100):
        old, new = IMAGES[rng.permutation(len(IMAGES))[:600].reshape(2, 300)]
        detector = DriftDetector()
        detector.set_baseline(old)
        moved = shifted(new, axis=1 + trial % 2, step=1 if trial % 4 < 2 else -1)
        alarms.append([detector.detect_drift(x)["drift_detected"] for x in (new, moved)])
    false_alarms, detected = np.mean(alarms, axis=0)
    assert false_alarms <= 0.05 and detected >= 0.95


@pytest.mark.parametrize(
    "data, cause",
    [
        (IMAGES[:5, :7], r"\(7, 8\).*\(8, 8\)"),
        (IMAGES[:0], "some samples"),
        (IMAGES[:3] * [[[1]], [[np.nan]], [[1]]], "sample 1"),
    ],
)
def test_bad_features_are_refused_and_the_baseline_is_kept(data, cause):
    detector = DriftDetector()
    detector.set_baseline(torch.from_numpy(IMAGES[:50]))
    with pytest.raises(ValueError, match=cause):
        detector.detect_drift(data)
    assert detector.detect_drift(IMAGES[:50].astype(float))["drift_score"] == 0


def test_the_monitor_forgets_and_says_what_it_has_not_measured():
    monitor, trigger = ModelMonitor(window=4), RetrainingTrigger(0.2, min_samples=4)
    assert set(monitor.summary().values()) == {None, 0}
    monitor.record([0, 0, 0], [1, 1, 1], latency_ms=2)
    assert trigger.check(monitor, 0.9) == []
    monitor.record(torch.tensor([5, 6, 7]), [5, 6, 7])
    assert (monitor.accuracy, monitor.summary()["median_latency_ms"]) == (0.75, 2)
    assert [len(trigger.check(monitor, baseline)) for baseline in (0.9, 1)] == [0, 1]
    with pytest.raises(ValueError, match="as many"):
        monitor.record([[0.1, 0.9]], [1])


@pytest.fixture
def registry(tmp_path):
    return ModelRegistry(
        shutil.copytree(Path(__file__).parents[2] / "samples" / "registry-1", tmp_path / "r")
    )


def test_a_registry_of_the_first_format_opens_whole(registry):
    assert [(v["version"], v["metrics"], v["note"]) for v in registry.versions()] == [
        (n, {"accuracy": n / 4}, f"try {n}") for n in (1, 2, 3)
    ]
    assert registry.load(nn.Linear(1, 1)).weight.item() == 3
    assert (registry.rollback(), registry.load(nn.Linear(1, 1)).weight.item()) == (1, 1)


@pytest.mark.parametrize(
    "text", ["", "{", "[]", '{"registry_format": 1}', '{"registry_format": 2}']
)
def test_a_damaged_index_is_named_and_nothing_is_written_over(registry, text):
    registry.index_path.write_text(text)
    before = {path: path.read_bytes() for path in registry.folder.glob("[!.]*")}
    with pytest.raises(ValueError, match="registry.json"):
        registry.register(nn.Linear(1, 1))
    assert {path: path.read_bytes() for path in registry.folder.glob("[!.]*")} == before
    registry.index_path.unlink()
    assert registry.register(nn.Linear(1, 1)) == 4


def test_damaged_weights_are_never_loaded_or_promoted(registry):
    path = registry.weights_path(2)
    path.write_bytes(path.read_bytes()[:-1] + b"\x7f")
    for attempt in (lambda: registry.promote(2), lambda: registry.load(nn.Linear(1, 1), 2)):
        with pytest.raises(ValueError, match="version-2.*damaged"):
            attempt()
    assert registry.production == 3


@pytest.mark.parametrize("writes", [0, 1])
def test_a_crash_at_either_write_leaves_the_registry_as_it_was(registry, monkeypatch, writes):
    replace, allowed = os.replace, iter(range(writes))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(os, "replace", lambda *paths: (next(allowed), replace(*paths)))
        registry.register(nn.Linear(1, 1))
    assert len(registry.versions()) == 3 and registry.register(nn.Linear(1, 1)) == 4 + writes


def test_writers_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        numbers = list(
            pool.map(lambda _: ModelRegistry(tmp_path).register(nn.Linear(1, 1)), range(8))
        )
    assert (
        sorted(numbers)
        == [v["version"] for v in ModelRegistry(tmp_path).versions()]
        == list(range(1, 9))
    )


@pytest.mark.parametrize("learns", [True, False])
def test_only_a_better_model_is_promoted(tmp_path, learns):
    torch.manual_seed(0)
    order = np.random.default_rng(0).permutation(len(IMAGES))
    x, y = IMAGES[order], LABELS[order]
    model, registry = fitted(mlp(64, 32, 10), (x[:500], y[:500]), 15), ModelRegistry(tmp_path)

    def retrain(model, inputs, labels):
        return fitted(model, (inputs, labels), 15) if learns else model

    pipeline = MLOpsPipeline(model, (x[500:800], y[500:800]), retrain, registry, window=200)
    for start in range(800, 1500, 50):
        images = x[start : start + 50]
        pipeline.serve(images if start < 1200 else shifted(images), y[start : start + 50])
    kinds = [(event["kind"], event["served"] > 400) for event in pipeline.events]
    assert kinds == [("alarm", True), ("promoted" if learns else "rejected", True)]
    assert (registry.production, len(registry.versions())) == (1 + learns, 2)
    if learns:
        pipeline.rollback()
    assert torch.equal(pipeline.model[1].weight, model[1].weight)


def test_large_numbers_keep_their_digits():
    times, detector = 1.7e9 + np.arange(100) / 10, DriftDetector()
    detector.set_baseline(times)
    assert detector.detect_drift(times + 30)["drift_score"] == 1


def test_chances_are_not_classes_and_nan_is_not_a_model(registry):
    with pytest.raises(ValueError, match="whole class numbers"):
        ModelMonitor().record([0.9, 0.1], [1, 0])
    diverged = nn.Linear(1, 1)
    diverged.bias.data[0] = np.nan
    with pytest.raises(ValueError, match="bias holds NaN"):
        registry.register(diverged)
