"""Convolution, pooling and the norms of images. Fused ops have only a first derivative."""

import numpy as np

from tests.parity.compare import compare, normal, plain
from tests.parity.generate import case
from tests.parity.nn_cases import both_forms


def one_or_two(draw, low, high):
    return draw.choice(draw.integer(low, high), (draw.integer(low, high), draw.integer(low, high)))


def images(draw, channels, least=1):
    """A batch, which may be empty, or a single image."""
    batch = draw.choice((draw.size(),), (draw.size(),), ())
    sides = [int(side) + draw.integer(0, 4) for side in np.broadcast_to(least, 2)]
    return draw.array((*batch, channels, *sides))


def span(kernel, dilation):
    return np.multiply(dilation, np.subtract(kernel, 1)) + 1


def functional(name, **options):
    return lambda lib, *tensors: getattr(lib.nn.functional, name)(*tensors, **options)


def with_fixed_parameters(lib, layer):
    parameters = enumerate(layer.double().named_parameters())
    state = {name: lib.from_numpy(normal(*p.shape, seed=seed)) for seed, (name, p) in parameters}
    layer.load_state_dict(state, strict=False)
    return layer


def step(lib, layer, x):
    """The output, the gradients and the state. Under a plain sum, a norm's gradient is zero."""
    x = x.detach().requires_grad_() if x.is_floating_point() else x
    y = layer(x)
    (y * lib.from_numpy(normal(*y.shape, seed=99))).sum().backward()
    gradients = {name: parameter.grad for name, parameter in layer.named_parameters()}
    return plain([y, x.grad, gradients, dict(layer.state_dict())])


def as_layer(name, *args, **options):
    def apply(lib, x):
        return step(lib, with_fixed_parameters(lib, getattr(lib.nn, name)(*args, **options)), x)

    return apply


