# %% [markdown]
# # 26 · Distributed training
#
# One machine would need centuries to train a large model, so thousands of machines do it
# together. The usual method is **data parallelism**. Every machine has a copy of the whole model,
# called a **replica**, and computes the gradient for a different part of the batch. Then they
# average their gradients. So they all make the same update, and the replicas stay identical. The
# diagram below shows one step, with a learning rate of 1.
#
# The difficulty is that a gradient is as large as the model, and has to be exchanged at every step.
# How can a thousand machines swap gigabytes without spending all their time on it?
#
# By the end of this lesson you will be able to:
#
# - pass arrays between processes without making them wait for each other for ever;
# - write ring all-reduce, which sums an array over any number of machines;
# - write the core of `DistributedDataParallel`, so that several processes reach the same weights as
#   one process would;
# - predict how much faster training gets as you add machines.
#
# We use MPI (the Message Passing Interface), the standard library for sending data between
# processes. It comes with the `mpi` extra. If you lack that, `tito doctor` gives the command that
# installs it.

# %% [markdown]
# ![A batch of four samples is split between two machines, which hold the same weight, 10. They compute the gradients 1 and 5, and exchange them. Both then use the average, 3, so with a learning rate of 1 both weights become 7.](diagrams/data_parallel.png)

# %%
#| export
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tinytorch.core.tensor import Array, Tensor

# %%
from tinytorch._support.checks import expect, expect_close
from tinytorch._support.distributed.fake_communicator import fake_ranks
from tinytorch._support.distributed.launching import on_ranks

# %% [markdown]
# ## Ranks and messages
#
# A *process* is a running program, with its own memory. The command `mpiexec -n 3 python train.py`
# starts three processes that all run `train.py`. Each gets a number from 0 to 2, called its
# **rank**, and people use that word for the process itself too. The number of ranks is the
# **world size**.
#
# A rank talks to the others through an object called a **communicator**, which we name `comm`.
# `comm.rank` is its own number, and `comm.size` is the world size. Ranks share no memory, so the
# same code works whether they are on one machine or on many.
#
# From a notebook, `on_ranks(3, function)` starts three ranks, calls `function(comm)` in each, and
# returns a list of their results.

# %%
on_ranks(3, lambda comm: f"rank {comm.rank} of {comm.size} is process {os.getpid()}")

# %% [markdown]
# `comm.Send(array, dest=1)` sends an array to rank 1. `comm.Recv(array, source=0)` waits for a
# message from rank 0, and writes it into `array`, which must already have the right size and dtype.
#
# The checks use `fake_ranks` in place of `on_ranks`. It imitates the ranks inside one process, so
# that it can explain what went wrong.
#
# Picture the ranks standing in a circle. Rank `r` has rank `r + 1` on its right, and on the right
# of the last rank is rank 0. In the next cell, each sends a number to its right and then receives
# one from its left. Predict what happens.


# %%
def pass_along(comm: Any) -> None:
    comm.Send(np.ones(1), dest=(comm.rank + 1) % comm.size)
    comm.Recv(np.empty(1), source=(comm.rank - 1) % comm.size)


try:
    fake_ranks(3, pass_along)
except AssertionError as error:
    print(error)

# %% [markdown]
# `Send` may wait until the other rank calls `Recv`. Here every rank is waiting in `Send`, so none
# ever reaches `Recv`. A state in which processes wait for each other for ever is a **deadlock**.
# (In real MPI, `Send` does not wait if the message is small. So a program with this bug passes
# small tests, and then hangs on a real model.)
#
# The fix is a call that sends and receives at the same time. This one sends the array `outgoing`
# to rank `right`, and writes the message from rank `left` into the array `incoming`:
#
# ```python
# comm.Sendrecv(outgoing, dest=right, recvbuf=incoming, source=left)
# ```
#
# ## Ring all-reduce
#
# To average gradients, we need **all-reduce**: every rank starts with an array, and every rank ends
# with the sum of all the arrays. If three ranks hold (1, 2, 3), (10, 20, 30) and (100, 200, 300),
# all three end with (111, 222, 333). An operation that all the ranks take part in is called a
# **collective**. They must all call the same collectives in the same order, or they deadlock.
#
# The obvious method is to send every array to rank 0, which adds them and sends the sum back. But
# with 1,000 ranks and a gradient of 1 GB, rank 0 must receive 999 GB while all the other
# connections are idle.
#
# **Ring all-reduce** spreads the work evenly. With $p$ ranks, each cuts its array into $p$
# *chunks*. Every rank sends only to its right, and receives only from its left.

# %% [markdown]
# ![Three ranks in a ring, each with three chunks. In step 0, rank 0 sends its chunk 0, which is 1, to rank 1. Rank 1 sends its chunk 1, which is 20, to rank 2. Rank 2 sends its chunk 2, which is 300, to rank 0.](diagrams/ring.png)

# %% [markdown]
# ### First half: reduce-scatter
#
# In step 0, rank $r$ sends its chunk number $r$. It receives a different chunk from its left, and
# adds that to its own chunk of the same number. In the next step it sends that sum on, and
# receives another chunk.
#
# So each chunk travels round the ring and collects one rank's values at each stop. Follow chunk 0
# below. It leaves rank 0 as 1, becomes 11 at rank 1, and becomes 111 at rank 2.

# %% [markdown]
# ![The three ranks' chunks at the start and after each of two steps. They start as 1, 2, 3 and 10, 20, 30 and 100, 200, 300. After step 0 they are 1, 2, 303 and 11, 20, 30 and 100, 220, 300. After step 1, rank 0 has the finished sum 222, rank 1 has 333 and rank 2 has 111.](diagrams/reduce_scatter.png)

