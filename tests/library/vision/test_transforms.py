"""The transforms of tensors are our own, so Pillow's results for the same image are the oracle."""

import numpy as np
import pytest
from PIL import Image

import tinytorch as torch
from tinytorch.vision import io, transforms, utils
from tinytorch.vision.transforms import InterpolationMode, v2
from tinytorch.vision.transforms import functional as F

ROWS, COLUMNS = np.mgrid[:21, :16]
PHOTO = Image.fromarray(
    np.dstack([ROWS * 9, COLUMNS * 12 + 20, 220 - ROWS * COLUMNS // 2]).astype("u1")
)
CHANGES = [
    transforms.Resize(7),
    transforms.Resize((30, 5), InterpolationMode.BICUBIC),
    transforms.Resize((7, 40), InterpolationMode.NEAREST_EXACT),
    transforms.CenterCrop((24, 5)),
    transforms.Pad((1, 2, 3, 4)),
    transforms.Pad((1, 2), padding_mode="reflect"),
    transforms.RandomCrop((9, 30), 2, pad_if_needed=True),
    transforms.RandomResizedCrop(8),
    transforms.RandomApply(
        [transforms.RandomHorizontalFlip(1), transforms.RandomVerticalFlip(1)], 1
    ),
    transforms.RandomRotation((20, 40)),
    transforms.RandomAffine(30, (0.2, 0.3), (0.8, 1.2), (3, 9, 4, 8)),
    transforms.ColorJitter(0.4, 0.4, 0.4),
    transforms.ColorJitter(hue=(0.1, 0.2)),
    transforms.Grayscale(),
    transforms.RandomGrayscale(1),
]


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: type(change).__name__)
def test_a_tensor_and_a_batch_change_as_pillows_image_does(change):
    found, image = [], F.to_tensor(PHOTO)
    for each in PHOTO, image, F.pil_to_tensor(PHOTO), torch.stack([1 - image, image]):
        torch.manual_seed(0)
        found.append(change(each))
    expected = F.to_tensor(found[0])
    assert expected.shape != image.shape or not torch.allclose(expected, image, atol=0.05)
    # Pillow rounds at each stage, and one step of its hue is 6 / 255 in a channel.
    for ours in found[1], F.convert_image_dtype(found[2]), found[3][1]:
        np.testing.assert_allclose(ours.numpy(), expected.numpy(), atol=0.05, strict=True)


def test_sizes_and_directions():
    x = torch.arange(1.0, 10).view(1, 3, 3)
    assert F.rotate(x, 90, InterpolationMode.BILINEAR)[0, 0].tolist() == pytest.approx([3, 6, 9])
    assert F.affine(x, 0, (1, 0), 1, 0, fill=-1)[0, 0].tolist() == [-1, 1, 2]
    assert F.center_crop(x, 1).item() == 5 and F.pad(x, (1, 0), 7)[0, 0].tolist() == [7, 1, 2, 3, 7]
    assert (F.resize(PHOTO, 8).size, F.resize(PHOTO, 32, max_size=40).size) == ((8, 10), (30, 40))
    torch.manual_seed(0)
    erased = transforms.RandomErasing(1, (0.25, 0.25), (1, 1))(ones := torch.ones(2, 8, 8))
    assert (erased.sum(), ones.sum()) == (96, 128)


def test_both_spellings_normalize_alike_and_gradients_pass():
    normalize = transforms.Normalize((0.5, 0, 0), (0.5, 1, 2))
    old = transforms.Compose([transforms.ToTensor(), normalize])(PHOTO)
    new = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalize])(PHOTO)
    assert torch.allclose(old, new) and old[:, 0, 0].tolist() == pytest.approx(
        [-1, 20 / 255, 110 / 255]
    )
    x = torch.ones(2, 3, 8, 8, requires_grad=True)
    torch.nn.Sequential(transforms.Resize(4), normalize)(x).sum().backward()
    assert x.grad.sum((0, 2, 3)).tolist() == pytest.approx([64, 32, 16])


def test_a_grid_is_saved_and_read_back(tmp_path):
    images = torch.arange(3.0).view(3, 1, 1, 1) * 10
    utils.save_image(
        images, tmp_path / "grid.png", nrow=2, padding=1, normalize=True, pad_value=0.2
    )
    grid = io.read_image(tmp_path / "grid.png")
    assert grid.dtype == torch.uint8 and grid.shape == (3, 5, 5) and images.max() == 20
    assert grid[0, 1::2].tolist() == [[51, 0, 51, 128, 51], [51, 255, 51, 51, 51]]
    assert (
        io.decode_image(io.read_file(tmp_path / "grid.png"), "GRAY").tolist() == grid[:1].tolist()
    )
    assert np.array_equal(transforms.ToPILImage()(F.to_tensor(PHOTO)), PHOTO)


@pytest.mark.parametrize(
    "misuse, message",
    [
        (lambda: F.normalize(PHOTO, 0, 1), r"put ToTensor\(\) first"),
        (lambda: F.normalize(torch.ones(1, 2, 2), (0, 0, 0), 1), r"shape \(1, 2, 2\)"),
        (lambda: F.to_tensor(torch.ones(1, 2, 2)), "not Tensor"),
        (lambda: F.resize(np.ones((4, 4)), 2), "not ndarray"),
        (lambda: F.to_pil_image(torch.ones(8, 8, 3)), r"shape \(8, 8, 3\)"),
        (lambda: transforms.RandomCrop(30)(PHOTO), r"\(30, 30\) from an image of \(21, 16\)"),
        (lambda: v2.RandomHorizontalFlip(1)((PHOTO, PHOTO)), "not tuple"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises((TypeError, ValueError), match=message):
        misuse()
