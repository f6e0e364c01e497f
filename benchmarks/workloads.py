"""Training workloads. Each is one program for either library, on the same weights and data."""

from collections.abc import Callable
from importlib import import_module
from itertools import cycle
from typing import Any

import numpy as np
from harness import Work


def training_step(torch: Any, model: Any, inputs: np.ndarray, labels: np.ndarray) -> Work:
    """Forward, backward and Adam's update, on the next of the batches. It returns the loss."""
    rng = np.random.default_rng(0)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if "norm" not in name:
                parameter.copy_(torch.from_numpy(rng.uniform(-0.04, 0.04, tuple(parameter.shape))))
    optimizer, loss_fn = torch.optim.Adam(model.parameters()), torch.nn.CrossEntropyLoss()
    batches = cycle(list(zip(torch.from_numpy(inputs), torch.from_numpy(labels))))

    def step() -> float:
        x, targets = next(batches)
        optimizer.zero_grad()
        loss = loss_fn(model(x), targets)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def _examples(batches: int, *shape: int) -> tuple[np.ndarray, np.ndarray]:
    """Enough batches that the model is still learning when the timing ends."""
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((batches, *shape), dtype=np.float32)
    return inputs, rng.integers(10, size=(batches, shape[0]))


def mlp_step(library: str, batch: int = 128, inputs: int = 784, hidden: int = 256) -> Work:
    torch = import_module(library)
    nn = torch.nn
    model = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, 10))
    return training_step(torch, model, *_examples(256, batch, inputs))


def cnn_step(
    library: str, batch: int = 64, side: int = 28, channels: tuple[int, int, int] = (1, 32, 64)
) -> Work:
    torch = import_module(library)
    nn, layers = torch.nn, []
    for before, after in zip(channels, channels[1:]):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels[2] * (side // 4) ** 2, 10))
    return training_step(torch, model, *_examples(32, batch, channels[0], side, side))


def gpt_step(
    library: str,
    batch: int = 12,
    length: int = 64,
    width: int = 128,
    heads: int = 4,
    layers: int = 4,
    vocabulary: int = 65,
) -> Work:
    torch = import_module(library)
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

    ids = np.random.default_rng(0).integers(vocabulary, size=(256, batch, length + 1))
    return training_step(torch, GPT(), ids[..., :-1].copy(), ids[..., 1:].reshape(256, -1))
