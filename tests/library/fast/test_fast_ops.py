"""Every fast kernel gives its NumPy op's results and gradients, on awkward shapes and values.

Every other case runs as in a captured step, which also shows that the kernel needs no Python.
"""

import numpy as np
import pytest

import tinytorch as torch
from tests.library.fast.listing import listed
from tests.library.ops.samples import library_ops
from tinytorch import nn
from tinytorch._support.base.registry import OPS
from tinytorch._support.fast.backend import FAST
from tinytorch._support.fast.table import CAPTURED
from tinytorch._support.ops.recurrent import GATED_LAYER
from tinytorch.generation.kv_cache import CACHE_APPEND
from tinytorch.generation.serving import PAGE_WRITE, PAGED_ATTENTION
from tinytorch.models.llama import RMS_NORM, Int4Linear, Int8Linear, apply_rope
from tinytorch.nn import functional as F
from tinytorch.optimization.acceleration import accelerate
from tinytorch.optimization.quantization import QuantizedLinear
from tinytorch.profiling.profiler import OpMetrics

CASES = {}
LAYOUTS = [
    np.asarray,
    np.asarray,
    np.asfortranarray,
    lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    lambda x: np.flip(np.flip(x).copy()),
    lambda x: np.broadcast_to(x, x.shape),  # which is read-only
]


def case(*names):
    """Enters `build(draw, name)`, which returns a function and the shapes of its arguments."""
    return lambda build: CASES.update(dict.fromkeys(names, build))


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def __call__(self, *options):
        return options[self.rng.integers(len(options))]

    def size(self):
        return self(1, 2, 5, 6, 7, 16, 17, 33, 48, 64, 65, 130, 301)

    def broadcasting(self, count):
        shape = self((), (40001,), (self.size(), self.size()), (3, 2, 4, 2, 3, 5))
        return [[self(n, n, 1) for n in shape[self(0, 0, 1, 9) :]] for _ in range(count)]

    def pair(self, *options):
        return self(*options), self(*options)


@case("relu", "hardtanh", "leaky_relu", "sigmoid", "tanh", "silu", "gelu", "gelu_tanh")
def activations(draw, name):
    function = nn.GELU("tanh") if name == "gelu_tanh" else getattr(F, name)
    scale = draw(0.01, 1, 30)
    return lambda x: function(x * scale), [(draw.size(), draw.size())]


@case("add", "sub", "mul", "div")
def arithmetic(draw, name):
    if draw.is_listed:
        return lambda a, b: getattr(a, name)(b), draw.broadcasting(2)
    return lambda a, b: getattr(a.contiguous(), name)(b.contiguous()), [(draw(129, 257), 259)] * 2


@case("neg", "where", "keep_where")
def choices(draw, name):
    def choose(x, a, b):
        return torch.where(x > 0, -a, b)

    return choose, draw.broadcasting(3)


@case("pow")
def powers(draw, name):
    exponent = draw(2, 3, -1)
    return lambda x: x**exponent, draw.broadcasting(1)


@case("gather")
def picks(draw, name):
    rows, classes = draw.size(), draw.size()
    labels, places = (torch.tensor(draw.rng.integers(n, size=rows)) for n in (classes, rows))

    def picked(x):
        return F.nll_loss(x, labels, reduction="none") + x[places - rows, labels - classes]

    return picked, [(rows, classes)]


@case("cast", "cat", "assign", "accumulate")
def copies(draw, name):
    dim, dtype = draw(0, 1, -1), draw(torch.bool, torch.int16, torch.int64)

    def copied(a, b):
        joined = torch.cat([a, b, a], dim).clone()
        joined[1:, ::2] = joined[:-1, ::2]
        joined[0] = b[0, 0, 0]
        leaf = a.detach().clone().requires_grad_()
        for seed in (a, b):
            leaf.clone().backward(seed.detach())
        signs = torch.cat([(x > 0).to(dtype).mT for x in (a, b, a)], {0: 0, 1: 2, -1: 1}[dim]).mT
        return joined + signs.clone() + torch.cat([leaf.grad] * 3, dim)

    return copied, [(draw(2, 3), draw.size(), draw.size())] * 2


