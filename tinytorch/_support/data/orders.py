"""The orders of a DataLoader that do not come from its own seed and epoch, and its workers."""

import copy
import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinytorch._support.base.arguments import at_least
from tinytorch._support.base.arrays import Array
from tinytorch._support.data.collation import as_tensors, is_for_ranks, paced, sampled_batches
from tinytorch._support.data.samplers import BatchSampler, RandomSampler, SequentialSampler
from tinytorch._support.data.workers import Worker, in_turn
from tinytorch._support.tensor.generator import Generator, default_generator
from tinytorch._support.tensor.random import new_seed
from tinytorch.core import tensor as core


class OtherOrders:
    """Stands before the lesson's loader, and adds samplers, new seeds, streams and workers."""

    dataset: Any
    batch_size: Any
    generator: Generator | None
    worker_init_fn: Callable[[int], object] | None
    collate_fn: Callable[[Any], Any] | None
    shuffle: bool
    drop_last: bool
    persistent_workers: bool
    num_workers: int
    seed: int
    epoch: int

    def _choose_order(self, sampler: Any, batch_sampler: Any, seed: int | None) -> None:
        """Check the options. As in PyTorch, there is a `sampler` even if none was given."""
        has_order = sampler is not None or self.shuffle
        if self._is_stream() and (has_order or batch_sampler is not None):
            raise ValueError(
                "an IterableDataset sets its own order: leave out shuffle and samplers"
            )
        if self.shuffle and sampler is not None:
            raise ValueError("a sampler sets the order, so leave out shuffle=True")
        if batch_sampler is not None and (has_order or self.drop_last or self.batch_size != 1):
            raise ValueError("a batch_sampler replaces batch_size, shuffle, sampler and drop_last")
        if self.batch_size is None and self.drop_last:
            raise ValueError("with batch_size=None there are no batches, so leave out drop_last")
        self.num_workers = at_least(0, self.num_workers, "num_workers")
        plain = SequentialSampler(self.dataset)
        self._usual = (
            RandomSampler(self.dataset, generator=self.generator) if self.shuffle else plain
        )
        self.sampler = self._usual if sampler is None else sampler
        if batch_sampler is not None:
            self.batch_size = None
        elif self.batch_size is not None:
            batch_sampler = BatchSampler(self.sampler, self.batch_size, self.drop_last)
            self.batch_size = batch_sampler.batch_size
        self.batch_sampler, self._workers = batch_sampler, list[Worker]()
        self.draws_seeds, self._epoch_is_set = bool(self.shuffle) and seed is None, False
        self.made_after = core.generator.times_seeded  # tells whether manual_seed has been called
        if seed is None and (self.shuffle or self._generators()):
            seed = new_seed(*self._generators()[:1])
        self.seed = at_least(0, seed or 0, "seed")

    def __class_getitem__(cls, sample_type: object) -> type:
        return cls

    def _is_stream(self) -> bool:
        return getattr(type(self.dataset), "_is_stream", False)

    def _samplers(self) -> list[Any]:
        found = self.sampler, self.batch_sampler, getattr(self.batch_sampler, "sampler", None)
        return list({id(each): each for each in found}.values())

    def _generators(self) -> list[Generator]:
        """Those that the loader and its samplers were given."""
        found = (getattr(each, "generator", None) for each in (self, *self._samplers()))
        return [x for x in found if isinstance(x, Generator) and x is not default_generator]

    def set_epoch(self, epoch: int) -> None:
        """Make the next loop use the order of this epoch, as when training resumes.

        Any `generator` that the loader or its sampler was given is seeded for that epoch.
        """
        self.epoch, self._epoch_is_set = at_least(0, epoch, "epoch"), True
        for number, generator in enumerate(self._generators()):
            seeds = np.random.default_rng([self.seed, epoch, number])
            generator.manual_seed(int(seeds.integers(2**63)))
        for sampler in self._samplers():
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)

    def __len__(self) -> int:
        source = self.sampler if _is_given(self.sampler, self._usual) else self.dataset
        if self.batch_size is None:
            return len(source if self.batch_sampler is None else self.batch_sampler)
        count = len(source) if source is self.dataset else paced(source, self.drop_last)
        return len(BatchSampler(range(count), self.batch_size, self.drop_last))

    def __iter__(self: Any) -> Iterator[Any]:
        # A copy, since the lesson's loop may read its seed only at the first batch
        loader, workers = copy.copy(self), self._start_workers()
        if self.draws_seeds and not self._epoch_is_set:
            loader.seed, loader.epoch = new_seed(self.generator), 0
        self.epoch, self._epoch_is_set = self.epoch + 1, False
        if self._is_stream():
            streams = [(worker, self._reading(worker.dataset)._streamed()) for worker in workers]
            return in_turn(streams) if workers else self._streamed()
        is_batched = self.batch_sampler is not None
        load = self._batch if is_batched else self._single
        if workers:
            readers = [self._reading(worker.dataset) for worker in workers]
            jobs = [reader._batch if is_batched else reader._single for reader in readers]
            turns = itertools.cycle(zip(workers, jobs))
            load = functools.partial(_by_next_worker, turns)
        if self.batch_size is None and is_batched:
            return (load(_as_array(indices)) for indices in self.batch_sampler)
        if is_for_ranks(self.sampler) and is_batched:
            return sampled_batches(self.sampler, self.batch_size, len(self), load)
        if _is_given(self.sampler, self._usual) and is_batched:
            pieces = BatchSampler(self.sampler, self.batch_size, self.drop_last)
            return (load(_as_array(indices)) for indices in pieces)
        if _is_given(self.sampler, self._usual):
            return (load(index) for index in self.sampler)
        loader._batch = load if is_batched else lambda indices: load(indices.item())
        loader.sampler, loader.batch_size = None, self.batch_size or 1
        batches: Iterator[Any] = super(OtherOrders, loader).__iter__()  # type: ignore[misc]
        return batches

    def _start_workers(self) -> list[Worker]:
        workers = self._workers
        if not self.num_workers or (workers and not self._epoch_is_set):
            return workers
        seed = new_seed(self.generator) // 2
        if not workers:
            workers = [Worker(n, self.num_workers, self.dataset) for n in range(self.num_workers)]
            for worker in workers:
                worker.start(seed + worker.id)
                worker.run(self.worker_init_fn or int, worker.id)
        if self.persistent_workers:
            self._workers = workers
            # A run that resumes has not been through the earlier epochs' draws.
            for worker in workers if self._epoch_is_set else ():
                worker.start(seed + worker.id)
        return workers

    def _reading(self, dataset: Any) -> Any:
        twin = copy.copy(self)
        twin.dataset = dataset
        return twin

    def _single(self, index: Any) -> Any:
        return (self.collate_fn or as_tensors)(self.dataset[index])

    def _streamed(self) -> Iterator[Any]:
        if self.batch_size is None:
            yield from map(self.collate_fn or as_tensors, self.dataset)
            return
        for samples in BatchSampler(self.dataset, self.batch_size, self.drop_last):
            yield self._reading(samples)._batch(np.arange(len(samples)))


def _is_given(sampler: Any, usual: Any) -> bool:
    return sampler is not None and sampler is not usual


def _by_next_worker(turns: Iterator[tuple[Worker, Any]], indices: Any) -> Any:
    worker, job = next(turns)
    return worker.run(job, indices)


def _as_array(indices: Any) -> Array:
    keys = list(indices)
    try:
        return np.array([operator.index(key) for key in keys], np.int64)
    except TypeError:  # a dataset may have other keys, such as names
        return np.fromiter(keys, object)