# %% [markdown]
# After $p - 1$ steps, each rank has the finished sum of one chunk: rank $r$ has chunk $r + 1$.
# (Chunk numbers wrap round like rank numbers, so the last rank has chunk 0.) The arrays have been
# summed, or *reduced*, and the result is scattered over the ranks. So this half is called
# **reduce-scatter**.
#
# Write what *one* rank does, with one `Sendrecv` in each step. All the ranks run your function at
# the same time. The chunks are views of the rank's array, so change them in place. Their lengths
# may differ by one, so receive into a new array that has the size and dtype of the chunk that is
# arriving.


# %% nbgrader={"grade": false, "grade_id": "reduce_scatter", "locked": false, "schema_version": 3, "solution": true}
#| export
def reduce_scatter(chunks: Sequence[Array], comm: Any) -> None:
    """Leave rank r with the sum of chunk r + 1 over all ranks. It changes the chunks in place."""
    rank, size = comm.rank, comm.size
    left, right = (rank - 1) % size, (rank + 1) % size
    ### BEGIN SOLUTION
    for step in range(size - 1):
        outgoing = chunks[(rank - step) % size]
        # The chunk that arrives is the one that the left neighbour sends, by the same rule.
        partial_sum = chunks[(left - step) % size]
        incoming = np.empty_like(partial_sum)
        comm.Sendrecv(outgoing, dest=right, recvbuf=incoming, source=left)
        partial_sum += incoming
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "reduce_scatter-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
def first_half(comm: Any) -> Array:
    values = np.array([1, 2, 3]) * 10**comm.rank
    reduce_scatter(np.array_split(values, 3), comm)
    return values


expect(
    np.stack(fake_ranks(3, first_half)),
    [[1, 222, 303], [11, 20, 333], [111, 220, 300]],
    hint="Each row is one rank's array. Add with +=, so that the chunk changes in place.",
)

# %% [markdown]
# ### Second half: all-gather
#
# Now each rank has one finished chunk and needs all the others. Giving every rank a copy of every
# rank's piece is called **all-gather**.
#
# The finished chunks go round the ring in $p - 1$ more steps. Each rank starts by sending its own
# finished chunk, number $r + 1$. After that it passes on whichever chunk it has just received.
# Nothing is added this time: the arriving chunk replaces the old values.

# %% [markdown]
# ![The three ranks start with one finished chunk each: 222, 333 and 111. After step 0 each has two finished chunks. After step 1 each has 111, 222 and 333.](diagrams/all_gather.png)


# %% nbgrader={"grade": false, "grade_id": "all_gather", "locked": false, "schema_version": 3, "solution": true}
#| export
def all_gather(chunks: Sequence[Array], comm: Any) -> None:
    """Rank r starts with the finished chunk r + 1, and ends with all of them, in place."""
    rank, size = comm.rank, comm.size
    left, right = (rank - 1) % size, (rank + 1) % size
    ### BEGIN SOLUTION
    for step in range(size - 1):
        # What arrives is final, so it is received straight into its place.
        outgoing, incoming = chunks[(right - step) % size], chunks[(rank - step) % size]
        comm.Sendrecv(outgoing, dest=right, recvbuf=incoming, source=left)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "all_gather-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
def second_half(comm: Any) -> Array:
    values = np.array([[1, 222, 303], [11, 20, 333], [111, 220, 300]][comm.rank])
    all_gather(np.array_split(values, 3), comm)
    return values


expect(np.stack(fake_ranks(3, second_half)), [[111, 222, 333]] * 3)

# %% [markdown]
# ### Both halves together
#
# Put the halves together into a function that anyone can call. `values` may be an array, a number
# or a `Tensor`, of any shape. Return the sum in that shape and dtype: a `Tensor` if you were given
# one, and otherwise an array. Do not change `values`, which belongs to the caller.
#
# - `as_chunks(array, count)` cuts an array into `count` flat chunks. They are views of the array,
#   so changing them changes it, but *only if the array is contiguous*. A transposed array is not.
# - `np.array(x, order="C")` always makes a contiguous copy.
# - `Tensor.wrap(array)` makes a tensor from an array, with no copy and no change of dtype.
#
# The given line lets a script leave out `comm`: `world()` is MPI's communicator for all the ranks.

# %%
#| export
from tinytorch._support.distributed.world import as_chunks, world

_all_ = ["world"]


# %% nbgrader={"grade": false, "grade_id": "ring_allreduce", "locked": false, "schema_version": 3, "solution": true}
#| export
def ring_allreduce(values: Any, comm: Any = None) -> Any:
    """The sum over all ranks, as a new array; or for a Tensor, a new Tensor."""
    comm = world() if comm is None else comm
    ### BEGIN SOLUTION
    is_tensor = isinstance(values, Tensor)
    # Both halves work in place, on views of this contiguous copy.
    total = np.array(values.numpy() if is_tensor else values, order="C")
    chunks = as_chunks(total, comm.size)
    reduce_scatter(chunks, comm)
    all_gather(chunks, comm)
    return Tensor.wrap(total) if is_tensor else total
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "ring_allreduce-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
arrays = [np.array([[1, 2], [3, 4]]) * 10**rank for rank in range(3)]
sums = fake_ranks(3, lambda comm: ring_allreduce(arrays[comm.rank], comm))
for total in sums:
    expect(total, [[111, 222], [333, 444]])
expect(arrays[0], [[1, 2], [3, 4]], hint="This is rank 0's input. Work on a copy of it.")

# %% [markdown]
# For an array of $n$ bytes, each rank has sent $2(p - 1)$ chunks of $n/p$ bytes. That is less than
# $2n$, *however many ranks there are*. With 1,000 ranks and 1 GB, each rank sends under 2 GB, and
# all the connections work at once.
#
# The next cell runs your ring on two real processes, beside MPI's own `comm.Allreduce`. We will use
# MPI's from here on, because it picks a method to suit the array and the network.

# %%
from tinytorch.utils.profiler import typical_time