@case("rms_norm")
def rms_norm(draw, name):
    width, weight_of = draw.size(), draw(lambda weight: weight, torch.Tensor.detach)
    shapes = [(2, draw.size(), width), (width,)]
    return lambda x, weight: RMS_NORM(x, weight_of(weight), eps=1e-5), shapes


@case("rope")
def rope(draw, name):
    shape = (*draw((), (3,), (1, 4), (3, 1), (3, 4), (2, 1, 2)), draw.size(), draw(2, 6, 64))
    dim = draw(-2, -3) if len(shape) > 2 else -2  # -3 is for heads that were split from one row
    return lambda x: apply_rope(x.transpose(dim, -2)), [shape]


@case("cache_append")
def cache_append(draw, name):
    shape, filled = (2, 3, draw(1, 4), draw.size()), draw(0, 3)

    def appended(x):
        store = torch.ones(2, 3, 7, shape[3], dtype=x.dtype)
        held = CACHE_APPEND(store, x.detach(), filled=filled)[:, :, : filled + shape[2]]
        return held + x.sum(2, keepdim=True)

    return appended, [shape]


@case("page_write")
def page_write(draw, name):
    rows, size, depth = draw(1, 5), draw(1, 3, 16), draw.size()
    slots = torch.tensor(draw.rng.permutation(5 * size)[:rows])

    def written(x):
        store = torch.ones(5, 2, size, depth, dtype=x.dtype)
        return PAGE_WRITE(store, x.detach(), slots) + x[0, 0]

    return written, [(rows, 2, depth)]


@case("paged_attention")
def paged_attention(draw, name):
    (rows, kv), size, depth = draw.pair(1, 2, 5), draw(1, 3, 16, 70), draw(1, 6, 16, 33, 64)
    tables = torch.tensor(draw.rng.integers(4, size=(rows, 3)))
    lengths = torch.tensor(draw.rng.integers(3 * size, size=rows) + 1)

    def attended(q, keys, values):
        return PAGED_ATTENTION(q.detach(), keys.detach(), values.detach(), tables, lengths) + q

    return attended, [(rows, kv * draw(1, 3), depth), *[(4, kv, size, depth)] * 2]


@case("gated_layer")
def gated_layer(draw, name):
    steps, batch, hidden, parts = (
        draw(1, 2, 5),
        draw(1, 2, 7, 17, 33),
        draw(1, 5, 33, 70),
        draw(1, 2),
    )
    rows = (2 + parts) * hidden
    shapes = [(steps, batch, rows), (rows, hidden), (rows,), *[(batch, hidden)] * parts]
    return lambda x, weight, *others: GATED_LAYER(x, weight / 4, *others), shapes


@case("int8_matmul", "int4_matmul")
def int8_matmul(draw, name):
    width = draw(5, 64, 128, 130, 192)
    linear, granularity = nn.Linear(width, draw.size(), False), draw(32, 64, "channel", "tensor")
    layer = Int8Linear(linear, granularity) if name == "int8_matmul" else Int4Linear(linear)
    # Signs have the same codes in any dtype. test_llama.py compares the rounding itself.
    return lambda x: layer(x.sign() + 0 * x.tanh()), [(draw(1, 2, 4, 9), width)]


@case("sum")
def sums(draw, name):
    shape = draw((3, 70, 161), (70, 161, 3), (2, 3, 7001), (1, 40001, 1))
    dims = draw(0, 2, (0, 2), (0, 1), (1, 2), None)
    if draw.is_listed:
        dims = draw(dims, 1)
        return lambda x: x.sum(dims), [draw(shape, (1, 1, 1), (2, 5, 3))]
    return lambda x: x.contiguous().sum(dims), [shape]


