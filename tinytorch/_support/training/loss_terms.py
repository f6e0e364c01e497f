"""Reading a loss's graph to learn what it is a mean, or a sum, of.

A loss is a sum of terms. Each term is a scale times a total of items, such as one for each label.
That is enough to weight the losses of several batches so that they add up to one large batch's.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tinytorch._support.base.op import Op
from tinytorch._support.ops.activations import SOFTMAX
from tinytorch._support.ops.engine import FUSED
from tinytorch._support.ops.linear import LINEAR
from tinytorch._support.ops.losses import COUNTED_TOTAL, LOG_SOFTMAX, LOGSUMEXP
from tinytorch._support.tensor.conversion import CAST
from tinytorch._support.tensor.elementwise import ADD, DIV, MATMUL, MUL, NEG, SUB, WHERE
from tinytorch._support.tensor.functions import CAT
from tinytorch._support.tensor.indexing import INDEX, SLOT
from tinytorch._support.tensor.movement import PERMUTE, RESHAPE
from tinytorch._support.tensor.pieces import without_hub
from tinytorch._support.tensor.reduce import AMAX, AMIN, CUMSUM, SUM
from tinytorch.core.tensor import Array, Tensor

REDUCTIONS = {SUM, COUNTED_TOTAL, AMAX, AMIN}
ALONG_A_DIM = {SOFTMAX, LOG_SOFTMAX, LOGSUMEXP, CUMSUM}
REARRANGING = {CAST, RESHAPE, PERMUTE}


class UnknownLoss(ValueError):
    """The batches' losses do not tell what the loss of all of them together would be."""

    def __str__(self) -> str:
        return (
            f"cannot tell what this loss would be for all the ranks' samples together: "
            f"{self.args[0]}. Write it as `losses.mean()` or `(constant * losses).sum()`; or say "
            "which it is, with DistributedDataParallel(model, reduction='mean') or 'sum'"
        )


@dataclass
class Summary:
    """A term in plain numbers, which can be sent to another rank."""

    value: float
    is_of_outputs: bool  # a penalty on the weights is not
    scale: float | None = None  # None if it is no total of items
    counts: dict[str, float] = field(default_factory=dict)  # what a mean might divide by
    reduction: str | None = None  # "mean" or "sum", if one batch is enough to tell
    count: float = 1  # what a mean divides by; how many items a sum has


class Term(NamedTuple):
    """The loss holds `coefficient * tensor.sum()`."""

    tensor: Tensor
    coefficient: float
    summary: Summary
    kept: Array | None = None  # which items count, if a mask leaves some out


class Factor(NamedTuple):
    divisor: float  # for a multiplier, 1 over it
    is_division: bool

    @property
    def is_round(self) -> bool:
        """Whether someone might type the multiplier: 0.5 or 2e-4, but not the value of 1 / 32."""
        multiplier = _inverse(self.divisor)
        return math.isclose(multiplier, float(f"{multiplier:.2g}"), rel_tol=1e-6)

    def is_multiple_of(self, sizes: Iterable[float]) -> bool:
        ratios = (abs(self.divisor) / size for size in sizes if size)
        return any(0 < x < math.inf and _close([x, round(x)]) for x in ratios)