def race(comm: Any) -> str:
    mine = np.random.default_rng(comm.rank).random(1_000_001, np.float32)
    theirs = np.empty_like(mine)
    ring, built_in = (
        typical_time(lambda: ring_allreduce(mine, comm)),
        typical_time(lambda: comm.Allreduce(mine, theirs)),
    )
    error = np.abs(ring_allreduce(mine, comm) - theirs).max()
    return (
        f"yours {ring * 1000:.1f} ms, MPI's {built_in * 1000:.1f} ms, and they differ by {error:g}"
    )


print(on_ranks(2, race)[0])

# %% [markdown]
# ## Dividing the data
#
# Each rank needs different samples, and together they should cover the dataset once in each
# epoch. They can arrange that without sending any message. Every rank shuffles the indices with
# the *same* seed, using your `epoch_order(count, seed, epoch)` from lesson 08, and so gets the
# same order. If the argument `shuffle` is false, the order is simply 0, 1, 2 and so on.
#
# Then the order is dealt out like cards. Suppose that it is (5, 2, 7, 0, 4, 1, 6, 3) and there are
# 3 ranks. Rank 0 gets (5, 0, 6), rank 1 gets (2, 4, 3) and rank 2 gets (7, 1). A rank's part of the
# data is called its **shard**. Dealing in this way means that the ranks' first batches, taken
# together, are exactly the first batch that a single process would have had.
#
# In that example the last round of dealing is incomplete. If `drop_last` is true, leave an
# incomplete round out, so that rank 0 gets (5, 0) and rank 1 gets (2, 4).

# %%
#| export
from tinytorch.data.loader import epoch_order


# %% nbgrader={"grade": false, "grade_id": "rank_indices", "locked": false, "schema_version": 3, "solution": true}
#| export
def rank_indices(
    count: int, rank: int, size: int, shuffle: bool, seed: int, epoch: int, drop_last: bool
) -> Array:
    """The indices that this rank loads in an epoch, from a dataset of `count` samples."""
    ### BEGIN SOLUTION
    order = epoch_order(count, seed, epoch) if shuffle else np.arange(count)
    if drop_last:
        order = order[: count - count % size]  # count % size are in the incomplete round
    return order[rank::size]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "rank_indices-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect([rank_indices(8, r, 3, False, 0, 0, False).tolist() for r in (0, 2)], [[0, 3, 6], [2, 5]])
expect(rank_indices(8, 1, 3, False, 0, 0, True), [1, 4])
expect(
    rank_indices(6, 1, 3, False, 0, 0, True),
    [1, 4],
    hint="Six samples divide evenly among three ranks, so none is dropped.",
)
expect(rank_indices(9, 1, 2, True, 5, 7, False), epoch_order(9, 5, 7)[[1, 3, 5, 7]])

# %% [markdown]
# The given `DistributedSampler` wraps your function as a sampler, which tells a `DataLoader` which
# indices to load. Its `set_epoch` method sets the `epoch` that it passes to your function. If you
# forget to call that, every epoch uses the same order.

# %%
#| export
from tinytorch._support.base.arguments import at_least
from tinytorch._support.data.samplers import Sampler


