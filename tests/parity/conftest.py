import numpy as np
import pytest
import torch

torch.set_num_threads(1)  # the tensors are tiny, so threads only cost time


@pytest.fixture(autouse=True)
def quiet_numpy():
    """NumPy warns of the infinities and NaNs that PyTorch makes in silence."""
    with np.errstate(all="ignore"):
        yield
