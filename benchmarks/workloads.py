"""Workloads. Each is one program for either library, on the same weights and data.

`library` is "tinytorch" or "torch", or either with what speeds it up: "tinytorch.capture" or
"torch.compile".
"""

from collections.abc import Callable
from importlib import import_module
from itertools import cycle
from typing import Any

import numpy as np
from harness import Work

# At Adam's usual rate, deep networks amplify rounding until the two libraries' losses part.
DEEP_RATE = 1e-4


def _imported(library: str) -> Any:
    return import_module(library.partition(".")[0])


def _share_weights(torch: Any, model: Any, limit: float = 0.04) -> None:
    rng = np.random.default_rng(0)
    with torch.no_grad():
        for module in model.modules():
            ranges = [(x, -limit, limit) for x in module.parameters(recurse=False)]
            if isinstance(module, torch.nn.LayerNorm):
                continue
            if isinstance(module, torch.nn.BatchNorm2d):
                ranges = [(x, 0.5, 1.5) for x in (module.weight, module.running_var)]
                ranges += [(x, -0.1, 0.1) for x in (module.bias, module.running_mean)]
            for x, low, high in ranges:
                x.copy_(torch.from_numpy(rng.uniform(low, high, tuple(x.shape))))


def training_step(
    library: str,
    model: Any,
    inputs: np.ndarray,
    labels: np.ndarray,
    limit: float = 0.04,
    lr: float = 1e-3,
) -> Work:
    """Forward, backward and Adam's update, on the next of the batches. It returns the loss."""
    torch = _imported(library)
    _share_weights(torch, model, limit)
    optimizer, loss_fn = torch.optim.Adam(model.parameters(), lr), torch.nn.CrossEntropyLoss()
    batches = cycle(list(zip(torch.from_numpy(inputs), torch.from_numpy(labels))))
    forward = torch.compile(model) if library.endswith(".compile") else model

    def step(x: Any, targets: Any) -> Any:
        optimizer.zero_grad()
        loss = loss_fn(forward(x), targets)
        loss.backward()
        optimizer.step()
        return loss

    run = torch.capture(step) if library.endswith(".capture") else step
    return lambda: float(run(*next(batches)).item())


def _examples(batches: int, *shape: int) -> tuple[np.ndarray, np.ndarray]:
    """Enough batches that the model is still learning when the timing ends."""
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((batches, *shape), dtype=np.float32)
    return inputs, rng.integers(10, size=(batches, shape[0]))


def _tokens(batch: int, length: int, vocabulary: int) -> tuple[np.ndarray, np.ndarray]:
    ids = np.random.default_rng(0).integers(vocabulary, size=(256, batch, length + 1))
    return ids[..., :-1].copy(), ids[..., 1:].reshape(256, -1)


def mlp_step(library: str, batch: int = 128, inputs: int = 784, hidden: int = 256) -> Work:
    torch = _imported(library)
    nn = torch.nn
    model = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, 10))
    return training_step(library, model, *_examples(256, batch, inputs))