class DistributedSampler(Sampler[int]):
    """Gives each rank its own part of a dataset, as `DataLoader(..., sampler=...)`.

    Call `set_epoch` before each epoch, as a Trainer does. No sample is repeated to even the ranks
    out. Instead, a loader whose rank has run out gives one last batch that is empty, so that every
    rank takes the same number of steps.

    >>> list(DistributedSampler(range(5), num_replicas=2, rank=1, shuffle=False))
    [1, 3]
    """

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        size = world().size if num_replicas is None else at_least(1, num_replicas, "num_replicas")
        self.dataset, self.num_replicas, self.rank = (
            dataset,
            size,
            world().rank if rank is None else rank,
        )
        if not 0 <= self.rank < size:
            raise ValueError(f"rank must be from 0 to {size - 1}, not {rank}")
        self.shuffle, self.seed, self.drop_last = shuffle, at_least(0, seed, "seed"), drop_last
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Say which epoch comes next, so that each has its own shuffled order."""
        self.epoch = at_least(0, epoch, "epoch")

    @property
    def lengths(self) -> list[int]:
        """How many samples each rank gets in an epoch."""
        each, extra = divmod(len(self.dataset), self.num_replicas)
        return [each + (rank < extra and not self.drop_last) for rank in range(self.num_replicas)]

    def __len__(self) -> int:
        return self.lengths[self.rank]

    def __iter__(self) -> Iterator[int]:
        how = self.shuffle, self.seed, self.epoch, self.drop_last
        return iter(rank_indices(len(self.dataset), self.rank, self.num_replicas, *how).tolist())


# %% [markdown]
# ## Starting from the same weights
#
# Each process draws its own random initial weights, and it makes no sense to average the gradients
# of different models. So before training, rank 0 sends its weights to everyone. A collective that
# copies one rank's data to all the others is called a **broadcast**. (It has nothing to do with
# NumPy's broadcasting of shapes.)
#
# `comm.Bcast(array, root=0)` overwrites each rank's `array` with rank 0's. Every rank makes this
# same call, including rank 0.
#
# Broadcast every tensor in `model.state_dict()`. That includes buffers, such as batch
# normalization's running statistics, as well as parameters. MPI needs a contiguous array that it
# can write to, and a tensor's own array may not be one. So broadcast a copy, and then write the
# result back with `tensor.copy_(array)`.

# %%
#| export
from tinytorch.core.layers import Layer

# %%
import tinytorch as torch
from tinytorch import nn


# %% nbgrader={"grade": false, "grade_id": "broadcast_state", "locked": false, "schema_version": 3, "solution": true}
#| export
def broadcast_state(model: Layer, comm: Any) -> None:
    """Make every rank's model hold the same values as rank 0's."""
    ### BEGIN SOLUTION
    # A state dict's tensors share their memory with the model, so copy_ changes the model.
    for tensor in model.state_dict().values():
        values = tensor.numpy().copy()
        comm.Bcast(values, root=0)
        tensor.copy_(values)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "broadcast_state-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
models = [nn.Sequential(nn.Linear(2, 3), nn.BatchNorm2d(3)) for _ in range(2)]
first = models[0].state_dict()
first["1.running_mean"] += 5
wanted = first["0.weight"].clone()
fake_ranks(2, lambda comm: broadcast_state(models[comm.rank], comm))
expect(models[1].state_dict()["0.weight"], wanted, hint="This is rank 1's weight.")
expect(
    models[1].state_dict()["1.running_mean"],
    [5, 5, 5],
    hint="Broadcast the buffers too. They are in state_dict().",
)

# %% [markdown]
# ## Sending gradients in buckets
#
# A model has hundreds of parameters, many of them tiny. Every message has a fixed cost, however
# short it is, so one all-reduce for each parameter would be slow. One all-reduce for the whole
# model would need memory for a second copy of all the gradients. The compromise is
# **gradient bucketing**: send the gradients in groups of a limited size, called *buckets*.
#
# Keep the parameters in order, and fill one bucket at a time, up to `capacity` bytes. With a
# capacity of 100, parameters of 40, 60, 8, 400 and 8 bytes make four buckets: (40, 60), (8), (400)
# and (8). As you see, a parameter that is larger than the capacity gets a bucket to itself.
#
# A bucket will become a single array, so also start a new one whenever the dtype changes. A
# tensor's size in bytes is `tensor.numpy().nbytes`. Never return an empty bucket.


# %% nbgrader={"grade": false, "grade_id": "make_buckets", "locked": false, "schema_version": 3, "solution": true}
#| export
def make_buckets(parameters: Sequence[Tensor], capacity: int) -> list[list[Tensor]]:
    """The parameters in groups that can travel as one message of up to `capacity` bytes."""
    ### BEGIN SOLUTION
    buckets: list[list[Tensor]] = []
    room = capacity
    for parameter in parameters:
        size = parameter.numpy().nbytes
        if not buckets or size > room or parameter.dtype != buckets[-1][0].dtype:
            buckets.append([])
            room = capacity
        buckets[-1].append(parameter)
        room -= size  # below 0 after an oversized parameter, so nothing joins that one
    return buckets
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "make_buckets-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
buckets = make_buckets([torch.zeros(n) for n in (10, 15, 2, 100, 2, 20, 4)], 100)
expect([[len(each) for each in bucket] for bucket in buckets], [[10, 15], [2], [100], [2, 20], [4]])
expect(len(make_buckets([torch.zeros(1), torch.zeros(1, dtype=torch.float64)], 100)), 2)

# %% [markdown]
# Now average one bucket's gradients over the ranks. Each rank's gradient is a mean over its own
# samples, and the ranks may have different numbers of samples.
#
# Suppose that rank 0 has 3 samples and a gradient of 1, and rank 1 has 1 sample and a gradient
# of 5. A single process with all 4 samples would get $(1 + 1 + 1 + 5)/4 = 2$, and not the plain
# average, 3. So each rank multiplies its gradient by its fraction of the samples before the sum:
# $0.75 \times 1 + 0.25 \times 5 = 2$. You did the same for gradient accumulation in lesson 07. That
# fraction is the argument `share`.

# %% [markdown]
# ![On one rank, a weight's gradient of shape 2 by 2 and a bias's gradient of length 2 are joined into one flat array of six numbers. It is multiplied by the rank's fraction of the samples, and summed over the ranks by one all-reduce. The sum is cut back into the two shapes.](diagrams/bucket.png)

# %% [markdown]
# Use exactly one call of `comm.Allreduce(mine, total)`. It writes the sum of all the ranks' `mine`
# into `total`, which must be a separate array of the same size and dtype. Afterwards, each
# parameter's `.grad` should be a `Tensor` that holds its piece of the sum, in the parameter's shape
# and dtype.


# %% nbgrader={"grade": false, "grade_id": "average_bucket", "locked": false, "schema_version": 3, "solution": true}
#| export
def average_bucket(bucket: Sequence[Any], share: float, comm: Any) -> None:
    """Replace each `.grad` by the sum, over the ranks, of `share` times it. No `.grad` is None."""
    ### BEGIN SOLUTION
    # One flat array, so that the whole bucket costs one message.
    mine = np.concatenate([parameter.grad.numpy().ravel() for parameter in bucket])
    mine *= share
    total = np.empty_like(mine)
    comm.Allreduce(mine, total)
    start = 0
    for parameter in bucket:
        end = start + parameter.numel()
        parameter.grad = Tensor.wrap(total[start:end].reshape(parameter.shape))
        start = end
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "average_bucket-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
def averaged(comm: Any) -> Any:
    weight, bias = torch.zeros(2, 3), torch.zeros(2)
    weight.grad = torch.arange(6.0).reshape(2, 3) * [1, 5][comm.rank]
    bias.grad = torch.tensor([[4.0, 0], [0, 4.0]][comm.rank])
    average_bucket([weight, bias], [0.75, 0.25][comm.rank], comm)
    return weight.grad, bias.grad, comm.collectives["Allreduce"]


for weight_grad, bias_grad, messages in fake_ranks(2, averaged):
    expect(weight_grad, [[0, 2, 4], [6, 8, 10]])
    expect(bias_grad, [3, 1])
    expect(messages, 1, hint="This is how often you called Allreduce, for one bucket.")

# %% [markdown]
# ## DistributedDataParallel
#
# In PyTorch you make a model data-parallel by wrapping it:
# `model = DistributedDataParallel(model)`. The training loop stays as it was, because the gradients
# are averaged automatically at the end of `loss.backward()`.
#
# The next cell is given, and makes that happen. The class `Replica` keeps the wrapped model in
# `self.module`, and calls your `broadcast_state` when it is made. Its `forward` passes the
# model's output through `AfterBackward`, a custom `Function` as in lesson 05. `AfterBackward`
# changes no values. Its only job is to have the method `synchronize` called when the backward
# pass ends. You will write `synchronize` next.
#
# Not every loss is a mean over the samples. It may be a sum, or a mean over only some of the
# targets. So just before a backward pass, the imported `Weighting` finds out which kind the loss
# is, and scales each rank's loss so that a plain average of the gradients is right. That is why
# the given code calls `synchronize(1)`. You do not need its details.

# %%
#| export
from contextlib import contextmanager

from tinytorch._support.autograd import backward_pass
from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.distributed.weighting import Weighting
from tinytorch._support.distributed.world import first_ranks_masks, require_same_model, roll_call
from tinytorch._support.tensor.pytree import flatten, unflatten
from tinytorch.core.autograd import Function


class AfterBackward(Function):
    """Changes no values, but has `finish` called when the backward pass is over."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, samples: int, weighting: Weighting, finish: Callable[[], object]
    ) -> Tensor:
        ctx.samples, ctx.weighting, ctx.finish = samples, weighting, finish
        return x.clone()  # so that the caller may change it in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        """Pass the gradient on as it is, and ask for `finish` to be called at the end."""
        backward_pass.after_backward(ctx.finish)
        return grad, None, None, None


