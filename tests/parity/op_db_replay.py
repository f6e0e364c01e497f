"""Runs a sample of PyTorch's `op_db` on either library, and judges our answer against PyTorch's.

Samples and answers are plain data, so that nothing here imports PyTorch.
"""

import operator
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided

import tinytorch

WHOLE, REFUSED, ABSENT, WRONG, UNTRIED = "whole", "refused", "absent", "WRONG", "untried"

RTOL, ATOL = 1.3e-6, 1e-5  # torch.testing.assert_close's own, for float32
# A sum's rounding goes by the size of its terms, though the result may be near 0.
OF_LARGEST = 8 * np.finfo(np.float32).eps

# Their values are whatever was in memory, so only shapes and dtypes are compared.
UNINITIALISED = {"empty", "empty_like", "new_empty", "resize_", "resize_as_"}
# Which of several equal elements is named is left open, unless a sort is stable. Here is each
# op's position for `dim`. Our index must name an element of the same value as PyTorch's does.
TIES = {"sort": 1, "argsort": 1, "topk": 2, "kthvalue": 2, "median": 1, "nanmedian": 1, "mode": 1}
# op_db puts the differentiable argument first, which for these is the function's second.
SWAPPED = {"where", "einsum", "polygamma", "nn.functional.embedding", "nn.functional.embedding_bag"}
IN_PLACE = {"zero_", "resize_", "resize_as_"}


@dataclass
class Stored:
    """A tensor, with its layout in memory."""

    memory: np.ndarray
    shape: tuple
    strides: tuple
    requires_grad: bool

    def array(self, precise=False):
        wide = precise and self.memory.dtype == np.float32
        memory = self.memory.astype(np.float64 if wide else self.memory.dtype)
        return as_strided(memory, self.shape, [step * memory.itemsize for step in self.strides])

    def __repr__(self):
        values = self.array().tolist() if self.memory.size <= 6 else ""
        return f"<{self.memory.dtype}{list(self.shape)}{values}>"


@dataclass
class Named:
    """What each library has its own of: a dtype, or with `arguments` a Size or a layer."""

    name: str
    arguments: tuple | None = None


@dataclass
class Answer:
    outputs: list  # arrays for tensors, and other values as they are
    recorded: list  # whether each output requires a gradient
    inputs: list  # after the call
    gradients: list
    is_sequence: bool


@dataclass
class Sample:
    args: tuple
    kwargs: dict
    expected: Answer | None = None
    precise: Answer | None = None  # PyTorch's in float64


@dataclass
class Entry:
    """One op of op_db. A variant, such as `div.floor_rounding`, is an entry of its own."""

    full_name: str
    name: str
    is_method: bool
    is_elementwise: bool
    samples: list = field(default_factory=list)
    unanswered: int = 0  # samples on which PyTorch itself raised, when it was called in our way


def function_for(library, entry):
    """The op in this library, or None if it has none."""
    try:
        found = operator.attrgetter(entry.name)(library.Tensor if entry.is_method else library)
    except AttributeError:
        return None
    if not callable(found):
        return operator.attrgetter(entry.name)
    if entry.name in IN_PLACE:  # a leaf that requires a gradient may not be changed
        return lambda first, *rest, **kwargs: found(first.clone(), *rest, **kwargs)
    if entry.name in SWAPPED:
        return lambda first, second, *rest, **kwargs: found(second, first, *rest, **kwargs)
    return found


def run(library, function, sample, precise=False):
    """Call it, and go back through it from upstream gradients that depend on the shapes alone."""
    tensors = {}

    def build(value):
        if isinstance(value, Stored):
            if id(value) not in tensors:
                tensor = library.from_numpy(value.array(precise))
                tensors[id(value)] = tensor.requires_grad_(value.requires_grad)
            return tensors[id(value)]
        if isinstance(value, Named):
            found = operator.attrgetter(value.name)(library)
            return found if value.arguments is None else found(*value.arguments)
        return type(value)(map(build, value)) if type(value) in (tuple, list) else value

    result = function(*build(sample.args), **{k: build(x) for k, x in sample.kwargs.items()})
    outputs = _flat(result)
    recorded = [getattr(x, "requires_grad", False) for x in outputs]
    values = [_plain(library, x) for x in outputs]
    after = [_plain(library, x) for x in tensors.values()]
    leaves = [x for x in tensors.values() if x.requires_grad]
    gradients = []
    if leaves and any(recorded):
        roots, draws = [x for x, has in zip(outputs, recorded) if has], np.random.default_rng(0)
        upstream = [np.array(draws.uniform(-1, 1, tuple(x.shape)), np.float32) for x in roots]
        seeds = [library.from_numpy(seed).to(x.dtype) for seed, x in zip(upstream, roots)]
        found = library.autograd.grad(roots, leaves, seeds, allow_unused=True)
        gradients = [
            _plain(library, library.zeros_like(x) if gradient is None else gradient)
            for x, gradient in zip(leaves, found)
        ]
    return Answer(values, recorded, after, gradients, isinstance(result, tuple | list))


