"""A photograph as a camera or an editor saved it, made into what an ImageNet model expects."""

import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 2**28  # a phone's largest have 200 million
MAX_DECODED = 2**26  # a JPEG with more pixels is decoded at a smaller size, to save memory
MAX_ASPECT = 10  # what is further out would be cropped anyway


def read_photo(path: Path) -> Image.Image:
    """In RGB and the right way up, with white behind whatever is transparent."""
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow warns above this, and refuses twice as many
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
            if stored.width * stored.height > MAX_DECODED:
                stored.draft(None, (1024, 1024))
            photo = ImageOps.exif_transpose(stored)
    except UnidentifiedImageError:
        with path.open("rb") as file:
            is_heic = file.read(12)[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1")
        what = "a HEIC photo, which cannot be read here" if is_heic else "not a picture"
        raise ValueError(f"{path} is {what}") from None
    except Image.DecompressionBombError:
        raise ValueError(f"{path} is over the limit of {MAX_PIXELS:,} pixels") from None
    except (OSError, SyntaxError) as error:  # Pillow raises the second for some damaged files
        raise ValueError(
            f"{path} cannot be read: {getattr(error, 'strerror', '') or error}"
        ) from None
    if photo.mode[0] in "IF":  # greys of more than 8 bits, which converting would only clip
        white = 1 if photo.mode == "F" else 2**16 - 1
        photo = Image.fromarray((np.asarray(photo) / white * 255).round().clip(0, 255).astype("u1"))
    if photo.mode.endswith("A") or "transparency" in photo.info:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo if photo.mode == "RGB" else photo.convert("RGB")


def _middle(photo: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((photo.width - width) / 2), round((photo.height - height) / 2)
    return photo.crop((left, top, left + width, top + height))


def central_square(photo: Image.Image, size: int, fraction: float) -> NDArray[np.uint8]:
    """(size, size, 3): a square from the middle, whose side is this fraction of the shorter one."""
    shorter, scaled = min(photo.size), int(size / fraction)
    if max(photo.size) > MAX_ASPECT * shorter:
        photo = _middle(photo, *(min(side, MAX_ASPECT * shorter) for side in photo.size))
    width, height = (scaled * side // shorter for side in photo.size)
    return np.asarray(_middle(photo.resize((width, height), Image.Resampling.BICUBIC), size, size))