class Replica(Layer):
    """One rank's copy of a model. It starts with rank 0's state, and synchronizes after `backward`."""

    def __init__(
        self,
        module: Layer,
        comm: Any = None,
        *,
        bucket_cap_mb: float = 25,
        reduction: str | None = None,
    ) -> None:
        if not isinstance(module, Layer):
            raise TypeError(f"this wraps a model, not a {type(module).__name__}")
        if not bucket_cap_mb > 0:
            raise ValueError(f"bucket_cap_mb must be above 0, not {bucket_cap_mb}")
        self.module, self.comm = module, world() if comm is None else comm
        self.capacity, self.weighting = int(bucket_cap_mb * 2**20), Weighting(self.comm, reduction)
        with first_ranks_masks(self.comm, module):
            require_same_model(self.comm, module.state_dict())
            broadcast_state(module, self.comm)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        result = self.module(*args, **kwargs)
        inputs, _ = flatten([args, kwargs])
        samples = len(inputs[0]) if inputs and inputs[0].ndim else len(args[0])
        outputs, tree = flatten(result)
        self.weighting.watch()
        about = samples, self.weighting, self._finish
        return unflatten(
            tree, [AfterBackward.apply(x, *about) if is_recorded(x) else x for x in outputs]
        )

    def _finish(self: Any) -> None:
        if not self.weighting.pauses:
            self.synchronize(1)  # the subclass's method

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients only add up inside this block. The next backward pass averages them all."""
        self.weighting.pauses += 1
        try:
            yield
        finally:
            self.weighting.pauses -= 1


# %% [markdown]
# `synchronize(count)` makes each parameter's `.grad` the average over all the ranks, weighted by
# each rank's `count` of samples. Most of the work is in your last two functions. What is left is to
# make the ranks agree on what to send, because a rank can lack a gradient that another rank has:
#
# - A model may use a layer for some inputs and not for others. On a rank that did not use it, the
#   layer's `.grad` is `None`.
# - At the end of an epoch, a rank may have no samples left, so its `count` is 0. Whatever is in its
#   `.grad` is then meaningless. It may even be NaN, from a mean of nothing, and NaN times 0 is
#   still NaN.
#
# If each rank sent just the gradients that it had, their buckets would differ, and the all-reduce
# would add the wrong numbers together or deadlock. The diagram shows what they should send, for a
# model with three parameters, a, b and c.

# %% [markdown]
# ![Three ranks with 3, 1 and 0 samples, and three parameters. For a, the gradients are 1, 5 and NaN, and the result is 2. For b, only rank 1 has a gradient, 8, and the result is 2. For c, no rank with samples has a gradient, and it is not sent. Missing gradients of a and b are replaced by zeros.](diagrams/agreeing.png)

# %% [markdown]
# So the ranks first tell each other what they have. `roll_call(self.comm, answer)` is an all-gather
# for small Python values. Every rank passes an answer, such as a number, a list or a tuple, and
# gets back the list of all the answers, in rank order. If three ranks pass 3, 1 and 0, each gets
# `[3, 1, 0]`.
#
# The given lines list the trainable `parameters`, in the same order on every rank. Give them the
# gradients that a single process would have computed from all the samples:
#
# - If any rank with samples has a gradient for a parameter, every rank takes part in averaging it.
#   A rank that has no gradient for it, or has no samples, sends zeros.
#   `parameter.new_zeros(parameter.shape)` makes those.
# - If no rank with samples has a gradient for it, leave its `.grad` alone. Do not turn a `None`
#   into zeros: an optimizer skips a parameter whose gradient is `None`, but would still apply
#   momentum and weight decay to one whose gradient is zero. (If no rank has samples, there is
#   nothing to average at all.)
# - Send the gradients in buckets of up to `self.capacity` bytes.


# %% nbgrader={"grade": false, "grade_id": "DistributedDataParallel", "locked": false, "schema_version": 3, "solution": true}
#| export
class DistributedDataParallel(Replica):
    """Wraps a model so that `backward` combines its gradients over all the ranks.

    The samples lie along the first input's first dimension. `reduction` is for a loss whose graph
    does not show that it is a "mean" or a "sum" over them.
    """

    def synchronize(self, count: int = 1) -> None:
        """Average the gradients over the ranks. This rank's are a mean over `count` samples."""
        if self.weighting.is_weighted:  # Weighting has allowed for the counts already
            count, self.weighting.is_weighted = 1, False
        parameters = [each for each in self.module.parameters() if each.requires_grad]
        ### BEGIN SOLUTION
        has_gradient = [count > 0 and each.grad is not None for each in parameters]
        answers = roll_call(self.comm, (count, has_gradient))
        total = sum(samples for samples, _ in answers)

        # Every rank has the same answers, so every rank chooses the same parameters and buckets.
        used = []
        for number, parameter in enumerate(parameters):
            if any(flags[number] for _, flags in answers):
                used.append(parameter)
                if not has_gradient[number]:
                    parameter.grad = parameter.new_zeros(parameter.shape)
        for bucket in make_buckets(used, self.capacity):
            average_bucket(bucket, count / total, self.comm)
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "DistributedDataParallel-check", "locked": true, "points": 5, "schema_version": 3, "solution": false}
def as_in_the_picture(comm: Any) -> list[float | None]:
    layers = nn.Sequential(*(nn.Linear(1, 1, bias=False) for _ in "abc"))
    model = DistributedDataParallel(layers, comm)
    gradients: Any = [(1, None, None), (5, 8, None), (np.nan, np.nan, None)]
    for parameter, value in zip(layers.parameters(), gradients[comm.rank]):
        parameter.grad = None if value is None else Tensor([[value]])
    model.synchronize([3, 1, 0][comm.rank])
    return [None if each.grad is None else each.grad.item() for each in layers.parameters()]


