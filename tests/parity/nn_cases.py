"""Activations, layers, losses and updates. Fused ops have only a first derivative."""

import numpy as np

from tests.parity.compare import compare
from tests.parity.generate import case

ACTIVATIONS = {
    "relu": ("ReLU", {}),
    "leaky_relu": ("LeakyReLU", {"negative_slope": 0.2}),
    "sigmoid": ("Sigmoid", {}),
    "tanh": ("Tanh", {}),
    "silu": ("SiLU", {}),
}
LOSSES = {
    "mse_loss": "MSELoss",
    "binary_cross_entropy": "BCELoss",
    "binary_cross_entropy_with_logits": "BCEWithLogitsLoss",
    "nll_loss": "NLLLoss",
    "cross_entropy": "CrossEntropyLoss",
}


def both_forms(name, layer, **options):
    def apply(lib, *inputs):
        as_function = getattr(lib.nn.functional, name)(*inputs, **options)
        return as_function, getattr(lib.nn, layer)(**options)(*inputs)

    return apply


@case(*ACTIVATIONS)
def activation(draw, name):
    layer, options = ACTIVATIONS[name]
    compare(both_forms(name, layer, **draw.choice({}, options)), draw.array(), derivatives=2)


@case("none", "tanh")
def gelu(draw, approximate):
    compare(both_forms("gelu", "GELU", approximate=approximate), draw.array(), derivatives=1)


@case("Softmax", "LogSoftmax")
def normalised(draw, layer):
    x = draw.array(draw.shape(empty=False))
    name = "softmax" if layer == "Softmax" else "log_softmax"
    compare(both_forms(name, layer, dim=draw.dim(x.ndim)), x, derivatives=2)


@case()
def linear(draw):
    inputs, outputs = draw.shape(2, 2, empty=False)
    arrays = [draw.array((*draw.shape(), inputs)), draw.array((outputs, inputs))]
    arrays += [draw.array((outputs,))] * draw.flag()
    compare(lambda lib, *args: lib.nn.functional.linear(*args), *arrays, derivatives=1)

    def as_layer(lib, x, *parameters):
        layer = lib.nn.Linear(inputs, outputs, bias=len(parameters) == 2).double()
        layer.load_state_dict(dict(zip(["weight", "bias"], parameters)))
        y = layer(x)
        y.square().sum().backward()
        return y, [parameter.grad for parameter in layer.parameters()]

    compare(as_layer, *arrays)


@case()
def dropout(draw):
    def apply(lib, x):
        certain = [(1.0, True), (0.0, True), (0.5, False)]
        as_function = [lib.nn.functional.dropout(x, p, training) for p, training in certain]
        return as_function + [lib.nn.Dropout(p).train(training)(x) for p, training in certain]

    compare(apply, draw.array(), derivatives=2)


@case()
def plain_layers(draw):
    def apply(lib, x):
        nn = lib.nn
        return nn.Flatten()(x), nn.Sequential(nn.Tanh(), nn.Identity(), nn.Flatten(0, -2))(x)

    compare(apply, draw.array(draw.shape(2, 4)), derivatives=2)


@case("mse_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits")
def paired_loss(draw, name):
    shape = draw.shape()
    x, target = draw.array(shape), draw.array(shape)
    if name != "mse_loss":
        target = 1 / (1 + np.exp(target))
    if name == "binary_cross_entropy":
        x = 1 / (1 + np.exp(x))
    loss = both_forms(name, LOSSES[name], reduction=draw.choice("mean", "sum", "none"))
    compare(loss, x, target, derivatives=2 if x.size else 1)


@case("nll_loss", "cross_entropy")
def class_loss(draw, name):
    classes = draw.size(empty=False)
    rows = draw.choice((draw.size(),), draw.shape(empty=False))
    scores, labels = draw.array((*rows[:1], classes, *rows[1:])), draw.integers(0, classes, rows)
    if scores.ndim > 2:  # PyTorch's own backward pass fails on other layouts
        scores = scores.copy()
    options = draw.choice({}, {"ignore_index": 0}, {"ignore_index": -1})
    labels = np.where(draw.mask(rows) & draw.flag(), options.get("ignore_index", -100), labels)
    loss = both_forms(name, LOSSES[name], reduction=draw.choice("mean", "sum", "none"), **options)
    counted = (labels != options.get("ignore_index", -100)).any()  # if none, the mean is 0 / 0
    compare(loss, scores, labels, derivatives=2 if name == "nll_loss" and counted else 1)


@case("SGD", "Adam", "AdamW")
def update(draw, name):
    shape = draw.shape()
    options = {"momentum": draw.choice(0, 0.9)} if name == "SGD" else {}
    options["weight_decay"] = draw.choice(0, 0.1)

    def two_steps(lib, start, *gradients):
        parameter = lib.nn.Parameter(start)
        optimizer = getattr(lib.optim, name)([parameter], lr=0.1, **options)
        for parameter.grad in gradients:
            optimizer.step()
        return parameter

    compare(two_steps, *[draw.array(shape) for _ in range(3)])
