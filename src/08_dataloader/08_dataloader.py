# %% [markdown]
# # 08 · Datasets and loaders
#
# In the last lesson the data was cut into batches by hand, and every epoch saw the same batches in
# the same order. Does the order matter? And how does data get from a file on disk into a batch,
# without keeping the model waiting?
#
# By the end of this lesson you will be able to:
#
# - write a loader that gives a model different random batches in every epoch;
# - read the binary files in which well-known datasets are published;
# - put inputs on a common scale, without letting the test set influence training;
# - make a model cope with shifted images, without collecting any new examples.
#
# ## From samples to a batch
#
# A **dataset** is any object that has a length, and gives one example for each index. In this
# lesson, as in PyTorch, an example is called a *sample*. Usually it is a tuple, such as
# `(image, label)`, and each item of the tuple is a *field*. The dataset might read the sample from
# a file, or make it up on the spot. The training loop does not need to know.
#
# A model cannot use a list of such tuples. It needs all of a batch's images in one tensor, and all
# its labels in another. Rearranging a list of samples like that is called **collation**.

# %% [markdown]
# ![Three samples, each a tuple of an image and a label, stand in three rows. Collation reads them column by column: the three images are stacked into one tensor of shape (3, 2), and the labels 7, 2 and 9 into one tensor of shape (3,).](diagrams/collation.png)

# %% [markdown]
# Samples may have any number of fields. Return a tuple with one tensor for each field. The given
# `stack_field` makes one tensor from a list or tuple of numbers, arrays or tensors. So
# `stack_field([7, 2, 9])` is the tensor of labels in the picture.

# %%
#| export
import bisect
import math  # noqa: F401, RUF100 (an answer may use it)
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from tinytorch._support.data import collation
from tinytorch.core.tensor import Array, DType, Shape, Tensor


def stack_field(values: Sequence[Any]) -> Any:
    """The values along a new first dimension. Tuples and dicts are stacked field by field."""
    return collation.stack_values(values, collate)


# %%
from tinytorch._support.checks import expect, expect_close, expect_error, python_steps


# %% nbgrader={"grade": false, "grade_id": "collate", "locked": false, "schema_version": 3, "solution": true}
#| export
def collate(batch: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    """Turn a list of samples, each a tuple, into one tuple with a tensor for each field."""
    ### BEGIN SOLUTION
    # zip(*batch) gives the first field of every sample, then the second of every sample, and so on.
    return tuple(stack_field(field) for field in zip(*batch))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "collate-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
fields = collate([(Tensor([1, 2]), 7, 0.5), (Tensor([3, 4]), 2, 0.25)])
expect(len(fields), 3, hint="This is the number of fields.")
expect(fields[0], [[1, 2], [3, 4]])
expect(fields[1], [7, 2])

# %% [markdown]
# Here is the given base class for datasets. Look at `get_batch`: it fetches the samples one at a
# time, and `stack_field` then collates them with your function. You can pass over the two classes
# after it, which are for streams of samples and for joining datasets.


# %%
#| export
class Dataset:
    """The base of datasets, which have a length and give sample i as `dataset[i]`.

    Subclasses write `__len__` and `__getitem__`, and may write a faster `get_batch`.
    """

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} needs a __len__ method")

    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a __getitem__ method")

    def get_batch(self, indices: Array) -> Any:
        """The samples at these indices, stacked into one batch."""
        return stack_field([self[index] for index in indices.tolist()])

    def __add__(self, other: Any) -> Any:
        return ConcatDataset([self, other])

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # An inherited fast get_batch would bypass the subclass's new __getitem__.
        if "__getitem__" in vars(cls) and "get_batch" not in vars(cls):
            cls.get_batch = Dataset.get_batch  # type: ignore[method-assign]

    def __class_getitem__(cls, sample_type: object) -> type:
        return cls


class IterableDataset(Dataset):
    """A stream of samples, such as the lines of a huge file. Subclasses write `__iter__`."""

    _is_stream = True

    def __len__(self) -> int:
        raise TypeError(f"{type(self).__name__} is a stream, and has no length")

    def __bool__(self) -> bool:
        return True


class ConcatDataset(Dataset):
    """Several datasets, one after another.

    >>> ConcatDataset([["a", "b"], ["c"]])[2]
    'c'
    """

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        self.cumulative_sizes = np.cumsum([len(each) for each in self.datasets]).tolist()

    def __len__(self) -> int:
        return sum(self.cumulative_sizes[-1:])

    def __getitem__(self, index: Any) -> Any:
        place = range(len(self))[index]  # which counts from the end, or raises, as a list does
        number = bisect.bisect_right(self.cumulative_sizes, place)
        return self.datasets[number][place - (self.cumulative_sizes[number - 1] if number else 0)]


def fetch(dataset: Any, indices: Array) -> Any:
    """A batch from a Dataset, or from anything else with a length and items, such as a list."""
    return (type(dataset) if isinstance(dataset, Dataset) else Dataset).get_batch(dataset, indices)


# %% [markdown]
# `get_batch` runs Python code for every sample, and lesson 00 showed how slow that is. When the
# data is already in tensors, there is a faster way. Indexing a tensor with an array of indices
# copies all of those rows at once.
#
# A `TensorDataset` holds some tensors of equal length, such as all the images and all the labels.
# Its length is their number of rows, and sample `i` is a tuple with row `i` of each tensor.
#
# Write its two methods. `len(dataset)` calls `__len__`, and `dataset[index]` calls `__getitem__`.
# The index may be one integer, or an array of them. If you simply index each tensor with it, the
# same code gives one sample or a whole batch.

