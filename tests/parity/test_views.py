"""Generated programs of views, writes in place, no_grad, detach and backward, against PyTorch.

What PyTorch accepts must give its numbers. What it refuses must raise here too, or give the
gradient that finite differences do.
"""

import contextlib
import random
from collections import Counter

import numpy as np
import pytest
import torch

import tinytorch
from tinytorch.optimization.acceleration import accelerate

pytestmark = pytest.mark.filterwarnings("ignore:.*on expanded tensors")

SHAPES = [(3, 4), (4,), (2, 3, 2), (4, 4)]
# {0} is the operand; {1} is another tensor, cut to its shape.
COMPUTED = [
    *["{0} * 2", "{0} + {1}", "{0} - {1}", "{0} * {1}", "{0} / 3", "{0} / ({1} * {1} + 1)"],
    *["{0}.sin()", "{0}.tanh()", "({0} / 9).exp()", "{0}.sigmoid()", "{0}.relu()", "{0} ** 2"],
    *["F.silu({0})", "F.gelu({0})", "F.leaky_relu({0})", "lib.maximum({0}, {1} + 0.123)"],
    *["{0} % 1.7", "{0}.clamp(-0.4, 0.6)", "{0}.abs()", "lib.where({1} > 0.01, {0}, {1})"],
    *["{0}.softmax(-1)", "{0}.log_softmax(-1)", "{0}.cumsum(0)", "{0}.sum(0)", "{0}.mean(-1)"],
    *["{0}.flip(0)", "lib.cat([{0}, {1}])", "lib.zeros({0}.shape, dtype={0}.dtype)", "-{0}"],
    *["{0} @ {1}.transpose(0, -1)", "F.linear({0}, {1}.reshape(-1, {0}.shape[-1]))"],
    *["{0}.float().to({0}.dtype) + 0", "{0} * {0}.sum()"],
    *["F.layer_norm({0}, {0}.shape[-1:], eps=0.1)", "{0}.logsumexp(0)", "{0}.var(0, correction=0)"],
]
UPDATES = [
    *["{0} += {1}", "{0} -= {1}", "{0} *= {1}", "{0} /= {1} * {1} + 1", "{0} += 1", "{0} *= 0.5"],
    *["{0} /= 2", "{0}.copy_({1})", "{0}.fill_(0.3)", "{0}.zero_()", "{0}.clamp_(-0.7, 0.8)"],
    *["F.relu({0}, inplace=True)", "F.silu({0}, inplace=True)", "{0}.pow_(2)", "{0} += {0}"],
    *["{0}.masked_fill_({1} > 0.01, 0.2)", "{0}.fill_({1}.sum())", "{0}.add_({1}, alpha=2)"],
]


def fit(x, shape):
    """`x` itself or a view if it can be, so that a source often overlaps its target."""
    size = int(np.prod(shape))
    if x.shape == shape:
        return x
    flat = x.reshape(-1) if x.numel() >= size else x.reshape(-1).repeat(size)
    return flat[:size].reshape(shape)


def start(lib, dtype, nudge=0.0):
    rng = np.random.default_rng(0)
    names = {"lib": lib, "F": lib.nn.functional, "fit": fit}
    for n, shape in enumerate(SHAPES):
        values = rng.normal(size=shape) + (n < 3) * nudge * direction(n, shape)
        names[f"t{n}"] = lib.tensor(values, dtype=getattr(lib, dtype), requires_grad=n < 3)
    return names


def direction(n, shape):
    return np.random.default_rng(n + 1).normal(size=shape)


def plain_key(rng, shape):
    def part(size):
        first = rng.randrange(size)
        return rng.choice([":", f"{first}", f"{first - size}", f"{first}:", f":{first + 1}", "::2"])

    return ", ".join(map(part, shape[: rng.randint(1, 3)])) or "..."


