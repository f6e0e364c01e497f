"""Data by name, from a server on this machine that stands in for the real ones."""

import hashlib
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tinytorch._support.data.downloads import Download


@pytest.fixture
def publish(milestone, monkeypatch, tmp_path):
    served, downloads = tmp_path / "served", milestone("helpers.downloads")
    served.mkdir()
    monkeypatch.setenv("TINYTORCH_DATA", str(tmp_path / "kept"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:

        def publish(name, file, data):
            (served / file).write_bytes(data)
            checksums = {file: f"sha256:{hashlib.sha256(data).hexdigest()}"}
            url = f"http://127.0.0.1:{server.server_port}/"
            monkeypatch.setattr(downloads, "DOWNLOADS", {name: Download(url, checksums)})
            return served / file

        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield publish
        server.shutdown()


def test_a_download_is_kept_and_a_damaged_copy_is_replaced(milestone, publish, tmp_path):
    read_text, served = (
        milestone("helpers.text_data").read_text,
        publish("shakespeare", "input.txt", b"Hark"),
    )
    assert read_text("Tiny-Shakespeare") == "Hark"
    (tmp_path / "kept" / "shakespeare" / "input.txt").write_text("Ha")
    assert read_text("shakespeare") == "Hark"
    served.unlink()
    assert read_text("shakespeare") == "Hark"


def test_a_corrupt_or_failed_download_leaves_nothing(milestone, publish, tmp_path):
    read_text, served = (
        milestone("helpers.text_data").read_text,
        publish("shakespeare", "input.txt", b"Hark"),
    )
    served.write_text("Lark")
    with pytest.raises(ValueError, match="input.txt is corrupt.*expected .* but got"):
        read_text("shakespeare")
    served.unlink()
    with pytest.raises(OSError, match="input.txt could not be downloaded.*404"):
        read_text("shakespeare")
    assert not list((tmp_path / "kept" / "shakespeare").iterdir())


def test_an_unknown_name_lists_the_known_ones(milestone):
    with pytest.raises(FileNotFoundError, match="imagenet.*fashion-mnist, mnist, cifar-10"):
        milestone("helpers.image_data").read_images("imagenet")


def test_cifar_10_is_unpacked_and_trained_on_with_no_target(milestone, publish, tmp_path):
    (tmp_path / "records").write_bytes(bytes([3] + [255] * 3072 + [1] + [0] * 3072))
    with tarfile.open(tmp_path / "archive", "w:gz") as archive:
        for name in ["test_batch", *(f"data_batch_{n}" for n in range(1, 6))]:
            archive.add(tmp_path / "records", f"cifar-10-batches-bin/{name}.bin")
    publish("cifar-10", "cifar-10-binary.tar.gz", (tmp_path / "archive").read_bytes())
    data = (images, labels), _ = milestone("helpers.image_data").read_images("CIFAR10")
    assert (images.shape, images.max(), labels[:2].tolist()) == ((10, 3, 32, 32), 1, [3, 1])
    assert milestone("cnn").target_for(data) is None and milestone("cnn").run(0, data, 1)[0]


@pytest.mark.parametrize(
    "encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-8", "\r")]
)
def test_a_text_is_the_same_however_it_was_saved(milestone, tmp_path, encoding, newline):
    (tmp_path / "a.txt").write_text("Zoë\nNg\n", encoding=encoding, newline=newline)
    assert milestone("helpers.text_data").read_text(str(tmp_path / "a.txt")) == "Zoë\nNg\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused(milestone, tmp_path, encoding):
    (tmp_path / "a.txt").write_text("Zoë Ng", encoding=encoding)
    with pytest.raises(ValueError, match="a.txt.*save it as UTF-8"):
        milestone("helpers.text_data").read_text(str(tmp_path / "a.txt"))


def test_a_cache_that_cannot_be_written_is_done_without(milestone, publish, tmp_path, monkeypatch):
    publish("shakespeare", "input.txt", b"Hark")
    (tmp_path / "home").touch()
    monkeypatch.delenv("TINYTORCH_DATA")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "home" / name)
    assert milestone("helpers.text_data").read_text("shakespeare") == "Hark"
