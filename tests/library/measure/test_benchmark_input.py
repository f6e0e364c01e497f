import json

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.measure import energy
from tinytorch.benchmarking.benchmark import Benchmark, BenchmarkResult, BenchmarkSuite, TinyMLPerf
from tinytorch.utils.data import DataLoader, TensorDataset

X, Y = np.eye(3)[[0, 1, 2, 2]], np.array([0, 1, 2, 0])
PAIRS = TensorDataset(X.astype("f4"), Y)


def identity():
    layer = nn.Linear(3, 3)
    layer.load_state_dict({"weight": torch.eye(3), "bias": torch.zeros(3)})
    return nn.Sequential(layer, nn.Dropout(0.9))


@pytest.mark.parametrize(
    "data",
    [
        (X, Y),
        [X, Y],
        (X.tolist(), Y.tolist()),
        [[(X[:1], Y[:1]), (X[1:], Y[1:])]],
        [(X, Y)],
        [(X.tolist(), Y.tolist())],
        PAIRS,
        {"mine": PAIRS},
    ]
    + [[DataLoader(PAIRS, 3)], [iter(DataLoader(PAIRS, 3))]],
)
def test_every_form_of_data_gives_the_same_accuracy_in_eval_mode(data):
    model = identity()
    results = Benchmark([model, model], data).run_accuracy_benchmark()
    assert {name: each.values for name, each in results.items()} == {
        "Sequential": [0.75],
        "Sequential 2": [0.75],
    }
    assert model.training


@pytest.mark.parametrize(
    "model, data, cause",
    [
        (nn.Linear(5, 3), (X, Y), "Linear cannot be evaluated.*does not fit"),
        (nn.Linear(3, 1), (X, Y), "two classes or more"),
        (nn.Linear(3, 2), (X, Y), "from 0 to 1"),
        (lambda x: x * np.nan, (X, Y), "NaN"),
        (lambda x: None, (X, Y), "NoneType"),
        (identity(), (X[:0], Y[:0]), "no data"),
        (identity(), None, "no data"),
        (identity(), "digits.csv", "not a str"),
        ({"mine": 3}, (X, Y), "cannot be called"),
        ([], (X, Y), "no models"),
    ],
)
def test_what_cannot_be_evaluated_is_an_error_and_never_a_figure(model, data, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        Benchmark(model, data).run_accuracy_benchmark()


def test_one_value_has_no_spread_and_none_is_refused():
    single = BenchmarkResult("latency", [2], unit="ms")
    assert (single.interval, single.std, str(single)) == (None, None, "latency: 2 ms")
    with pytest.raises(ValueError, match="at least one"):
        BenchmarkResult("latency", [])


def test_the_report_keeps_names_as_text_and_labels_an_estimate(tmp_path, monkeypatch):
    monkeypatch.setattr(energy, "POWERCAP", tmp_path / "absent")
    name = "a|b <script> $\\x{ [link](http://x)\n# $"
    suite = BenchmarkSuite(
        {name: identity(), "plain": lambda x: x}, (X, Y), tmp_path / "out", watts=7
    )
    report = suite.generate_report()
    assert "estimated as CPU time at 7 W" in report and "energy (mJ, estimated)" in report
    assert "a\\|b \\<script\\>" in report and "\n# $" not in report and "## Machine" in report
    assert suite.results["memory"]["plain"].metadata["weights_mb"] is None
    suite.plot_results()
    suite.plot_pareto_frontier("memory")
    saved = json.loads((tmp_path / "out" / "results.json").read_bytes())
    assert (
        saved["accuracy"][name]["values"] == [0.75] and len(list((tmp_path / "out").iterdir())) == 4
    )


def test_energy_is_read_from_the_packages_counters_where_there_are_some(tmp_path, monkeypatch):
    for zone, name in {"0": "package-0", "0:0": "core", "1": "psys"}.items():
        folder = tmp_path / f"intel-rapl:{zone}"
        folder.mkdir()
        for file, text in {"name": name, "energy_uj": "900", "max_energy_range_uj": "1000"}.items():
            (folder / file).write_text(text + "\n")
    monkeypatch.setattr(energy, "POWERCAP", tmp_path)

    def work():
        for counter in tmp_path.glob("*/energy_uj"):
            counter.write_text("150\n")

    result = BenchmarkSuite(identity(), (X, Y)).energy_of(work, "it", seconds=0)
    assert (result.values, result.metadata["estimated"]) == ([0.25], False)


def test_the_references_are_compliant_and_an_untrained_model_is_not():
    perf, state = TinyMLPerf(), torch.get_rng_state()
    results = perf.run_all_benchmarks()
    assert [each["compliant"] for each in results.values()] == [True] * 3
    assert torch.get_rng_state() == state
    guessing = perf.run_standard_benchmark(lambda x: x[:, 0] * 0, "anomaly_detection", num_runs=5)
    assert (guessing["quality"], guessing["faults"]) == (
        0.5,
        ["below the bar", "under 100 queries"],
    )
    report = perf.generate_compliance_report({"anomaly_detection": guessing})
    assert "not that benchmark" in report and "not measured" in report and "0 of 3" in report
    with pytest.raises(ValueError, match="next_character cannot be evaluated"):
        perf.run_standard_benchmark(nn.Linear(64, 10), "next_character")
