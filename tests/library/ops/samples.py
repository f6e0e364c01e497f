"""One row for each op. Every kind of op test runs on all of them.

A row is `call(lib, x, w)`, where `lib` is tinytorch or PyTorch. `x` is a batch of any length, of
shape (N, 3, 4), and `w` a weight of shape (3, 4). Both hold numbers between 0.1 and 0.9.
"""

import numpy as np

import tinytorch
from tinytorch._support.base.registry import OPS
from tinytorch._support.ops.recurrent import GATED_LAYER
from tinytorch.core import kernels
from tinytorch.generation.kv_cache import KVCache
from tinytorch.generation.serving import PAGE_WRITE, PAGED_ATTENTION
from tinytorch.models.llama import INT4_MATMUL, INT8_MATMUL, apply_rope
from tinytorch.models.transformer import CHOOSE_TOKENS
from tinytorch.optimization.quantization import QUANTIZED_LINEAR


def library_ops():
    """Without those that a project or another test has added, as a user would."""
    return {
        name: op
        for name, op in OPS.items()
        if op.origin.module.startswith("tinytorch.") and ".projects." not in op.origin.module
    }


def inputs(lib=tinytorch, dtype="float64", batch=2):
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(0.1, 0.9, shape).astype(dtype) for shape in ((batch, 3, 4), (3, 4))]
    return [lib.tensor(array, requires_grad=True) for array in arrays]


def functional(name, *args, **kwargs):
    return lambda lib, *tensors: getattr(lib.nn.functional, name)(*tensors, *args, **kwargs)


def on_difference(name, *args, **kwargs):
    return lambda lib, x, w: functional(name, *args, **kwargs)(lib, 3 * (x - w))


def on_images(name, *args):
    return lambda lib, x, w: functional(name, *args)(lib, (x * w)[:, None])


def ours(call, in_pytorch):
    """For an op that PyTorch does not have."""
    return lambda lib, x, w: call(x, w) if lib is tinytorch else in_pytorch(lib, x, w)


def labels(lib, x):
    return lib.arange(len(x)) % 4


def codes(lib):
    return lib.tensor([[1, -2, 3, 0], [0, 5, -1, 2]], dtype=lib.int8)


def scales(lib, x):
    return lib.tensor([[2.0], [0.5]], dtype=x.dtype)


def dequantized(lib, x):
    return codes(lib) * scales(lib, x)


def rotated(lib, x, w):
    angles = lib.tensor(np.outer(range(3), [1, 0.01])).to(x.dtype)
    a, b = (x * w).chunk(2, -1)
    return lib.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)


def gated(lib, x, w):
    """An LSTM with one unit, for N steps and a batch of 3."""
    weight, bias, h, c = w[0, :, None], w[1], w[:, :1], w[:, 1:2]
    if lib is tinytorch:
        return GATED_LAYER(x, weight, bias, h, c)
    weights = [lib.eye(4, dtype=x.dtype), weight, 0 * bias, bias]
    outputs, _, c = lib.lstm(x, (h[None], c[None]), weights, True, 1, 0, True, False, False)
    return lib.cat([outputs, c])


def tracked(x, w):
    """With a momentum of None, the running mean of three batches is the mean of their means."""
    mean, variance, count = x.new_zeros(3), x.new_ones(3), tinytorch.tensor(0)
    for row in w.detach():
        OPS["track_statistics"](mean, variance, count, row[:3, None].repeat(1, 3), momentum=None)
    return mean


def definite(lib, x):
    return x.double() @ x.double().mT + lib.eye(3)


def slope(lib, function, x):
    """Some ops run only in a backward pass."""
    x = x if x.requires_grad else x.detach().requires_grad_()
    return lib.autograd.grad(function(x).square().sum(), x, create_graph=True)[0]


def assigned(lib, x, w):
    y = x * 2
    y[:, 1, ::2] = w[0, 1::2]
    return y


def written_through_a_view(lib, x, w):
    y = x * 2
    row = y[:, 1]
    y[:, :, :2] *= w[:, 2:]
    return row


def trained(kind, **settings):
    def call(lib, x, w):
        parameter = w.detach().clone().requires_grad_()
        optimizer = getattr(lib.optim, kind)([parameter], lr=0.1, weight_decay=0.2, **settings)
        for gradient in x.detach():
            parameter.grad = gradient.clone()
            optimizer.step()
        return parameter.detach()

    return call


def with_gradient(lib, x, w, passes):
    parameter = w.detach().clone().requires_grad_()
    for _ in range(passes):
        (parameter * x.detach()).sum().backward()
    return parameter


def clipped(lib, x, w):
    parameter = with_gradient(lib, x, w, passes=1)
    return (lib.nn.utils.clip_grad_norm_([parameter], 0.5) * parameter.grad).float()