class LossGraph:
    """The graph between a loss and a model's outputs.

    `samples_of` gives the size of the batch for a tensor that is an output, and otherwise None.
    `is_wary` is for a caller who will act on one batch's word, with no others to check it against.
    """

    def __init__(
        self,
        losses: Sequence[Tensor],
        samples_of: Callable[[Tensor], int | None],
        is_wary: bool = False,
    ) -> None:
        self.is_wary = is_wary
        self.users: dict[Tensor, list[Tensor]] = defaultdict(list, {x: [] for x in losses})
        self.outputs: dict[Tensor, int] = {}
        self.own_losses: dict[Tensor, int] = {}  # outputs of a model that computes its loss itself
        found = list(self.users)
        for tensor in found:
            if (samples := samples_of(tensor)) is not None:
                if tensor.ndim and (tensor.numel() != 1 or samples == 1):
                    self.outputs[tensor] = samples
                    continue
                self.own_losses[tensor] = samples
            for parent in _recorded_inputs(tensor):
                found += [parent] * (parent not in self.users)
                self.users[parent].append(tensor)
        self.samples = next(iter((self.outputs | self.own_losses).values()), 0)
        self.of_outputs = self._spread(self.outputs)
        self.sample_dims = {x: 0 for x, samples in self.outputs.items() if len(x) == samples}
        followed = list(self.sample_dims)
        for tensor in followed:
            for user in (x for x in self.users[tensor] if x not in self.sample_dims):
                if (dim := _dim_after(tensor, self.sample_dims[tensor], user)) is not None:
                    self.sample_dims[user] = dim
                    followed.append(user)
        self.mixed = self._spread(filter(self._mixes, self.of_outputs - self.outputs.keys()))

    def _spread(self, start: Iterable[Tensor]) -> set[Tensor]:
        """These, and all that is computed from them."""
        waiting = list(start)
        reached = set(waiting)
        for tensor in waiting:
            new = set(self.users[tensor]) - reached
            reached |= new
            waiting += new
        return reached

    def _mixes(self, tensor: Tensor) -> bool:
        """Whether its op combines different samples, or singles one out."""
        op, inputs, attrs = _step(tensor)
        if op in (MATMUL, LINEAR):
            return inputs[1].ndim <= 2 and inputs[1] in self.of_outputs
        if op in REDUCTIONS and not tensor.ndim:
            return bool(inputs[0].ndim)
        dim = self.sample_dims.get(inputs[0])
        if op == INDEX:
            return dim == 0 and self.samples > 1 and isinstance(attrs["key"][0], int)
        works_along = op in REDUCTIONS | ALONG_A_DIM and dim is not None
        return works_along and dim in attrs.get("dims", [attrs.get("dim")])

    def as_one_term(self, loss: Tensor, reduction: str, count: float) -> Term:
        """A mean or a sum on trust: over the labels that a loss in it counts, or else `count`."""
        totals = (x for x in self.users if _step(x)[0] == COUNTED_TOTAL)
        count = next(map(_counted_weight, totals), count)
        scale = 1 / count if reduction == "mean" and count else 1
        value = _total(loss) if count else 0
        return Term(loss, 1, Summary(value, True, scale, {"items": count}, reduction, count))

    def terms(self, loss: Tensor, seed: float = 1) -> list[Term]:
        found = []
        waiting: list[tuple[Tensor, float, tuple[Factor, ...]]] = [(loss, seed, ())]
        while waiting:
            tensor, coefficient, factors = waiting.pop()
            op, inputs, _ = _step(tensor)
            is_total = op in (SUM, COUNTED_TOTAL) and tensor not in self.outputs
            if is_total and inputs[0] not in self.mixed and inputs[0] not in self.own_losses:
                found.append(self._total_of_items(tensor, coefficient, factors))
            elif self._is_looped_mean(tensor):
                n, value = self.samples, coefficient * _total(tensor)
                summary = Summary(value, True, coefficient / n, {"samples": n}, "mean", n)
                found.append(Term(tensor, coefficient, summary))
            elif parts := self._linear_parts(tensor):
                for part, sign, factor in reversed(parts):
                    scaled = sign * coefficient * _inverse(factor.divisor if factor else 1)
                    more = (factor, *factors) if factor else factors
                    waiting.append((part, scaled, more))
            else:
                summary = Summary(coefficient * _total(tensor), tensor in self.of_outputs)
                found.append(Term(tensor, coefficient, summary))
        return found

    def _is_looped_mean(self, tensor: Tensor) -> bool:
        """Whether it adds up the samples' losses one by one, and divides by their number."""
        scaling = _scaling(tensor)
        if not scaling or not scaling[1].is_division or scaling[1].divisor != self.samples:
            return False
        waiting, seen = [scaling[0]], set()
        for part in waiting:
            if (sample := self._sample_of.get(part)) is not None:
                seen.add(sample)
                continue
            parts = self._linear_parts(part)
            if not parts or any(factor for *_, factor in parts):
                return False
            waiting += [x for x, *_ in parts]
        return len(seen) == self.samples

    @cached_property
    def _sample_of(self) -> dict[Tensor, int | None]:
        """The one sample that each tensor is computed from, or None if there may be several."""
        found: dict[Tensor, int | None] = dict.fromkeys(self.outputs)
        waiting = list(found)
        for tensor in waiting:
            is_rows = self.sample_dims.get(tensor) == 0 and tensor not in self.mixed
            for user in self.users[tensor]:
                op, _, attrs = _step(user)
                is_picked = is_rows and op == INDEX and isinstance(attrs["key"][0], int)
                sample = attrs["key"][0] % len(tensor) if is_picked else found[tensor]
                if user not in found or found[user] not in (sample, None):
                    found[user] = None if user in found else sample
                    waiting.append(user)
        return found

    def _linear_parts(self, tensor: Tensor) -> list[tuple[Tensor, int, Factor | None]]:
        """If its total is just the totals of some inputs, each times a number."""
        op, inputs, _ = _step(tensor)
        if tensor in self.outputs or (tensor.numel() != 1 and tensor not in self.mixed):
            return []
        if scaling := _scaling(tensor):
            return [(scaling[0], 1, scaling[1])]
        is_alone = op in (SUM, NEG, CAT, *REARRANGING) or tensor in self.own_losses
        is_pair = op in (ADD, SUB) and all(x.numel() == tensor.numel() for x in inputs)
        if is_alone or is_pair or (op == INDEX and inputs[0].numel() == tensor.numel() == 1):
            signs = [-1] if op == NEG else [1, -1] if op == SUB else [1] * len(inputs)
            return [(x, sign, None) for x, sign in zip(inputs, signs) if x.requires_grad]
        return []

    def _total_of_items(self, total: Tensor, coefficient: float, outer: Sequence[Factor]) -> Term:
        op, (items, *_), attrs = _step(total)
        counts, inner, kept = {"items": float(items.numel())}, [], None
        if op == COUNTED_TOTAL:
            kept = _counted(total)
        for depth, each in enumerate(self._beneath(items) if kept is None else ()):
            counts |= {f"items {depth}": each.numel(), f"rows {depth}": math.prod(each.shape[:-1])}
            if each not in self.outputs:
                inner += [scaling[1]] if (scaling := _scaling(each)) and not _is_mean(each) else []
                kept = _mask_of(each)
        if kept is not None:
            weight = _counted_weight(total) if op == COUNTED_TOTAL else kept.sum(dtype=float)
            counts = {"items": counts["items"], "kept": float(weight), **counts}
        counts["samples"] = self.samples
        scale = coefficient * math.prod(_inverse(each.divisor) for each in inner)
        reduction: str | None
        if attrs.get("mean"):
            reduction, count = "mean", counts["kept"]
            scale *= _inverse(count)
        else:
            reduction, count = _reduction(outer, inner, counts, kept, self.is_wary)
        if reduction == "mean" and count > 1 and _close([abs(scale), 1]):
            reduction = None  # a mean times its count, which may be a constant by chance
        is_of_outputs = total in self.of_outputs or op == COUNTED_TOTAL
        value = coefficient * _total(total) if count else 0
        summary = Summary(value, is_of_outputs, scale, counts, reduction, count)
        return Term(total, coefficient, summary, kept if count == counts.get("kept") else None)

    def _beneath(self, items: Tensor) -> Iterator[Tensor]:
        """The items, and what they were before they were scaled, reshaped or added up in part."""
        while True:
            yield items
            op, inputs, _ = _step(items)
            scaling = _scaling(items)
            if items in self.outputs or not (scaling or op in (SUM, NEG, *REARRANGING)):
                return
            items = scaling[0] if scaling else inputs[0]


