"""The dtypes and the constants, under PyTorch's names."""

import math

import numpy as np

from tinytorch._support.base.type_info import dtype_of

float16 = half = dtype_of(np.float16)
"""The dtype of 2-byte floats, with about 3 digits, up to 65,504. `half` is `float16`."""
float32 = float = dtype_of(np.float32)
"""The usual dtype: 4-byte floats, with about 7 digits, up to 3.4e38. `float` is `float32`."""
float64 = double = dtype_of(np.float64)
"""The dtype of 8-byte floats, with about 16 digits, like Python's. `double` is `float64`."""
uint8 = dtype_of(np.uint8)
"""The dtype of 1-byte integers from 0 to 255, such as the pixels of an image."""
int8 = dtype_of(np.int8)
"""The dtype of 1-byte integers from -128 to 127, such as quantized weights."""
int16 = short = dtype_of(np.int16)
"""The dtype of 2-byte integers, from -32,768 to 32,767. `short` is `int16`."""
int32 = int = dtype_of(np.int32)
"""The dtype of 4-byte integers, up to about 2 billion. `int` is `int32`."""
int64 = long = dtype_of(np.int64)
"""The dtype of 8-byte integers, for indices and class labels. `long` is `int64`."""
bool = dtype_of(np.bool_)
"""The dtype of True and False, which comparisons give and masks hold. Each takes a byte."""

inf = math.inf
"""Infinity, as a Python float."""
nan = math.nan
"""NaN ("not a number"), as a Python float."""
pi = math.pi
"""3.14159..., half a turn in radians."""
e = math.e
"""2.71828..., the base of `exp` and `log`."""
newaxis = None
"""In an index, a new dimension of size 1. It is None."""