def _flat(result):
    is_sequence = isinstance(result, tuple | list)
    return [x for part in result for x in _flat(part)] if is_sequence else [result]


def _plain(library, value):
    if not isinstance(value, library.Tensor):
        return value
    if str(value.dtype).endswith("bfloat16"):
        return value.detach().float().numpy().astype(ml_dtypes.bfloat16)
    return value.detach().clone().numpy()


def judge(entry):
    """The op's verdict, and its first failure. A wrong answer outranks any refusal."""
    function = function_for(tinytorch, entry)
    if function is None:
        return ABSENT, ""
    refusals = []
    for number, sample in enumerate(entry.samples):
        try:
            with np.errstate(all="ignore"):
                answer = run(tinytorch, function, sample)
        except Exception as error:
            refusals.append(f"{_describe(number, sample)}: {type(error).__name__}: {error}")
            continue
        if fault := _first_fault(entry, sample, answer):
            return WRONG, f"{_describe(number, sample)}: {fault}"
    if refusals:
        return REFUSED, f"{len(refusals)} of {len(entry.samples)}; {refusals[0]}"
    if entry.unanswered or not entry.samples:
        return UNTRIED, f"PyTorch answered {len(entry.samples)} samples, and not {entry.unanswered}"
    return WHOLE, ""


def _describe(number, sample):
    return f"sample {number}, {sample.args!r:.300} {sample.kwargs!r:.300}"


def _first_fault(entry, sample, answer):
    expected = sample.expected
    if (answer.is_sequence, len(answer.outputs)) != (expected.is_sequence, len(expected.outputs)):
        return f"{len(answer.outputs)} outputs for {len(expected.outputs)}, or only one is a tuple"
    if answer.recorded != expected.recorded:
        return f"requires_grad is {answer.recorded}, not {expected.recorded}"
    for part in ("outputs", "inputs", "gradients"):
        for at, (ours, theirs) in enumerate(zip(getattr(answer, part), getattr(expected, part))):
            if fault := _other_form(ours, theirs):
                return f"{part}[{at}] {fault}"
            if part == "outputs" and _is_left_open(entry, sample, at, ours, theirs):
                continue
            precise = getattr(sample.precise, part, [])[at : at + 1]
            sums = part == "gradients" or not entry.is_elementwise
            if fault := _other_values(np.asarray(ours), np.asarray(theirs), sums, *precise):
                return f"{part}[{at}] {fault}"
    return None


def _other_form(ours, theirs):
    if type(ours) is not type(theirs):
        return f"is a {type(ours).__name__}, not a {type(theirs).__name__}"
    if isinstance(ours, np.ndarray) and (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return f"is {ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}"
    return None


def _is_left_open(entry, sample, at, ours, theirs):
    if entry.name in UNINITIALISED:
        return True
    are_indices = entry.name == "argsort" or (entry.name in TIES and at == 1)
    if not are_indices or sample.kwargs.get("stable") or not sample.args[0].shape:
        return False
    source = sample.args[0].array()
    dim = (*sample.args[TIES[entry.name] :], sample.kwargs.get("dim", -1))[0]
    if ours.ndim < source.ndim:
        ours, theirs = np.expand_dims(ours, dim), np.expand_dims(theirs, dim)
    are_distinct = (np.diff(np.sort(ours, dim), axis=dim) > 0).all() and (ours >= 0).all()
    named = (np.take_along_axis(source, index, dim) for index in (ours, theirs))
    return are_distinct and np.array_equal(*named, equal_nan=True)


@np.errstate(all="ignore")
def _other_values(ours, theirs, sums, precise=None):
    agrees = ours == theirs
    if agrees.all():
        return None
    if theirs.dtype.kind not in "biuO":
        ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
        finite = np.isfinite(theirs)
        allowed = ATOL + RTOL * abs(theirs) + sums * OF_LARGEST * _largest(theirs)
        agrees = agrees | (np.isnan(ours) & np.isnan(theirs))
        agrees |= finite & (abs(ours - theirs) <= allowed)
        if precise is not None and np.shape(precise) == theirs.shape:
            # Where float32 costs PyTorch digits too, we may be as far from the truth, within 4x.
            error = abs(theirs - precise)
            allowed = allowed + 4 * (_largest(error) if sums else error)
            agrees |= finite & (abs(ours - precise) <= allowed)
    if agrees.all():
        return None
    at = tuple(np.argwhere(~agrees)[0].tolist())
    return f"differs in {(~agrees).sum()} of {agrees.size}: {ours[at]} for {theirs[at]} at {at}"


def _largest(values):
    return np.max(abs(values), initial=0, where=np.isfinite(values))