# %%
#| export
from tinytorch._support.tensor.creation import as_tensor


# %% nbgrader={"grade": false, "grade_id": "TensorDataset", "locked": false, "schema_version": 3, "solution": true}
#| export
class TensorDataset(Dataset):
    """Sample i is the tuple of each tensor's row i.

    >>> TensorDataset(Tensor([[1, 2], [3, 4]]), Tensor([0, 1]))[1]
    (Tensor([3., 4.]), Tensor(1.))
    """

    def __init__(self, *tensors: Any) -> None:
        self.tensors = tuple(as_tensor(each) for each in tensors)
        if len({len(each) for each in self.tensors}) != 1:
            raise ValueError(
                f"need tensors of one length, not shapes {[tuple(x.shape) for x in self.tensors]}"
            )

    def __len__(self) -> int:
        ### BEGIN SOLUTION
        # __init__ has checked that all the tensors have the same length.
        return len(self.tensors[0])
        ### END SOLUTION

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        ### BEGIN SOLUTION
        # With an array as the index, each tensor gives all those rows in one operation.
        return tuple(each[index] for each in self.tensors)
        ### END SOLUTION

    def get_batch(self, indices: Array) -> tuple[Tensor, ...]:
        """The samples at these indices, taken from each tensor at once."""
        return self[indices]


# %% nbgrader={"grade": true, "grade_id": "TensorDataset-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
three = TensorDataset(Tensor([[1, 2], [3, 4], [5, 6]]), Tensor([7, 8, 9]))
expect(len(three), 3)
expect(three[1][0], [3, 4])
expect(three.get_batch(np.array([2, 0]))[1], [9, 7])

# %% [markdown]
# ## Shuffling
#
# A mini-batch's gradient is a good estimate only if the batch is typical of the whole dataset. But
# data is often stored in some order, such as all the zeros first. So we put the samples in a new
# random order for every epoch, which is called **shuffling**. The data may be huge, so we leave it
# where it is, and shuffle a list of its indices.

# %% [markdown]
# ![A dataset of seven samples, A to G, stays in place. The shuffled order for one epoch is 4, 0, 6, 2, 5, 1, 3. It is cut into pieces of three, three and one indices, which fetch the batches E A G, C F B, and D. With drop_last, the short last batch is left out.](diagrams/shuffling.png)

# %% [markdown]
# To resume a run in epoch 7, you must be able to make that epoch's order again, without going
# through epochs 0 to 6. So the order should depend on just two numbers: the epoch, and a *seed*
# that is chosen once for the whole run.
#
# `np.random.default_rng(numbers)` makes a new random number generator from a list of integers, and
# the same list always gives the same random numbers. Its method `permutation(n)` gives the numbers
# from 0 to $n - 1$ in a random order.
#
# Do not combine the seed and the epoch by adding them. Seed 1 in epoch 0 would then get the same
# order as seed 0 in epoch 1.


# %% nbgrader={"grade": false, "grade_id": "epoch_order", "locked": false, "schema_version": 3, "solution": true}
#| export
def epoch_order(count: int, seed: int, epoch: int) -> Array:
    """The indices from 0 to `count - 1`, in this seed's order for this epoch."""
    ### BEGIN SOLUTION
    # A new generator each time, so the order does not depend on what was drawn before.
    return np.random.default_rng([seed, epoch]).permutation(count)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "epoch_order-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
order = epoch_order(30, seed=4, epoch=1)
expect(np.sort(order), np.arange(30), hint="Every index comes exactly once.")
expect(epoch_order(30, seed=4, epoch=1), order, hint="The same seed and epoch give the same order.")
for other in [(4, 2), (5, 1), (5, 0), (1, 4)]:
    assert (epoch_order(30, *other) != order).any(), (
        f"(seed, epoch) = {other} gave the order of (4, 1)."
    )

# %% [markdown]
# Next, cut the order into batches. As in the picture, seven indices in batches of three make two
# full batches and a short one. If `drop_last` is true, leave out a short last batch. That is for
# models that need every batch to have the same size. Return a list of arrays, or `yield` them one
# by one. An empty order gives no batches.


# %% nbgrader={"grade": false, "grade_id": "batch_indices", "locked": false, "schema_version": 3, "solution": true}
#| export
def batch_indices(order: Array, batch_size: int, drop_last: bool) -> Iterable[Array]:
    """Consecutive pieces of `order`."""
    ### BEGIN SOLUTION
    # The remainder is the length of the short batch. A slice that runs past the end just stops.
    stop = len(order) - len(order) % batch_size if drop_last else len(order)
    return (order[start : start + batch_size] for start in range(0, stop, batch_size))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "batch_indices-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
five = np.array([4, 0, 3, 1, 2])
expect([piece.tolist() for piece in batch_indices(five, 2, drop_last=False)], [[4, 0], [3, 1], [2]])
expect([piece.tolist() for piece in batch_indices(five, 2, drop_last=True)], [[4, 0], [3, 1]])
expect([piece.tolist() for piece in batch_indices(five, 5, drop_last=True)], [[4, 0, 3, 1, 2]])

