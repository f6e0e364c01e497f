import json
import threading

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.base import hooks
from tinytorch._support.clock import pretend_clock
from tinytorch._support.measure import timeline
from tinytorch.core.spatial import SimpleCNN
from tinytorch.models.transformer import GPT
from tinytorch.optimization.quantization import quantize_model
from tinytorch.profiling.profiler import (
    OpMetrics,
    Profiler,
    analyze_weight_distribution,
    quick_profile,
)


class Unusual(nn.Module):
    """Uses one layer three times, never uses another, and multiplies with no layer at all."""

    def __init__(self):
        self.shared, self.unused = nn.Linear(4, 4), nn.Linear(4, 100)

    def forward(self, x):
        for _ in range(3):
            x = self.shared(x)
        return {"pairs": x @ x.T, "rest": (x, None)}


def test_flops_come_from_what_runs():
    assert Profiler().count_flops(Unusual(), (5, 4)) == 3 * 2 * 5 * 4 * 4 + 2 * 5 * 5 * 4
    assert Profiler().count_parameters(Unusual()) == 520
    assert Profiler().profile_backward_pass(Unusual(), (5, 4))["gradient_memory_mb"] == 80 / 2**20


def test_a_tied_or_quantized_model_has_the_same_counts():
    model = GPT(11, 8, 1, 2, max_seq_len=4)
    for each in (model, quantize_model(model)):
        assert Profiler().count_parameters(each) == (11 + 4) * 8 + 12 * 64 + 15 * 8
        assert Profiler().count_flops(each, (1, 4)) == 2 * 4 * (12 * 64 + 88) + 4 * 4 * 4 * 8


def test_activations_are_what_the_graph_keeps():
    model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Flatten(), nn.Linear(1024, 256))
    memory = Profiler().measure_memory(model, (256, 256))
    assert memory["activation_memory_mb"] == 1 + 1 + 0.25
    assert memory["peak_memory_mb"] == pytest.approx(2 + 0.25 + 2.25, abs=0.1)


def test_profiling_changes_nothing(capsys):
    model = nn.Sequential(SimpleCNN(3, 1), nn.Dropout())
    x, before = torch.randn(2, 1, 4, 4), {k: v.clone() for k, v in model.state_dict().items()}
    rng = torch.get_rng_state()
    assert quick_profile(model, x)["latency_ms"] > 0 and "parameters" in capsys.readouterr().out
    assert Profiler().profile_backward_pass(model, x)["backward_flops"] > 0
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())
    assert rng == torch.get_rng_state() and all(module.training for module in model.modules())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_what_cannot_be_measured_raises():
    with pytest.raises(ValueError, match=r"\(2, 5\) does not fit"):
        Profiler().count_flops(nn.Linear(4, 4), (2, 5))
    with pytest.raises(ValueError, match="no parameter"):
        Profiler().profile_backward_pass(nn.ReLU(), (2, 5))
    with pytest.raises(ValueError, match="iterations must be at least 1"):
        Profiler().measure_latency(nn.ReLU(), (2, 5), iterations=0)


def test_the_distribution_is_of_the_weights_alone():
    layer = nn.Linear(2, 2)
    layer.load_state_dict({"weight": [[0, -3], [1, 2]], "bias": [99, 99]})
    found = analyze_weight_distribution(layer, [50])
    assert (found["mean"], found["max"], found["zeros"], found["percentiles"]) == (
        0,
        2,
        1,
        {50: 1.5},
    )


def test_totals_accumulate_until_reset_and_nothing_runs_when_off():
    with pretend_clock() as clock:
        metrics = OpMetrics()
        for _ in range(2):
            with metrics, metrics, metrics.track("mine"):
                clock.spend(1, 0)
                torch.ones(1).exp()
            clock.spend(100, 0)
            torch.ones(1).exp()
        assert metrics.as_list() == [("total", 2000), ("mine", 2000), ("exp", 0)]
        assert metrics.calls("exp") == 2 and hooks._active.get() == ()
        assert metrics.table().splitlines()[-1].split() == ["in", "mine", "2", "2000.00", "100.0%"]
        with metrics:
            clock.spend(5, 0)
            metrics.reset()
            assert metrics.as_list() == []
            clock.spend(1, 0)
        assert metrics.total_ms == 1000


def test_threads_share_one_object_and_lose_no_call(tmp_path):
    metrics, together = OpMetrics(), threading.Barrier(4, timeout=300)

    def work():
        with metrics.track('a "quoted" </name>'):
            together.wait()
            for _ in range(500):
                -torch.ones(1)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert metrics.calls("neg") == 2000 and metrics.ops["neg"] <= metrics.total_ms
    metrics.save_trace(tmp_path / "new" / "trace.json")
    events = json.loads((tmp_path / "new" / "trace.json").read_bytes())["traceEvents"]
    sections = {event["tid"]: event for event in events if event["cat"] == "section"}
    assert [event["name"] for event in sections.values()] == ['a "quoted" </name>'] * 4
    for event in (event for event in events if event["cat"] == "op"):
        parent = sections[event["tid"]]
        assert event["ph"] == "X" and parent["ts"] <= event["ts"]
        assert event["ts"] + event["dur"] <= parent["ts"] + parent["dur"]


def test_a_long_run_keeps_its_totals_but_not_its_whole_trace(monkeypatch, tmp_path):
    monkeypatch.setattr(timeline, "MAX_EVENTS", 5)
    with OpMetrics() as metrics:
        [-x for x in [torch.from_numpy(np.ones(1))] * 9]
    with pytest.warns(UserWarning, match="first 5 of 10 events"):
        metrics.save_trace(tmp_path / "trace.json")
    assert metrics.calls("neg") == 9