for rank, found in enumerate(fake_ranks(3, as_in_the_picture)):
    hint = f"These are the gradients of a, b and c on rank {rank}. Rank 2 must send zeros, not NaN."
    expect(found, [2, 2, None], hint=hint)

# %% [markdown]
# For those who prefer lesson 07's `Trainer` to a loop of their own, here is a given version for
# several ranks. Only rank 0 shows a progress bar or writes a checkpoint, since all the ranks have
# the same weights.

# %%
#| export
from tinytorch._support.distributed.world import fail_together
from tinytorch._support.training.checkpoints import History
from tinytorch._support.training.steps import Step
from tinytorch.core.training import Trainer, accumulate_gradients, clip_grad_norm


class DistributedTrainer(Trainer):
    """A Trainer for each rank. Its training losses are over all the ranks' batches."""

    def __init__(self, model: Layer, *args: Any, comm: Any = None, **kwargs: Any) -> None:
        if not isinstance(model, DistributedDataParallel):
            model = DistributedDataParallel(model, comm)
        self.parallel, self.comm, self.is_main = model, model.comm, model.comm.rank == 0
        super().__init__(model.module, *args, **kwargs)

    def _step(self, group: Step) -> float:
        group.gather = lambda losses: (roll_call(self.comm, losses), self.comm.rank)
        group.stated_reduction = self.parallel.weighting.reduction
        optimizer = group.guarded(self.optimizer)
        optimizer.zero_grad()
        if group:
            accumulate_gradients(self.model, group, group)
        group.settle()
        self.parallel.synchronize(1)
        if self.grad_clip_norm is not None:
            clip_grad_norm(optimizer.params, self.grad_clip_norm)
        optimizer.step()
        return group.loss

    def fit(self, *args: Any, progress: bool = True, **kwargs: Any) -> History:
        """A Trainer's `fit`, which every rank calls. Only rank 0 shows the progress bar."""
        return super().fit(*args, progress=progress and self.is_main, **kwargs)

    def resume(
        self, path: str | os.PathLike[str], loader: Any, accumulation_steps: int = 1
    ) -> None:
        """Every rank goes on from the checkpoint at `path`. If one cannot, they all raise."""
        resume = super().resume
        fail_together(self.comm, lambda: resume(path, loader, accumulation_steps))
        if len(set(roll_call(self.comm, self.step))) > 1:
            raise ValueError(
                f"the ranks are at different steps: every one must be able to read {path}"
            )

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Every rank calls this. The file is an ordinary Trainer's, and exists when it returns."""
        save = super().save_checkpoint
        fail_together(self.comm, lambda: save(path) if self.is_main else None)


# %% [markdown]
# ## Use it
#
# Now write the training script that every rank runs. It is an ordinary training loop for a
# classifier, with `cross_entropy` and plain `SGD`, and three additions: the wrapped model, the
# sampler, and a smaller batch.
#
# `batch_size` is the **global batch size**: the number of samples in one step, over all the ranks
# together. With a global batch of 48 and 3 ranks, each rank loads 16 at a time. You may assume that
# it divides evenly.
#
# Wrap the model with `DistributedDataParallel(model, comm)`, and call the wrapper for each
# forward pass. Make the sampler with `DistributedSampler(dataset, comm.size, comm.rank)`, and
# give it to the loader as `sampler=`. Tell the sampler each epoch's number, counting from 0. The
# wrapper shares its parameters with `model`, so there is nothing to return.

# %%
#| export
from tinytorch.core.losses import cross_entropy
from tinytorch.core.optimizers import SGD
from tinytorch.data.loader import DataLoader