# %% [markdown]
# ## The loader
#
# A **data loader** puts these pieces together, so that a training loop can simply say
# `for images, labels in loader`. Python starts such a loop by calling the loader's `__iter__`
# method, and takes the batches from the iterator that it returns. So each call of `__iter__` is
# one epoch.
#
# Write that method. It must do three things:
#
# - Go through the dataset in batches of `self.batch_size`, respecting `self.drop_last`. If
#   `self.shuffle` is true, use the order for `self.seed` and `self.epoch`. If not, go in order
#   from index 0.
# - Add 1 to `self.epoch` as soon as you have this epoch's order, so that the next loop gets the
#   next order. That must happen even if the loop is left early with `break`.
# - Fetch each batch only when the loop asks for it, because a whole epoch's batches may not fit in
#   memory. `self._batch(indices)` fetches one, given a NumPy array of indices. You can use
#   `yield`, as in lesson 07.


# %% nbgrader={"grade": false, "grade_id": "EpochLoader", "locked": false, "schema_version": 3, "solution": true}
#| export
class EpochLoader:
    """The core of a DataLoader. Each loop over it gives the batches of one epoch."""

    sampler: Any = None  # for DataLoader, below

    def __init__(
        self, dataset: Any, batch_size: int, shuffle: bool, drop_last: bool, seed: int
    ) -> None:
        self.dataset, self.batch_size = dataset, batch_size
        self.shuffle, self.drop_last = shuffle, drop_last
        self.seed, self.epoch = seed, 0

    def _batch(self, indices: Array) -> Any:
        """The samples at these indices, collated."""
        return fetch(self.dataset, indices)

    def __iter__(self) -> Iterator[Any]:
        ### BEGIN SOLUTION
        count = len(self.dataset)
        order = epoch_order(count, self.seed, self.epoch) if self.shuffle else np.arange(count)
        self.epoch += 1  # now, and not after the last batch, which the loop may never reach
        pieces = batch_indices(order, self.batch_size, self.drop_last)
        return (self._batch(indices) for indices in pieces)  # fetches nothing until it is asked
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "EpochLoader-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
tens = list(range(0, 70, 10))  # a list is a dataset too
in_order = EpochLoader(tens, batch_size=3, shuffle=False, drop_last=False, seed=0)
expect([batch.tolist() for batch in in_order], [[0, 10, 20], [30, 40, 50], [60]])
mixed = EpochLoader(tens, batch_size=3, shuffle=True, drop_last=True, seed=5)
for epoch in range(2):
    expect(
        [value for batch in mixed for value in batch.tolist()],
        (10 * epoch_order(7, 5, epoch)[:6]).tolist(),
        hint=f"These are the samples of epoch {epoch}, shuffled and with drop_last.",
    )

# %% [markdown]
# The given `DataLoader` extends your class with PyTorch's options. You need not follow every line.
# (Its other base class, `OtherOrders`, deals with samplers, new seeds and workers.)
#
# - A **sampler** is an object that gives the indices, for when you want to choose the order
#   yourself.
# - `collate_fn` replaces your `collate`, and `transform` changes each batch's inputs before they
#   are used.
# - `set_epoch` says which epoch the next loop is. The `Trainer` calls it, so that a resumed run
#   gets the right order. If you give no seed and do not call `set_epoch`, each loop draws a new
#   seed from the library's random number generator, as in PyTorch.
#
# `random_split` divides a dataset at random, for example into a training set and a validation set.
# Each part is a `Subset`, which holds only a list of indices, so no data is copied.

# %%
#| export
from tinytorch._support.data.orders import OtherOrders
from tinytorch._support.tensor.generator import Generator
from tinytorch._support.tensor.random import rand, randint, randperm


