"""Our layers on the samples with which PyTorch tests its own, in float32.

`python -m tests.parity.module_db [NAME ...]` gives each module's verdict, with the reason.
"""

import copy
import inspect
import sys
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from torch.testing._internal.common_modules import module_db

import tinytorch

WHOLE, REFUSED, ABSENT, WRONG = "whole", "refused", "absent", "WRONG"
TOLERANCE = 2e-5  # relative and absolute
ROUNDING = 4  # past that, how many times PyTorch's own float32 error ours may be
MODULES = {info.module_cls.__name__: info for info in module_db}


class Verdict(NamedTuple):
    kind: str
    reason: str = ""


def judge(name):
    """Wrong if any sample is; or else refused if any raises where PyTorch answers."""
    if not hasattr(tinytorch.nn, name):
        return Verdict(ABSENT)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        verdicts = [judge_sample(name, *each) for each in samples(MODULES[name])]
    faults = sorted((x for x in verdicts if x.kind != WHOLE), key=lambda x: x.kind != WRONG)
    if not faults:
        return Verdict(WHOLE, f"{len(verdicts)} samples")
    return Verdict(faults[0].kind, f"{len(faults)} of {len(verdicts)}: {faults[0].reason}")


def samples(info):
    """In both modes, where PyTorch says that they differ. Elsewhere the modes take turns."""
    for training in (True, False) if info.train_and_eval_differ else (True,):
        torch.manual_seed(0)
        made = info.module_inputs_func(
            info, device="cpu", dtype=torch.float32, requires_grad=True, training=training
        )
        for number, sample in enumerate(made):
            yield sample, training if info.train_and_eval_differ else number % 2 == 0


def judge_sample(name, sample, training):
    settings = sample.constructor_input.args, sample.constructor_input.kwargs
    inputs = sample.forward_input.args, sample.forward_input.kwargs
    theirs = MODULES[name].module_cls(*settings[0], **settings[1]).train(training)
    for key, tensor in theirs.state_dict().items():  # so that no weight of 1 or bias of 0 hides
        if tensor.is_floating_point():
            tensor += torch.rand_like(tensor) / 4 - (0 if "running_var" in key else 1 / 8)
    generator = torch.get_rng_state()
    expected = observe(torch, copy.deepcopy(theirs), inputs)
    if not torch.equal(generator, torch.get_rng_state()):  # dropout, whose draws are not ours
        expected = observe(torch, copy.deepcopy(theirs.eval()), inputs)
    where = f"{'train' if theirs.training else 'eval'} {describe(settings)} on {describe(inputs)}"
    try:
        args, kwargs = convert(settings, tinytorch)
        ours = getattr(tinytorch.nn, name)(*args, **kwargs).train(theirs.training)
        if list(ours.state_dict()) != list(theirs.state_dict()):
            return Verdict(WRONG, f"{where}: the keys are {list(ours.state_dict())}")
        ours.load_state_dict(convert(dict(theirs.state_dict()), tinytorch), strict=True)
        actual = observe(tinytorch, ours, inputs)
    except Exception as error:
        return Verdict(REFUSED, f"{where}: {error!r}")
    fault = difference(actual, expected)
    if fault:  # a sum that cancels is mostly rounding, in both libraries
        exact = observe(torch, theirs.double(), inputs, torch.float64)
        fault = difference(actual, expected, exact)
    return Verdict(WRONG, f"{where}: {fault}") if fault else Verdict(WHOLE)


