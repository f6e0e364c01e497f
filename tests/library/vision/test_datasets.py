"""Data sets from files that the tests make, and from a server on this machine."""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from PIL import Image

from tinytorch import hub, nn
from tinytorch._support.data.downloads import DOWNLOADS, Download
from tinytorch.utils.data import DataLoader
from tinytorch.vision import datasets, models, transforms

PIXELS = np.arange(2 * 3072).astype(np.uint8).reshape(2, 3072)
IDX = {
    "t10k-images-idx3-ubyte": struct.pack(">xxBB3I", 8, 3, 2, 3, 4) + bytes(range(24)),
    "t10k-labels-idx1-ubyte": struct.pack(">xxBBI", 8, 1, 2) + bytes([7, 1]),
}


def packed(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def publish(monkeypatch, tmp_path):
    """No test here can reach the real sources."""
    served = tmp_path / "served"
    served.mkdir()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in list(DOWNLOADS):
        monkeypatch.delitem(DOWNLOADS, name)
    handler = partial(SimpleHTTPRequestHandler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:

        def publish(name, files):
            for file, data in files.items():
                (served / file).write_bytes(data)
            sums = {file: f"md5:{hashlib.md5(data).hexdigest()}" for file, data in files.items()}
            monkeypatch.setitem(
                DOWNLOADS, name, Download(f"http://127.0.0.1:{server.server_port}/", sums)
            )
            return served

        Thread(target=server.serve_forever, args=[0.001], daemon=True).start()
        yield publish
        server.shutdown()


@pytest.mark.parametrize("ending, pack", [("", bytes), (".gz", gzip.compress)])
def test_mnist_is_found_where_torchvision_keeps_it(ending, pack, tmp_path):
    with pytest.raises(RuntimeError, match="MNIST.raw: pass download=True"):
        datasets.MNIST(tmp_path, train=False)
    (raw := tmp_path / "MNIST/raw").mkdir(parents=True)
    for name, data in IDX.items():
        (raw / f"{name}{ending}").write_bytes(pack(data))
    digits = datasets.MNIST(tmp_path, False, download=True)
    assert (digits[0][0].mode, digits[0][0].size, digits[0][1]) == ("L", (4, 3), 7)
    with pytest.raises(TypeError, match="not Image: add transforms.ToTensor"):
        next(iter(DataLoader(digits)))
    digits.transform, digits.target_transform = transforms.ToTensor(), lambda label: -label
    ((images, labels),) = DataLoader(digits, 2)
    assert (images * 255).round().tolist() == digits.data[:, None].tolist()
    assert labels.tolist() == [-7, -1] and digits.class_to_idx["7 - seven"] == 7


def test_downloads_are_checked_and_a_failed_one_says_what_to_do(publish, tmp_path):
    served = publish("fashion-mnist", {f"{x}.gz": gzip.compress(y) for x, y in IDX.items()})
    assert datasets.FashionMNIST(tmp_path, False, download=True).targets.tolist() == [7, 1]
    (served / "t10k-images-idx3-ubyte.gz").write_bytes(b"<html>")
    with pytest.raises(ValueError, match="corrupt"):
        datasets.FashionMNIST(tmp_path / "other", False, download=True)
    (served / "t10k-images-idx3-ubyte.gz").unlink()
    with pytest.raises(ConnectionError, match="raw. Check the connection, or get the file"):
        datasets.FashionMNIST(tmp_path / "other", False, download=True)
    assert not list((tmp_path / "other/FashionMNIST/raw").iterdir())


class Python2(pickle._Pickler):
    """As the published batches were written: text and bytes are one type."""

    def save_string(self, value):
        data = value.encode() if isinstance(value, str) else value
        self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)

    dispatch = pickle._Pickler.dispatch | {str: save_string, bytes: save_string}


@pytest.mark.parametrize("form", ["Python 2", 2, 5, "archive", "download"])
def test_every_form_of_cifar10_gives_the_same(form, publish, tmp_path):
    batch, name = {"labels": [3, 9], "data": PIXELS}, "cifar-10-batches-py/test_batch"
    if form == "download":
        records = np.column_stack([[3, 9], PIXELS]).astype(np.uint8).tobytes()
        archive = packed({"cifar-10-batches-bin/test_batch.bin": records})
        publish("cifar-10", {"cifar-10-binary.tar.gz": archive})
    elif form == "archive":
        (tmp_path / "cifar-10-python.tar.gz").write_bytes(packed({name: pickle.dumps(batch)}))
    else:
        (tmp_path / name).parent.mkdir()
        with (tmp_path / name).open("wb") as file:
            (Python2(file, 2) if form == "Python 2" else pickle.Pickler(file, form)).dump(batch)
    photographs = datasets.CIFAR10(tmp_path, False, transforms.PILToTensor(), download=True)
    assert photographs.data.shape == (2, 32, 32, 3) and photographs.targets == [3, 9]
    assert photographs[1][0].flatten().tolist() == PIXELS[1].tolist()


def test_a_batch_that_would_run_code_or_is_cut_short_is_refused(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (path := tmp_path / "cifar-10-batches-py/test_batch").parent.mkdir()
    for data in pickle.dumps({"data": Touch()}), pickle.dumps({"data": PIXELS})[:99]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match="test_batch is damaged, or is not a CIFAR-10 batch"):
            datasets.CIFAR10(tmp_path, train=False)
    assert not (tmp_path / "ran").exists()


def test_an_image_folder_as_people_keep_one(tmp_path):
    root, image = tmp_path / "pets", Image.new("L", (3, 2), 9)
    for name in "dog/b.PNG", "dog/more/a.jpeg", "cat/z.png", ".ipynb_checkpoints/z.png":
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / name)
    for name in "cat/._z.png", "cat/Thumbs.db", "notes.txt":
        (root / name).write_text("not an image")
    pets = datasets.ImageFolder(root)
    assert (pets.classes, pets.targets, pets[1][0].mode) == (["cat", "dog"], [0, 1, 1], "RGB")
    assert pets.samples[1][0].endswith("b.PNG")
    with pytest.raises(FileNotFoundError, match="cat has no folders"):
        datasets.ImageFolder(root / "cat")
    (root / "fish").mkdir()
    with pytest.raises(FileNotFoundError, match="fish has no images"):
        datasets.ImageFolder(root)


