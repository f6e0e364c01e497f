"""GPT-2's size and perplexity in int8, on the first 4,096 tokens of a text.

python benchmarks/quantized_gpt2.py [FILE]    # by default, Tiny Shakespeare is downloaded
"""

import sys
from pathlib import Path

import numpy as np
from results import record

sys.path.append(str(Path(__file__).parents[1] / "milestones"))
from helpers.text_data import read_text

from tinytorch.models.transformer import GPT
from tinytorch.optimization.quantization import perplexity, quantize_model
from tinytorch.profiling.profiler import model_bytes
from tinytorch.text.tokenization import BPETokenizer

MODEL, TOKENS = "openai-community/gpt2", 4096


def main() -> None:
    text = read_text(sys.argv[1] if sys.argv[1:] else "shakespeare")
    ids, model = (
        BPETokenizer.from_pretrained(MODEL).encode(text[:50_000]),
        GPT.from_pretrained(MODEL),
    )
    judged, typical = ids[: TOKENS + 1], np.array([ids[-1024:]])
    size, before = model_bytes(model), perplexity(model, judged)
    record("gpt2_int8", f"float32, {size / 2**20:.0f} MB", {"Perplexity": before}, digits=4)
    for name, granularity, data in [
        ("groups of 64, the default", 64, None),
        ("the same, calibrated on 1,024 other tokens", 64, typical),
        ("a scale for each channel", "channel", None),
        ("a scale for each tensor", "tensor", None),
    ]:
        small = quantize_model(model, data, granularity=granularity)  # type: ignore[arg-type]
        after, smaller = perplexity(small, judged), round(size / model_bytes(small), 2)
        record("gpt2_int8", name, {"Perplexity": after, "Smaller by": smaller}, digits=4)


if __name__ == "__main__":
    main()