@case("sizes", "same", "valid")
def conv2d(draw, padding):
    groups, bias = draw.integer(1, 3), draw.flag()
    inputs, outputs = groups * draw.integer(1, 3), groups * draw.integer(1, 3)
    kernel, dilation = one_or_two(draw, 1, 4), one_or_two(draw, 1, 2)
    stride = 1 if padding == "same" else one_or_two(draw, 1, 3)
    least = 1 if padding == "same" else span(kernel, dilation)
    if padding == "sizes":
        padding = one_or_two(draw, 0, 3)
        least = np.maximum(least - np.multiply(2, padding), 1)
    x = images(draw, inputs, least)
    parameters = [draw.array((outputs, inputs // groups, *np.broadcast_to(kernel, 2)))]
    parameters += [draw.array((outputs,))] * bias
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    compare(functional("conv2d", **options), x, *parameters, derivatives=1)
    compare(as_layer("Conv2d", inputs, outputs, kernel, bias=bias, **options), x)


@case()
def conv_transpose2d(draw):
    groups, bias = draw.integer(1, 3), draw.flag()
    inputs, outputs = groups * draw.integer(1, 3), groups * draw.integer(1, 3)
    kernel, stride, dilation = (one_or_two(draw, 1, most) for most in (4, 3, 3))
    padding, limits = one_or_two(draw, 0, 2), np.broadcast_to(np.maximum(stride, dilation), 2)
    extra = tuple(draw.integer(0, int(limit) - 1) for limit in limits)
    cropped = np.multiply(2, padding) + 1 - span(kernel, dilation)
    x = images(draw, inputs, 1 + np.ceil(np.maximum(cropped, 0) / stride))
    parameters = [draw.array((inputs, outputs // groups, *np.broadcast_to(kernel, 2)))]
    parameters += [draw.array((outputs,))] * bias
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    options["output_padding"] = draw.choice(extra, min(extra))
    compare(functional("conv_transpose2d", **options), x, *parameters, derivatives=1)
    compare(as_layer("ConvTranspose2d", inputs, outputs, kernel, bias=bias, **options), x)


@case("MaxPool2d", "AvgPool2d")
def pooling(draw, layer):
    kernel = one_or_two(draw, 1, 4)
    options = {"kernel_size": kernel, "stride": draw.choice(None, one_or_two(draw, 1, 3))}
    options["padding"] = tuple(draw.integer(0, int(k) // 2) for k in np.broadcast_to(kernel, 2))
    if layer == "MaxPool2d":
        options["dilation"] = one_or_two(draw, 1, 2)
    x = images(draw, draw.size(empty=False), span(kernel, options.get("dilation", 1)))
    name = "max_pool2d" if layer == "MaxPool2d" else "avg_pool2d"
    compare(both_forms(name, layer, **options), x, derivatives=1)


@case("0", "-inf", "nan")
def max_pooling_of_equal_pixels(draw, value):
    x = images(draw, draw.size(empty=False), least=3)
    x = np.where(draw.mask(x.shape) | draw.flag(), float(value), x)
    options = {"kernel_size": 3, "stride": draw.integer(1, 3), "padding": draw.integer(0, 1)}
    compare(both_forms("max_pool2d", "MaxPool2d", **options), x, derivatives=1)


@case()
def adaptive_pooling(draw):
    pool = both_forms(
        "adaptive_avg_pool2d", "AdaptiveAvgPool2d", output_size=one_or_two(draw, 1, 6)
    )
    compare(pool, images(draw, draw.size(empty=False), draw.integer(1, 4)), derivatives=1)


def some_of(draw, shape):
    """A weight, a bias, both or neither."""
    return {name: draw.array(shape) for name in ("weight", "bias") if draw.flag()}


@case("training", "predicting", "without_statistics")
def batch_norm(draw, mode):
    channels = draw.size(empty=False)
    x = draw.array((draw.integer(2, 4), channels, *draw.shape(empty=False)))
    # PyTorch's own backward pass misreads a weight that has gaps.
    affine = {name: each.copy() for name, each in some_of(draw, (channels,)).items()}
    statistics = [draw.array((channels,)), draw.array((channels,), positive=True)]
    options = draw.choice({}, {"momentum": 0.7, "eps": 0.01}) | {"training": mode != "predicting"}

    def apply(lib, x, *parameters):
        kept = (
            [] if mode == "without_statistics" else [lib.tensor(s).to(x.dtype) for s in statistics]
        )
        given = dict(zip(affine, parameters)) | options
        return lib.nn.functional.batch_norm(x, *(kept or [None, None]), **given), *kept

    compare(apply, x, *affine.values(), derivatives=1)


@case("BatchNorm1d", "BatchNorm2d")
def batch_norm_over_several_steps(draw, name):
    channels, sides = draw.size(empty=False), (2, 2) if name == "BatchNorm2d" else (0, 1)
    modes = draw.order([True, True, True, False]) + [False]
    shapes = [(draw.integer(2, 4), channels, *draw.shape(*sides, empty=False)) for _ in modes]
    options = {"momentum": draw.choice(0.1, 0.6, 0.0, None), "eps": draw.choice(1e-5, 0.01)}
    options |= {"affine": draw.flag(), "track_running_stats": draw.choice(True, True, False)}

    def steps(lib, *batches):
        layer = with_fixed_parameters(lib, getattr(lib.nn, name)(channels, **options))
        return [step(lib, layer.train(training), x) for training, x in zip(modes, batches)]

    compare(steps, *[draw.array(shape) for shape in shapes])


@case("BatchNorm2d", "LayerNorm")
def norm_of_an_empty_batch(draw, name):
    size = draw.size(empty=False)
    compare(as_layer(name, size), draw.array((0, size, 2, size)))


@case()
def instance_norm(draw):
    channels, options = draw.size(empty=False), draw.choice({}, {"eps": 0.01})
    sides, affine = draw.order([draw.integer(2, 4), draw.integer(1, 4)]), some_of(draw, (channels,))
    x = draw.array((draw.size(empty=False), channels, *sides))

    def apply(lib, x, *parameters):
        return lib.nn.functional.instance_norm(x, **dict(zip(affine, parameters)), **options)

    compare(apply, draw.choice(x, x.reshape(*x.shape[:2], -1)), *affine.values(), derivatives=1)
    options |= draw.choice({}, {"affine": True})
    compare(as_layer("InstanceNorm2d", channels, **options), draw.choice(x, x[0]))