def observe(lib, module, inputs, dtype=torch.float32):
    """The outputs, the gradients of inputs and parameters, and the state afterwards, by name."""
    leaves = convert(inputs, lib, dtype)
    # Copies, since a layer may work in place
    args, kwargs = mapped(leaves, lambda x: x.clone() if isinstance(x, lib.Tensor) else x)
    outputs = dict(named(module(*args, **kwargs), "output"))
    seen = {key: snapshot(x) for key, x in outputs.items()}
    rng = np.random.default_rng(0)
    live = [x for x in outputs.values() if getattr(x, "requires_grad", False)]
    weights = [lib.from_numpy(rng.normal(size=tuple(x.shape)).astype("f4")) for x in live]
    if live:
        sum((x * w).sum() for x, w in zip(live, weights)).backward()
    for key, x in [*named(leaves, "input"), *module.named_parameters()]:
        if getattr(x, "requires_grad", False):
            seen[f"gradient of {key}"] = snapshot(lib.zeros_like(x) if x.grad is None else x.grad)
    seen |= {f"{key} afterwards": snapshot(x) for key, x in named((args, kwargs), "input")}
    return seen | {f"{key} afterwards": snapshot(x) for key, x in module.state_dict().items()}


def difference(actual, expected, exact=None):
    if list(actual) != list(expected):
        return f"there is {list(actual)}, not {list(expected)}"
    for key, want in expected.items():
        got = actual[key]
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            return f"{key} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        if want.dtype.kind == "f":
            rounding = 0 if exact is None else np.nan_to_num(abs(want - exact[key])).max(initial=0)
            allowed = TOLERANCE + ROUNDING * rounding
            if not np.allclose(got, want, TOLERANCE, allowed, equal_nan=True):
                return f"{key} is off by {abs(got - want).max():.2g}"
        elif not np.array_equal(got, want):
            return f"{key} differs"
    return None


def mapped(value, function):
    if isinstance(value, dict):
        return {key: mapped(x, function) for key, x in value.items()}
    if hasattr(value, "batch_sizes"):
        return type(value)(*(mapped(x, function) for x in value))
    if type(value) in (tuple, list):
        return type(value)(mapped(x, function) for x in value)
    return function(value)


def named(value, path):
    if isinstance(value, dict | tuple | list):
        for key, x in value.items() if isinstance(value, dict) else enumerate(value):
            yield from named(x, f"{path}[{key}]")
    else:
        yield path, value


def snapshot(value):
    return np.array(value.detach().numpy() if hasattr(value, "detach") else value)


def convert(value, lib, dtype=torch.float32):
    """A copy for this library, of whatever a sample holds."""
    if isinstance(value, dict):
        return {key: convert(x, lib, dtype) for key, x in value.items()}
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        return lib.nn.utils.rnn.PackedSequence(*convert(tuple(value), lib, dtype))
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(convert(x, lib, dtype) for x in value)
    if isinstance(value, torch.Tensor):
        array = snapshot(value.to(dtype) if value.is_floating_point() else value)
        return lib.from_numpy(array).requires_grad_(value.requires_grad)
    if isinstance(value, torch.dtype):
        return getattr(lib, str(value).removeprefix("torch."))
    if isinstance(value, torch.nn.TransformerEncoderLayer):
        attention, linear = value.self_attn, value.linear1
        return lib.nn.TransformerEncoderLayer(
            attention.embed_dim, attention.num_heads, linear.out_features, value.dropout.p,
            convert(value.activation, lib), value.norm1.eps, attention.batch_first,
            value.norm_first, linear.bias is not None,
        )  # fmt: skip
    return getattr(lib.nn.functional, value.__name__) if inspect.isroutine(value) else value


def describe(arguments):
    def short(x):
        return list(x.shape) if isinstance(x, torch.Tensor) else x

    args, kwargs = arguments
    parts = [*(("", x) for x in args), *((f"{key}=", x) for key, x in kwargs.items())]
    shown = (key + (type(x).__name__ if is_long(x) else repr(mapped(x, short))) for key, x in parts)
    return f"({', '.join(shown)})"


def is_long(value):
    return isinstance(value, torch.nn.Module | torch.nn.utils.rnn.PackedSequence)


if __name__ == "__main__":
    counts = Counter()
    for name in sys.argv[1:] or MODULES:
        verdict = judge(name)
        counts[verdict.kind] += 1
        print(f"{name:26} {verdict.kind:8} {verdict.reason}")
    print(dict(counts))
