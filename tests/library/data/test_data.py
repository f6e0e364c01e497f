import gzip
import struct

import numpy as np
import pytest

import tinytorch as torch
from tinytorch._support.checks import expect
from tinytorch._support.datasets import load_digits, split_digits
from tinytorch.data.loader import Compose, RandomCrop, RandomHorizontalFlip, read_cifar10, read_idx
from tinytorch.utils.data import DataLoader, TensorDataset, random_split

NUMBERS = TensorDataset(np.arange(20))
IDX = struct.pack(">xxBBII6B", 8, 2, 2, 3, *range(6))


def epoch(loader):
    return [number for (batch,) in loader for number in batch.tolist()]


def test_each_loop_is_a_new_epoch_that_set_epoch_can_repeat():
    loader = DataLoader(NUMBERS, 8, shuffle=True, seed=3)
    first, second = epoch(loader), epoch(loader)
    assert first != second and sorted(first) == sorted(second) == list(range(20))
    loader.set_epoch(1)
    assert epoch(loader) == second and len(loader) == 3


def test_without_a_seed_the_order_follows_manual_seed():
    orders = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        orders.append(epoch(DataLoader(NUMBERS, 8, shuffle=True)))
    assert orders[0] == orders[1] != orders[2]


def test_a_subclass_with_its_own_items_is_not_bypassed():
    class Doubled(TensorDataset):
        def __getitem__(self, index):
            assert isinstance(index, int)
            return (2 * self.tensors[0][index],)

    assert epoch(DataLoader(Doubled(np.arange(3)), 2)) == [0, 2, 4]


def test_any_sequence_of_nested_samples_is_collated():
    samples = [{"pair": (np.ones(2), 0.5), "name": name, "label": 1} for name in "ab"]
    (batch,) = DataLoader(samples, 2)
    assert batch["name"] == ["a", "b"] and batch["label"].dtype == torch.int64
    assert [each.shape for each in batch["pair"]] == [(2, 2), (2,)]
    assert list(DataLoader(samples, 2, collate_fn=len)) == [2]


@pytest.mark.parametrize("lengths", [[14, 6, 0], [0.68, 0.32, 0]])
def test_a_split_shares_no_sample(lengths):
    parts = random_split(NUMBERS, lengths, seed=0)
    assert [len(part) for part in parts] == [14, 6, 0]
    found = [number for part in parts for number in epoch(DataLoader(part, 4))]
    assert found != sorted(found) == list(range(20)) and parts[1][0][0] == found[14]


@pytest.mark.parametrize("shape", [(200, 3, 3), (200, 2, 3, 3)])
def test_each_image_of_a_batch_gets_its_own_change(shape):
    torch.manual_seed(0)
    images = np.broadcast_to(np.arange(1, 10, dtype=np.uint8).reshape(3, 3), shape)
    transform = Compose([RandomCrop(3, padding=1), RandomHorizontalFlip()])
    ((changed, labels),) = DataLoader(
        TensorDataset(images, np.arange(200)), 200, transform=transform
    )
    assert (changed.shape, changed.dtype) == (shape, torch.uint8)
    assert len(np.unique(changed.numpy(), axis=0)) == 9 * 2 and labels.tolist() == list(range(200))
    assert transform(images[0]).shape == shape[1:]


@pytest.mark.parametrize(
    "misuse, message",
    [
        (lambda: TensorDataset(np.ones((3, 2)), np.ones(4)), r"\(3, 2\), \(4,\)"),
        (lambda: DataLoader(NUMBERS, 0), "batch_size"),
        (lambda: DataLoader(NUMBERS, num_workers=-2), "num_workers"),
        (lambda: list(DataLoader([np.ones(2), np.ones(3)], 2)), r"\(2,\) and \(3,\)"),
        (lambda: random_split(NUMBERS, [10, 5]), "add up to 20"),
        (lambda: RandomCrop(5)(np.ones((4, 4))), r"\(5, 5\).*\(4, 4\)"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()


@pytest.mark.parametrize("name, data", [("plain.gz", IDX), ("packed", gzip.compress(IDX))])
def test_an_idx_file_is_read_whatever_its_name(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    array = read_idx(str(tmp_path / name))
    expect(array, [[0, 1, 2], [3, 4, 5]])
    assert array.flags.writeable


@pytest.mark.parametrize(
    "data, message",
    [
        (b"", "cut short"),
        (IDX[:-1], "cut short"),
        (IDX + b"x", "more in it"),
        (b"<!DOCTYPE html>", "not an IDX file"),
        (gzip.compress(IDX, mtime=0)[:-12], "ended before"),
        (gzip.compress(IDX, mtime=0)[:-8] + bytes(8), "CRC"),
        (struct.pack(">xxBBII", 8, 2, 2**31, 2**31), "over 8 GiB"),
        (struct.pack(">xxBBI", 8, 1, 2**32 - 1), "cut short"),
    ],
    ids=range(8),
)
def test_a_bad_idx_file_is_named_with_the_cause(tmp_path, data, message):
    (tmp_path / "images").write_bytes(data)
    with pytest.raises(ValueError, match=f"images: .*{message}"):
        read_idx(tmp_path / "images")


def test_cifar10_from_a_folder_or_a_file(tmp_path):
    folder = tmp_path / "cifar-10-batches-bin"
    folder.mkdir()
    with pytest.raises(FileNotFoundError, match="no data_batch_1.bin"):
        read_cifar10(tmp_path)
    for label, name in enumerate(["test_batch", *(f"data_batch_{n}" for n in range(1, 6))]):
        (folder / f"{name}.bin").write_bytes(bytes([label]) * 3073)
    images, labels = read_cifar10(tmp_path)
    assert images.shape == (5, 3, 32, 32) and labels.tolist() == [1, 2, 3, 4, 5]
    assert read_cifar10(folder, train=False)[1].tolist() == [0]
    for data in (b"", bytes(3072), bytes([10]) * 3073):
        (folder / "test_batch.bin").write_bytes(data)
        with pytest.raises(ValueError, match="test_batch.bin is not whole CIFAR-10 records"):
            read_cifar10(folder / "test_batch.bin")


def test_the_held_out_fifth_is_fixed_and_apart_from_the_rest():
    (train, _), (test, labels) = split_digits()
    assert (len(train), len(test), len(load_digits()[0])) == (1438, 359, 1797)
    assert not {image.tobytes() for image in train} & {image.tobytes() for image in test}
    assert np.bincount(labels).tolist() == [31, 31, 42, 36, 37, 34, 31, 33, 38, 46]


def test_the_generator_decides_the_next_epochs_order():
    loader, seeded = (DataLoader(NUMBERS, 8, shuffle=True, seed=seed) for seed in (None, 3))
    torch.manual_seed(1)
    state, first, second = torch.get_rng_state(), epoch(loader), epoch(loader)
    torch.manual_seed(1)
    assert epoch(loader) == first != second
    torch.set_rng_state(state)
    assert epoch(seeded) == epoch(DataLoader(NUMBERS, 8, shuffle=True, seed=3))
    assert [epoch(loader), epoch(loader)] == [first, second]


def test_set_epoch_repeats_an_order_without_a_seed_too():
    loader, orders = DataLoader(NUMBERS, 8, shuffle=True), []
    for number in (4, 5, 4):
        loader.set_epoch(number)
        orders.append(epoch(loader))
    assert orders[0] == orders[2] != orders[1]
