"""DataLoader's options, where chance plays no part. PyTorch's workers are real processes."""

import multiprocessing
from collections import namedtuple

import numpy as np
import pytest

from tests.parity.compare import compare

Pair = namedtuple("Pair", "x name")
# A class that is defined in a test cannot be sent to a process that starts afresh.
CAN_FORK = "fork" in multiprocessing.get_all_start_methods()
pytestmark = pytest.mark.filterwarnings("ignore")


def loaded(lib, dataset, epochs=1, **options):
    if options.get("num_workers"):
        options["multiprocessing_context"] = "fork"
    loader = lib.utils.data.DataLoader(dataset, **options)
    return [list(loader) for _ in range(epochs)]


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 3, "pin_memory": True},
        {"batch_size": None},
        {"batch_size": None, "sampler": [4, 0], "collate_fn": len},
        {"batch_size": 2, "sampler": [4, 0, 4], "drop_last": True},
        {"batch_sampler": [[1, 2, 3], [0]]},
    ],
    ids=str,
)
def test_orders_and_collation(options):
    def run(lib):
        samples = [{"pair": Pair(np.full(2, n, "f4"), f"#{n}"), "n": [n, n > 2]} for n in range(5)]
        data = lib.utils.data
        joined = data.Subset(samples, [3, 1]) + data.ConcatDataset([[], samples[:1], samples[-2:]])
        (batches,) = loaded(lib, joined, **options)
        names = [getattr(batch["pair"], "_fields", 0) for batch in batches if type(batch) is dict]
        return batches, names, len(data.DataLoader(joined, **options)), joined[-3]["n"]

    compare(run)


@pytest.mark.parametrize(
    "options",
    [{"batch_size": 2}]
    + CAN_FORK
    * [
        {"batch_size": 2, "num_workers": 3},
        {"batch_size": 3, "num_workers": 2, "drop_last": True, "persistent_workers": True},
        {"batch_size": None, "num_workers": 2},
    ],
    ids=str,
)
def test_workers_have_their_own_datasets(options):
    def run(lib):
        data = lib.utils.data

        class Table(data.Dataset[int]):
            def __init__(self):
                self.owner, self.seen = -1, []

            def __len__(self):
                return 7

            def __getitem__(self, index):
                self.seen.append(index)
                return index, self.owner, len(self.seen)

        class Stream(data.IterableDataset):
            owner, loops = -1, 0

            def __iter__(self):
                self.loops += 1
                return ((n, self.owner, self.loops) for n in range(4 + 3 * self.owner % 4))

        def claim(number):
            info = data.get_worker_info()
            assert info.seed == lib.initial_seed() and info.id == number
            info.dataset.owner += info.num_workers * number + 1

        table = Table()
        found = [loaded(lib, x, 2, worker_init_fn=claim, **options) for x in (table, Stream())]
        return found, table.seen, data.get_worker_info()

    compare(run)