def _reduction(
    outer: Sequence[Factor],
    inner: Sequence[Factor],
    counts: dict[str, float],
    kept: Array | None,
    is_wary: bool,
) -> tuple[str | None, float]:
    """A total that is divided by one of its counts is a mean. Other factors may be either."""
    for divisor in (abs(x.divisor) for x in outer if x.is_division or not x.is_round):
        for name, count in counts.items():
            # A mask's sum is often kept from being 0, by a clamp or by a tiny addition.
            is_guarded = name == "kept" and not count and 0 <= divisor <= 1
            if is_guarded or math.isclose(divisor, count, rel_tol=1e-5, abs_tol=1e-4):
                return "mean", count
    count = counts.get("kept", counts["items"]) if _is_yes_or_no(kept) else counts["items"]
    least = min(filter(None, (count, counts["samples"])), default=0)
    sizes = [n for n in counts.values() if n > 1 or n == least]

    def is_constant(factor: Factor) -> bool:
        divisor = abs(factor.divisor)
        halves = [n / 2 for n in sizes] if is_wary and divisor > 2 else []  # as in 2 / len(x)
        if factor.is_multiple_of(sizes + halves):
            return False
        if factor.is_round and not factor.is_division:
            return True
        # It may still count something that the graph does not show, such as the positive labels.
        return divisor in (1, 2) if is_wary else divisor < least

    may_hide_a_count = (
        not all(map(is_constant, outer))
        or any(_close([abs(each.divisor), n]) for each in inner for n in counts.values() if n > 1)
        or (is_wary and any(x.is_division and x.is_multiple_of(sizes) for x in inner))
        or (not _is_yes_or_no(kept) and _close([counts["kept"], 1]))
    )
    return None if may_hide_a_count else "sum", count


