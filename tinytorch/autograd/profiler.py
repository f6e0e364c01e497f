"""The older home of `tinytorch.profiler`'s names."""

from tinytorch.profiler import profile as profile
from tinytorch.profiler import record_function as record_function
