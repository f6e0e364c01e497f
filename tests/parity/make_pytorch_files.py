"""Write tests/samples/pytorch/ with PyTorch itself: `python -m tests.parity.make_pytorch_files`."""

from collections import Counter
from pathlib import Path

import numpy as np
import torch

FOLDER = Path(__file__).parents[1] / "samples" / "pytorch"
DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905


def contents():
    grid, layer = torch.arange(12.0).reshape(3, 4), torch.nn.Linear(2, 1)
    layer.load_state_dict({"weight": torch.tensor([[1.0, -2.0]]), "bias": torch.tensor([0.5])})
    return {
        "model": layer.state_dict(),
        "parameter": layer.weight,
        "views": (grid, grid.T, grid[1:, ::2], grid[0].expand(2, 4), grid[2, 3], grid[:0]),
        "dtypes": {name: torch.tensor([0, 1, 100]).to(getattr(torch, name)) for name in DTYPES},
        "plain": [None, True, -3, 2**70, 0.25, "é", b"\xff", {1, 2}, {(0, 1): Counter([5])}],
        "torch": [grid.shape, torch.device("cpu"), torch.int64],
        "numpy": [np.float64(0.75), np.arange(6, dtype=">i2").reshape(2, 3).T],
    }


if __name__ == "__main__":
    torch.save(contents(), FOLDER / "zip.pt")
    torch.save(contents(), FOLDER / "old.pt", _use_new_zipfile_serialization=False)
    torch.save(torch.nn.ReLU(), FOLDER / "model.pt")
