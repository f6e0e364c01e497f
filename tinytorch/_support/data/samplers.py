"""Samplers, which choose the indices that a DataLoader fetches."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np

from tinytorch._support.base.arguments import at_least
from tinytorch._support.tensor.creation import as_tensor
from tinytorch._support.tensor.generator import Generator
from tinytorch._support.tensor.random import randint, randperm

Index = TypeVar("Index", covariant=True)


class Sampler(Generic[Index]):
    """The base of samplers. Subclasses write `__iter__`, to give indices, and often `__len__`."""

    def __init__(self, data_source: object = None) -> None:
        pass  # older programs pass their dataset

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} needs an __iter__ method")


class SequentialSampler(Sampler[int]):
    """Each index of a dataset, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))


class RandomSampler(Sampler[int]):
    """`num_samples` random indices. Without `replacement`, none repeats until all have come.

    >>> sorted(RandomSampler("abc", num_samples=6))
    [0, 0, 1, 1, 2, 2]
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = None if num_samples is None else at_least(1, num_samples, "num_samples")

    @property
    def num_samples(self) -> int:
        """How many indices one loop gives."""
        return self._num_samples or len(self.data_source)

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        count, left = at_least(1, len(self.data_source), "the dataset's length"), len(self)
        while left > 0:  # a part at a time, since a huge num_samples stands for "for ever"
            if self.replacement:
                drawn = randint(count, (min(left, 2**16),), generator=self.generator)
            else:
                drawn = randperm(count, generator=self.generator)
            yield from drawn.tolist()[:left]
            left -= len(drawn)


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new random order for each loop."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        return (self.indices[n] for n in randperm(len(self), generator=self.generator).tolist())


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.weights = as_tensor(weights, dtype=np.float64)
        if self.weights.ndim != 1:
            raise ValueError(f"give one weight for each sample, not shape {self.weights.shape}")
        self.num_samples = at_least(1, num_samples, "num_samples")
        self.replacement, self.generator = replacement, generator

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        drawn = self.weights.multinomial(len(self), self.replacement, generator=self.generator)
        return iter(drawn.tolist())


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`.

    >>> list(BatchSampler(range(5), batch_size=2, drop_last=False))
    [[0, 1], [2, 3], [4]]
    """

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler: Any = sampler
        self.batch_size, self.drop_last = at_least(1, batch_size, "batch_size"), drop_last

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)
        return whole + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[list[Any]]:
        items, fewest = iter(self.sampler), self.batch_size if self.drop_last else 1
        while len(batch := list(islice(items, self.batch_size))) >= fewest:
            yield batch