def advanced_key(rng, shape, repeats):
    if not shape or rng.random() < 0.3:
        mask = np.array([rng.random() < 0.6 for _ in range(int(np.prod(shape)))])
        mask[0] = True
        return f"lib.tensor({mask.reshape(shape).tolist()})"
    dim = rng.randrange(len(shape))
    count = rng.randint(1, shape[dim])
    picked = (rng.choices if repeats else rng.sample)(range(shape[dim]), k=count)
    return ":, " * dim + f"lib.tensor({picked})"


def view(rng, x, shape):
    dim = rng.randrange(len(shape) or 1)
    forms = [f"{x}[{plain_key(rng, shape)}]"] * 4 + [f"{x}.reshape(-1)", f"{x}.flatten()"]
    forms += [f"{x}[None]", f"{x}.squeeze()", f"{x}.detach()", f"{x}.expand(2, *{x}.shape)"]
    forms += [f"{x}.permute({rng.sample(range(len(shape)), len(shape))})", f"{x}.view({x}.shape)"]
    if shape:
        forms += [f"{x}.unbind({dim})[-1]", f"{x}.chunk(2, {dim})[0]", f"list({x})[0]"]
        forms += [f"sum({x}.unbind({dim})[::2])"]
        forms += [f"{x}[{advanced_key(rng, shape, True)}].contiguous()"]
    return rng.choice(forms)


def statement(rng, names):
    tensors = [name for name in names if name[0] == "t"]
    x = rng.choice(tensors[-3:] if rng.random() < 0.7 else tensors)
    y, shape, kind = rng.choice(tensors), tuple(names[x].shape), rng.random()
    new = f"t{len(tensors)}"
    if kind < 0.3 or len(tensors) == len(SHAPES):
        # The two libraries lay some results out differently, and then differ on what is a view.
        result = rng.choice(COMPUTED).format(x, f"fit({y}, {shape})")
        layout = rng.choice(["", "", "", "transposed"]) if len(shape) > 1 else ""
        line = f"{new} = ({result}).contiguous()"
        if layout:
            line = f"{new} = {x}.contiguous().transpose(0, 1) * 1.5"
    elif kind < 0.58:
        line = f"{new} = {view(rng, x, shape)}"
    elif kind < 0.76:
        line = rng.choice(UPDATES).format(x, f"fit({y}, {shape})")
    elif kind < 0.96:
        is_broadcast = rng.random() < 0.3
        is_plain = rng.random() < 0.6
        # Which of several values for one place wins is left open, unless they are the same.
        key = plain_key(rng, shape) if is_plain else advanced_key(rng, shape, is_broadcast)
        source = f"fit({y}, {() if is_broadcast else tuple(eval(f'{x}[{key}]', names).shape)})"
        line = f"{x}[{key}] {rng.choice(['=', '=', '=', '+=', '*='])} {source}"
    else:
        return f"({x}.sum() / 2 + t0.sum()).backward(retain_graph=True)"
    return f"with lib.no_grad(): {line}" if rng.random() < 0.06 else line


def generate(seed):
    """Statements that PyTorch refuses are mostly left out, so that programs get somewhere."""
    rng, lines = random.Random(seed), []
    names = start(torch, "float64")
    for _ in range(rng.randint(4, 16)):
        line = None
        try:
            exec(line := statement(rng, names), names)
            lines.append(line)
        except (RuntimeError, IndexError) as error:
            # Of values that overlap their target, PyTorch only says to clone them.
            if line and "place" in str(error) and rng.random() < 0.05:
                return [*lines, line], ["t0"]
            names = start(torch, "float64")
            exec("\n".join(lines), names)
    tensors = [name for name in names if name[0] == "t"]
    return lines, rng.sample(tensors[3:], min(3, len(tensors) - 3))


def forward(lib, dtype, program, nudge=0.0):
    names = start(lib, dtype, nudge)
    exec("\n".join(program[0]), names)
    outputs = [names["t0"], *[names[name] for name in program[1]]]
    weights = [lib.tensor(direction(9, tuple(x.shape)), dtype=x.dtype) for x in outputs]
    return names, sum((x.sin() * weight).sum() for x, weight in zip(outputs, weights))


