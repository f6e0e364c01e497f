"""`einsum`, as a chain of matrix products."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

from tinytorch._support.tensor.joining import unpacked

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
Label = str | int  # a letter; or, under an ellipsis, a position counted back from its end


class Labelled(NamedTuple):
    tensor: Tensor
    labels: Sequence[Label]  # one for each dimension

    def arranged(self, labels: Sequence[Label]) -> Tensor:
        return self.tensor.permute([self.labels.index(label) for label in labels])

    def summed_to(self, wanted: Collection[Label]) -> Labelled:
        dims = [dim for dim, label in enumerate(self.labels) if label not in wanted]
        kept = [label for label in self.labels if label in wanted]
        return Labelled(self.tensor.sum(dims), kept) if dims else self


def einsum(equation: str, *operands: Any) -> Tensor:
    """A sum of products, written with a letter for each dimension of each tensor.

    Dimensions with the same letter line up. The letters after `->` are the result's, and all others
    are summed over. Without `->`, the result has the letters that appear once, in alphabetical
    order. `...` stands for any number of batch dimensions.

    >>> a, b = Tensor([[1, 2], [3, 4]]), Tensor([10, 100])
    >>> torch.einsum("ij,j->i", a, b), torch.einsum("ii", a)
    (Tensor([210., 430.]), Tensor(5.))
    """
    if not isinstance(equation, str):
        raise TypeError(f"einsum takes an equation first, like 'ij,j->i', not {equation!r:.60}")
    tensors, (left, arrow, right) = unpacked(operands), equation.replace(" ", "").partition("->")
    if len(terms := left.split(",")) != len(tensors):
        raise ValueError(f"{equation!r} is for {len(terms)} tensors, not {len(tensors)}")
    inputs = [Labelled(x, _labels(term, x.ndim)) for term, x in zip(terms, tensors)]
    for term, (x, labels) in zip(terms, inputs):
        if len(labels) != x.ndim:
            raise ValueError(f"{term!r} in {equation!r} does not fit shape {x.shape}")
    counts = Counter(label for x in inputs for label in x.labels)
    if not arrow:
        right = "..." + "".join(sorted(x for x in counts if isinstance(x, str) and counts[x] == 1))
    batch_dims = sum(isinstance(label, int) for label in counts)
    output = _labels(right, len(right.replace("...", "")) + batch_dims)
    if len(set(output)) < len(output) or not counts.keys() >= set(output):
        raise ValueError(f"the letters after -> in {equation!r} must differ, and be used before it")
    return contract(inputs, output)


def _labels(term: str, ndim: int) -> list[Label]:
    if not (match := TERM.fullmatch(term)):
        raise ValueError(f"{term!r} must be letters, with at most one '...' among them")
    before, ellipsis, after = match.groups()
    return [*before, *(range(len(before + after) - ndim, 0) if ellipsis else ()), *after]


def contract(inputs: list[Labelled], output: Sequence[Label]) -> Tensor:
    """Multiply two at a time, always the pair with the smallest product, so that none is huge."""
    inputs = list(map(_on_diagonals, inputs))
    sizes: dict[Label, int] = {}
    for x in inputs:
        for label, size in zip(x.labels, x.tensor._shape):
            if sizes.setdefault(label, size) not in (1, size) and size != 1:
                shapes = " and ".join(str(each.tensor.shape) for each in inputs)
                raise ValueError(f"in shapes {shapes}, size {sizes[label]} faces size {size}")
            sizes[label] = sizes[label] if size == 1 else size
    inputs = [_without_stretched(x, sizes) for x in inputs]

    def surviving(pair: tuple[int, int]) -> set[Label]:
        later = {label for n, x in enumerate(inputs) if n not in pair for label in x.labels}
        return {label for n in pair for label in inputs[n].labels} & {*later, *output}

    is_product = len(inputs) > 1  # of one tensor, the result may be a view
    while len(inputs) > 1:
        pairs = combinations(range(len(inputs)), 2)
        i, j = min(pairs, key=lambda pair: math.prod(sizes[label] for label in surviving(pair)))
        inputs[i] = _product(inputs[i], inputs[j], surviving((i, j)), sizes)
        del inputs[j]
    result = inputs[0].summed_to(output).arranged(output)
    return result.contiguous() if is_product else result


def _on_diagonals(x: Labelled) -> Labelled:
    """A label that one tensor has twice stands for its diagonal."""
    for first, second in combinations(range(len(x.labels)), 2):
        if (label := x.labels[first]) == x.labels[second]:
            if x.tensor.size(first) != x.tensor.size(second):
                raise ValueError(f"{label!r} stands for two sizes in shape {x.tensor.shape}")
            rest = [each for dim, each in enumerate(x.labels) if dim not in (first, second)]
            return _on_diagonals(Labelled(x.tensor.diagonal(0, first, second), [*rest, label]))
    return x


def _without_stretched(x: Labelled, sizes: dict[Label, int]) -> Labelled:
    """A dimension of size 1 that broadcasts is as good as absent."""
    dims = [dim for dim, label in enumerate(x.labels) if x.tensor._shape[dim] != sizes[label]]
    kept = [label for dim, label in enumerate(x.labels) if dim not in dims]
    return Labelled(x.tensor.squeeze(dims), kept) if dims else x


def _product(a: Labelled, b: Labelled, wanted: set[Label], sizes: dict[Label, int]) -> Labelled:
    """(batch, rows, inner) @ (batch, inner, columns), where each part is a group of labels."""
    a, b = a.summed_to({*wanted, *b.labels}), b.summed_to({*wanted, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in wanted]
    inner = [label for label in a.labels if label not in wanted]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]

    def matrices(x: Labelled, *sides: list[Label]) -> Tensor:
        merged = [math.prod(sizes[label] for label in side) for side in sides]
        shape = [sizes[label] for label in batch] + merged
        return x.arranged(batch + sides[0] + sides[1]).reshape(shape)

    left, right = matrices(a, rows, inner), matrices(b, inner, columns)
    labels, product = batch + rows + columns, left @ right if inner else left * right
    return Labelled(product.reshape([sizes[label] for label in labels]), labels)
