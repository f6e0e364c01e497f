"""Tensor methods and their function forms, to the second derivative."""

import math
import operator
from functools import partial

import numpy as np

from tests.parity.compare import compare, method
from tests.parity.generate import case

check = partial(compare, derivatives=2)


@case("neg", "abs", "sign", "floor", "ceil", "round", "exp", "sin", "cos", "square", "clone")
@case("relu", "sigmoid", "tanh", "contiguous", "detach", "cpu", "double", "long", "int", "bool")
@case("isnan", "isinf", "isfinite", "__neg__", "__pos__", "__abs__")
def unary(draw, name):
    check(draw.spelling(name), draw.array())


@case("log", "log1p", "sqrt", "rsqrt", "reciprocal")
def unary_on_positives(draw, name):
    check(draw.spelling(name), draw.array(positive=True))


@case("add", "sub", "mul", "maximum", "minimum", "max", "min", "eq", "ne", "lt", "le", "gt", "ge")
def binary(draw, name):
    check(draw.spelling(name), *draw.pair())


@case("div", "pow")
def binary_on_positives(draw, name):
    check(draw.spelling(name), *draw.pair(positive=True))


@case("add", "sub")
def scaled(draw, name):
    check(draw.spelling(name, alpha=draw.choice(2, -0.5, 0)), *draw.pair())


@case("add", "sub", "mul", "truediv", "pow", "mod", "floordiv", "eq", "ne", "lt", "le", "gt", "ge")
def operators(draw, name):
    apply, number = getattr(operator, name), draw.choice(2, 0.5, 1.5)
    a, b = draw.pair(positive=True)
    a = a if name == "pow" else np.asarray(a * draw.choice(1, -1))
    orders = 0 if name == "floordiv" else 2  # PyTorch has no rule for it
    compare(lambda lib, a, b: (apply(a, b), apply(a, number)), a, b, derivatives=orders)
    compare(lambda lib, b: apply(number, b), b, derivatives=0 if name == "mod" else orders)


@case("and_", "or_", "xor")
def bitwise(draw, name):
    apply, shape = getattr(operator, name), draw.shape()
    make = draw.choice(draw.mask, partial(draw.integers, -9, 9))
    a, b = make(shape), make(draw.broadcastable(shape))
    compare(lambda lib, a, b: (apply(a, b), apply(a, True), apply(False, ~b)), a, b)


@case()
def whole_powers(draw):
    check(draw.spelling("pow", draw.choice(2, 3, 1, 0)), draw.array())


@case()
def powers_of_a_number(draw):
    base = draw.choice(2, 0.5, 10000.0)
    check(lambda lib, x: lib.pow(base, x), draw.array())


@case("clamp", "clip")
def between_numbers(draw, name):
    low, high = draw.choice((-1, 1), (0, None), (None, 0.5), (1, -1), (0.5, 0.5))
    check(draw.spelling(name, min=low, max=high), draw.array())


@case()
def clamp_between_tensors(draw):
    x = draw.array()
    low, high = (draw.array(draw.broadcastable(x.shape)) for _ in range(2))
    check(lambda lib, x, low: x.clamp(min=low), x, low)
    check(lambda lib, x, high: x.clamp(max=high), x, high)
    # Between equal bounds, PyTorch gives the gradient to neither.
    compare(draw.spelling("clamp"), x, low, high, derivatives=0 if (low == high).any() else 2)


@case()
def where(draw):
    a, b = draw.pair()
    mask = draw.mask(draw.broadcastable(np.broadcast_shapes(a.shape, b.shape)))
    check(lambda lib, m, a, b: (lib.where(m, a, b), a.where(m, b), lib.where(m, 2, b)), mask, a, b)


@case()
def masked_fill(draw):
    x = draw.array()
    mask = draw.mask(draw.broadcastable(x.shape))
    check(draw.spelling("masked_fill", draw.choice(0, 2.5, -math.inf)), x, mask)
    check(draw.spelling("masked_fill"), x, mask, draw.array(()))


@case("sum", "mean", "amax", "amin", "any", "all", "logsumexp")
def reduction(draw, name):
    x = draw.array()
    # The largest of no values is refused by both.
    reduce = draw.spelling(name, dim=draw.dims(x.ndim), keepdim=draw.flag())
    compare(reduce, x, derivatives=2 if x.size else 1, may_refuse=not x.size)


@case("sum", "mean", "max", "min", "amax", "amin", "argmax", "argmin", "any", "all", "norm")
def whole_reduction(draw, name):
    x = draw.array(ties=name != "norm")
    compare(draw.spelling(name), x, derivatives=2 if x.size else 1, may_refuse=not x.size)


@case("sum", "any", "all", "squeeze", "flip")
def no_dims_named(draw, name):
    check(draw.spelling(name, ()), draw.array())


@case("max", "min", "argmax", "argmin")
def extreme_along(draw, name):
    x = draw.array()
    check(draw.spelling(name, draw.dim(x.ndim), draw.flag()), x, may_refuse=not x.size)


