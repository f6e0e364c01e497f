"""Samplers, generators, streams and workers."""

import itertools
import random

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch.core.training import Trainer
from tinytorch.utils import data
from tinytorch.utils.data import DataLoader


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def flat(loader):
    return [item for batch in loader for item in batch.tolist()]


class Noisy(data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.rand(2) + index, index % 2


class Stream(data.IterableDataset):
    def __iter__(self):
        return map(Noisy().__getitem__, range(4))


def test_a_generator_decides_orders_and_splits_and_the_librarys_is_left_alone():
    before, orders = torch.get_rng_state(), []
    for seed in (1, 1, 2):
        loader = DataLoader(range(30), 8, True, num_workers=2, generator=seeded(seed))
        part, _ = data.random_split(range(30), [0.5, 0.5], seeded(seed))
        orders.append([flat(loader), flat(loader), list(part)])
        assert orders[-1][0] != orders[-1][1] and len(loader.sampler) == 30
    assert orders[0] == orders[1] != orders[2] and torch.get_rng_state() == before


def test_the_random_samplers():
    torch.manual_seed(0)
    chosen = data.SubsetRandomSampler(torch.tensor([7, 3, 5]))
    assert sorted(flat(DataLoader(range(9), 2, sampler=chosen))) == [3, 5, 7]
    weighted = flat(DataLoader(range(3), 99, sampler=data.WeightedRandomSampler([1, 0, 3], 2000)))
    assert np.bincount(weighted) / 2000 == pytest.approx([0.25, 0, 0.75], abs=0.03)
    endless = DataLoader(range(4), 50, sampler=data.RandomSampler(range(4), True, 10**10))
    assert set(next(iter(endless)).tolist()) == {0, 1, 2, 3} and len(endless) == 2 * 10**8


def test_a_sampler_may_be_endless_give_names_or_have_lengths_of_its_own():
    class ByName(data.Sampler[str]):
        lengths = [5, 1]

        def __iter__(self):
            return itertools.cycle("ba")

    assert next(iter(DataLoader({"a": 1, "b": 2}, 3, sampler=ByName()))).tolist() == [2, 1, 2]


def test_workers_draw_their_own_numbers_and_seeding_them_leaves_the_programs_alone():
    class Draws(Noisy):
        def __getitem__(self, index):
            return np.array([random.random(), np.random.rand(), torch.rand(()).item()])

    def seed_all(number):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(7)

    torch.manual_seed(3)
    loader = DataLoader(Draws(), 2, num_workers=2)
    assert len(np.unique(flat(loader) + flat(loader))) == 2 * 8 * 3
    before = random.getstate(), np.random.get_state()[1].tolist()
    batches = list(DataLoader(Draws(), 2, num_workers=2, worker_init_fn=seed_all))
    assert batches[0].tolist() == batches[1].tolist() != batches[2].tolist()
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    assert torch.initial_seed() == 3


def test_a_workers_copy_may_be_of_a_wrapper_and_closes_nothing():
    closed = []

    class Wrapper:
        def __init__(self):
            self.inner = data.Subset(range(9), [4, 2]).indices + [7]

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def __getitem__(self, index):
            return self.inner[index]

        def __del__(self):
            closed.append(True)

    loader = DataLoader(Wrapper(), sampler=range(3), num_workers=2)
    assert flat(loader) == flat(loader) == [4, 2, 7] and not closed


@pytest.mark.parametrize(
    "make",
    [
        lambda: DataLoader(Noisy(), 2, True, generator=seeded(), num_workers=2),
        lambda: DataLoader(Noisy(), 2, True, num_workers=3, persistent_workers=True),
        lambda: DataLoader(Noisy(), 2, sampler=data.RandomSampler(Noisy(), generator=seeded())),
        lambda: DataLoader(
            Noisy(), batch_sampler=data.BatchSampler(data.RandomSampler(Noisy()), 2, False)
        ),
        lambda: DataLoader(Stream(), 2, num_workers=2),
    ],
)
def test_a_trainer_resumes_exactly(make, tmp_path):
    def run(**options):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
        trainer = Trainer(model, torch.optim.SGD(model.parameters(), 0.1), nn.CrossEntropyLoss())
        return trainer.fit(make(), 3, **options)["train_loss"], model[0].weight.tolist()

    for max_steps in (3, 4, 6, 8):
        run(max_steps=max_steps, checkpoint=tmp_path / "run")
    assert run(checkpoint=tmp_path / "run") == run()


@pytest.mark.parametrize(
    "misuse, error, message",
    [
        (lambda: DataLoader(Stream(), shuffle=True), ValueError, "its own order"),
        (lambda: DataLoader(Noisy(), 2, batch_sampler=[[0]]), ValueError, "replaces batch_size"),
        (lambda: len(DataLoader(Stream())), TypeError, "has no length"),
        (lambda: list(DataLoader([None], num_workers=1)), TypeError, "not NoneType"),
    ],
)
def test_misuse_is_explained(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse()
    assert data.get_worker_info() is None