@case("softmax", "log_softmax")
def softmaxes(draw, name):
    dim, scale = draw(0, 1, -1), draw(1, 40)
    return lambda x: getattr(F, name)(x * scale, dim), [(draw(1, 3), draw.size(), draw.size())]


@case("cross_entropy")
def cross_entropy(draw, name):
    rows, classes = draw.size(), draw.size()
    labels = torch.tensor(draw.rng.integers(classes, size=rows))
    return lambda x: F.cross_entropy(x * 9, labels, reduction="none"), [(rows, classes)]


@case("usable_labels", "counted_total")
def counted_losses(draw, name):
    rows, classes, ignored = draw.size(), draw(2, 17), draw(-100, 1)
    labels = torch.tensor(draw.rng.choice([0, ignored, classes - 1], rows))
    how = {"weight": draw(None, torch.rand(classes)), "reduction": draw("mean", "sum")}
    return lambda x: F.cross_entropy(x, labels, ignore_index=ignored, **how), [(rows, classes)]


@case("linear")
def linear(draw, name):
    batch, n, k = draw((), (draw.size(),), (3, 7), (2, 401)), draw.size(), draw(draw.size(), 600)
    return F.linear, [(*batch, k), (n, k), *draw([], [(n,)])]


@case("matmul")
def matmul(draw, name):
    m, k, n = draw(*[(draw.size(), draw.size(), draw.size())] * 4, (257, 300, 259))
    left, right = draw(((), ()), ((2,), ()), ((), (2,)), ((2, 1), (3,)), ((2, 1, 2), (2, 2, 1)))
    return torch.matmul, [(*left, m, k), (*right, k, n)]


@case("quantized_linear")
def quantized_linear(draw, name):
    k, n = draw(draw.size(), 256, 1030), draw.size()
    layer = QuantizedLinear(
        nn.Linear(k, n, draw(True, False)), draw(64, 128, 7, "channel", "tensor")
    )
    return layer, [(*draw((), (1,), (2, 2), (5,), (3, 9)), k)]


@case("conv2d", "conv_transpose2d")
def convolutions(draw, name):
    groups, kernel = draw(1, 1, 2, 3), draw.pair(1, 2, 3, 4)
    inputs, outputs = draw(1, 3, 40), draw(1, 2, 7, 33)
    how = {"groups": groups, "stride": draw.pair(1, 1, 2, 3), "dilation": draw.pair(1, 1, 2)}
    how["padding"], weight = draw.pair(0, 1, 3), (groups * outputs, inputs, *kernel)
    if name == "conv_transpose2d":
        how["output_padding"] = tuple(
            draw(*range(max(s, d))) for s, d in zip(how["stride"], how["dilation"])
        )
        weight = (groups * inputs, outputs, *kernel)
    images = (draw(1, 3), groups * inputs, *draw.pair(7, 8, 19, 35))
    shapes = [images, weight, *draw([], [(groups * outputs,)])]
    return lambda *tensors: getattr(F, name)(*tensors, **how), shapes


