"""Your GPT learns a text one character at a time, and then writes more of it.

By default it reads Python's help pages. The model has 4 blocks, 4 heads and a width of 128.
"""

import hashlib
import math
from collections.abc import Iterator

import numpy as np
from helpers.common import backend, finish, options, positive, printable, refuse
from helpers.downloads import DOWNLOADS
from helpers.text_data import ADVICE, pair_counting_loss, read_text
from helpers.training_loop import draw_losses, train
from matplotlib.figure import Figure

import tinytorch as torch
from tinytorch import Tensor, nn, optim
from tinytorch.core.tensor import Array
from tinytorch.core.training import CosineSchedule
from tinytorch.models.transformer import GPT
from tinytorch.text.tokenization import CharTokenizer

BATCH, CONTEXT = 12, 64
SHAKESPEARE_TARGET = 1.95
SHORTEST = 20 * CONTEXT
MAX_WINDOWS = 2048  # of held-out text. Tiny Shakespeare has 1,742.


def next_token_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def windows(ids: Array, starts: Array) -> tuple[Tensor, Tensor]:
    rows = torch.from_numpy(ids[starts[:, None] + np.arange(CONTEXT + 1)])
    return rows[:, :-1], rows[:, 1:]


def random_batches(ids: Array) -> Iterator[tuple[Tensor, Tensor]]:
    while True:
        yield windows(ids, torch.randint(len(ids) - CONTEXT, (BATCH,)).numpy())


@torch.no_grad()
def held_out_loss(model: GPT, ids: Array, most_windows: int) -> float:
    """Over windows that do not overlap, spread evenly through the text."""
    starts = np.arange(0, len(ids) - CONTEXT, CONTEXT)
    inputs, targets = windows(ids, starts[:: math.ceil(len(starts) / most_windows)])
    parts = zip(inputs.split(BATCH), targets.split(BATCH))
    model.eval()
    return sum(next_token_loss(model(x), y).item() * len(x) for x, y in parts) / len(inputs)


def is_shakespeare(text: str) -> bool:
    checksum = f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
    return checksum in DOWNLOADS["shakespeare"].checksums.values()


def run(seed: int, text: str, steps: int) -> tuple[bool, Figure, str]:
    tokenizer = CharTokenizer().build_vocab(text)
    training, held_out = np.split(np.array(tokenizer.encode(text)), [len(text) * 9 // 10])
    torch.manual_seed(seed)
    model = GPT(tokenizer.vocab_size, 128, 4, 4, CONTEXT, bias=False)
    matrices, gains = ([p for p in model.parameters() if p.ndim == ndim] for ndim in (2, 1))
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": gains, "weight_decay": 0}]
    print(f"Training on {len(training):,} characters for {steps:,} steps")
    checks: dict[int, float] = {}

    def check(done: int) -> None:
        if done % math.ceil(steps / 8) == 0:
            checks[done] = held_out_loss(model, held_out, 96)

    schedule = CosineSchedule(1e-3, 1e-4, steps, warmup=min(100, steps // 5))
    optimizer = optim.AdamW(groups, betas=(0.9, 0.99))
    losses = train(model, optimizer, next_token_loss, random_batches(training), schedule, 1, check)
    loss = checks[len(losses)] = held_out_loss(model, held_out, MAX_WINDOWS)
    counting = pair_counting_loss(training, held_out, tokenizer.vocab_size)
    print(f"Loss on the last tenth, held out: {loss:.3f}. Counting pairs gives {counting:.3f}.")
    if math.isfinite(loss):
        written = model.generate([training[:20].tolist()], 400, temperature=0.8)
        print(f"\n{printable(tokenizer.decode(written[0]))}\n")

    target = SHAKESPEARE_TARGET if is_shakespeare(text) else counting
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    draw_losses(axes, losses)
    axes.plot(list(checks), list(checks.values()), "o-", color="C1", label="held out")
    axes.axhline(counting, color="gray", linestyle="--", label="counting pairs")
    if target != counting:
        axes.axhline(target, color="gray", linestyle=":", label="target")
    axes.legend()
    return loss <= target, figure, f"a held-out loss of at most {target:.2f}"


if __name__ == "__main__":
    parser = options("transformer", __doc__)
    parser.add_argument("--data", metavar="NAME_OR_PATH", help=ADVICE)
    parser.add_argument("--steps", type=positive, help="by default 500, or 2,000 with --data")
    chosen = parser.parse_args()
    try:
        text = read_text(chosen.data)
        if len(text) < SHORTEST:
            raise ValueError(f"{chosen.data} has {len(text):,} characters, and needs {SHORTEST:,}")
    except (OSError, ValueError) as error:
        refuse(str(error), ADVICE)
    with backend(chosen):
        met, figure, target = run(chosen.seed, text, chosen.steps or (2000 if chosen.data else 500))
    caveat = "too few steps, or too many for a short text, will miss it. Otherwise, "
    finish(figure, chosen.plot, met, target, caveat if chosen.data or chosen.steps else "")
