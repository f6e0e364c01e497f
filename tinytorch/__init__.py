"""A deep-learning library in NumPy, built one lesson at a time, under PyTorch's names.

Each name is imported when it is first used, so those of finished lessons work before the rest
are written.
"""

import sys as _sys
from typing import TYPE_CHECKING

from tinytorch import autograd, cuda, nn, optim, utils
from tinytorch._support.base.version import reported_version as _reported_version
from tinytorch._support.lessons import UnbuiltLessonFinder as _UnbuiltLessonFinder
from tinytorch._support.lessons import deferred_names

__version__ = _reported_version("0.1.0")

if TYPE_CHECKING:
    from tinytorch._support.base.devices import device
    from tinytorch._support.base.grad_mode import inference_mode, set_grad_enabled
    from tinytorch._support.base.settings import (
        are_deterministic_algorithms_enabled, get_default_device, get_float32_matmul_precision,
        get_num_threads, set_default_device, set_float32_matmul_precision, set_num_interop_threads,
        set_num_threads, use_deterministic_algorithms,
    )  # fmt: skip
    from tinytorch.amp import GradScaler, autocast, is_autocast_enabled
    from tinytorch._support.tensor.creation import (
        arange, as_tensor, empty, empty_like, eye, from_numpy, full, full_like, linspace, logspace,
        frombuffer, ones, ones_like, scalar_tensor, tensor, zeros, zeros_like,
    )  # fmt: skip
    from tinytorch._support.tensor.random import (
        get_rng_state, normal, poisson, rand, rand_like, randint, randint_like, randn, randn_like,
        randperm, set_rng_state,
    )  # fmt: skip
    from tinytorch._support.tensor.generator import Generator, default_generator, initial_seed, seed
    from tinytorch._support.base.dtypes import (
        bool, double, e, float, float16, float32, float64, half, inf, int, int8, int16, int32,
        int64, long, nan, newaxis, pi, short, uint8,
    )  # fmt: skip
    from tinytorch._support.base.bfloat import bfloat16
    from tinytorch._support.base.type_info import (
        dtype, finfo, get_default_dtype, iinfo, set_default_dtype,
    )  # fmt: skip
    from tinytorch._support.base.layouts import (
        channels_last, channels_last_3d, contiguous_format, layout, memory_format, preserve_format,
        strided,
    )  # fmt: skip
    from tinytorch._support.tensor.tensor_types import (
        BFloat16Tensor, BoolTensor, ByteTensor, CharTensor, DoubleTensor, FloatTensor, HalfTensor,
        IntTensor, LongTensor, ShortTensor, set_default_tensor_type,
    )  # fmt: skip
    from tinytorch._support.tensor.conversion import set_printoptions
    from tinytorch._support.tensor.maths import polygamma
    from tinytorch._support.tensor.operands import promote_types, result_type
    from tinytorch._support.tensor.functions import (
        _assert, allclose, cat, enable_grad, equal, is_grad_enabled, is_tensor, pow, rsub, stack,
    )  # fmt: skip
    from tinytorch._support.tensor.function_forms import (
        abs, add, all, amax, amin, any, argmax, argmin, argsort, bernoulli, bmm, ceil, chunk, clamp,
        clip, clone, cos, cumsum, div, dot, eq, exp, flatten, flip, floor, gather, ge, gt,
        index_select, isfinite, isinf, isnan, le, log, log1p, log_softmax, logsumexp, lt,
        masked_fill, matmul, max, maximum, mean, min, minimum, mm, mul, multinomial, ne, neg, norm,
        numel, outer, permute, reciprocal, relu, repeat_interleave, reshape, round, rsqrt, sigmoid,
        sign, sin, softmax, sort, split, sqrt, square, squeeze, std, sub, sum, t, tanh, topk,
        transpose, tril, triu, unbind, unflatten, unsqueeze, var,
    )  # fmt: skip
    from tinytorch._support.tensor.functions import concat, concatenate
    from tinytorch._support.tensor.diagonals import tril_indices, triu_indices
    from tinytorch._support.tensor.einsum import einsum
    from tinytorch._support.tensor.joining import (
        atleast_1d, atleast_2d, atleast_3d, block_diag, broadcast_shapes, broadcast_tensors,
        cartesian_prod, column_stack, dstack, hstack, meshgrid, vstack,
    )  # fmt: skip
    from tinytorch._support.tensor.products import cdist, tensordot
    from tinytorch._support.tensor.searching import bucketize, isin, searchsorted
    from tinytorch._support.tensor.statistics import std_mean, trapezoid, trapz, var_mean
    from tinytorch._support.base.hooks import Hook
    from tinytorch._support.base.size import Size
    from tinytorch._support.tensor.elementwise import where
    from tinytorch.core.tensor import Tensor, manual_seed, no_grad
    from tinytorch.core.training import load, save
    from tinytorch.optimization.capture import capture
    from tinytorch.optimization.compiler import compile
else:
    __getattr__, __dir__ = deferred_names(__name__, "tinytorch._support.tensor.function_forms")
    _sys.meta_path.append(_UnbuiltLessonFinder)
