"""The older home of `tinytorch.profiler`'s names."""

from tinytorch.profiler import profile, record_function

__all__ = ["profile", "record_function"]