def cached(x, w):
    cache, keys = KVCache(len(x), 5, 1, 1, 4, dtype=x.dtype), x.detach()[:, None]
    return cache.update(0, keys, -keys)[1]


def in_pages(x, w):
    store = tinytorch.zeros(len(x), 3, 2, 4, dtype=x.dtype)
    return PAGE_WRITE(store, x.detach(), 2 * tinytorch.arange(len(x)) + 1)[:, :, 1]


def paged(x, w):
    """Each row has a page of its own, and sees two of its three tokens."""
    x, tables = x.detach(), tinytorch.arange(len(x))[:, None]
    return PAGED_ATTENTION(x, x[:, None], -x[:, None], tables, tables[:, 0] * 0 + 2)


def unpaged(lib, x, w):
    x = x.detach()
    return lib.nn.functional.scaled_dot_product_attention(x, x[:, :2], -x[:, :2])


def chain(x, w):
    x, w = x.double(), w.double()  # float16 is never fused
    return ((x * w).tanh() + x / w).sum(2) ** 2


def plain_convolution(lib, x, w):
    return lib.nn.functional.conv2d(x.detach()[:, None], w.detach()[None, None, :2, :2])


def by_kernel(convolve):
    return lambda x, w: convolve(x.detach()[:, None], w.detach()[None, None, :2, :2])


