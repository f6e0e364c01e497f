"""Changes to one Pillow image, or to tensors (..., C, H, W). Each gives back what it was given."""

from tinytorch.vision.transforms.colour import (
    adjust_brightness, adjust_contrast, adjust_hue, adjust_saturation, normalize, rgb_to_grayscale,
)  # fmt: skip
from tinytorch.vision.transforms.conversion import (
    convert_image_dtype, get_dimensions, get_image_size, pil_to_tensor, to_pil_image, to_tensor,
)  # fmt: skip
from tinytorch.vision.transforms.geometry import (
    InterpolationMode, affine, center_crop, crop, hflip, pad, resize, resized_crop, rotate, vflip,
)  # fmt: skip