@case("var", "std")
def spread(draw, name):
    x = draw.array(draw.shape(1, empty=False) + (3,), ties=name == "var")
    dims = draw.choice(None, -1, (0, -1))
    options = draw.choice({}, {"unbiased": False}, {"correction": 0}, {"correction": 2})
    check(draw.spelling(name, dims, keepdim=draw.flag(), **options), x)


@case("var", "std")
def spread_of_too_few(draw, name):
    x = draw.array()
    compare(draw.spelling(name, draw.dims(x.ndim)), x)


@case(1, 2, 3, "fro", math.inf)
def norm(draw, p):
    x = draw.array(draw.shape(empty=False))
    reduce = draw.spelling("norm", p, draw.dim(x.ndim), draw.flag())
    # At 0 a norm has a kink, where only the first derivative has an agreed value.
    compare(reduce, x, derivatives=2 if x.all() else 1)


@case("cumsum", "softmax", "log_softmax")
def along(draw, name):
    x = draw.array(draw.shape(empty=name == "cumsum"))
    check(draw.spelling(name, draw.dim(x.ndim)), x)


@case("sort", "argsort")
def ordering(draw, name):
    x = draw.array()
    check(draw.spelling(name, dim=draw.dim(x.ndim), descending=draw.flag()), x)


@case()
def topk(draw):
    x = draw.array(ties=False)  # PyTorch does not say which of equal values it takes
    dim = draw.dim(x.ndim)
    k = draw.integer(0, x.shape[dim]) if x.ndim else 1
    check(draw.spelling("topk", k, dim, draw.flag()), x)


@case()
def matmul(draw):
    batch, (m, k, n) = draw.shape(max_dims=2), draw.shape(3, 3)
    a = draw.array(draw.choice((*draw.broadcastable(batch), m, k), (*batch, m, k), (k,)))
    b = draw.array(draw.choice((*draw.broadcastable(batch), k, n), (*batch, k, n), (k,)))
    check(draw.choice(draw.spelling("matmul"), lambda lib, a, b: a @ b), a, b)


@case("dot", "outer", "mm", "bmm")
def product(draw, name):
    b, m, k, n = draw.shape(4, 4)
    shapes = {
        "dot": [(k,), (k,)],
        "outer": [(m,), (n,)],
        "mm": [(m, k), (k, n)],
        "bmm": [(b, m, k), (b, k, n)],
    }
    check(draw.spelling(name), *map(draw.array, shapes[name]))


@case("reshape", "view")
def new_shape(draw, name):
    x = draw.array()
    shape = draw.order(x.shape + draw.choice((), (1,)))
    if shape and draw.flag():
        shape[0] = -1
    check(draw.spelling(name, shape), x, may_refuse=name == "view" or not x.size)


@case("reshape_as", "view_as")
def shape_of_another(draw, name):
    x = draw.array()
    check(method(name), x, np.zeros(x.shape[::-1], int), may_refuse=name == "view_as")


@case()
def permute(draw):
    x = draw.array()
    check(
        draw.spelling("permute", [d - x.ndim * draw.flag() for d in draw.order(range(x.ndim))]), x
    )


@case()
def transpose(draw):
    x = draw.array()
    check(draw.spelling("transpose", draw.dim(x.ndim), draw.dim(x.ndim)), x)
    check(draw.spelling("t"), x, may_refuse=x.ndim > 2)
    check(lambda lib, x: x.mT, draw.array(draw.shape(2)))
    check(lambda lib, x: x.T, draw.array(draw.shape(2, 2)))


@case()
def expand(draw):
    shape = draw.shape()
    x = draw.array(draw.broadcastable(shape))
    check(method("expand", shape), x)
    check(method("expand", 2, *[-1] * x.ndim), x)
    check(method("expand_as"), x, np.zeros(shape, int))


@case()
def flatten(draw):
    x = draw.array()
    check(draw.spelling("flatten"), x)
    check(draw.spelling("flatten", draw.dim(x.ndim), draw.dim(x.ndim)), x, may_refuse=True)


@case()
def unflatten(draw):
    x = draw.array(draw.shape(1))
    dim = draw.dim(x.ndim)
    check(draw.spelling("unflatten", dim, draw.choice((1, -1), (x.shape[dim], 1))), x)


@case()
def squeeze(draw):
    x = draw.array()
    check(draw.spelling("squeeze"), x)
    check(draw.spelling("squeeze", draw.dims(x.ndim)), x)
    check(draw.spelling("unsqueeze", draw.dim(x.ndim + 1)), x)


@case()
def repeat(draw):
    x = draw.array()
    check(method("repeat", draw.shape(x.ndim, x.ndim + 1)), x)


@case()
def repeat_interleave(draw):
    x = draw.array(draw.shape(1, empty=False))
    dim = draw.dim(x.ndim)
    check(draw.spelling("repeat_interleave", draw.size(), draw.choice(dim, None)), x)
    check(draw.spelling("repeat_interleave", dim=dim), x, draw.integers(0, 3, x.shape[dim]))