PLAIN_MATHS = [
    "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "atanh", "expm1", "log2", "log10",
    "erf", "erfc", "erfinv", "lgamma",
]  # fmt: skip
SAMPLES = {
    # Elementwise
    "add": lambda lib, x, w: x + w[0],
    "sub": lambda lib, x, w: x[..., :1] - w,
    "neg": lambda lib, x, w: -x,
    "mul": lambda lib, x, w: x * w[:, :1],
    "div": lambda lib, x, w: x / w,
    "pow": lambda lib, x, w: x**w + 2**x + (-x) ** 3,
    "floor_div": lambda lib, x, w: (7 * x).detach() // w.detach(),
    "mod": lambda lib, x, w: 7 * x % w,
    "exp": lambda lib, x, w: x.exp(),
    "log": lambda lib, x, w: x.log(),
    "log1p": lambda lib, x, w: x.log1p(),
    "sqrt": lambda lib, x, w: x.sqrt(),
    "sin": lambda lib, x, w: x.sin(),
    "cos": lambda lib, x, w: x.cos(),
    **{name: lambda lib, x, w, name=name: getattr(lib, name)(x) for name in PLAIN_MATHS},
    "acosh": lambda lib, x, w: (1 + x).acosh(),
    "polygamma": lambda lib, x, w: x.digamma() + (x - 2).polygamma(1),
    "atan2": lambda lib, x, w: (x - 0.5).atan2(w - 0.5),
    "hypot": lambda lib, x, w: x.hypot(w),
    "logaddexp": lambda lib, x, w: x.logaddexp(w),
    "fmod": lambda lib, x, w: (-7 * x).fmod(w),
    "signbit": lambda lib, x, w: (x - w).signbit(),
    "shift_left": lambda lib, x, w: (9 * x).long() << (4 * w).long(),
    "shift_right": lambda lib, x, w: (-99 * x).long() >> (4 * w).long(),
    "abs": lambda lib, x, w: (x - w).abs(),
    "sign": lambda lib, x, w: (x - w).sign() * x,
    "floor": lambda lib, x, w: (5 * x).floor() * w,
    "round": lambda lib, x, w: (5 * x).round() * w,
    "maximum": lambda lib, x, w: x.maximum(w),
    "minimum": lambda lib, x, w: x.minimum(w),
    "equal": lambda lib, x, w: x.round() == w.round(),
    "not_equal": lambda lib, x, w: x.round() != w.round(),
    "less": lambda lib, x, w: x < w,
    "less_equal": lambda lib, x, w: x.round() <= w.round(),
    "and": lambda lib, x, w: (x < w) & (x < 0.4),
    "or": lambda lib, x, w: (x < w) | (x < 0.4),
    "xor": lambda lib, x, w: (x < w) ^ (x < 0.4),
    "invert": lambda lib, x, w: ~(x < w),
    "where": lambda lib, x, w: lib.where(x > 0.5, x, w),
    "keep_where": lambda lib, x, w: slope(lib, lambda x: (x - w).relu(), x),
    "cast": lambda lib, x, w: (5 * x).long() * x.clone(),
    # Movement and indexing
    "reshape": lambda lib, x, w: x.reshape(len(x), 6, 2),
    "permute": lambda lib, x, w: x.permute(0, 2, 1),
    "expand": lambda lib, x, w: x[:, :1].expand(-1, 5, -1),
    "cat": lambda lib, x, w: lib.cat([x, x[:, :2] * w[0]], 1),
    "index": lambda lib, x, w: x[:, [1, 1, 0], 1:],
    "gather": lambda lib, x, w: x.gather(2, (4 * x).long()),
    "scatter": lambda lib, x, w: slope(lib, lambda x: x[:, [1, 1, 0]] * w, x),
    "split": lambda lib, x, w: x.split([1, 3], 2)[1],
    "piece": lambda lib, x, w: lib.stack(x.unbind(1)[::-1], 1) * w,
    "unfold": lambda lib, x, w: x.unfold(2, 2, 1) * w.unfold(1, 2, 1),
    "diagonal": lambda lib, x, w: x.diagonal(1, 1, 2) * w.diag(),
    "combine": lambda lib, x, w: sum(
        x.scatter_reduce(2, (4 * x).long() // 2, x * w * (w > 0.3), how) for how in ("prod", "amax")
    ),
    "nonzero": lambda lib, x, w: (x > w).nonzero(),
    "searchsorted": lambda lib, x, w: lib.bucketize(x, w[0].sort().values),
    # Linear algebra
    "solve": lambda lib, x, w: lib.linalg.solve(definite(lib, x), w.double()),
    "det": lambda lib, x, w: lib.linalg.det(definite(lib, x)),
    "cholesky": lambda lib, x, w: lib.linalg.cholesky(definite(lib, x)),
    "svdvals": lambda lib, x, w: lib.linalg.svdvals(x.double()),
    # Reductions and products
    "cumargmax": lambda lib, x, w: x.cummax(2).values * x.cummin(1).indices,
    "sum": lambda lib, x, w: x.sum(1) * w.mean() + x.var(1) + w.norm(),
    "cumsum": lambda lib, x, w: x.cumsum(2),
    "cumprod": lambda lib, x, w: lib.cumprod(x * (w > 0.3), 2),  # with zeros
    "amax": lambda lib, x, w: x.amax(1),
    "amin": lambda lib, x, w: x.amin((1, 2), keepdim=True),
    "argmax": lambda lib, x, w: x.max(1).values * x.argmax(1),
    "argmin": lambda lib, x, w: x.argmin(2, keepdim=True),
    "argsort": lambda lib, x, w: x.sort(2, descending=True).values,
    "matmul": lambda lib, x, w: x @ w.T,
    # Activations and losses
    "relu": on_difference("relu"),
    "leaky_relu": on_difference("leaky_relu", 0.2),
    "hardtanh": on_difference("hardtanh", -0.3, 0.7),
    "sigmoid": on_difference("sigmoid"),
    "tanh": on_difference("tanh"),
    "silu": on_difference("silu"),
    "gelu": on_difference("gelu"),
    "gelu_tanh": on_difference("gelu", approximate="tanh"),
    "softmax": on_difference("softmax", 2),
    "log_softmax": on_difference("log_softmax", 2),
    "logsumexp": lambda lib, x, w: x.logsumexp(1),
    "cross_entropy": lambda lib, x, w: functional("cross_entropy", reduction="none")(
        lib, x[:, 0] * w[0], labels(lib, x)
    ),
    "usable_labels": lambda lib, x, w: functional("nll_loss", reduction="none", ignore_index=1)(
        lib, x[:, 0], labels(lib, x)
    ),
    "counted_total": lambda lib, x, w: functional("nll_loss", ignore_index=1)(
        lib, x[:, 0], labels(lib, x)
    ),
    "binary_cross_entropy": lambda lib, x, w: functional("binary_cross_entropy", reduction="none")(
        lib, x, x * w
    ),
    "binary_cross_entropy_with_logits": lambda lib, x, w: functional(
        "binary_cross_entropy_with_logits", reduction="none"
    )(lib, x - w, x * w),
    # Layers
    "linear": lambda lib, x, w: functional("linear")(lib, x, w, w[:, 0]),
    "embedding": lambda lib, x, w: functional("embedding")(lib, (3 * x).long(), w),
    "conv2d": lambda lib, x, w: functional("conv2d", padding=1)(
        lib, x[:, None], w.reshape(2, 1, 2, 3), w[0, :2]
    ),
    "conv_transpose2d": lambda lib, x, w: functional("conv_transpose2d", stride=(2, 3))(
        lib, x[:, None], w.reshape(1, 2, 2, 3), w[0, :2]
    ),
    "max_pool2d": on_images("max_pool2d", 2, 1),
    "avg_pool2d": on_images("avg_pool2d", (1, 3)),
    "adaptive_avg_pool2d": on_images("adaptive_avg_pool2d", (2, 3)),
    "batch_norm": lambda lib, x, w: functional("batch_norm", training=True)(
        lib, x, None, None, w[:, 0], w[:, 1]
    ),
    "scale_shift": lambda lib, x, w: functional("batch_norm")(
        lib, x, x.new_full((3,), 0.4), x.new_full((3,), 2), w[:, 0], w[:, 1]
    ),
    "instance_norm": lambda lib, x, w: lib.nn.functional.instance_norm(
        x, weight=w[:, 0], bias=w[:, 1]
    ),
    "layer_norm": lambda lib, x, w: functional("layer_norm")(lib, x, (4,), w[0], w[1]),
    "rms_norm": lambda lib, x, w: functional("rms_norm")(lib, x, (4,), w[0], 1e-5),
    "attention": lambda lib, x, w: functional("scaled_dot_product_attention", is_causal=True)(
        lib, x, x * w, x + w
    ),
    "rope": ours(lambda x, w: apply_rope(x * w), rotated),
    "gated_layer": gated,
    "quantized_linear": ours(
        lambda x, w: QUANTIZED_LINEAR(x, codes(tinytorch), scales(tinytorch, x), w[0, :2], group=4),
        lambda lib, x, w: x @ dequantized(lib, x).T + w[0, :2],
    ),
    # Rounding leaves signs as they are. test_fused_rules.py checks its gradient.
    "int8_matmul": ours(
        lambda x, w: INT8_MATMUL(
            (x - w).sign().detach(), codes(tinytorch), scales(tinytorch, x), group=4
        ),
        lambda lib, x, w: (x - w).sign().detach() @ dequantized(lib, x).T,
    ),
    "int4_matmul": ours(
        lambda x, w: INT4_MATMUL(
            (x - w).sign().detach(),
            tinytorch.tensor([[[9, 6, 11, 8] * 4] * 2], dtype=tinytorch.uint8),
            tinytorch.tensor([[0x4000] * 2], dtype=tinytorch.int16),  # 2, as a bfloat16
        ),
        lambda lib, x, w: (x - w).sign().detach() @ x.new_tensor([[2], [-4], [6], [0]]),
    ),
    "fused": ours(tinytorch.compile(chain), lambda lib, x, w: chain(x, w)),
    # Lesson 18's kernels, which have no gradient
    "conv2d_custom": ours(by_kernel(kernels.conv2d_custom), plain_convolution),
    "pruned_conv2d": ours(by_kernel(kernels.pruned_conv2d), plain_convolution),
    "sparse_matmul": ours(
        lambda x, w: kernels.sparse_matmul(w.detach(), x.detach()[0].T),
        lambda lib, x, w: w.detach() @ x.detach()[0].T,
    ),
    "quantized_matmul": ours(
        lambda x, w: kernels.quantized_matmul(codes(tinytorch), codes(tinytorch).T),
        lambda lib, x, w: codes(lib).float() @ codes(lib).float().T,
    ),
    # Changes in place
    "assign": assigned,
    "copy_slices": assigned,
    "as_strided": written_through_a_view,
    "accumulate": lambda lib, x, w: with_gradient(lib, x, w, passes=2).grad,
    "clip_grad_norm": clipped,
    "sgd_update": trained("SGD"),
    "sgd_momentum_update": trained("SGD", momentum=0.9),
    "adam_update": trained("Adam"),
    "rule_update": trained("RMSprop", momentum=0.9),
    "track_statistics": ours(tracked, lambda lib, x, w: w.detach().mean(0)[:3]),
    "cache_append": ours(cached, lambda lib, x, w: -x.detach()[:, None]),
    "page_write": ours(in_pages, lambda lib, x, w: x.detach()),
    "paged_attention": ours(paged, unpaged),
    # Random draws, of which PyTorch gives only the shape and dtype
    "rand": lambda lib, x, w: x * lib.rand_like(x),
    "randn": lambda lib, x, w: x * lib.randn(4),
    "randint": lambda lib, x, w: x * lib.randint(9, (3, 4)),
    "randperm": lambda lib, x, w: x * lib.randperm(4),
    "normal": lambda lib, x, w: x * lib.zeros_like(w).normal_(3, 2),
    "uniform": lambda lib, x, w: x * lib.zeros_like(w).uniform_(-2, 2),
    "standard_gamma": lambda lib, x, w: x * lib.distributions.Gamma(3, 2).sample((4,)).to(x.dtype),
    "poisson": lambda lib, x, w: x * lib.poisson(9 * w.detach().round()),
    "multinomial": lambda lib, x, w: lib.multinomial(x[:, 0], 3),
    "dropout_mask": lambda lib, x, w: functional("dropout", 0.4)(lib, x),
    "choose_tokens": ours(
        lambda x, w: CHOOSE_TOKENS(x[:, 0], temperature=1, top_k=None, top_p=None),
        lambda lib, x, w: lib.multinomial(x[:, 0].softmax(1), 1)[:, 0],
    ),
}
# These only label a node of the graph. One starts each backward pass, and the other raises in it.
WITHOUT_SAMPLE = {"start", "lost_view"}
