"""Turns the samples of PyTorch's `op_db` into plain data, each with PyTorch's answer."""

import warnings
from contextlib import suppress

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo

from tests.parity.op_db_replay import Entry, Named, Sample, Stored, function_for, run

FAMILIES_LEFT_OUT = {"fft", "signal", "special", "masked", "sparse", "linalg"}
RANDOM = {
    "bernoulli", "cauchy", "exponential", "geometric", "log_normal", "multinomial", "normal",
    "rand_like", "randint", "randint_like", "randn", "randn_like", "uniform", "pca_lowrank",
    "svd_lowrank", "rrelu", "fractional_max_pool2d", "fractional_max_pool3d", "dropout",
    "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout",
}  # fmt: skip
DTYPES = torch.float32, torch.int64

OPS = {
    op.full_name: op
    for op in op_db
    if op.name.partition(".")[0] not in FAMILIES_LEFT_OUT
    and op.name.rpartition(".")[2] not in RANDOM
    and any(op.supports_dtype(dtype, "cpu") for dtype in DTYPES)
}


def entry_for(full_name):
    """The op, without its samples."""
    op = OPS[full_name]
    is_method = hasattr(torch.Tensor, op.name) and (
        op.name.startswith("__") or type(getattr(torch, op.name, None)) is not type(torch.add)
    )
    is_method &= not (hasattr(torch.functional, op.name) and hasattr(torch, op.name))
    return Entry(full_name, op.name, is_method, isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo))


def record(full_name, precise=False):
    """The op with all its samples. With `precise`, PyTorch answers each in float64 too."""
    op, entry = OPS[full_name], entry_for(full_name)
    function = function_for(torch, entry)
    with warnings.catch_warnings(action="ignore"):
        for given in _samples(op):
            try:
                sample = _as_data(given)
                if _draws_at_random(op, sample):
                    continue
                sample.expected = run(torch, function, sample)
            except (RuntimeError, TypeError, ValueError, IndexError):
                entry.unanswered += 1
                continue
            if precise:
                with suppress(RuntimeError):  # without it, the sample is only judged more strictly
                    sample.precise = run(torch, function, sample, precise=True)
            entry.samples.append(sample)
    return entry


def _samples(op):
    for dtype in DTYPES:
        if op.supports_dtype(dtype, "cpu"):
            torch.manual_seed(0)
            wants_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
            # `sample_inputs` gives these same samples, after a slow search of the call stack.
            yield from op.sample_inputs_func(op, "cpu", dtype, wants_gradient)


def _draws_at_random(op, sample):
    if op.name.endswith("multi_head_attention_forward"):
        return sample.args[10] > 0 and sample.kwargs.get("training", True)
    return sample.kwargs.get("dropout_p", 0) > 0


def _as_data(given):
    stored = {}

    def convert(value):
        if isinstance(value, torch.Tensor):
            if id(value) not in stored:
                reach = sum((size - 1) * step for size, step in zip(value.shape, value.stride()))
                memory = value.detach().as_strided((reach + 1 if value.numel() else 0,), (1,))
                layout = tuple(value.shape), value.stride()
                stored[id(value)] = Stored(memory.numpy().copy(), *layout, value.requires_grad)
            return stored[id(value)]
        if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
            return Named(str(value).removeprefix("torch."))
        if isinstance(value, torch.device):
            return Named("device", (str(value),))
        if isinstance(value, torch.Size):
            return Named("Size", (tuple(value),))
        if isinstance(value, torch.nn.PairwiseDistance):
            return Named("nn.PairwiseDistance", (value.norm, value.eps, value.keepdim))
        return type(value)(map(convert, value)) if type(value) in (tuple, list) else value

    kwargs = {name: convert(value) for name, value in given.kwargs.items()}
    return Sample(convert((given.input, *given.args)), kwargs)
