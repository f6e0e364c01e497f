"""`load` on PyTorch's files, which tests/parity/make_pytorch_files.py wrote, and on open files."""

import io
import os
import pickle
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.training.pytorch_files import read_pytorch

SAMPLES = Path(__file__).parents[2] / "samples" / "pytorch"


@pytest.mark.parametrize("name", ["zip.pt", "old.pt"])
def test_tensors_and_plain_values_are_read(name):
    saved = torch.load(SAMPLES / name, map_location=lambda storage, place: storage)
    layer = nn.Linear(2, 1)
    layer.load_state_dict(saved["model"])
    assert layer(torch.ones(2)).item() == -0.5
    assert isinstance(saved["parameter"], nn.Parameter) and saved["parameter"].requires_grad
    grid = np.arange(12.0).reshape(3, 4)
    views = grid, grid.T, grid[1:, ::2], grid[[0, 0]], grid[2, 3], grid[:0]
    assert [(x.shape, x.tolist()) for x in saved["views"]] == [(x.shape, x.tolist()) for x in views]
    with pytest.raises(RuntimeError, match="repeated by expand"):
        saved["views"][3].add_(1)
    saved["views"][0].zero_()
    assert not saved["views"][1].any()
    for dtype, x in saved["dtypes"].items():
        assert x.dtype == dtype
        assert x.tolist() == [0, 1, 1 if dtype == "bool" else 100]
    assert saved["plain"] == [None, True, -3, 2**70, 0.25, "é", b"\xff", {1, 2}, {(0, 1): {5: 1}}]
    assert saved["torch"] == [(3, 4), "cpu", torch.int64]
    assert saved["numpy"][0] == 0.75 and saved["numpy"][1].tolist() == [[0, 3], [1, 4], [2, 5]]


def zipped(program, **members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/data.pkl", program)
        for key, data in members.items():
            archive.writestr(f"a/data/{key}", data)
    file.seek(0)
    return file


def test_a_pickled_model_is_refused_and_no_code_runs(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match=r"holds torch.nn.modules.activation.ReLU.*state_dict"):
        torch.load(SAMPLES / "model.pt", weights_only=False)
    for protocol in (2, 4):
        with pytest.raises(ValueError, match="mkdir, which is not a plain"):
            torch.load(zipped(pickle.dumps({"a": Trap()}, protocol)), weights_only=False)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(ValueError, match="NumPy array of the type 'O8'"):
        torch.load(zipped(pickle.dumps(np.array([None]), 2)))


def one_tensor(count, offset, shape, strides):
    def plain(*values):
        return b"".join(pickle.dumps(value, 2)[2:-1] for value in values)

    storage = b"(" + plain("storage") + b"ctorch\nFloatStorage\n" + plain("k", "cpu", count) + b"tQ"
    call = b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + plain(offset, shape, strides)
    return zipped(call + b"tR.", k=np.float32([1, 2, 3, 4]).tobytes())


@pytest.mark.parametrize(
    "described, message",
    [
        ((4, 3, (2,), (1,)), "reaches element 4 of a storage that has 4"),
        ((4, 0, (2, 2), (3, 1)), "reaches element 4"),
        ((4, 0, (2,), (-1,)), "whole number from 0"),
        ((4, -1, (2,), (1,)), "whole number from 0"),
        ((4, 0, (1,) * 65, (1,) * 65), "at most 64"),
        ((5, 0, (2,), (1,)), "16 bytes, and needs 20"),
        ((2**40, 0, (2,), (1,)), "more bytes than it has"),
    ],
)
def test_a_tensor_stays_inside_its_storage(described, message):
    assert torch.load(one_tensor(4, 1, (2,), (2,))).tolist() == [2, 4]
    with pytest.raises(ValueError, match=message):
        torch.load(one_tensor(*described))


def test_a_small_file_cannot_ask_for_much_time_or_memory():
    text = b"X" + (2000).to_bytes(4, "little") + b"a" * 2000
    copies = b"c_codecs\nencode\nq\x00" + text + b"N\x86q\x01" + b"h\x00h\x01R" * 50 + b"."
    for file, message in [
        (zipped(b"N.", k=bytes(10**6)), "100 times its size"),
        (zipped(b"})" + b"\x85" * 2000 + b"Ns."), "tuple of tuples"),
        (zipped(copies), "copy its contents"),
    ]:
        with pytest.raises(ValueError, match=message):
            torch.load(file)


@pytest.mark.filterwarnings("ignore")
def test_any_damage_gives_a_value_or_one_kind_of_error():
    whole, draw = (SAMPLES / "old.pt").read_bytes(), random.Random(0)
    for _ in range(60):
        data, place = bytearray(whole), draw.randrange(len(whole))
        data[place] = draw.randrange(256)
        with suppress(ValueError):
            read_pytorch(io.BytesIO(data), "it")
        with pytest.raises(ValueError, match="cannot be read"):
            read_pytorch(io.BytesIO(whole[:place]), "it")


def test_save_and_load_take_open_files():
    file = io.BytesIO()
    torch.save({"x": torch.ones(2)}, file)
    with pytest.raises(EOFError, match="seek"):
        torch.load(file)
    file.seek(0)
    assert torch.load(file, {"cuda:0": "cpu"})["x"].tolist() == [1, 1]
    with pytest.raises(ValueError, match="the file cannot be read"):
        torch.load(io.BytesIO(file.getvalue()[:-1]))
    with pytest.raises(ValueError, match="not 'cuda'"):
        torch.load(SAMPLES / "zip.pt", "cuda")
