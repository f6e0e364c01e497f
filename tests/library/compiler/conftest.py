import functools

import pytest

from tinytorch._support.compiler import kernel


@pytest.fixture
def plain_kernels(monkeypatch):
    """Generated kernels run as plain Python, since Numba takes most of a second over each."""

    @functools.cache
    def uncompiled(source):
        exec(source, names := dict(kernel.NAMES))
        return names["kernel"]

    monkeypatch.setattr(kernel, "_compiled", uncompiled)
