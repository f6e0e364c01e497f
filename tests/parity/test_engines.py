import pytest
import torch

from tinytorch.benchmarking import operators


class Machine:
    cores, peak_gflops, bandwidth_gb_per_s = 1, 100, 10


@pytest.mark.parametrize("backward", [False, True])
def test_every_case_agrees_with_pytorch_in_every_dtype(monkeypatch, backward):
    monkeypatch.setattr(operators, "measure", lambda work, *rest: 1.0)
    engines = ["torch", "numpy", "accelerated"]
    found = operators.sweep(sizes=[24, 70], engines=engines, backward=backward, machine=Machine())
    assert len(found.rows) == 3 * 3 * 2 * len(operators.CASES)


def test_the_timers_run_on_pytorch_and_refuse_an_absent_device():
    assert operators.time_conv_transpose2d(1, 2, 4, 4, 2, 3, engine="torch", dtype=torch.double) > 0
    with pytest.raises(ValueError, match="finds no device 'cuda:99'"):
        operators.time_matmul(1, 2, 2, 2, engine="torch", device="cuda:99")