def batch_weights(batches: Sequence[Sequence[Summary]]) -> list[list[float]]:
    """For each term of each batch's loss. Weighted so, they add up to the loss of one large batch.

    A batch with no terms has no samples.
    """
    present = [batch for batch in batches if batch]
    if len({len(batch) for batch in present}) > 1:
        raise UnknownLoss("it has a different number of terms for different batches")
    columns = list(zip(*present))
    blend = _blend_shares([terms for terms in columns if not _is_shared(terms)])
    found = [None if _is_shared(terms) else blend or _term_weights(terms) for terms in columns]
    # A penalty on the weights counts once. With a mean's weights, the loss stays in one piece.
    means = (each for each in found if each and _close([sum(each), 1]))
    once = next(means, [1 / len(present) for _ in present])
    rows = zip(*[each or once for each in found])
    return [list(next(rows)) if batch else [] for batch in batches]


def _is_shared(terms: Sequence[Summary]) -> bool:
    return not any(x.is_of_outputs for x in terms) and len({x.value for x in terms}) == 1


def _blend_shares(columns: Sequence[Sequence[Summary]]) -> list[float] | None:
    """If each batch blends means over the same items, in proportions of its own, as mixup does."""
    batches = list(zip(*columns))
    are_means = all(x.reduction == "mean" and x.count == xs[0].count for xs in batches for x in xs)
    if len(columns) < 2 or not are_means or not all(xs[0].count for xs in batches):
        return None
    if not _close([sum((x.scale or 0) * x.count for x in xs) for xs in batches]):
        return None
    return [xs[0].count / sum(x.count for x in columns[0]) for xs in batches]


def _term_weights(terms: Sequence[Summary]) -> list[float]:
    live = [x for x in terms if x.count and x.scale != 0]
    if len(live) < 2:
        return [float(bool(x.count)) for x in terms]
    shares = iter(_shares(live))
    return [next(shares) if x.count and x.scale != 0 else 0 for x in terms]


def _shares(terms: Sequence[Summary]) -> list[float]:
    scales = [x.scale for x in terms if x.scale is not None]
    if len(scales) < len(terms):
        raise UnknownLoss("it is not a mean or a sum of a separate loss for each sample")
    names = [name for name in terms[0].counts if all(x.counts.get(name) for x in terms)]
    choices = [[x.counts[name] for x in terms] for name in names]
    are_means = all(x.reduction == "mean" for x in terms)
    choices = [[x.count for x in terms]] * are_means + choices
    if are_means or not _close(scales):
        for counts in choices:
            if _close([scale * count for scale, count in zip(scales, counts)]):
                return [count / sum(counts) for count in counts]
        if not _close(scales):
            raise UnknownLoss("its scale differs between batches, but not as a mean's would")
    # Batches of different sizes show that a scale which they share holds no count.
    sizes = [[x.counts[name] for x in terms] for name in ("items", "samples") if name in names]
    if all(x.reduction == "sum" for x in terms) or not any(map(_close, sizes)):
        return [1] * len(terms)
    raise UnknownLoss(
        "it is scaled by a number that could be a constant, or could come from the batch's size"
    )


