"""Real data that is small enough to ship.

digits.csv.gz holds the 1,797 images of the test part of "Optical Recognition of Handwritten
Digits", by E. Alpaydin and C. Kaynak (1998), from the UCI Machine Learning Repository, under
CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/). It is the copy that scikit-learn
ships, unchanged: on each row, 64 pixels from 0 to 16 and then the label.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Examples = tuple[NDArray[Any], NDArray[Any]]


def load_digits() -> Examples:
    """Images, (1797, 8, 8) float32 from 0 to 1, and their labels, (1797,) int64."""
    table = np.loadtxt(Path(__file__).with_name("digits.csv.gz"), delimiter=",", dtype=np.int64)
    return table[:, :64].reshape(-1, 8, 8).astype(np.float32) / 16, table[:, 64].copy()


def split_digits() -> tuple[Examples, Examples]:
    """The digits for training, and the fifth that is held out, which is always the same."""
    images, labels = load_digits()
    # NumPy promises that this older generator's numbers will never change.
    held_out = np.random.RandomState(0).permutation(len(labels)) < len(labels) // 5
    return (images[~held_out], labels[~held_out]), (images[held_out], labels[held_out])