def cnn_step(
    library: str, batch: int = 64, side: int = 28, channels: tuple[int, int, int] = (1, 32, 64)
) -> Work:
    torch = _imported(library)
    nn, layers = torch.nn, []
    for before, after in zip(channels, channels[1:]):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels[2] * (side // 4) ** 2, 10))
    return training_step(library, model, *_examples(32, batch, channels[0], side, side))


def gpt_step(
    library: str,
    batch: int = 12,
    length: int = 64,
    width: int = 128,
    heads: int = 4,
    layers: int = 4,
    vocabulary: int = 65,
) -> Work:
    torch = _imported(library)
    nn = torch.nn
    Module: Any = nn.Module
    attend: Callable[..., Any] = nn.functional.scaled_dot_product_attention

    class Block(Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
            self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.mlp = nn.Sequential(
                nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
            )

        def forward(self, x: Any) -> Any:
            parts = self.qkv(self.norm1(x)).split(width, dim=2)
            q, k, v = (part.view(batch, length, heads, -1).transpose(1, 2) for part in parts)
            x = x + self.out(attend(q, k, v, is_causal=True).transpose(1, 2).reshape(x.shape))
            return x + self.mlp(self.norm2(x))

    class GPT(Module):
        def __init__(self) -> None:
            super().__init__()
            self.tokens, self.positions = (nn.Embedding(n, width) for n in (vocabulary, length))
            self.blocks = nn.Sequential(*[Block() for _ in range(layers)])
            self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocabulary)

        def forward(self, ids: Any) -> Any:
            x = self.tokens(ids) + self.positions(torch.arange(length))
            return self.head(self.norm(self.blocks(x))).view(-1, vocabulary)

    return training_step(library, GPT(), *_tokens(batch, length, vocabulary))


def lstm_step(
    library: str, batch: int = 32, length: int = 64, width: int = 256, layers: int = 2
) -> Work:
    nn, vocabulary = _imported(library).nn, 65
    Module: Any = nn.Module

    class Writer(Module):
        def __init__(self) -> None:
            super().__init__()
            self.tokens = nn.Embedding(vocabulary, width)
            self.lstm = nn.LSTM(width, width, layers, batch_first=True)
            self.head = nn.Linear(width, vocabulary)

        def forward(self, ids: Any) -> Any:
            return self.head(self.lstm(self.tokens(ids))[0]).reshape(-1, vocabulary)

    # With smaller weights, any LSTM's loss is that of a uniform guess, and the check is blind.
    return training_step(library, Writer(), *_tokens(batch, length, vocabulary), limit=0.3)


def _conv_norm(
    nn: Any, before: int, after: int, size: int, stride: int = 1, groups: int = 1
) -> list[Any]:
    conv = nn.Conv2d(before, after, size, stride, size // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(after)]


def _residual(nn: Any, body: list[Any], shortcut: list[Any]) -> Any:
    Module: Any = nn.Module

    class Residual(Module):
        def __init__(self) -> None:
            super().__init__()
            self.body, self.shortcut = nn.Sequential(*body), nn.Sequential(*shortcut)

        def forward(self, x: Any) -> Any:
            return self.body(x) + self.shortcut(x)

    return Residual()


def _classifier(nn: Any, layers: list[Any], width: int, classes: int) -> Any:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))


def _resnet18(nn: Any, stem: list[Any], width: int, classes: int) -> Any:
    layers, before = list(stem), width
    for after in (width * times for times in (1, 1, 2, 2, 4, 4, 8, 8)):
        stride = after // before
        body = [*_conv_norm(nn, before, after, 3, stride), nn.ReLU()]
        shortcut = _conv_norm(nn, before, after, 1, stride) if stride > 1 else []
        layers += [_residual(nn, body + _conv_norm(nn, after, after, 3), shortcut), nn.ReLU()]
        before = after
    return _classifier(nn, layers, before, classes)


def resnet_step(library: str, batch: int = 32, side: int = 32, width: int = 64) -> Work:
    """ResNet-18 for small images: its stem is 3 x 3, and does not pool."""
    nn = _imported(library).nn
    model = _resnet18(nn, [*_conv_norm(nn, 3, width, 3), nn.ReLU()], width, 10)
    return training_step(library, model, *_examples(32, batch, 3, side, side), lr=DEEP_RATE)


def resnet_eval(library: str, batch: int = 1, side: int = 224) -> Work:
    """The usual ResNet-18, in eval mode. It returns the logits."""
    torch = _imported(library)
    nn = torch.nn
    stem = [*_conv_norm(nn, 3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    model = _resnet18(nn, stem, 64, 1000).eval()
    _share_weights(torch, model)
    images = cycle(list(torch.from_numpy(_examples(4, batch, 3, side, side)[0])))
    forward = getattr(torch, library.partition(".")[2])(model) if "." in library else model

    def predict() -> Any:
        with torch.no_grad():
            return forward(next(images)).numpy()

    return predict


def mobile_step(library: str, batch: int = 32, side: int = 32, width: int = 8) -> Work:
    """The first stages of MobileNetV2: seven inverted residual blocks."""
    nn, before = _imported(library).nn, 4 * width
    layers = [*_conv_norm(nn, 3, before, 3), nn.ReLU6()]
    for index, after in enumerate(width * times for times in (2, 3, 3, 4, 4, 8, 8)):
        wide, stride = 6 * before if index else before, 2 if after > before else 1
        body = [*_conv_norm(nn, before, wide, 1), nn.ReLU6()] if index else []
        body += [*_conv_norm(nn, wide, wide, 3, stride, groups=wide), nn.ReLU6()]
        body += _conv_norm(nn, wide, after, 1)
        layers += [_residual(nn, body, [])] if after == before else body
        before = after
    layers += [*_conv_norm(nn, before, 4 * before, 1), nn.ReLU6()]
    model = _classifier(nn, layers, 4 * before, 10)
    return training_step(library, model, *_examples(32, batch, 3, side, side), lr=DEEP_RATE)
