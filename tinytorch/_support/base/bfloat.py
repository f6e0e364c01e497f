"""bfloat16, in a module of its own because ml_dtypes takes most of a second to import."""

from tinytorch._support.base.type_info import dtype_of

bfloat16 = dtype_of("bfloat16")
"""The dtype of 2-byte floats that reach as far as float32 does, with only 2 or 3 digits."""
