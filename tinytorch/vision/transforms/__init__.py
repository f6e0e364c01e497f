"""torchvision's common transforms, for Pillow's images and for tensors (..., C, H, W)."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch.vision.transforms.geometry import InterpolationMode
    from tinytorch.vision.transforms.transforms import (
        CenterCrop, ColorJitter, Compose, ConvertImageDtype, Grayscale, Lambda, Normalize, Pad,
        PILToTensor, RandomAffine, RandomApply, RandomCrop, RandomErasing, RandomGrayscale,
        RandomHorizontalFlip, RandomResizedCrop, RandomRotation, RandomVerticalFlip, Resize,
        ToPILImage, ToTensor,
    )  # fmt: skip
else:
    __getattr__, __dir__ = deferred_names(__name__)