# %% nbgrader={"grade": false, "grade_id": "train_data_parallel", "locked": false, "schema_version": 3, "solution": true}
#| export
def train_data_parallel(
    model: Layer, dataset: Any, comm: Any, batch_size: int, epochs: int, lr: float
) -> None:
    """One rank's part in training a classifier with SGD. `batch_size` is over all the ranks."""
    if batch_size % comm.size:
        raise ValueError(f"a batch of {batch_size} cannot be split evenly over {comm.size} ranks")
    ### BEGIN SOLUTION
    replica = DistributedDataParallel(model, comm)
    sampler = DistributedSampler(dataset, comm.size, comm.rank)
    loader = DataLoader(dataset, batch_size // comm.size, sampler=sampler)
    optimizer = SGD(replica.parameters(), lr=lr)
    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        for inputs, targets in loader:
            optimizer.zero_grad()
            # Call the wrapper, not `model`: only then does backward() average the gradients.
            cross_entropy(replica(inputs), targets).backward()
            optimizer.step()
    ### END SOLUTION


# %%
import copy

from tinytorch.utils.data import TensorDataset

# %% nbgrader={"grade": true, "grade_id": "train_data_parallel-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
points = TensorDataset(torch.randn(10, 2), torch.randint(3, (10,)))
replicas = [nn.Linear(2, 3) for _ in range(2)]
single, before = copy.deepcopy(replicas[0]), replicas[0].weight.detach().clone()
fake_ranks(1, lambda comm: train_data_parallel(single, points, comm, 4, 2, 0.5))
fake_ranks(2, lambda comm: train_data_parallel(replicas[comm.rank], points, comm, 4, 2, 0.5))
assert (single.weight != before).any(), "The weights did not change. Did you call optimizer.step()?"
expect(replicas[1].weight, replicas[0].weight, hint="The ranks differ. Call the wrapped model.")
expect_close(
    replicas[0].weight,
    single.weight,
    hint="Two ranks should match one. Does each load only its part of the global batch?",
    atol=1e-5,
)

# %% [markdown]
# Here it is on real processes. Three ranks start from three different seeds and train a small CNN
# on 500 digits. Then a single process does the same job. The last batch has 20 samples, which the
# three ranks cannot split evenly. Predict how much the final weights of the two runs differ.

# %%
from tinytorch._support.datasets import split_digits


def train_digits(comm: Any) -> Array:
    torch.manual_seed(comm.rank)
    layers = [nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(72, 10)]
    model, (images, labels) = nn.Sequential(*layers), split_digits()[0]
    dataset = TensorDataset(images[:500, None], labels[:500])
    train_data_parallel(model, dataset, comm, batch_size=48, epochs=1, lr=0.05)
    return np.concatenate([parameter.numpy().ravel() for parameter in model.parameters()])


(alone,), together = on_ranks(1, train_digits), on_ranks(3, train_digits)
print(f"largest difference between two ranks: {np.abs(together[0] - together[2]).max():g}")
print(f"largest difference from one process: {np.abs(together[0] - alone).max():.1e}")

# %% [markdown]
# The ranks agree with each other exactly. They differ from the single process only by rounding,
# because the same numbers were added in a different order.
#
# ## Optimise: how far would it scale?
#
# Two numbers describe a connection. Its **network latency** is the time that even the shortest
# message takes. Its **network bandwidth** is the number of bytes that it carries each second. So a
# message takes
#
# $$\text{latency} + \frac{\text{bytes}}{\text{bandwidth}}$$
#
# With a latency of 1 ms and a bandwidth of 100 MB/s, one byte takes 1 ms, and 10 MB take 101 ms.
# The next cell measures both between two processes, by sending a tiny array and a large one there
# and back.

# %%
import time


def one_way(comm: Any, size: int) -> float:
    message, other, trips = np.zeros(size, np.uint8), 1 - comm.rank, []
    for _ in range(30):
        start = time.perf_counter()
        for move in (comm.Send, comm.Recv) if comm.rank == 0 else (comm.Recv, comm.Send):
            move(message, other)
        trips.append(time.perf_counter() - start)
    return float(np.median(trips)) / 2


latency, large = on_ranks(2, lambda comm: (one_way(comm, 1), one_way(comm, 2**24)))[0]
bandwidth = 2**24 / (large - latency)
print(f"measured between two processes: {latency * 1e6:.1f} µs, and {bandwidth / 1e9:.1f} GB/s")

# %% [markdown]
# There are two ways to use more machines. In **strong scaling**, the global batch stays the same
# and each rank gets less of it, as in the run above. In **weak scaling**, each rank's batch stays
# the same, so $p$ ranks get through $p$ times as many samples in a step.
#
# Write a function that predicts the speed-up for weak scaling. A step takes `compute` seconds for
# the forward and backward passes, as it does on one rank. Then come the ring's $2(p - 1)$
# messages, one after another, each carrying $1/p$ of the gradient's bytes. The speed-up is the
# number of samples that all the ranks process in a second, divided by the number that one rank
# would process alone.
#
# For example, let `compute` be 6 s, with 2 ranks whose messages take 1 s each. A step then takes
# $6 + 2 = 8$ s and does 2 batches, where one rank does 1 batch in 6 s. The speed-up is
# $(2/8) / (1/6) = 1.5$.


# %% nbgrader={"grade": false, "grade_id": "predicted_speedup", "locked": false, "schema_version": 3, "solution": true}
#| export
def predicted_speedup(
    ranks: int, compute: float, gradient_bytes: float, latency: float, bandwidth: float
) -> float:
    """The speed-up from weak scaling. Times are in seconds, and bandwidth in bytes per second."""
    ### BEGIN SOLUTION
    # All the ranks send at the same time, so a step of the ring takes as long as one message.
    message = latency + gradient_bytes / ranks / bandwidth
    communication = 2 * (ranks - 1) * message
    return ranks * compute / (compute + communication)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "predicted_speedup-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect_close([predicted_speedup(p, 6, 60, 0.25, 40) for p in (1, 2, 5)], [1, 1.5, 30 / 10.4])

# %%
import matplotlib.pyplot as plt

from tinytorch.core.spatial import SimpleCNN

cnn, images, labels = SimpleCNN(10, 1), torch.randn(64, 1, 28, 28), torch.randint(10, (64,))
compute = typical_time(lambda: nn.functional.cross_entropy(cnn(images), labels).backward())
size = sum(parameter.numpy().nbytes for parameter in cnn.parameters())
links = {
    "between two processes, as measured": (latency, bandwidth),
    "an assumed 10 Gbit/s and 50 µs": (50e-6, 10e9 / 8),
    "an assumed 100 Mbit/s and 500 µs": (500e-6, 100e6 / 8),
}
counts = range(1, 65)
figure, axes = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
for name, link in links.items():
    axes.plot(counts, [predicted_speedup(p, compute, size, *link) for p in counts], label=name)
axes.plot(counts, counts, "k:", linewidth=1, label="no cost")
title = f"A prediction, not a measurement: {compute * 1000:.0f} ms a step, {size / 1e3:.0f} kB of gradient"
axes.set(title=title, xlabel="machines", ylabel="predicted speed-up")
axes.legend()
plt.show()

# %% [markdown]
# Each curve is your prediction for one kind of connection. (Networks are rated in bits, so 10
# Gbit/s is 1.25 GB/s.) Two processes on one machine are usually better connected than two
# machines, so their curve tends to be the highest. (On a busy machine it may not be, because each
# message then waits for the other process to get its turn.)
#
# The slower the connection, the further its curve bends away from the dotted line. The bytes that
# each rank sends never exceed twice the gradient's size, but the latency is paid $2(p - 1)$
# times, and that keeps growing.
#
# Real training scales less well than this prediction. Every step waits for the slowest machine,
# which is called a **straggler**. And a model does not learn 64 times as much from a batch that is
# 64 times as large.
#
# `tito milestone run distributed` trains on real ranks, and measures the speed-up.

# %% [markdown]
# **Written question.** Take the assumed link of 10 Gbit/s and 50 µs, with your own `compute` and
# `size`. Report `compute`, and the predicted speed-up for a thousand ranks and for a million. Then
# try a million with ten times the bandwidth, and with a tenth of the latency. From the time of a
# step, find a formula for the speed-up that no number of ranks can pass, and use it to explain
# which change helped.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-a-million-ranks", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The figures depend on the machine. With a `compute` of 50 ms, a thousand ranks give a speed-up of
# about 330, and a million only about 500. Ten times the bandwidth changes almost nothing, while a
# tenth of the latency gives nearly ten times the speed-up. For a large $p$, nearly all of a step is
# its $2(p - 1)$ latencies, since the bytes that a rank sends stay below twice the gradient's size.
# So the speed-up approaches $p \times \text{compute} / (2p \times \text{latency})$, which is
# `compute` divided by twice the latency. The bandwidth is not in that formula.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports that the speed-up levels off, and that the latency helps while the bandwidth
#   hardly does.
# - 1 point: derives the limit as `compute` / (2 × latency), which here is 10 for each millisecond
#   of `compute`.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## In PyTorch
#
# The names are `torch.nn.parallel.DistributedDataParallel` (often shortened to DDP),
# `torch.utils.data.DistributedSampler`, and `all_reduce` and `broadcast` in `torch.distributed`.
# Ranks are started with `torchrun`. On NVIDIA's graphics cards, the messages are sent by a library
# called NCCL, which uses rings like yours, and trees where latency matters more.
#
# PyTorch's DDP does not wait for the backward pass to end. The last layers' gradients are ready
# first, so it sends their bucket while it is still computing the rest. It takes a plain mean over
# the ranks, and its sampler repeats a few samples to give all ranks the same number. It allows
# unused parameters only if you pass `find_unused_parameters=True`.
#
# Data parallelism needs the whole model to fit on each machine. Giving different parts of the model
# to different machines is called **model parallelism**. Another way is PyTorch's FSDP (fully
# sharded data parallel), in which each rank stores only a piece of each weight. It is built from
# your two halves: all-gather a layer's weights just before they are needed, and reduce-scatter
# their gradients.
#
# ## What to remember
#
# - In data parallelism, every rank has the whole model and a part of the batch. Averaging the
#   gradients keeps the replicas identical.
# - Ring all-reduce is a reduce-scatter followed by an all-gather. Each rank sends less than twice
#   the array's size, however many ranks there are.
# - All ranks must call the same collectives in the same order, or they deadlock.
# - To match a single process, start from the same weights, and weight each rank's gradient by its
#   number of samples.
# - A message costs a latency plus its bytes over the bandwidth. Buckets pay the latency less often.

# %% [markdown]
# ## To think over
#
# **1.** Why does a model with batch normalization *not* reach the same weights as a single process
# would?
#
# <details><summary>Answer</summary>
#
# Batch normalization uses the mean and variance of the batch, and each rank sees only its own part
# of it. So the forward pass already differs, and averaging the gradients cannot undo that.
# PyTorch's `SyncBatchNorm` fixes it by combining those statistics over the ranks, which costs extra
# messages at every such layer.
#
# </details>
#
# **2.** You want to print the average loss just once, so you put `comm.Allreduce` and `print`
# inside `if comm.rank == 0:`. What happens?
#
# <details><summary>Answer</summary>
#
# Rank 0 waits in a collective that the others never call. The job deadlocks or, worse, that call is
# matched with the others' next all-reduce, which carries different data. Every rank must call
# `Allreduce`. Only the `print` belongs inside the `if`.
#
# </details>
#
# **3.** All-reduce can also use a tree: ranks add their arrays in pairs, then pairs of pairs, and
# the sum goes back the same way. That takes about $2 \log_2 p$ messages, one after another, each
# with the whole array. When does it beat the ring?
#
# <details><summary>Answer</summary>
#
# When the array is small and there are many ranks, so that latency is most of the cost. With 1,024
# ranks, the tree pays the latency 20 times and the ring 2,046 times. But the tree's messages add up
# to 20 times the array's bytes, and the ring's to less than 2 times. So the ring wins for large
# arrays.
#
# </details>
#
# To read: Li and others, *PyTorch Distributed: Experiences on Accelerating Data Parallel Training*
# (2020).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 26`.)

# %%
import tito

tito.test()
