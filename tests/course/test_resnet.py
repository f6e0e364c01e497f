"""The milestone `resnet`, offline: on tiny weights, and on photos as people have them."""

import numpy as np
import pytest
from PIL import Image

from tinytorch.core import spatial

COLOURS = np.array([[[255, 0, 0], [0, 255, 0], [255, 255, 255]], [[0, 0, 255], [0] * 3, [90] * 3]])
PHOTO = Image.fromarray(COLOURS.astype(np.uint8).repeat(16, 0).repeat(16, 1))


@pytest.fixture
def photos(milestone, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)  # which it sets
    return milestone("helpers.photos")


def test_it_meets_its_target_only_with_a_right_convolution(milestone, monkeypatch):
    resnet = milestone("resnet")
    model, pixels = resnet.tiny_model(), resnet.test_card().astype(np.uint8)[:64, :64]
    assert resnet.run(model, "", pixels)[0]
    im2col = spatial.im2col
    monkeypatch.setattr(spatial, "im2col", lambda *a, **k: im2col(*a, **k).swapaxes(1, 2))
    assert not resnet.run(model, "", pixels)[0]


def sideways(path):
    exif = Image.Exif()
    exif[0x0112] = 6  # turn it a quarter clockwise to view it
    PHOTO.rotate(90, expand=True).save(path, "JPEG", exif=exif, quality=100, subsampling=0)


def cut_out(path):
    pixels = np.array(PHOTO.convert("RGBA"))
    pixels[:16, 32:] = 0  # the white square, as transparent black
    Image.fromarray(pixels).save(path, "PNG")


@pytest.mark.parametrize(
    "save, mode",
    [
        (sideways, "RGB"),
        (cut_out, "RGB"),
        (lambda path: PHOTO.convert("CMYK").save(path, "JPEG", quality=100), "RGB"),
        (lambda path: PHOTO.quantize().save(path, "GIF"), "RGB"),
        (lambda path: PHOTO.convert("LA").save(path, "PNG"), "L"),
        (lambda p: Image.fromarray(np.array(PHOTO.convert("L"), "u2") * 257).save(p, "PNG"), "L"),
    ],
)
def test_each_way_of_saving_gives_the_same_picture(photos, tmp_path, save, mode):
    save(path := tmp_path / "IMG 01.JPG")
    expected = np.array(PHOTO.convert(mode).convert("RGB"), int)
    np.testing.assert_allclose(np.array(photos.read_photo(path)), expected, atol=3)


@pytest.mark.parametrize("size", [(1, 1), (20_000, 1), (3, 500), (640, 480)])
def test_any_shape_becomes_a_square(photos, size):
    assert photos.central_square(Image.new("RGB", size), 224, 0.95).shape == (224, 224, 3)


def test_a_large_jpeg_is_decoded_small_and_a_huge_one_refused(photos, tmp_path, monkeypatch):
    Image.new("L", (2048, 2048)).save(path := tmp_path / "large.jpg")
    monkeypatch.setattr(photos, "MAX_DECODED", 2**20)
    assert photos.read_photo(path).size == (1024, 1024)
    monkeypatch.setattr(photos, "MAX_PIXELS", 2**21)
    with pytest.raises(ValueError, match="limit of 2,097,152 pixels"):
        photos.read_photo(path)


def test_what_is_no_photo_gets_its_cause(photos, tmp_path):
    PHOTO.save(path := tmp_path / "photo.png")
    for content, cause in [
        (path.read_bytes()[:70], "truncated"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "a HEIC photo"),
        (b"<html>", "not a picture"),
        (b"", "not a picture"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            photos.read_photo(path)
    with pytest.raises(ValueError, match=r"absent\.jpg cannot be read"):
        photos.read_photo(tmp_path / "absent.jpg")


@pytest.mark.slow
def test_it_runs_in_a_workspace_after_lesson_09(workspace, tito):
    tito("skip", "09", "--through")
    PHOTO.save(workspace.root / "my photo.png")
    result = tito("milestone", "run", "resnet", "my photo.png", "--data", "tiny")
    assert result.returncode == 0 and result.stdout.count("%") == 5, result
    assert (workspace.root / "plots" / "resnet.png").exists()