@case("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d")
def pools(draw, name):
    kernel = draw.pair(1, 2, 3, 4)
    how = [kernel, draw.pair(1, 2, 3), tuple(draw(0, k // 2) for k in kernel), draw.pair(1, 2)]
    how = how[: {"max_pool2d": 4, "avg_pool2d": 3}.get(name, 1)]
    shape = (draw(1, 3), draw(1, 40), *draw.pair(7, 8, 19))
    return lambda x: getattr(F, name)(x.round() + (x - x.detach()), *how), [shape]  # with ties


@case("layer_norm")
def layer_norm(draw, name):
    last = draw((3 + draw.size(),), (3, 5))
    shapes = [(*draw((), (draw.size(),), (2, 3)), *last), *[last] * draw(0, 1, 2)]
    return lambda x, *affine: F.layer_norm(x + 20, last, *affine), shapes


@case("batch_norm", "instance_norm")
def channel_norms(draw, name):
    channels, settings, short = draw(1, 3, 40), {}, []
    if name == "batch_norm":
        settings = {"running_mean": None, "running_var": None, "training": True}
        short = [(), (2, 3)]

    def norm(x, weight=None, bias=None):
        return getattr(F, name)(x + 20, weight=weight, bias=bias, **settings)

    return norm, [
        (draw(4, 9) if short else draw(1, 4), channels, *draw((9,), (5, 7), (70, 61), *short)),
        *[(channels,)] * draw(0, 1, 2),
    ]


@case("scale_shift")
def batch_norm_in_eval_mode(draw, name):
    def norm(x, mean, deviation, *affine):
        return F.batch_norm(x, mean, deviation.square() + 0.1, *affine)

    channels, pixels = draw(1, 3, 40), draw((9,), (30, 31), *[(), (2, 3)] * bool(draw.is_listed))
    return norm, [(draw(1, 9), channels, *pixels), *[(channels,)] * draw(2, 3, 4)]


@case("sqrt")
def roots(draw, name):
    return lambda x: (x * x + 0.1).sqrt(), [(draw.size(), draw.size())]


@case("track_statistics")
def running_statistics(draw, name):
    channels, momentum, affine = draw(1, 3, 40), draw(0.1, 1, None), draw(True, False)

    def after(*batches):
        layer = nn.BatchNorm1d(channels, momentum=momentum, affine=affine, dtype=batches[0].dtype)
        outputs = [layer(x.nan_to_num(0, 1, -1) * 3 + 20) for x in batches]
        assert layer.num_batches_tracked == 3
        return torch.stack([layer.running_mean, layer.running_var]) + 0 * outputs[0].mean()

    return after, [(draw(4, 9), channels, *draw((), (3,), (35,)))] * 3


@case("attention")
def attention(draw, name):
    queries, keys, depth = draw.size(), draw(draw.size(), 600), draw(1, 8, 33)
    ours, theirs = draw(
        ((), ()), ((3,), (3,)), ((2, 2), (2, 2)), ((2, 3), (2, 1)), ((2, 1, 2),) * 2
    )
    mask = draw(None, (queries, keys), (1, keys), (*ours, queries, 1))
    mask = mask and torch.tensor(draw.rng.random(mask) < 0.7)
    is_causal = draw(True, False)
    shapes = [(*ours, queries, depth), (*theirs, keys, depth), (*theirs, keys, draw(1, 20, 64))]
    return lambda *qkv: F.scaled_dot_product_attention(*qkv, mask, is_causal=is_causal), shapes


@case("permute", "reshape", "scatter")
def heads(draw, name):
    dim, part = draw(0, 1, 2, 3), draw(0, 1)
    shape = (6, 10, 66, 34)
    half = shape[dim] // 2
    key = (*[slice(None)] * dim, slice(part * half, (part + 1) * half))
    if draw.is_listed:
        return lambda x: x[key][::2, 1].transpose(0, 2).flatten(), [shape]
    return lambda x: x.contiguous()[key].transpose(1, 2).flatten(2), [shape]


@case("embedding", "embedding_backward")
def embedding(draw, name):
    ids, padding = torch.tensor(draw.rng.integers(5, size=(3, draw.size())))[:, ::2], draw(None, 2)
    return lambda table: F.embedding(ids, table, padding), [(7, draw.size())]


@case("adam_update", "sgd_update", "sgd_momentum_update", "clip_grad_norm")
def updates(draw, name):
    kind, how = draw(torch.optim.Adam, torch.optim.AdamW), {"eps": 0.01}
    if "sgd" in name:
        moving = {"momentum": 0.9, "nesterov": draw(True, False)}
        kind, how = torch.optim.SGD, moving if "momentum" in name else {}
    decay, limit = draw(0, 0.3), draw(0.5, 1e9)

    def trained(start, *gradients):
        parameter, other = nn.Parameter(start.detach().clone()), nn.Parameter(start.new_ones(3))
        optimizer = kind([parameter], lr=0.1, weight_decay=decay, **how)
        for parameter.grad in gradients:
            if name == "clip_grad_norm":
                parameter.grad, other.grad = parameter.grad.detach().clone(), start.new_ones(3)
                start = start + nn.utils.clip_grad_norm_([parameter, other], limit)
            optimizer.step()
        return start + parameter.detach()

    small = draw.is_listed or "sgd" not in name
    return trained, [draw((), (draw.size(), draw.size())) if small else (129, 259)] * 4


def observed(function, arrays):
    leaves = [torch.Tensor.wrap(array).requires_grad_() for array in arrays]
    with np.errstate(all="ignore"):
        out = function(*leaves)
        seed = np.random.default_rng(0).normal(size=out.shape[::-1]).astype(out.dtype).T
        input_grads = torch.autograd.grad(out, leaves, torch.from_numpy(seed), allow_unused=True)
    return [each.numpy() for each in (out, *input_grads) if each is not None]


def drawn(name, seed):
    torch.manual_seed(seed)
    draw = Draw([seed, *name.encode()])
    draw.is_listed = seed % 2 or FAST[name].least == CAPTURED
    function, shapes = CASES[name](draw, name)
    return draw, function, [np.array(draw.rng.normal(size=shape), np.float32) for shape in shapes]


def on_kernels(name, draw, function, arrays):
    views = [draw(*LAYOUTS)(x) if x.ndim else x for x in arrays]
    with (listed if draw.is_listed else accelerate)(draw(1, 2, 3)), OpMetrics() as metrics:
        results = observed(function, views)
    assert any(label.endswith(f"{name} [fast]") for label in metrics.ops)
    for view, array in zip(views, arrays):
        np.testing.assert_array_equal(view, array)
    return results


def require_close(found, expected):
    assert [x.shape for x in found] == [x.shape for x in expected]
    for ours, theirs in zip(found, expected):
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        assert ours.dtype == np.float32
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=3e-5 * largest)


def test_no_fast_kernel_is_left_out():
    assert set(CASES) == FAST.keys() - (OPS.keys() - library_ops().keys())


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_numpy_in_float64(name):
    for seed in range(20):
        draw, function, arrays = drawn(name, seed)
        exact = observed(function, [x.astype(np.float64) for x in arrays])
        require_close(on_kernels(name, draw, function, arrays), exact)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", CASES)
def test_nan_and_infinity_spread_as_they_do_on_numpy(name, value):
    for seed in range(5):
        draw, function, arrays = drawn(name, seed)
        # A hidden key's value is never read by the kernel, where NumPy multiplies it by zero.
        spoiled = arrays[0] if name.endswith("attention") else draw(*arrays)
        spoiled.flat[draw.rng.integers(spoiled.size, size=2)] = value
        found, expected = on_kernels(name, draw, function, arrays), observed(function, arrays)
        require_close(found[:1], expected[:1])
        if name != "attention":  # nor do hidden keys get a NaN in their gradient
            require_close(
                *([np.where(np.isfinite(x), x, np.nan) for x in each] for each in (found, expected))
            )


@pytest.mark.parametrize("index", [-1, 3, 2**40])
def test_an_id_or_a_label_out_of_range_raises(index):
    x, ids = np.ones((3, 3), np.float32), np.array([0, index, 1])
    calls = {
        "embedding": lambda kernel: kernel(ids, x),
        "embedding_backward": lambda kernel: kernel(x, ids, x, None, None),
        "usable_labels": lambda kernel: kernel(ids, 3, -100),
        "cross_entropy": lambda kernel: kernel(x, ids),
        "gather": lambda kernel: kernel(x, ids[:, None], 1),
        "scatter": lambda kernel: kernel(x[0], ids, 4 * ids, key=("index",) * 2, shape=(3, 3)),
    }
    for name, call in calls.items():
        with pytest.raises(IndexError, match="out of range"):
            call(FAST[name].op.forward)
