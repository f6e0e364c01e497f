import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.checks import expect, expect_close
from tinytorch._support.distributed.fake_communicator import fake_ranks
from tinytorch._support.distributed.launching import on_ranks
from tinytorch.distributed import parallel as lesson

RINGS = pytest.mark.parametrize("size, length", [(1, 3), (2, 5), (4, 10), (5, 3)])


def require_a_ring(comm):
    wanted = [(comm.rank + 1) % comm.size] * (comm.size - 1)
    expect([dest for dest, _ in comm.sent], wanted, hint="These are the ranks that one sent to.")
    assert not comm.collectives, "Build it from sends and receives."


@pytest.mark.exercise("reduce_scatter")
@RINGS
def test_each_rank_ends_with_one_whole_sum(size, length):
    values = np.random.default_rng(0).normal(size=(size, length)).astype(np.float32)

    def run(comm):
        chunks, mine = np.array_split(values[comm.rank].copy(), size), (comm.rank + 1) % size
        lesson.reduce_scatter(chunks, comm)
        expect_close(chunks[mine], np.array_split(values.sum(0), size)[mine])
        require_a_ring(comm)

    fake_ranks(size, run)


@pytest.mark.exercise("all_gather")
@RINGS
def test_every_rank_ends_with_every_chunk(size, length):
    def run(comm):
        values, mine = np.zeros(length), (comm.rank + 1) % size
        chunks = np.array_split(values, size)
        chunks[mine][:] = np.array_split(np.arange(length) + 1, size)[mine]
        lesson.all_gather(chunks, comm)
        expect(values, np.arange(length) + 1)
        require_a_ring(comm)

    fake_ranks(size, run)


@pytest.mark.exercise("rank_indices")
@pytest.mark.parametrize("count, drop_last, kept", [(11, False, 11), (11, True, 8), (8, True, 8)])
def test_the_shares_have_no_sample_twice(count, drop_last, kept):
    shares = [lesson.rank_indices(count, rank, 4, True, 1, 2, drop_last) for rank in range(4)]
    expect([len(np.concatenate(shares)), len(set(np.concatenate(shares)))], [kept, kept])


@pytest.mark.exercise("broadcast_state")
def test_a_weight_need_not_be_contiguous():
    models = [nn.Linear(2, 2) for _ in range(3)]
    for rank, model in enumerate(models):
        model.weight.data = (np.arange(8, dtype=np.float32).reshape(2, 4) + rank)[:, ::2]
    fake_ranks(3, lambda comm: lesson.broadcast_state(models[comm.rank], comm))
    expect(models[2].weight, [[0, 2], [4, 6]])


@pytest.mark.exercise("make_buckets")
def test_the_edges():
    expect(lesson.make_buckets([], 8), [])
    tensors = [torch.zeros(9), torch.zeros(1), torch.zeros(1), torch.zeros(1, dtype=torch.uint8)]
    tensors += [torch.zeros(7, dtype=torch.uint8), torch.zeros(1, dtype=torch.uint8)]
    buckets = lesson.make_buckets(tensors, 8)
    expect([len(bucket) for bucket in buckets], [1, 2, 2, 1])
    assert buckets[1][1] is tensors[2], "A bucket holds the parameters themselves."


@pytest.mark.exercise("average_bucket")
def test_pieces_go_back_to_their_own_parameters_in_their_dtype():
    def run(comm):
        bucket = [torch.zeros(shape) for shape in [(2, 3), (), (4,)]]
        for n, each in enumerate(bucket):
            each.grad = torch.full(each.shape, float(n + comm.rank))
        lesson.average_bucket(bucket, 0.5, comm)
        for n, each in enumerate(bucket):
            expect(each.grad, np.full(each.shape, n + 0.5))
            expect(each.grad.dtype, each.dtype)

    fake_ranks(2, run)


@pytest.mark.exercise("predicted_speedup")
def test_with_a_free_network_it_is_the_number_of_ranks():
    expect_close(lesson.predicted_speedup(64, 2, 1e6, 0, np.inf), 64)


def test_on_real_processes_the_ring_gives_what_mpi_gives():
    def run(comm):
        mine = np.random.default_rng(comm.rank).integers(99, size=300_001).astype(np.float32)
        comm.Allreduce(mine, theirs := np.empty_like(mine))
        return bool((lesson.ring_allreduce(mine, comm) == theirs).all())

    expect(on_ranks(3, run), [True] * 3)
