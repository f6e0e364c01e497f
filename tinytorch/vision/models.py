"""torchvision's ResNets. Any other model can be imported, and raises when it is used."""

from collections.abc import Sequence
from enum import Enum
from typing import Any, NoReturn

from tinytorch import hub, nn
from tinytorch._support.nn.module import Module

WEIGHTS_URL = "https://download.pytorch.org/models/"


class _Weights(Enum):
    """Each is a published file, and the size to which its images are scaled before cropping."""

    def transforms(self) -> Any:
        """What makes a photo into the input that these weights expect."""
        from tinytorch.vision import transforms as T

        def as_floats(image: Any) -> Any:
            if not hasattr(image, "is_floating_point"):
                return T.ToTensor()(image)
            return image if image.is_floating_point() else image / 255

        normalize = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        return T.Compose([T.Resize(self.value[1]), T.CenterCrop(224), as_floats, normalize])


class ResNet18_Weights(_Weights):
    """The published weights of `resnet18`."""

    IMAGENET1K_V1 = DEFAULT = "resnet18-f37072fd.pth", 256


class ResNet34_Weights(_Weights):
    """The published weights of `resnet34`."""

    IMAGENET1K_V1 = DEFAULT = "resnet34-b627a593.pth", 256


class ResNet50_Weights(_Weights):
    """The published weights of `resnet50`."""

    IMAGENET1K_V1 = "resnet50-0676ba61.pth", 256
    IMAGENET1K_V2 = DEFAULT = "resnet50-11ad3fa6.pth", 232


def _convolution(before: int, after: int, size: int, stride: int) -> Module:
    layer = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


class _Block(Module):
    """Convolutions, as (channels, size, stride), whose result is added to their input."""

    def __init__(self, before: int, layers: Sequence[tuple[int, int, int]]) -> None:
        self.depth, channels = len(layers), before
        for number, (after, size, stride) in enumerate(layers, 1):
            self.add_module(f"conv{number}", _convolution(channels, after, size, stride))
            self.add_module(f"bn{number}", nn.BatchNorm2d(after))
            channels = after
        self.downsample = None
        if channels != before:
            shortcut = _convolution(before, channels, 1, max(stride for *_, stride in layers))
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(channels))

    def forward(self, x: Any) -> Any:
        change = x
        for n in range(1, self.depth + 1):
            change = getattr(self, f"conv{n}")(change if n == 1 else change.relu())
            change = getattr(self, f"bn{n}")(change)
        return (change + (x if self.downsample is None else self.downsample(x))).relu()


class _ResNet(Module):
    def __init__(self, depths: Sequence[int], has_bottlenecks: bool, num_classes: int) -> None:
        self.conv1, self.bn1, self.relu = _convolution(3, 64, 7, 2), nn.BatchNorm2d(64), nn.ReLU()
        self.maxpool, channels = nn.MaxPool2d(3, 2, 1), 64
        for stage, depth in enumerate(depths):
            width, blocks = 64 * 2**stage, []
            for stride in [2 if stage else 1] + [1] * (depth - 1):
                plain = (width, 3, stride), (width, 3, 1)
                bottleneck = (width, 1, 1), (width, 3, stride), (4 * width, 1, 1)
                blocks.append(_Block(channels, bottleneck if has_bottlenecks else plain))
                channels = 4 * width if has_bottlenecks else width
            self.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d(1), nn.Linear(channels, num_classes)

    def forward(self, x: Any) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        for stage in range(1, 5):
            x = getattr(self, f"layer{stage}")(x)
        return self.fc(self.avgpool(x).flatten(1))


def _resnet(
    depths: Sequence[int],
    published: Any,
    weights: Any = None,
    *,
    pretrained: bool = False,
    progress: bool = True,
    num_classes: int = 1000,
) -> Module:
    weights = "IMAGENET1K_V1" if pretrained or weights is True else weights or None
    if weights and getattr(weights, "name", weights) not in published.__members__:
        raise ValueError(
            f"weights is None or one of {list(published.__members__)}, not {weights!r}"
        )
    model = _ResNet(depths, published is ResNet50_Weights, num_classes)
    if weights:
        file, _ = published[getattr(weights, "name", weights)].value
        model.load_state_dict(hub.load_state_dict_from_url(WEIGHTS_URL + file, check_hash=True))
    return model


def resnet18(weights: Any = None, **options: Any) -> Module:
    """Images (N, 3, H, W) -> logits (N, `num_classes`). `weights="DEFAULT"` is a download."""
    return _resnet((2, 2, 2, 2), ResNet18_Weights, weights, **options)


def resnet34(weights: Any = None, **options: Any) -> Module:
    """As `resnet18`, with twice as many blocks."""
    return _resnet((3, 4, 6, 3), ResNet34_Weights, weights, **options)


def resnet50(weights: Any = None, **options: Any) -> Module:
    """As `resnet34`, with blocks that narrow their input and then widen it again."""
    return _resnet((3, 4, 6, 3), ResNet50_Weights, weights, **options)


class _Absent:
    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"tinytorch has resnet18, resnet34 and resnet50, but not models.{self._name}. "
            "Write the model with nn's layers, and load its weights with load_state_dict"
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Absent(f"{self._name}.{name}")


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return _Absent(name)
