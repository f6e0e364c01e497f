"""The ops that belong to the autograd engine and the compiler themselves."""

import numpy as np

from tinytorch._support.base.op import Op

# Joins several outputs into one root. Its rule hands each output its starting gradient.
START = Op(
    "start",
    lambda *outputs, seeds: np.zeros(()),
    gradient=lambda grad, out, *outputs, seeds: seeds,
)
ACCUMULATE = Op("accumulate", lambda total, more: np.add(total, more, out=total), writes=(0,))
FUSED = Op("fused")  # a group of ops that the compiler runs as one kernel
