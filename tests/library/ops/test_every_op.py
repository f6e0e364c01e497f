"""Each op's row in `samples.py`, against its facts, its gradient, its kernel, ONNX and `compile`.

tests/parity/test_cases.py runs the same rows on PyTorch.
"""

import pkgutil
from functools import partial
from importlib import import_module

import numpy as np
import pytest

import tinytorch as torch
from tests.library.ops.samples import SAMPLES, WITHOUT_SAMPLE, inputs, library_ops
from tinytorch._support.base.registry import OPS
from tinytorch._support.compiler import kernel
from tinytorch._support.fast.backend import FAST
from tinytorch._support.onnx.builder import runtime
from tinytorch.core.autograd import grad, gradcheck, topological_order
from tinytorch.core.mlops import export_onnx
from tinytorch.optimization.acceleration import accelerate

NOT_SMOOTH = {"floor_div", "int8_matmul", "int4_matmul"}  # whose rows are detached
ONCE_ONLY = {"quantized_linear", "svdvals"}  # which have no second derivative
every_op = pytest.mark.parametrize("name", SAMPLES)


def run(name, x, w):
    torch.manual_seed(0)
    return SAMPLES[name](torch, x, w)


def with_gradients(function, leaves):
    out = function(*leaves)
    if not out.requires_grad:
        return [out]
    weights = np.random.default_rng(0).normal(size=out.shape)
    gradients = grad((out * weights).sum(), leaves, allow_unused=True)
    return [out, *(torch.zeros_like(x) if g is None else g for x, g in zip(leaves, gradients))]


def require_close(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), tolerance, tolerance, strict=True)


class Audit(torch.Hook):
    """Holds each op that runs to its facts."""

    def __init__(self):
        self.ran = []

    def around(self, op, arrays, attrs, proceed):
        before, state = [x.copy() for x in arrays], torch.get_rng_state()
        results = proceed(op, arrays, attrs)
        out = results[0]
        self.ran.append(op)
        for position, (old, new) in enumerate(zip(before, arrays)):
            assert position in op.writes or old.tobytes() == new.tobytes(), f"{op} writes"
        assert op.is_random or torch.get_rng_state() == state, f"{op} draws"
        if not (op.is_view or op.writes or op.backward_of):
            assert not any(np.shares_memory(out, x) for x in arrays), f"{op} gives a view"
        if op.result and (foretold := op.result(*arrays, **attrs)):
            assert foretold == (out.shape, out.dtype), op
        if op.flops:
            assert op.flops(out.shape, *[x.shape for x in arrays], **attrs) > 0, op
        return results


def test_no_op_is_left_out():
    for module in pkgutil.walk_packages(torch.__path__, "tinytorch."):
        import_module(module.name)
    assert library_ops().keys() == {*SAMPLES, *WITHOUT_SAMPLE}


@every_op
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_row_reaches_its_op_and_the_facts_are_true(name, dtype):
    leaves = inputs(dtype=dtype)
    with Audit() as audit:
        out = run(name, *leaves)
        nodes = [x.grad_fn.op for x in topological_order(out) if x.grad_fn]
        with_gradients(lambda *leaves: out, leaves)
    assert OPS[name] in audit.ran + nodes


@every_op
def test_gradients_match_finite_differences(name):
    leaves = inputs(batch=1)
    out = run(name, *leaves)
    if not out.requires_grad:
        assert not (OPS[name].gradient or OPS[name].backward) or name in NOT_SMOOTH
        return

    def slopes(*leaves):
        found = grad(run(name, *leaves).square().sum(), leaves, None, None, True, True)
        return [each for each in found if each is not None]

    assert gradcheck(partial(run, name), leaves)
    if name in ONCE_ONLY:
        with pytest.raises(RuntimeError, match=f"{name} is a fused op, and has no second deriv"):
            sum(each.sum() for each in slopes(*leaves)).backward()
    else:
        assert gradcheck(slopes, leaves)


@every_op
def test_accelerate_changes_nothing(name, monkeypatch):
    for key, entry in FAST.items():  # so that these small samples are worth a kernel
        monkeypatch.setitem(FAST, key, entry._replace(least=1))
    expected = with_gradients(partial(run, name), inputs(dtype="float32"))
    with accelerate(1), Audit() as audit:
        found = with_gradients(partial(run, name), inputs(dtype="float32"))
    require_close(found, expected, 1e-4)
    if name in FAST and FAST[name].when is None:
        assert any(op is FAST[name].op for op in audit.ran)


@every_op
def test_compile_changes_nothing(name, monkeypatch):
    def uncompiled(source):
        exec(source, names := dict(kernel.NAMES))
        return names["kernel"]

    def function(x, w):  # with neighbours, so that an op that can be fused is
        return run(name, x * 1, w) * 2

    monkeypatch.setattr(kernel, "_compiled", uncompiled)
    compiled = torch.compile(function)
    for _ in range(2):
        require_close(with_gradients(compiled, inputs()), with_gradients(function, inputs()), 1e-9)


class Sample(torch.nn.Module):
    def __init__(self, name):
        self.name, self.w = name, torch.nn.Parameter(inputs(dtype="float32")[1].detach())

    def forward(self, x):
        return SAMPLES[self.name](torch, x, self.w)


@every_op
def test_onnx_gives_the_same_numbers_or_refuses(name, tmp_path):
    example, batch = (inputs(dtype="float32", batch=n)[0].detach() for n in (1, 5))
    model, path = Sample(name), tmp_path / "model.onnx"
    if not OPS[name].onnx:
        try:
            export_onnx(model, example, path)
        except (NotImplementedError, ValueError):
            assert not path.exists()
            return
    export_onnx(model, example, path)
    np.testing.assert_allclose(runtime(path)(batch), model(batch).numpy(), atol=1e-5)