def observe(lib, dtype, program):
    names, loss = forward(lib, dtype, program)
    leaves = [names[f"t{n}"] for n in range(3)]
    seen = {name: x.detach().numpy().copy() for name, x in names.items() if name[0] == "t"}

    def note(label, gradients):
        for n, (leaf, gradient) in enumerate(zip(leaves, gradients)):
            is_zero = gradient is None
            seen[label, n] = np.zeros(leaf.shape) if is_zero else gradient.detach().numpy().copy()

    first = lib.autograd.grad(loss, leaves, create_graph=True, allow_unused=True)
    note("first", first)
    loss.backward(retain_graph=True)
    note("total", [x.grad for x in leaves])
    if not any(fused in line for line in program[0] for fused in ("linear", "gelu", "layer_norm")):
        with contextlib.suppress(*[RuntimeError] * (lib is torch)):
            penalty = sum((each * each).sum() for each in first if each is not None)
            note("second", lib.autograd.grad(penalty, leaves, allow_unused=True))
    return seen


def attempt(lib, dtype, program):
    try:
        return observe(lib, dtype, program)
    except RuntimeError as error:
        return error


def overlaps(program):
    """PyTorch sees only some overlaps. For the others, its result depends on its loop's order."""
    names = start(torch, "float64")
    names["fit"] = lambda x, shape: fit(x, shape).clone()
    try:
        exec("\n".join(program[0]), names)
        plain, _ = forward(torch, "float64", program)
    except RuntimeError:
        return False
    return not all(torch.allclose(names[name], plain[name]) for name in plain if name[0] == "t")


def check(seed, dtype):
    """Who raised."""
    program = generate(seed)
    if overlaps(program):
        return "overlap"
    text = "\n".join([f"seed {seed}:", *program[0], str(program[1])])
    theirs, ours = attempt(torch, dtype, program), attempt(tinytorch, dtype, program)
    if isinstance(ours, Exception):
        if "expand" in str(ours):  # PyTorch lets a few such writes pass, with a warning
            return "expanded"
        assert isinstance(theirs, Exception), f"{text}\n{ours} ({ours.__cause__})"
        assert "in place" in str(ours), f"{text}\n{ours}"
        return "both"
    if isinstance(theirs, dict):
        tolerance = 1e-6 if dtype == "float64" else 2e-3
        for name, expected in theirs.items():
            atol = tolerance * max(1, np.abs(expected).max())
            np.testing.assert_allclose(ours[name], expected, atol=atol, err_msg=f"{name}, {text}")
        return "neither"
    hides_a_slope = any(word in text for word in ("no_grad", "detach", "float()"))
    if dtype == "float64" and not hides_a_slope:
        low, high = (forward(tinytorch, dtype, program, h)[1].item() for h in (-1e-6, 1e-6))
        slope = sum((ours["first", n] * direction(n, SHAPES[n])).sum() for n in range(3))
        np.testing.assert_allclose(slope, (high - low) / 2e-6, rtol=1e-4, atol=1e-5, err_msg=text)
    return "only PyTorch"


def test_generated_programs():
    raised = Counter(check(seed, "float64") for seed in range(250))
    assert raised["neither"] > 125 and raised["both"] > 10 and raised["only PyTorch"], raised


def test_generated_programs_inside_accelerate():
    with accelerate():
        raised = Counter(check(seed, "float32") for seed in range(250, 350))
    assert raised["neither"] > 50 and raised["both"], raised


@pytest.mark.parametrize("lib", [torch, tinytorch])
def test_a_view_knows_its_base_and_shares_its_version(lib):
    x = lib.zeros(2, 3)
    column, apart = x.T[1], x.detach()
    assert column._base is x and x._base is None and apart._base is None
    column += 1
    x[0] = 2
    assert x._version == column._version == apart._version == 2 and x.clone()._version == 0
