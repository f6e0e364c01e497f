"""Each op's row, with its gradients, recorded on some values and replayed on others."""

import numpy as np
import pytest

import tinytorch as torch
from tests.library.ops.samples import SAMPLES, inputs
from tests.library.ops.test_every_op import require_close, with_gradients
from tinytorch.optimization.capture import CaptureError

REFUSED = {"nonzero"}  # whose shape depends on values


@pytest.mark.parametrize("name", SAMPLES)
def test_a_replay_gives_eager_results_on_new_values(name):
    def step(*tensors):
        leaves = [x.detach().requires_grad_() for x in tensors]
        results = with_gradients(lambda x, w: SAMPLES[name](torch, x, w), leaves)
        return [x.detach() for x in results]

    rng, captured = np.random.default_rng(1), torch.capture(step)

    def compare():
        for seed in range(5):
            shapes = [x.shape for x in inputs()]
            values = [rng.uniform(0.1, 0.9, shape).astype(np.float32) for shape in shapes]
            torch.manual_seed(seed)
            found = captured(*map(torch.tensor, values))
            torch.manual_seed(seed)
            require_close(found, step(*map(torch.tensor, values)), 1e-4)

    if name in REFUSED:
        pytest.raises(CaptureError, compare)
    else:
        compare()
        assert captured.replays == 2, captured.why_python
