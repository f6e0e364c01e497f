"""Writes what the milestone `resnet` compares with: PyTorch's logits, and the classes' names.

python -m tests.parity.make_resnet_references
"""

import json
import sys
from importlib import import_module
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional as F

from tinytorch._support.pretrained.hub import sha256_of

MILESTONES = Path(__file__).parents[2] / "milestones"
NAMES_FROM = "microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19"


def milestone():
    sys.path.insert(0, str(MILESTONES))
    try:
        return import_module("resnet")
    finally:
        sys.path.remove(str(MILESTONES))


def published_file():
    resnet = milestone()
    return Path(hf_hub_download(resnet.NAME, "model.safetensors", revision=resnet.REVISION))


def logits(weights, pixels):
    """ResNet-18 in PyTorch, straight from its state dict, for one picture's bytes (H, W, 3)."""

    def convolved(x, conv, norm, stride=1):
        weight = weights[f"{conv}.weight"]
        x = F.conv2d(x, weight, None, stride, weight.shape[-1] // 2)
        parts = "running_mean", "running_var", "weight", "bias"
        return F.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    x = ((torch.tensor(pixels) / 255 - mean) / std).permute(2, 0, 1)[None]
    x = F.max_pool2d(convolved(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = convolved(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
        y = convolved(y, f"{block}.conv2", f"{block}.bn2")
        if stride == 2:
            x = convolved(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])[0].numpy()


def records():
    def record(weights):
        return {"logits": [round(x, 5) for x in logits(weights, resnet.test_card()).tolist()]}

    resnet, file = milestone(), published_file()
    tiny = {name: torch.tensor(x.numpy()) for name, x in resnet.tiny_model().state_dict().items()}
    published = {"weights_sha256": sha256_of(file), **record(load_file(file))}
    return {resnet.NAME: published, "tiny": record(tiny)}


if __name__ == "__main__":
    config = hf_hub_download(NAMES_FROM[0], "config.json", revision=NAMES_FROM[1])
    labels = json.loads(Path(config).read_bytes())["id2label"]
    names = "".join(labels[str(number)].partition(",")[0] + "\n" for number in range(1000))
    (MILESTONES / "helpers/imagenet_classes.txt").write_text(names, encoding="utf-8")
    (MILESTONES / "helpers/resnet_expected.json").write_text(json.dumps(records()) + "\n")