def _step(tensor: Tensor) -> tuple[Op | None, tuple[Tensor, ...], dict[str, Any]]:
    if tensor.grad_fn and tensor.grad_fn.op == FUSED and tensor.grad_fn.inputs:
        tensor.grad_fn.attrs["saved"].unfuse(tensor)
    node = without_hub(tensor.grad_fn)
    return (node.op, node.inputs, node.attrs) if node and node.inputs else (None, (), {})


def _recorded_inputs(tensor: Tensor) -> list[Tensor]:
    return [x for x in _step(tensor)[1] if x.requires_grad]


def _dim_after(tensor: Tensor, dim: int, result: Tensor) -> int | None:
    """Where the samples lie in a result, if that is plain to see."""
    op, _, attrs = _step(result)
    if op == PERMUTE:
        return int(attrs["dims"].index(dim))
    if op in REDUCTIONS and result.ndim < tensor.ndim:
        dims = attrs.get("dims", [dim])
        return None if dim in dims else dim - sum(each < dim for each in dims)
    if op == INDEX:
        return 0 if not dim and attrs["key"][0] in (slice(None), SLOT) else None
    if op == RESHAPE and not dim and len(tensor) > 1:  # as in flatten(0, 1)
        return None if len(result) % len(tensor) else 0
    return dim if result.shape[: dim + 1] == tensor.shape[: dim + 1] else None


def _scaling(tensor: Tensor) -> tuple[Tensor, Factor] | None:
    """If it is another tensor times a plain number, or over one."""
    op, inputs, _ = _step(tensor)
    orders = [inputs, inputs[::-1]] if op == MUL else [inputs] if op == DIV else []
    for x, number in orders:
        if not number.requires_grad and not number.ndim:
            value = _total(number)
            return x, Factor(value if op == DIV else _inverse(value), op == DIV)
    return None


def _is_mean(tensor: Tensor) -> bool:
    """Whether it is `x.mean(dim)`, which divides by a size that is not the batch's."""
    op, (total, number), _ = _step(tensor)
    summed, inputs, attrs = _step(total)
    if (op, summed) != (DIV, SUM):
        return False
    return _total(number) == math.prod(inputs[0].shape[dim] for dim in attrs["dims"])


def _mask_of(items: Tensor) -> Array | None:
    """The mask that chose the items, or the weights that multiply them."""
    op, inputs, _ = _step(items)
    plain = [x._array for x in inputs if not x.requires_grad]
    if op == WHERE and len(plain) == 2:
        return plain[0] if inputs[1].requires_grad else ~plain[0]
    is_chosen = op == INDEX and len(plain) == 1 and plain[0].dtype == np.bool_
    return plain[0] if is_chosen or (op == MUL and plain and plain[0].ndim) else None


def _is_yes_or_no(mask: Array | None) -> bool:
    return mask is None or mask.dtype == np.bool_ or bool(((mask == 0) | (mask == 1)).all())


def _counted(total: Tensor) -> Array:
    _, (_, labels, *_), attrs = _step(total)
    return np.asarray(labels._array != attrs["ignore_index"])


def _counted_weight(total: Tensor) -> float:
    """How many labels it counts; or the total of their classes' weights, if it divides by that."""
    counted, weights = _counted(total).ravel(), _step(total)[1][2:]
    return float(weights[0]._array[counted].sum(dtype=float)) if weights else int(counted.sum())


def _total(tensor: Tensor) -> float:
    return float(tensor._array.sum(dtype=float))


def _inverse(number: float) -> float:
    return 1 / number if number else math.inf


def _close(numbers: Sequence[float]) -> bool:
    return all(math.isclose(each, numbers[0], rel_tol=1e-5) for each in numbers)
