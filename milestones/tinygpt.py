"""Your whole library turns a text into a small model that writes more of it.

It trains a tokenizer and a GPT, prunes and quantizes the model, and measures what that did. By
default it reads Python's help pages.
"""

from pathlib import Path

import numpy as np
from helpers.common import OR_YOUR_CODE, backend, finish, options, positive, printable, refuse
from helpers.text_data import ADVICE, pair_counting_loss, read_text
from matplotlib.figure import Figure

import tinytorch as torch
from tinytorch.applications.tinygpt import CompleteTinyGPTPipeline

SPARSITY, MAX_STEPS, MAX_EPOCHS = 0.3, 1200, 8
TARGET = "a held-out perplexity below that of counting pairs, and at most 10% more once shrunk"
ROWS = {
    "perplexity": "perplexity",
    "bits_per_character": "bits a character",
    "size_mb": "size, MB",
    "sparsity": "sparsity",
    "tokens_per_second": "tokens a second",
}


def run(
    pipeline: CompleteTinyGPTPipeline,
    text: str,
    epochs: int | None = None,
    checkpoint: Path | None = None,
) -> tuple[bool, Figure]:
    loader = pipeline.prepare_training_data(text)
    ids, epochs = loader.dataset.ids, epochs or min(max(MAX_STEPS // len(loader), 1), MAX_EPOCHS)
    count = sum(parameter.numel() for parameter in pipeline.model.parameters())
    print(
        f"Training {count:,} parameters on {len(ids):,} tokens, for {epochs * len(loader):,} steps"
    )
    losses = pipeline.train(loader, epochs, checkpoint=checkpoint)
    counting = np.exp(pair_counting_loss(ids, pipeline.held_out, pipeline.tokenizer.vocab_size))
    print(f"Pruning {SPARSITY:.0%} of the weights, recovering, and quantizing")
    report = pipeline.optimize_model(True, SPARSITY, min(len(loader), 100))
    before, after = report["before"], report["after"]
    print(f"\n{'':18} {'before':>9} {'after':>9}")
    for key, label in ROWS.items():
        print(f"{label:18} {dict(before)[key]:9.2f} {dict(after)[key]:9.2f}")
    print(f"Counting pairs of tokens has a perplexity of {counting:.2f}.")

    figure = Figure(figsize=(10, 2.9), layout="constrained")
    curve, *panels = figure.subplots(1, 4, width_ratios=[2, 1, 1, 1])
    curve.plot(range(1, len(losses) + 1), np.exp(losses), "o-", label="training")
    curve.plot(len(losses), before["perplexity"], "s", label="held out")
    curve.axhline(counting, color="gray", linestyle="--", label="counting pairs")
    curve.set(xlabel="epoch", ylabel="perplexity", ylim=0)
    curve.legend()
    for axes, key in zip(panels, ("perplexity", "size_mb", "tokens_per_second")):
        axes.bar_label(
            axes.bar(list(report), [dict(card)[key] for card in (before, after)]), fmt="%.3g"
        )
        axes.set_title(ROWS[key], fontsize=10)
        axes.margins(y=0.15)
    return before["perplexity"] < counting and after["perplexity"] <= 1.1 * before[
        "perplexity"
    ], figure


if __name__ == "__main__":
    parser = options("tinygpt", __doc__)
    parser.add_argument("--data", metavar="NAME_OR_PATH", help=ADVICE)
    parser.add_argument("--epochs", type=positive, help="by default 8, or fewer for a long text")
    parser.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="save here, and resume from it"
    )
    parser.add_argument("--save", type=Path, metavar="FILE", help="for the finished model")
    parser.add_argument("--prompt", help="the text to complete")
    chosen = parser.parse_args()
    pipeline = CompleteTinyGPTPipeline(seed=chosen.seed)
    torch.manual_seed(chosen.seed)
    with backend(chosen):
        try:
            text = read_text(chosen.data)
            met, figure = run(pipeline, text, chosen.epochs, chosen.checkpoint)
            if chosen.save:
                pipeline.save(chosen.save)
        except (OSError, ValueError) as error:
            resuming = "A --checkpoint resumes only the run that wrote it."
            refuse(str(error), f"{ADVICE} {resuming} {OR_YOUR_CODE}")
        except FloatingPointError as error:
            refuse(str(error), OR_YOUR_CODE)
        prompt = text.lstrip()[:20] if chosen.prompt is None else chosen.prompt
        print(f"\n{printable(pipeline.generate_text(prompt, 150))}\n")
    caveat = "a short text, or too few epochs, will miss it. Otherwise, "
    finish(figure, chosen.plot, met, TARGET, caveat if chosen.data or chosen.epochs else "")
