"""The milestone `resnet` gives PyTorch's logits with its published weights, a download."""

import json

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file

import tinytorch
from tests.parity import make_resnet_references as references

resnet = references.milestone()


def test_a_photo_gets_pytorchs_logits_and_a_sensible_name(capsys):
    file = hf_hub_download(resnet.NAME, "config.json", revision=resnet.REVISION)
    with open(file, "rb") as config:
        card = json.load(config)["pretrained_cfg"]
    wanted = [card[key] for key in ("input_size", "crop_pct", "interpolation", "mean", "std")]
    assert wanted == [[3, resnet.SIZE, 224], resnet.CROP, "bicubic", [*resnet.MEAN], [*resnet.STD]]
    # 512 × 600 pixels, scaled until the shorter side is 224 / 0.95, and then cropped
    by_hand = Image.open(resnet.PORTRAIT).resize((235, 275), Image.BICUBIC).crop((6, 26, 230, 250))
    expected = references.logits(load_file(references.published_file()), np.array(by_hand))

    pixels = resnet.central_square(resnet.read_photo(resnet.PORTRAIT), resnet.SIZE, resnet.CROP)
    model, checksum = resnet.load(None)
    with tinytorch.no_grad():
        np.testing.assert_allclose(model(resnet.as_input(pixels))[0], expected, rtol=0, atol=1e-3)
    assert resnet.run(model, checksum, pixels)[0]
    shown = capsys.readouterr().out
    assert "military uniform" in shown and "tiny" not in shown


def test_the_records_are_pytorchs():
    stored = json.loads((resnet.HELPERS / "resnet_expected.json").read_bytes())
    for name, record in references.records().items():
        np.testing.assert_allclose(stored[name]["logits"], record["logits"], rtol=0, atol=1e-4)
