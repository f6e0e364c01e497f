import pytest

from tinytorch.optimization.acceleration import accelerate


@pytest.fixture(autouse=True)
def one_thread():
    """Helpers would spin on cores that other tests need."""
    with accelerate(threads=1):
        yield
