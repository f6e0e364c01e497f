"""The `accelerate` block: its threads, its edges, and what it leaves as it was."""

import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.fast import launching
from tinytorch._support.fast.arithmetic import exp, fused
from tinytorch.nn import functional as F
from tinytorch.optimization.acceleration import accelerate
from tinytorch.profiling.profiler import FlopCounter, OpMetrics, Profiler


def blas_threads():
    """Empty for Apple's Accelerate, which threadpoolctl can neither see nor limit."""
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def small_network():
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.ReLU(inplace=True), nn.MaxPool2d(2)
    model = nn.Sequential(*layers, nn.Flatten(), nn.LayerNorm(27), nn.GELU(), nn.Linear(27, 4))
    return model, lambda: F.cross_entropy(model(torch.randn(2, 1, 8, 8)), torch.tensor([1, 3]))


def gradients(model):
    return np.concatenate([p.grad.numpy().ravel() for p in model.parameters()])


def test_leaving_restores_the_threads_even_after_an_error():
    with threadpool_limits(2):
        before = blas_threads()
        with pytest.raises(ZeroDivisionError), accelerate(3):
            with accelerate(1):
                assert launching.threads.get() == 1
            assert (launching.threads.get(), blas_threads()) == (3, {1} if before else set())
            raise ZeroDivisionError
        assert (launching.threads.get(), blas_threads()) == (1, before)
    with OpMetrics() as metrics:
        torch.ones(3).relu()
    assert list(metrics.ops) == ["relu"]


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", 10**6])
def test_a_bad_number_of_threads_is_refused(threads):
    with pytest.raises((ValueError, TypeError), match="threads|integer"), accelerate(threads):
        pytest.fail("the block ran")


@pytest.mark.parametrize("forward_inside", [True, False])
def test_backward_may_run_on_the_other_side_of_the_block(forward_inside):
    model, loss = small_network()
    loss().backward()
    expected, (model, loss) = gradients(model), small_network()
    result = accelerate()(loss)() if forward_inside else loss()
    with OpMetrics() as metrics:
        result.backward() if forward_inside else accelerate()(result.backward)()
    assert ("conv2d_backward [fast]" in metrics.ops) == forward_inside
    np.testing.assert_allclose(gradients(model), expected, atol=1e-5)


def test_second_derivatives_are_as_without_it():
    def curvature(function):
        x = torch.tensor([[0.3, -1.2, 2.0]], requires_grad=True)
        (slope,) = torch.autograd.grad((function(x) ** 2).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)[0].numpy()

    def squares(x):
        return F.linear(x, x) / 100

    for function in (F.relu, F.sigmoid, F.tanh, F.silu, F.gelu, F.softmax, F.log_softmax, squares):
        expected = curvature(function)
        np.testing.assert_allclose(accelerate()(curvature)(function), expected, atol=1e-5)


def test_the_profilers_count_the_same_work_and_less_memory():
    def measured():
        model, loss = small_network()
        with FlopCounter() as counter:
            loss().backward()
        return counter.by_op, Profiler().measure_memory(model, (2, 1, 8, 8))["activation_memory_mb"]

    (flops, memory), (fast_flops, fast_memory) = measured(), accelerate()(measured)()
    assert fast_flops == flops and 0 < fast_memory < memory / 2


def test_empty_tensors_and_other_dtypes_run_on_numpy():
    with accelerate(), OpMetrics() as metrics:
        assert nn.Linear(3, 2)(torch.ones(0, 3)).shape == (0, 2)
        assert torch.tensor([-1, 2]).relu().tolist() == [0, 2]
        assert torch.ones(2).half().softmax(0).tolist() == [0.5, 0.5]
    assert not [label for label in metrics.ops if "fast" in label]


def test_attention_takes_memory_in_proportion_to_the_length():
    def peak(length):
        x = torch.randn(1, 1, length, 16, requires_grad=True)
        tracemalloc.start()
        F.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    with accelerate():
        peak(4096)  # which loads or compiles every kernel that is needed
        assert peak(4096) < 5 * peak(1024)


def test_python_threads_each_have_their_own_block_and_share_the_thread_pool():
    x, meeting = torch.randint(-3, 4, (150, 150)).float(), threading.Barrier(3, timeout=300)
    expected, before = (x @ x).numpy(), blas_threads()

    def work(threads):
        with accelerate(threads):
            meeting.wait()
            return all(np.array_equal((x @ x).numpy(), expected) for _ in range(100))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(work, [2, 3, 4]))
    assert blas_threads() == before


@fused
def count_visits(block, visits, fails):
    if block == fails:
        raise ValueError("a block went wrong")
    visits[block] += 1


def test_each_block_runs_once_and_an_error_in_one_is_raised():
    visits = np.zeros(37, np.int64)
    for threads in (1, 2, 5):
        with accelerate(threads):
            for _ in range(300):
                launching.launch(count_visits, 37, visits, -1)
            with pytest.raises(ValueError, match="a block went wrong"):
                launching.launch(count_visits, 37, visits.copy(), 30)
    assert (visits == 900).all()


@fused
def exponentials(block, x, out):
    for n in range(len(x)):
        out[n] = exp(x[n])


def test_exp_is_as_good_as_float32_allows():
    x = np.float32([*np.linspace(-86, 88.7, 100_001), -90, -np.inf, 89, np.inf, np.nan])
    out = np.empty_like(x)
    launching.launch(exponentials, 1, x, out)
    np.testing.assert_allclose(out[:-5], np.exp(x[:-5], dtype=float), rtol=2e-7)
    np.testing.assert_array_equal(out[-5:], [0, 0, np.inf, np.inf, np.nan])


@pytest.mark.slow
def test_it_says_when_it_compiles_and_does_so_only_once(tmp_path, monkeypatch):
    """On a processor with narrow vectors, and exiting while the block is still open."""
    code = (
        "import tinytorch as torch; from tinytorch.optimization.acceleration import accelerate\n"
        "x = torch.randint(-3, 4, (101, 77)).float(); expected = x @ x.T\n"
        "block = accelerate(2); block.__enter__(); assert torch.equal(x @ x.T, expected)"
    )
    settings = {"CPU_NAME": "generic", "CPU_FEATURES": "", "CACHE_DIR": str(tmp_path)}
    for name, value in settings.items():
        monkeypatch.setenv(f"NUMBA_{name}", value)
    runs = [
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True) for _ in "12"
    ]
    assert [(run.returncode, run.stderr) for run in runs] == [(0, launching.NOTICE + "\n"), (0, "")]