@case()
def flip(draw):
    x = draw.array()
    dims = np.atleast_1d(draw.dims(x.ndim)).tolist()
    check(draw.choice(draw.spelling("flip", dims), method("flip", *dims)), x)


@case("split", "chunk")
def pieces(draw, name):
    x = draw.array(draw.shape(1))
    check(draw.spelling(name, draw.integer(1, 5), draw.dim(x.ndim)), x)


@case()
def uneven_pieces(draw):
    x = draw.array(draw.shape(1))
    dim = draw.dim(x.ndim)
    first = draw.integer(0, x.shape[dim])
    check(draw.spelling("split", [first, x.shape[dim] - first], dim), x)
    check(draw.spelling("unbind", dim), x)
    check(lambda lib, x: list(x), x)


@case("tril", "triu")
def triangle(draw, name):
    check(draw.spelling(name, draw.integer(-3, 3)), draw.array(draw.shape(2)))


@case()
def cat(draw):
    shape = draw.shape(1)
    dim = draw.dim(len(shape))
    sizes = [draw.size() for _ in range(draw.integer(1, 3))]
    parts = [draw.array((*shape[:dim], n, *shape[dim:][1:])) for n in sizes]
    check(lambda lib, *parts: lib.cat([*parts, parts[0]], dim), *parts)


@case()
def stack(draw):
    shape = draw.shape()
    dim = draw.dim(len(shape) + 1)
    check(lambda lib, *parts: lib.stack(parts, dim), draw.array(shape), draw.array(shape))


@case()
def gather(draw):
    x = draw.array(draw.shape(1, empty=False))
    dim = draw.dim(x.ndim)
    shape = [
        draw.size() if d == dim % x.ndim else draw.integer(1, n) for d, n in enumerate(x.shape)
    ]
    index = draw.integers(0, x.shape[dim], shape)
    check(lambda lib, x, index: (x.gather(dim, index), lib.gather(x, dim, index)), x, index)


@case()
def index_select(draw):
    x = draw.array(draw.shape(1, empty=False))
    dim = draw.dim(x.ndim)
    index = draw.integers(0, x.shape[dim], draw.size())
    check(lambda lib, x, i: (x.index_select(dim, i), lib.index_select(x, dim, i)), x, index)


def draw_key(draw, shape, repeats=True):
    """A function from a library to a key, with any mix of the forms that an index may take."""
    parts, count = [], draw.integer(1, 3) if repeats else 1
    for n in shape:
        bounds = [draw.choice(None, draw.integer(-5, 5)) for _ in range(2)]
        forms = [slice(*bounds, draw.choice(None, 2)), slice(None)]
        if n:
            places = draw.integers(-n, n, draw.choice((count,), (count, 1))).copy()
            forms += [draw.integer(-n, n - 1), places, places.ravel().tolist()]
            forms += [np.array(n - 1), np.arange(n) == draw.integer(0, n - 1)]
        parts += [draw.choice(*forms)] + draw.choice([], [], [], [None])
    start = draw.integer(0, len(parts))
    stop = draw.integer(start, len(parts))
    key = draw.choice(parts, parts[:start], [*parts[:start], ..., *parts[stop:]])
    return lambda lib: tuple(lib.tensor(p) if isinstance(p, np.ndarray) else p for p in key)


@case("read", "read_4d")
def indexing(draw, variant):
    x = draw.array(draw.shape(4, 4, empty=False) if variant == "read_4d" else None)
    key = draw_key(draw, x.shape)
    check(lambda lib, x: x[key(lib)], x)


@case()
def ellipsis_between_indices(draw):
    x = draw.array(draw.shape(3, 4, empty=False))
    check(lambda lib, x: x[:, [0, -1], ..., [-1, 0]], x)


@case()
def indexing_by_mask(draw):
    x = draw.array()
    count = draw.integer(0, x.ndim)
    check(lambda lib, x, mask: x[mask], x, draw.mask(x.shape[:count]))
    check(lambda lib, x, mask: x[..., mask], x, draw.mask(x.shape[count:]))


@case()
def item_assignment(draw):
    x = draw.array()
    key = draw_key(draw, x.shape, repeats=False)

    def assign(lib, x):
        x[key(lib)] = x[key(lib)] * 2 + 1
        doubled = x.clone()
        x[key(lib)] += 1
        shifted = x.clone()
        x[key(lib)] = 7
        return doubled, shifted

    compare(assign, x)


@case()
def description(draw):
    def describe(lib, x):
        sizes = [(x.size(d), x.size(d - x.ndim)) for d in range(x.ndim)]
        strides = [x.stride(d) for d, n in enumerate(x.shape) if n > 1 and x.numel()]
        facts = [x.is_contiguous(), x.is_floating_point(), x.is_leaf, x.element_size(), x.dtype]
        return x.size(), x.dim(), lib.numel(x), x.tolist(), str(x.device), sizes, strides, facts

    compare(describe, draw.array())
