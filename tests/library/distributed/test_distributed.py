"""Real MPI jobs: several ranks reach one process's weights, and fail together."""

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.checks import expect
from tinytorch._support.distributed.fake_communicator import fake_ranks
from tinytorch._support.distributed.launching import on_ranks
from tinytorch.core.training import Trainer
from tinytorch.distributed.parallel import (
    DistributedDataParallel,
    DistributedSampler,
    DistributedTrainer,
    ring_allreduce,
)
from tinytorch.utils.data import DataLoader, TensorDataset


def jobs():
    """Inside a function, so that they travel to the ranks whole, and not as names in this file."""

    class Net(nn.Module):
        def __init__(self):
            self.body = nn.Sequential(nn.Conv2d(1, 3, 3), nn.Tanh(), nn.MaxPool2d(2), nn.Flatten())
            self.head, self.unused = nn.Linear(12, 4), nn.Linear(2, 2)
            self.body[0].bias.requires_grad_(False)

        def forward(self, x):
            return self.head(self.body(x))

    def set_up(rank, size, count):
        torch.manual_seed(9)
        data = TensorDataset(torch.randn(count, 1, 6, 6), torch.randint(4, (count,)))
        torch.manual_seed(rank)
        model = Net()
        loader = DataLoader(data, 12 // size, sampler=DistributedSampler(data, size, rank))
        return model, torch.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=0.1), loader

    def weights(model):
        return np.concatenate([each.numpy().ravel() for each in model.parameters()])

    def by_hand(comm, count):
        model, optimizer, loader = set_up(*((comm.rank, comm.size) if comm else (0, 1)), count)
        wrapped = DistributedDataParallel(model, bucket_cap_mb=1e-4) if comm else model
        for epoch in range(2):
            loader.sampler.set_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                nn.functional.cross_entropy(wrapped(x), y).backward()
                optimizer.step()
        return weights(model)

    def by_trainer(comm, count, path):
        for epochs in (1, 3):
            model, optimizer, loader = set_up(*((comm.rank, comm.size) if comm else (0, 1)), count)
            kind = DistributedTrainer if comm else Trainer
            trainer = kind(
                model, optimizer, nn.CrossEntropyLoss(ignore_index=3), grad_clip_norm=0.5
            )
            if epochs > 1 and count % 2:  # otherwise it resumes by itself
                trainer.load_checkpoint(path)
            trainer.fit(loader, epochs, accumulation_steps=2, checkpoint=path)
        return weights(model)

    def everything(comm, folder):
        counts = (24, 25, 29)  # even; a last batch of one, so that some ranks have none; uneven
        found = [by_hand(comm, count) for count in counts]
        return found + [by_trainer(comm, count, folder / str(count)) for count in counts]

    return everything, set_up, weights


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_reach_the_weights_of_one_process(ranks, tmp_path):
    everything, set_up, weights = jobs()
    wanted = everything(None, tmp_path / "alone")
    found = on_ranks(ranks, everything, tmp_path)
    np.testing.assert_array_equal(found[0], found[-1])
    np.testing.assert_allclose(found[0], wanted, rtol=0, atol=1e-5)
    model, optimizer, _ = set_up(0, 1, 29)
    Trainer(model, optimizer, nn.CrossEntropyLoss()).load_checkpoint(tmp_path / "29")
    expect(weights(model), found[0][-1])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raises", "Rank 1 failed(.|\n)*ZeroDivisionError"),
        ("stops", "rank 1 has finished while rank 0 is still training"),
        ("differs", "models of ranks 0 and 1 differ"),
    ],
)
def test_one_ranks_fault_ends_the_job_with_its_message(fault, message):
    def job(comm):
        model = DistributedDataParallel(nn.Linear(2, 1 + comm.rank * (fault == "differs")))
        for step in range(3):
            if comm.rank == step == 1:
                return 1 / (fault == "stops")
            model(torch.ones(1, 2)).sum().backward()

    with pytest.raises(RuntimeError, match=message):
        on_ranks(2, job)


def test_no_sync_grad_and_several_outputs():
    class Two(nn.Linear):
        def forward(self, x):
            return {"a": super().forward(x), "b": [super().forward(x)]}

    models = [Two(1, 1, bias=False) for _ in range(2)]

    def job(comm):
        model, x = DistributedDataParallel(models[comm.rank], comm), torch.ones(1, 1) + comm.rank
        torch.autograd.grad(model(x)["a"].sum(), model.parameters())
        with model.no_sync():
            model(x)["a"].sum().backward()
        assert not comm.collectives["Allreduce"]
        out = model(x)
        (out["a"] + out["b"][0]).sum().backward()
        return model.module.weight.grad.item(), comm.collectives["Allreduce"]

    assert fake_ranks(2, job) == [(3 * (1 + 2), 1)] * 2  # three sums, of x


def test_the_ring_takes_tensors_of_any_layout_and_leaves_them_alone():
    x = torch.arange(6).reshape(2, 3).T
    for total in fake_ranks(4, lambda comm: ring_allreduce(x, comm)):
        expect(total, 4 * np.arange(6).reshape(2, 3).T)
    assert fake_ranks(2, lambda comm: ring_allreduce(1.5, comm)) == [3, 3]
    with pytest.raises(TypeError, match="numbers"):
        fake_ranks(1, lambda comm: ring_allreduce(["a"], comm))


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [[2, 1], [2, 0]]), (True, [[2], [2]])])
def test_every_ranks_loader_has_as_many_batches(drop_last, sizes):
    data = [{"x": np.ones(3), "name": "n"}] * 5
    loaders = [
        DataLoader(data, 2, sampler=DistributedSampler(data, 2, rank), drop_last=drop_last)
        for rank in (0, 1)
    ]
    assert [[len(batch["x"]) for batch in loader] for loader in loaders] == sizes
    assert {len(loader) for loader in loaders} == {len(sizes[0])}


def test_any_list_is_a_sampler_but_not_with_shuffle():
    assert [x.tolist() for x in DataLoader([5, 6, 7], 2, sampler=[2, 2, 0])] == [[7, 7], [5]]
    with pytest.raises(ValueError, match="shuffle"):
        DataLoader([5], shuffle=True, sampler=[0])
    with pytest.raises(ValueError, match="from 0 to 1"):
        DistributedSampler([5], 2, 2)
