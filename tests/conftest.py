import gc
import os

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail if any test is skipped.")


def pytest_configure(config):
    gc.set_threshold(
        20_000
    )  # or a tenth of a long run goes on walking Numba's and PyTorch's objects
    # Two processes' BLAS threads spin against each other, and can be thirty times slower.
    if config.getoption("numprocesses", None):
        os.environ["OPENBLAS_NUM_THREADS"] = os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    if config.pluginmanager.hasplugin("hypothesispytest"):
        from hypothesis import HealthCheck, settings

        # Its checks of speed go by the clock, and would fail on a busy machine.
        unhurried = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
        settings.register_profile("steady", derandomize=True, database=None, **unhurried)
        settings.load_profile("steady")


def pytest_make_parametrize_id(val, argname):
    # Workers must agree on every id, and a gzip or a zip holds the time at which it was made.
    return argname if isinstance(val, bytes) else None


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter and (reporter.stats.get("skipped") or reporter.stats.get("xfailed"))
    if skipped and session.config.getoption("--no-skips"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