def test_fake_data_repeats_and_a_model_says_what_to_do():
    fake = datasets.FakeData(3, (1, 4, 5), 2, transforms.ToTensor())
    images = [image.tolist() for image, _ in fake]
    assert np.shape(images) == (3, 1, 4, 5) and images[0] == fake[0][0].tolist() != images[1]
    with pytest.raises(NotImplementedError, match="not models.vgg16. Write the model"):
        models.vgg16(weights=models.VGG16_Weights.DEFAULT)


def test_weights_are_downloaded_once_and_checked(publish, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    data = (Path(__file__).parents[2] / "samples/pytorch/zip.pt").read_bytes()
    good, bad = f"a-{hashlib.sha256(data).hexdigest()[:8]}.pth", "a-00000000.pth"
    served, url = publish("weights", {good: data, bad: data}), DOWNLOADS["weights"].url
    for _ in range(2):
        assert hub.load_state_dict_from_url(url + good, check_hash=True)["model"]["bias"] == 0.5
        (served / good).unlink(missing_ok=True)
    with pytest.raises(ValueError, match="checkpoints.a-00000000.pth is not the file"):
        hub.load_state_dict_from_url(url + bad, check_hash=True)


def test_a_resnet_has_the_published_keys_and_can_lose_its_last_layer():
    model = models.__dict__["resnet18"](weights=None)
    weights = model.state_dict()
    assert len(weights) == 122 and weights["layer2.0.downsample.0.weight"].shape == (128, 64, 1, 1)
    assert sum(x.numel() for x in model.parameters()) == 11_689_512
    photo = models.ResNet18_Weights.DEFAULT.transforms()(Image.new("RGB", (40, 30)))
    features = nn.Sequential(*list(model.eval().children())[:-1])(photo[None, :, :32, :32])
    assert photo.shape == (3, 224, 224) and features.shape == (1, 512, 1, 1)
    with pytest.raises(ValueError, match="IMAGENET1K_V1.*not 'best'"):
        models.resnet18(weights="best")