class DataLoader(OtherOrders, EpochLoader):
    """Batches of a dataset. `transform` is applied to the first field of each batch.

    A `sampler` is any iterable of indices, which is used in place of the loader's own order.
    Workers take turns in this process, so `pin_memory` and the options of processes change nothing.

    >>> [x.tolist() for (x,) in DataLoader(TensorDataset(Tensor([1, 2, 3])), batch_size=2)]
    [[1.0, 2.0], [3.0]]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: Any = 1,
        shuffle: bool = False,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        seed: int | None = None,
        transform: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__(dataset, batch_size, shuffle, drop_last, seed=0)
        self.collate_fn, self.transform, self.generator = collate_fn, transform, generator
        self.num_workers, self.worker_init_fn = num_workers, worker_init_fn
        self.persistent_workers, self.pin_memory = persistent_workers, pin_memory
        if transform and batch_size is None:
            raise ValueError("transform changes batches, and batch_size=None makes none")
        self._choose_order(sampler, batch_sampler, seed)

    def _batch(self, indices: Array) -> Any:
        if self.collate_fn:
            batch = self.collate_fn([self.dataset[index] for index in indices.tolist()])
        else:
            batch = fetch(self.dataset, indices)
        if self.transform is None:
            return batch
        transform = getattr(self.transform, "on_batch", self.transform)
        return (
            (transform(batch[0]), *batch[1:])
            if isinstance(batch, tuple | list)
            else transform(batch)
        )


class Subset(Dataset):
    """The samples of another dataset that are at `indices`. Nothing is copied.

    >>> Subset(["a", "b", "c"], [2, 0])[0]
    'c'
    """

    def __init__(self, dataset: Any, indices: Any) -> None:
        self.dataset, self.indices = dataset, np.asarray(indices, dtype=np.int64).tolist()

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) or not np.ndim(index):
            return self.dataset[self.indices[index]]
        return self.dataset[np.asarray(self.indices)[index].tolist()]

    def get_batch(self, indices: Array) -> Any:
        """The samples at these positions in the subset, as one batch."""
        return fetch(self.dataset, np.array([self.indices[n] for n in indices.tolist()], np.int64))


def random_split(
    dataset: Any,
    lengths: Sequence[float],
    generator: Generator | None = None,
    *,
    seed: int | None = None,
) -> list[Subset]:
    """Subsets that share no sample. `lengths` are counts, or fractions that add up to 1.

    >>> [len(part) for part in random_split(range(10), [0.8, 0.2])]
    [8, 2]
    """
    edges = np.cumsum(collation.split_lengths(lengths, len(dataset)))[:-1]
    if seed is None:
        order = randperm(len(dataset), generator=generator).numpy()
    else:
        order = np.random.default_rng(seed).permutation(len(dataset))
    return [Subset(dataset, part) for part in np.split(order, edges)]


# %% [markdown]
# ## Reading files
#
# MNIST is a well-known dataset of 70,000 handwritten digits. It is published in a binary format
# called IDX, and so is Fashion-MNIST, its counterpart with pictures of clothes. An IDX file holds
# one array. It starts with a *header*, a few bytes that describe the array, and the array's own
# bytes follow. The header has these parts, in this order:
#
# | number of bytes | meaning | example |
# |---|---|---|
# | 2 | always zero | 0, 0 |
# | 1 | the dtype, as a key of `IDX_TYPES` below | 8 |
# | 1 | the number of dimensions | 2 |
# | 4 for each dimension | the size of that dimension | 0, 0, 1, 2 and 0, 0, 0, 28 |
#
# The example describes an array of uint8 with the shape (258, 28). Each size is stored
# **big-endian**, which means that the byte that is worth most comes first, as the thousands do in
# a written number. So the bytes 0, 0, 1, 2 mean $1 \times 256 + 2 = 258$. Most processors use the
# opposite order, so you have to say which you mean: `int.from_bytes(four_bytes, "big")`. In the
# dtypes below, `>` also means big-endian, so `">i4"` is a big-endian integer of 4 bytes.
#
# The given `read_exactly(file, n)` returns the next `n` bytes, and raises an error if the file
# ends too soon. Indexing its result gives one byte, as an integer from 0 to 255.
#
# Read the header and no more, and return the dtype and the shape. If the first three bytes are not
# as described, raise a `ValueError` whose message says that this is not an IDX file.

# %%
#| export
from tinytorch._support.data.data_files import read_exactly

IDX_TYPES: dict[int, DType] = {
    8: np.dtype("u1"),
    9: np.dtype("i1"),
    11: np.dtype(">i2"),
    12: np.dtype(">i4"),
    13: np.dtype(">f4"),
    14: np.dtype(">f8"),
}


# %% nbgrader={"grade": false, "grade_id": "idx_header", "locked": false, "schema_version": 3, "solution": true}
#| export
def idx_header(file: BinaryIO) -> tuple[DType, Shape]:
    """The dtype and the shape of the array that follows."""
    ### BEGIN SOLUTION
    opening = read_exactly(file, 4)
    first, second, type_code, ndim = opening
    # Check before reading on. In another kind of file, ndim and the sizes would be nonsense.
    if first or second or type_code not in IDX_TYPES:
        raise ValueError(f"this is not an IDX file, since it starts with {bytes(opening)!r}")
    shape = tuple(int.from_bytes(read_exactly(file, 4), "big") for _ in range(ndim))
    return IDX_TYPES[type_code], shape
    ### END SOLUTION


# %%
import io

# %% nbgrader={"grade": true, "grade_id": "idx_header-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
stream = io.BytesIO(bytes([0, 0, 13, 2, 0, 0, 2, 1, 0, 0, 0, 3, 99]))
expect(idx_header(stream), (np.dtype(">f4"), (513, 3)))
expect(stream.read(), bytes([99]), hint="This is what is left unread. Read only the header.")
expect_error(ValueError, lambda: idx_header(io.BytesIO(b"<html>Not found</html>")), "IDX")

# %% [markdown]
# CIFAR-10 is a dataset of 60,000 colour photographs, each 32 × 32 pixels. A colour image is really
# three images, one each for red, green and blue, which are called its *channels*.
#
# In this library, as in PyTorch, a batch of images has the shape (N, C, H, W): the number of
# images, then channels, height and width. This layout is called **NCHW**.
#
# CIFAR-10's files have no header at all. They are a sequence of *records*, one for each image, of
# 3,073 bytes each. The first byte is the label. Then come the red, green and blue channels, each
# stored row by row.

# %% [markdown]
# ![A CIFAR-10 file is a sequence of records of 3,073 bytes. Each has one byte for the label, then 1,024 red values, 1,024 green and 1,024 blue. Each run of 1,024 is one channel of 32 by 32 pixels, stored row by row.](diagrams/records.png)

# %% [markdown]
# `np.frombuffer(data, np.uint8)` lets you treat the bytes as a flat array. From there, reshaping
# and slicing are enough, with no loop. Keep the pixels as uint8, which takes a quarter of the
# memory of float32. Convert the labels to int64.


# %% nbgrader={"grade": false, "grade_id": "parse_cifar10", "locked": false, "schema_version": 3, "solution": true}
#| export
def parse_cifar10(data: bytes) -> tuple[Array, Array]:
    """The images (N, 3, 32, 32) and the labels (N,) in the bytes of N records."""
    ### BEGIN SOLUTION
    records = np.frombuffer(data, np.uint8).reshape(-1, 3073)
    # The pixels are stored by channel, then row, then column, so a reshape is all that they need.
    return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0].astype(np.int64)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "parse_cifar10-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
two_records = bytearray(2 * 3073)
two_records[0], two_records[3073] = 6, 9
two_records[3073 + 1 + 1024 + 32 * 5 + 7] = 255
photos, kinds = parse_cifar10(bytes(two_records))
expect(kinds, [6, 9])
expect(
    (photos.shape, photos.dtype, kinds.dtype),
    ((2, 3, 32, 32), np.dtype("uint8"), np.dtype("int64")),
)
expect(
    np.argwhere(photos),
    [[1, 1, 5, 7]],
    hint="The one bright pixel: image 1, green, row 5, column 7.",
)

# %% [markdown]
# The given readers open the files, and call your two functions.

# %%
#| export
import os
from pathlib import Path

from tinytorch._support.data import data_files


def read_idx(path: str | os.PathLike[str]) -> Array:
    """The array in an IDX file, which may be compressed with gzip."""
    with data_files.opened(Path(path)) as file:
        return data_files.read_array(file, *idx_header(file))


def read_cifar10(path: str | os.PathLike[str], train: bool = True) -> tuple[Array, Array]:
    """Images and labels from one binary file; or from a folder, its training or its test files."""
    files = data_files.cifar10_files(Path(path), train)
    images, labels = zip(*(parse_cifar10(data_files.read_cifar10_bytes(file)) for file in files))
    return np.concatenate(images), np.concatenate(labels)


# %% [markdown]
# ## Putting inputs on a common scale
#
# Those pixels run from 0 to 255. But lesson 03 chose a layer's initial weights for inputs that are
# mostly between -1 and 1, and inputs that are far larger give far larger gradients. So it is usual
# to subtract each channel's mean, and divide by its standard deviation. Every channel then has a
# mean of 0 and a standard deviation of 1. This is called **input normalization**.
#
# Compute the two statistics from the *training set only*, and use those same numbers for the
# validation and test sets. Otherwise, information about the held-out data gets into training, and
# the model looks better than it really is. Any mistake of that kind is called **data leakage**.
#
# The training set may not fit in memory, so you will see it one batch at a time, and only once.
# That seems to be a problem, since the standard deviation measures distances from the mean, and
# you know the mean only at the end. The way out is that the variance, which is the square of the
# standard deviation, can be written as
#
# $$\text{variance} = \text{mean of } x^2 - (\text{mean of } x)^2$$
#
# For the values 1, 1, 7 and 7, the mean is 4 and the mean of the squares is 25. So the variance is
# $25 - 16 = 9$, and the standard deviation is 3.
#
# Each batch is an array of shape (N, C, H, W), and N may differ between batches. A channel's
# statistics are taken over all of its pixels, in all the images. Return two arrays of shape (C,).
# Watch out for two things:
#
# - Convert each batch to float64 first. In uint8, 200 squared overflows, and comes out as 64.
# - If all of a channel's values are equal, rounding can make its variance slightly negative, and
#   the square root would be NaN. Treat a negative variance as 0.


# %% nbgrader={"grade": false, "grade_id": "channel_statistics", "locked": false, "schema_version": 3, "solution": true}
#| export
def channel_statistics(batches: Iterable[Array]) -> tuple[Array, Array]:
    """The mean and the standard deviation of each channel, over batches of shape (N, C, H, W)."""
    ### BEGIN SOLUTION
    # Sums can be added from batch to batch, whatever their sizes. Standard deviations cannot.
    count, total, total_of_squares = 0, np.zeros(1), np.zeros(1)
    for batch in batches:
        values = batch.astype(np.float64)
        count += values[:, 0].size
        total = total + values.sum(axis=(0, 2, 3))
        total_of_squares = total_of_squares + np.square(values).sum(axis=(0, 2, 3))
    mean = total / count
    variance = total_of_squares / count - mean**2
    return mean, np.sqrt(np.maximum(variance, 0))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "channel_statistics-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
three_images = np.array([[[[10, 10]], [[200, 200]]]] * 3, np.uint8)  # two channels of 1 x 2 pixels
one_image = np.array([[[[2, 2]], [[100, 100]]]], np.uint8)
mean, std = channel_statistics(iter([three_images, one_image]))
expect_close(mean, [8, 175], hint="This is the mean. Every pixel counts equally, in any batch.")
expect_close(std, [3.464102, 43.30127], hint="This is the standard deviation. Did uint8 overflow?")

# %% [markdown]
# ## Data augmentation
#
# A cat in a mirror is still a cat, and so is a cat two pixels to the left. A network does not know
# that. **Data augmentation** teaches it, by changing each training image at random every time that
# it is used, in a way that keeps the label true. The network hardly ever sees the same input
# twice, which also makes overfitting harder.
#
# Each image of a batch needs a different random change, but a Python loop over the images would be
# slow. So the next two exercises must have no such loop. The random choices are made by given
# code, and passed in.
#
# First, mirroring. `flipped` is an array with one boolean for each image. Where it is true, mirror
# that image from left to right, so that a row of pixels (1, 2, 3) becomes (3, 2, 1). Return a new
# array, and leave `images` unchanged.


# %% nbgrader={"grade": false, "grade_id": "flip_some", "locked": false, "schema_version": 3, "solution": true}
#| export
def flip_some(images: Array, flipped: Array) -> Array:
    """Images (N, C, H, W), of which those marked in `flipped` (N,) are mirrored."""
    ### BEGIN SOLUTION
    result = images.copy()
    # The booleans pick the images, and a step of -1 reverses their columns.
    result[flipped] = images[flipped, :, :, ::-1]
    return result
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "flip_some-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
pair = np.arange(8).reshape(2, 1, 2, 2)
expect(flip_some(pair, np.array([False, True])), [[[[0, 1], [2, 3]]], [[[5, 4], [7, 6]]]])
expect(pair, np.arange(8).reshape(2, 1, 2, 2), hint="Leave the images as they were.")
many = np.zeros((500, 1, 2, 2))
assert python_steps(flip_some, many, np.ones(500, bool)) < 100, "Do not loop over the images."

# %% [markdown]
# To shift an image, first *pad* it with a border of zeros. Then *crop* it, which means to cut out
# a window, of the original size and from a random place.

# %% [markdown]
# ![A 3 by 3 image is padded with zeros to 5 by 5. A 3 by 3 window, whose top is row 0 and whose left is column 2, is cut out. In the result, the image has moved one pixel down and one to the left.](diagrams/crop.png)

# %% [markdown]
# Given code does the padding. For image `n`, the crop is
# `images[n, :, tops[n] : tops[n] + height, lefts[n] : lefts[n] + width]`. But you cannot do that
# for all the images with one slice, because a slice starts at the same place for each.
#
# The strides of lesson 01 give a way round this. `sliding_window_view(x, window_shape, axis)`
# returns a view that holds *every* possible window, without copying anything. In its result, the
# dimensions named in `axis` say where a window starts. New dimensions at the end are the rows and
# columns within that window. Here it is on a 3 × 4 matrix:

# %%
#| export
from numpy.lib.stride_tricks import sliding_window_view

# %%
windows = sliding_window_view(np.arange(12).reshape(3, 4), (2, 2), axis=(0, 1))
print(windows.shape)
print(windows[1, 2])  # the window whose top is 1 and whose left is 2
print(windows[[0, 1], [0, 2]])  # two at once: those at (0, 0) and at (1, 2)

# %% [markdown]
# The last line uses two index arrays to pick two windows: one array holds their tops, and the
# other their lefts. Do the same for a batch, picking one window for each image. You will need a
# third index array, which says which image each window comes from.
#
# Keep all the channels, with a `:`. When a `:` stands between index arrays of length N, NumPy puts
# the dimension of length N first in the result, which is where you need it.


# %% nbgrader={"grade": false, "grade_id": "crop_each", "locked": false, "schema_version": 3, "solution": true}
#| export
def crop_each(images: Array, tops: Array, lefts: Array, height: int, width: int) -> Array:
    """Images (N, C, H, W) -> (N, C, height, width), each cut from its own place."""
    ### BEGIN SOLUTION
    # The view's dimensions are (image, channel, top, left, row, column).
    every_crop = sliding_window_view(images, (height, width), axis=(2, 3))
    return every_crop[np.arange(len(images)), :, tops, lefts]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "crop_each-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
pair = np.arange(24).reshape(2, 1, 3, 4)
expect(crop_each(pair, np.array([0, 2]), np.array([1, 0]), 1, 2), [[[[1, 2]]], [[[20, 21]]]])
many, corners = np.zeros((500, 1, 3, 3)), np.zeros(500, int)
assert python_steps(crop_each, many, corners, corners, 2, 2) < 100, "Do not loop over the images."

# %% [markdown]
# The given classes make the random choices, and call your two functions. Pass one to a
# `DataLoader` as its `transform`, or combine several with `Compose`.


# %%
#| export
class ImageTransform:
    """Call it on one image, (H, W) or (C, H, W), or on a batch (N, C, H, W)."""

    def change(self, images: Array) -> Array:
        """Subclasses write this: a batch (N, C, H, W) -> the changed batch."""
        raise NotImplementedError(f"{type(self).__name__} needs a change method")

    def __call__(self, images: Any) -> Tensor:
        images = as_tensor(images)
        return self.on_batch(images) if images.ndim > 3 else self.on_batch(images.unsqueeze(0))[0]

    def on_batch(self, images: Tensor) -> Tensor:
        """What a DataLoader calls, for which three dimensions mean (N, H, W)."""
        if images.ndim not in (3, 4):
            raise ValueError(f"a batch of images is (N, C, H, W) or (N, H, W), not {images.shape}")
        if images.ndim == 3:
            return self.on_batch(images.unsqueeze(1)).squeeze(1)
        return Tensor.wrap(self.change(images.numpy()))


class RandomHorizontalFlip(ImageTransform):
    """Data augmentation: mirrors each image from left to right, with probability `p`.

    >>> RandomHorizontalFlip(p=1)(Tensor([[1, 2, 3]]))
    Tensor([[3., 2., 1.]])
    """

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"p is a probability, from 0 to 1, not {p}")
        self.p = p

    def change(self, images: Array) -> Array:
        """Mirror each image with probability `p`."""
        return flip_some(images, rand(len(images), dtype=np.float64).numpy() < self.p)


class RandomCrop(ImageTransform):
    """Data augmentation: pads each image with zeros, then cuts out `size` at a random place.

    >>> print(RandomCrop(6, padding=1)(Tensor(np.ones((3, 8, 8)))).shape)
    (3, 6, 6)
    """

    def __init__(self, size: int | tuple[int, int], padding: int = 0) -> None:
        self.height, self.width = (
            collation.at_least(1, n, "size") for n in np.broadcast_to(size, 2)
        )
        self.padding = collation.at_least(0, padding, "padding")

    def change(self, images: Array) -> Array:
        """Pad the images, and crop each one at a different random place."""
        padded = np.pad(images, [(0, 0)] * 2 + [(self.padding, self.padding)] * 2)
        spare = padded.shape[2] - self.height, padded.shape[3] - self.width
        if min(spare) < 0:
            raise ValueError(
                f"cannot crop {(self.height, self.width)} from padded images of {padded.shape[2:]}"
            )
        tops, lefts = (randint(room + 1, (len(images),)).numpy() for room in spare)
        return crop_each(padded, tops, lefts, self.height, self.width)


class Compose:
    """Transforms applied one after another."""

    def __init__(self, transforms: Iterable[Callable[[Any], Any]]) -> None:
        self.transforms = list(transforms)

    def __call__(self, value: Any) -> Any:
        for transform in self.transforms:
            value = transform(value)
        return value

    def on_batch(self, batch: Any) -> Any:
        """Apply each transform to a whole batch, as a DataLoader asks."""
        return Compose(getattr(each, "on_batch", each) for each in self.transforms)(batch)


# %% [markdown]
# ## Use it: from a file to a model
#
# So that there is nothing to download, we first write our digits into an IDX file, compressed with
# gzip as MNIST is. We store them sorted by label, as data often arrives. Then we read them back
# with your reader, and train the same network twice, without and with shuffling.

# %%
import gzip
import tempfile

import matplotlib.pyplot as plt

from tinytorch._support.datasets import split_digits
from tinytorch._support.notebook.pictures import draw_images
from tinytorch.core.activations import ReLU
from tinytorch.core.layers import Flatten, Linear, Sequential
from tinytorch.core.losses import CrossEntropyLoss
from tinytorch.core.optimizers import Adam
from tinytorch.core.tensor import manual_seed
from tinytorch.core.training import Trainer
from tinytorch.utils.profiler import typical_time

(train_images, train_labels), (test_images, test_labels) = split_digits()
by_label = np.argsort(train_labels, kind="stable")
header = bytes([0, 0, 8, 3]) + np.array(train_images.shape, ">u4").tobytes()
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "digits-idx3-ubyte.gz"
    path.write_bytes(
        gzip.compress(header + (train_images[by_label] * 16).astype(np.uint8).tobytes())
    )
    digits = TensorDataset(Tensor(read_idx(path)) / 16, train_labels[by_label])
held_out = DataLoader(TensorDataset(test_images, test_labels), batch_size=512)


def trained(loader: DataLoader, epochs: int) -> Trainer:
    manual_seed(0)
    model = Sequential(Flatten(), Linear(64, 128), ReLU(), Linear(128, 10))
    trainer = Trainer(model, Adam(model.parameters(), lr=0.003), CrossEntropyLoss())
    trainer.fit(loader, epochs, held_out, progress=False)
    return trainer


plt.figure(figsize=(6, 2.8))
for shuffle in (False, True):
    history = trained(DataLoader(digits, 32, shuffle, seed=0), epochs=8).history
    plt.plot(history["eval_epochs"], history["eval_accuracy"], "o-", label=f"shuffle={shuffle}")
plt.xlabel("epoch")
plt.ylabel("accuracy on held-out digits")
plt.ylim(0, 1.02)
plt.legend(loc="lower right")
plt.show()

# %% [markdown]
# Without shuffling, most batches hold only one kind of digit. The network learns to answer "0" to
# everything, then "1" to everything, and each digit undoes much of what the one before taught it.

# %% [markdown]
# **Written question.** In a new cell, train for 8 epochs with the whole dataset as a single batch,
# without and with shuffling:
# `trained(DataLoader(digits, len(digits), shuffle, seed=0), epochs=8).evaluate(held_out)`. Report
# the two accuracies. Why does the order matter so little now? And why is the result worse than with
# shuffled batches of 32, although the network has seen each image just as often?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-one-batch-of-everything", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# Both runs reach about 78%, against about 97% with shuffled batches of 32. The gradient is a mean
# over the batch, and a mean does not depend on the order of its terms. Shuffling matters only
# because it changes which samples share a batch, and now they all do. But one batch gives only one
# step in each epoch. So this network has taken 8 steps, where batches of 32 give 45 in each epoch,
# or 360 in all.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports two equal accuracies, and explains that a mean over the same samples does not
#   depend on their order.
# - 1 point: explains the lower accuracy by the number of steps: 8, against hundreds.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# We scaled those pixels by simply dividing by 16, their largest value. Here is input normalization
# with your function. The test images are normalized with the training set's numbers, so their own
# mean and standard deviation come out close to 0 and 1, but not exactly.

# %%
mean, std = channel_statistics(images.unsqueeze(1).numpy() for images, _ in DataLoader(digits, 256))
normalized = (test_images - mean) / std
print(f"training images:        mean {mean[0]:6.3f}, standard deviation {std[0]:.3f}")
print(
    f"normalized test images: mean {normalized.mean():6.3f}, standard deviation {normalized.std():.3f}"
)

# %% [markdown]
# Our digits are all neatly centred. What if a new one is not? Below is one digit, shifted at
# random by up to one pixel each way. We train one network with such shifts and one without, and
# test each on both kinds of image. (We do not flip the digits, because a 2 in a mirror is not a
# 2.)

# %%
shift = RandomCrop(8, padding=1)
draw_images(
    shift.on_batch(Tensor(test_images[[0] * 10])), [""] * 10, "ten random shifts of one image"
)
shifted = DataLoader(
    TensorDataset(shift.on_batch(Tensor(test_images)), test_labels), batch_size=512
)

for name, transform in {"plain": None, "augmented": shift}.items():
    trainer = trained(DataLoader(digits, 32, shuffle=True, seed=0, transform=transform), epochs=30)
    centred, moved = (trainer.evaluate(loader)[1] for loader in (held_out, shifted))
    print(f"{name:10} {centred:.1%} on centred digits, {moved:.1%} on shifted ones")

# %% [markdown]
# You can read the shifted digits as easily as before, yet the plain network gets more than half of
# the digits wrong. A linear layer has a separate weight for each pixel, and does not know which
# pixels are neighbours. To it, a shifted digit is a completely different input.
#
# Augmentation repairs most of that, by showing the network all nine positions. But there is then
# more to learn, so this small network gets worse on the centred digits. Lesson 09 builds a layer
# that knows which pixels are neighbours.
#
# ## Optimise: is the model waiting for its data?
#
# The cell below times one epoch of loading in two ways: with your `TensorDataset`, which indexes a
# whole batch at once, and with the same samples fetched one at a time. Predict how each compares
# with the time to train on those batches.


# %%
class OneAtATime(Dataset):
    def __len__(self) -> int:
        return len(digits)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        return digits[index]


sliced, one_by_one = (DataLoader(data, 128, shuffle=True) for data in (digits, OneAtATime()))
ready = list(sliced)
print(f"loading whole batches: {typical_time(lambda: list(sliced)) * 1000:6.2f} ms")
print(f"loading one at a time: {typical_time(lambda: list(one_by_one)) * 1000:6.2f} ms")
print(f"the training itself:   {typical_time(lambda: trainer.train_epoch(ready)) * 1000:6.2f} ms")

# %% [markdown]
# An epoch has about a dozen batches, but more than a thousand samples. So fetching them one at a
# time makes about a hundred times as many Python calls. With a model this small, that usually
# takes as long as the training itself, or longer. Then even a model that took no time at all could
# not make the run more than twice as fast. This is why you measure before you optimise.
#
# ## In PyTorch
#
# `Dataset`, `TensorDataset`, `DataLoader`, `Subset` and `random_split` are in `torch.utils.data`,
# and your `collate` is called `default_collate` there. The transforms, including `Normalize`, are
# in `torchvision.transforms`.
#
# PyTorch's `DataLoader` usually does fetch one sample at a time, since each may be a JPEG file
# that has to be decoded. It hides the cost with `num_workers`: other processes prepare the next
# batches while the model works on this one. Its order comes from the current state of a random
# number generator, and it cannot resume in the middle of an epoch. Your loader takes `num_workers`
# too, but its workers take turns in one process, so they save no time.
#
# ## What to remember
#
# - A dataset gives one sample for an index. A data loader chooses the indices, and collates the
#   samples into batches.
# - Shuffle the training set in every epoch. An order that depends only on a seed and the epoch can
#   be made again.
# - Compute the statistics for input normalization from the training set alone, to avoid data
#   leakage.
# - Data augmentation teaches a model which changes do not matter. Use only changes that keep the
#   label true.
# - Loading can take longer than training. Work on whole batches, and measure both.

# %% [markdown]
# ## To think over
#
# **1.** With `drop_last=True` and no shuffling, which samples are never seen? And with shuffling?
#
# <details><summary>Answer</summary>
#
# Without shuffling, the same last few samples are dropped in every epoch, so the model never sees
# them. With 100 samples in batches of 32, those are the last 4. With shuffling, a different 4 are
# dropped each time, so over several epochs every sample is almost sure to be used.
#
# </details>
#
# **2.** Why must you split off the validation set *before* you make augmented copies of the
# images?
#
# <details><summary>Answer</summary>
#
# Otherwise an image can end up in the training set while a slightly shifted copy of it is in the
# validation set. A model that has only memorised the image then gets the copy right too, so the
# validation accuracy is too high. This is another kind of data leakage.
#
# </details>
#
# **3.** A dataset is too large for memory. It is on a disk that reads consecutive bytes quickly,
# but is slow to jump to a new place. How would you shuffle it?
#
# <details><summary>Answer</summary>
#
# Shuffle it once, slowly, and store it as many files of moderate size, called *shards*. In each
# epoch, read the shards in a random order, each from start to end. Keep a few thousand of the
# samples that you have read in memory, and draw each batch at random from those. The order is not
# perfectly random, but it is close enough, and the disk seldom has to jump.
#
# </details>
#
# To read: Simard, Steinkraus and Platt, *Best Practices for Convolutional Neural Networks Applied
# to Visual Document Analysis* (2003).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 08`.)
#
# Once it passes, you have a whole framework. Prove it with `tito milestone run digits`.

# %%
import tito

tito.test()
