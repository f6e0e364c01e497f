"""The text that a milestone learns from, and the score that counting gets on it."""

import numpy as np

from helpers.downloads import locate
from tinytorch._support.apps.corpus import read_corpus
from tinytorch._support.datasets import load_text
from tinytorch.core.tensor import Array

ADVICE = "Give --data a UTF-8 text file, or `shakespeare` to download Tiny Shakespeare."


def read_text(name_or_path: str | None) -> str:
    return load_text() if name_or_path is None else read_corpus(locate(name_or_path, "shakespeare"))


def pair_counting_loss(training: Array, held_out: Array, vocab_size: int) -> float:
    """The loss of guessing from the one token before, by counting, with no network."""
    seen, wanted = (ids[:-1] * vocab_size + ids[1:] for ids in (np.array(training), held_out))
    seen.sort()
    pairs = np.searchsorted(seen, wanted, "right") - np.searchsorted(seen, wanted, "left")
    firsts = np.bincount(training[:-1], minlength=vocab_size)[held_out[:-1]]
    return float(-np.log((pairs + 0.1) / (firsts + 0.1 * vocab_size)).mean())
