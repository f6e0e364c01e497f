"""The parts of loading data that are only a matter of types and arithmetic."""

import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tinytorch._support.base.arguments import at_least as at_least  # lesson 08 takes it from here
from tinytorch._support.tensor.creation import tensor
from tinytorch._support.tensor.functions import stack
from tinytorch.core.tensor import Tensor


def stack_values(values: Sequence[Any], collate: Callable[[Sequence[Any]], Any]) -> Any:
    """One field of a batch, from each sample's value. Nested tuples go back to `collate`."""
    first = values[0]
    if isinstance(first, Mapping):
        return {key: stack_values([value[key] for value in values], collate) for key in first}
    if isinstance(first, tuple | list):
        if any(len(value) != len(first) for value in values):
            raise ValueError("the samples of a batch must all have the same number of fields")
        return type(first)(*collate(values)) if hasattr(first, "_fields") else collate(values)
    if isinstance(first, str | bytes):
        return list(values)
    if not hasattr(first, "dtype") and not isinstance(first, numbers.Number | range):
        advice = ": add transforms.ToTensor()" * type(first).__module__.startswith("PIL.")
        raise TypeError(
            f"a batch holds tensors, arrays, numbers and text, not {type(first).__name__}{advice}"
        )
    for value in values:
        if np.shape(value) != np.shape(first):
            raise ValueError(
                f"samples of shapes {np.shape(first)} and {np.shape(value)} cannot make one "
                "batch: pad them to one shape, in the dataset or in a collate_fn"
            )
    return stack(values) if isinstance(first, Tensor) else tensor(list(values))


def as_tensors(sample: Any) -> Any:
    """One sample that joins no batch, with its arrays as tensors."""
    if isinstance(sample, Mapping):
        return {key: as_tensors(value) for key, value in sample.items()}
    if isinstance(sample, tuple | list):
        fields = list(map(as_tensors, sample))
        return type(sample)(*fields) if hasattr(sample, "_fields") else fields
    is_numbers = isinstance(sample, np.ndarray | np.generic) and sample.dtype.kind in "biuf"
    return tensor(sample) if is_numbers else sample


def length_of(source: Any) -> int | None:
    """None for a stream, or a loader of one."""
    try:
        return len(source)
    except (TypeError, NotImplementedError):
        return None


def split_lengths(lengths: Sequence[float], total: int) -> list[int]:
    """Counts as they are; or fractions as counts, with what is left over dealt out in turn."""
    if all(0 <= length <= 1 for length in lengths) and math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for turn in range(total - sum(counts)):
            counts[turn % len(counts)] += 1
        return counts
    if sum(lengths) != total or any(length < 0 or length != int(length) for length in lengths):
        raise ValueError(
            f"lengths must be counts that add up to {total}, or fractions that add up to 1, "
            f"not {list(lengths)}"
        )
    return [int(length) for length in lengths]


def is_for_ranks(sampler: Any) -> bool:
    """Another sampler's `lengths` may be those of its sentences."""
    return hasattr(sampler, "num_replicas") and hasattr(sampler, "lengths")


def paced(sampler: Any, drop_last: bool) -> int:
    """The length that sets the number of batches. Ranks that train together must agree on it."""
    lengths = sampler.lengths if is_for_ranks(sampler) else [len(sampler)]
    return int(min(lengths) if drop_last else max(lengths))


def sampled_batches(
    sampler: Any, batch_size: int, count: int, load: Callable[[Any], Any]
) -> Iterator[Any]:
    """`count` batches, the last of which is empty if the sampler has run out."""
    order = np.fromiter(sampler, np.int64)
    parts = (order[n * batch_size : (n + 1) * batch_size] for n in range(count))
    return (load(part) if len(part) else _emptied(load(np.zeros(1, np.int64))) for part in parts)


def _emptied(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _emptied(value) for key, value in batch.items()}
    is_fields = isinstance(batch, tuple | list) and not isinstance(batch[0], str | bytes)
    return tuple(map(_emptied, batch)) if is_fields else batch[:0]
