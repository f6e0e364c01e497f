"""GPT-2's size and perplexity in int8, on the first 4,096 tokens of a text.

python benchmarks/quantized_gpt2.py [FILE]    # by default, Tiny Shakespeare is downloaded
"""

import sys
from pathlib import Path

import numpy as np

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
    print(f"float32: {size / 2**20:.0f} MB, perplexity {before:.2f}")
    for granularity, data in [(64, None), ("channel", None), ("tensor", None), (64, typical)]:
        small = quantize_model(model, data, granularity=granularity)  # type: ignore[arg-type]
        after = perplexity(small, judged)
        print(
            f"granularity={granularity!r}{'' if data is None else ', and calibrated inputs'}: "
            f"{size / model_bytes(small):.2f}x smaller, "
            f"perplexity {after:.2f} ({after / before - 1:+.2%})",
            flush=True,
        )


if __name__ == "__main__":
    main()
