"""Changes to an image's values."""

from typing import Any

import numpy as np
from PIL import Image, ImageEnhance

import tinytorch as torch
from tinytorch.core.tensor import Tensor
from tinytorch.vision.transforms.conversion import convert_image_dtype, get_dimensions, is_pillow


def normalize(tensor: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    """`(tensor - mean) / std`, with one mean and one deviation, or one for each channel."""
    if is_pillow(tensor) or not tensor.is_floating_point():
        kind = getattr(tensor, "dtype", "a Pillow image")
        raise TypeError(f"Normalize takes a tensor of floats, not {kind}: put ToTensor() first")
    mean, std = (np.asarray(x, tensor.dtype).reshape(-1, 1, 1) for x in (mean, std))
    if tensor.ndim < 3 or not {len(mean), len(std)} <= {1, tensor.shape[-3]} or not std.all():
        raise ValueError(
            f"an image of shape {tensor.shape} needs a mean, and a std that is not 0, for each "
            f"channel, but they are {mean.ravel()} and {std.ravel()}"
        )
    result = (tensor - Tensor.wrap(mean)) / Tensor.wrap(std)
    return tensor.copy_(result) if inplace else result


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """The brightness that the eye sees, in one channel or repeated in three."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels is 1 or 3, not {num_output_channels}")
    if is_pillow(img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    if img.ndim < 3 or img.shape[-3] not in (1, 3):
        raise ValueError(f"need 1 or 3 channels, in (..., C, H, W), not shape {img.shape}")
    if img.shape[-3] == 3:
        red, green, blue = img.split(1, -3)
        img = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return torch.cat([img] * num_output_channels, -3)


def _away_from(neutral: Any, img: Tensor, factor: float) -> Tensor:
    if factor < 0:
        raise ValueError(f"the factor must not be negative, but it is {factor}")
    brightest = 1 if img.is_floating_point() else 255
    return (factor * img + (1.0 - factor) * neutral).clamp(0, brightest).to(img.dtype)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """A factor of 0 gives black, and 1 changes nothing."""
    if is_pillow(img):
        return ImageEnhance.Brightness(img).enhance(brightness_factor)
    return _away_from(0, img, float(brightness_factor))


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """A factor of 0 gives one shade of grey, and 1 changes nothing."""
    if is_pillow(img):
        return ImageEnhance.Contrast(img).enhance(contrast_factor)
    mean = (rgb_to_grayscale(img) * 1.0).mean((-3, -2, -1), keepdim=True)
    return _away_from(mean, img, float(contrast_factor))


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """A factor of 0 gives shades of grey, and 1 changes nothing."""
    if is_pillow(img):
        return ImageEnhance.Color(img).enhance(saturation_factor)
    return _away_from(rgb_to_grayscale(img), img, float(saturation_factor))


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Turn the colours by this fraction of the colour wheel, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"hue_factor is from -0.5 to 0.5, not {hue_factor}")
    if get_dimensions(img)[0] == 1:
        return img
    if is_pillow(img):
        hue, *others = img.convert("HSV").split()
        turned = hue.point([(value + int(hue_factor * 255)) % 256 for value in range(256)])
        return Image.merge("HSV", [turned, *others]).convert(img.mode)
    if img.requires_grad:
        raise NotImplementedError("adjust_hue has no gradient: detach() the image")
    from matplotlib.colors import hsv_to_rgb, rgb_to_hsv

    hsv = rgb_to_hsv(np.moveaxis(convert_image_dtype(img).numpy(), -3, -1))
    hsv[..., 0] = (hsv[..., 0] + hue_factor) % 1
    return convert_image_dtype(Tensor(np.moveaxis(hsv_to_rgb(hsv), -1, -3)), img.dtype)
