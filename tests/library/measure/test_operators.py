import csv
import json

import numpy as np
import pytest

import tinytorch as torch
from tinytorch.benchmarking import operators
from tinytorch.benchmarking.operators import (
    AcceleratedEngine,
    NumpyEngine,
    sweep,
    time_conv2d,
    time_conv_transpose2d,
    time_matmul,
)
from tinytorch.optimization.acceleration import accelerate
from tinytorch.profiling.profiler import FlopCounter


class Machine:
    cores, peak_gflops, bandwidth_gb_per_s = 1, 100, 10


class Shapes(torch.Hook):
    def around(self, op, inputs, attrs, proceed):
        results = proceed(op, inputs, attrs)
        if not op.is_random:  # which draws the weights and the inputs
            self.last = op.name, inputs[1].shape, results[0].shape, results[0].dtype.name
        return results


@pytest.fixture(autouse=True)
def one_call(monkeypatch):
    monkeypatch.setattr(operators, "measure", lambda work, *rest: (work(), 0.5)[1])


@pytest.mark.parametrize("engine", ["numpy", "accelerated"])
def test_the_timers_run_the_shape_that_they_were_given(engine):
    how = {"padding": (1, 0), "stride": (2, 3), "dilation": (1, 2), "groups": 2, "engine": engine}
    with Shapes() as seen:
        assert time_matmul(2, 3, 4, 5, engine=engine, dtype=np.float64) == 0.5
        assert seen.last == ("matmul", (2, 5, 4), (2, 3, 4), "float64")
        time_conv2d(2, 4, 9, 10, 6, (3, 2), **how)
        assert seen.last == ("conv2d", (6, 2, 3, 2), (2, 6, 5, 3), "float32")
        time_conv_transpose2d(2, 4, 5, 3, 6, (3, 2), output_padding=(0, 1), dtype="float16", **how)
        assert seen.last == ("conv_transpose2d", (4, 3, 3, 2), (2, 6, 9, 10), "float16")


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: time_matmul(1, 2, 2, 2, device="cuda"), "no device 'cuda'"),
        (lambda: time_matmul(1, 2, 2, 2, engine=NumpyEngine(), device="cuda"), "not on 'cuda'"),
        (lambda: time_matmul(1, 2, 2, 2, engine="jax"), "numpy, accelerated, torch"),
        (lambda: time_matmul(1, 2, 2, 2, dtype="int8"), "float16, float32, float64"),
        (lambda: time_matmul(1, 0, 2, 2), "at least 1"),
        (lambda: time_matmul(1, 10**7, 2, 10**7), "too large"),
        (lambda: time_conv2d(1, 3, 8, 8, 4, 3, groups=2), "groups=2 must divide"),
        (lambda: time_conv2d(1, 3, 2, 2, 4, 3), "larger than an input"),
        (lambda: sweep(["relu"]), "no case 'relu'"),
        (lambda: sweep(["conv2d"], [(4, 4)]), "4 sizes"),
        (lambda: sweep(sizes=[]), "sizes is empty"),
        (accelerate()(lambda: time_matmul(1, 2, 2, 2)), "would not run on NumPy"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, MemoryError, RuntimeError), match=message):
        call()


@pytest.mark.parametrize("backward", [False, True])
def test_every_case_runs_in_every_dtype_and_the_engines_agree(backward):
    rows = sweep(sizes=[24], backward=backward, machine=Machine()).rows
    assert len(rows) == 2 * 3 * len(operators.CASES)
    least = {(row["op"], row["dtype"]): row["least_bytes"] for row in rows}
    for row in rows:
        assert row["algorithm_bytes"] >= row["least_bytes"] > 0 and row["flops"] > 0
        assert least[row["op"], "float64"] == 4 * least[row["op"], "float16"]


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("op, shape", [("matmul", (3, 5)), ("conv2d", (2, 3, 4, 5))])
def test_the_products_flops_are_those_that_run(op, shape, backward):
    work, cost = operators.prepare(NumpyEngine(), op, shape, "float32", backward)
    with FlopCounter() as counter:
        work()
    assert cost.flops == counter.total


def test_an_engine_that_is_wrong_is_not_timed():
    class Careless(AcceleratedEngine):
        def add(self, a, b):
            return a - b

    with pytest.raises(ValueError, match="accelerated does not give what numpy gives"):
        sweep("add", [8], engines=["numpy", Careless()], machine=Machine())


def test_the_files_hold_every_row_and_names_stay_text(tmp_path):
    engine = NumpyEngine()
    engine.name = "=1+$x_{$\x1b"
    found = sweep(["add", "matmul"], [4, 8], engines=engine, dtypes="float32", machine=Machine())
    found.save_csv(tmp_path / "new" / "sweep.csv")
    found.save_json(tmp_path / "sweep.json")
    with (tmp_path / "new" / "sweep.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["shape"] for row in rows] == ["4x4", "8x8"] * 2
    assert rows[0]["engine"] == f"'{engine.name}" and "\x1b" not in found.table()
    saved = json.loads((tmp_path / "sweep.json").read_bytes())
    assert saved["sweep_format"] == 1 and saved["rows"][3] == {**found.rows[3], "shape": [8, 8]}
    with pytest.warns(UserWarning, match="Glyph"):
        found.plot().savefig(tmp_path / "sweep.png")
