import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.checks import expect, expect_close
from tinytorch.models.transformer import GPT
from tinytorch.optimization import acceleration as lesson
from tinytorch.profiling.profiler import OpMetrics


@pytest.mark.exercise("Accelerator")
def test_other_hooks_see_which_form_ran():
    x = torch.tensor([-1.0, 2.0])
    with OpMetrics() as metrics, lesson.accelerate():
        results = x.relu(), x.double().relu(), nn.functional.leaky_relu(x, 0.5), x.sin()
    expect(sorted(metrics.ops), ["cast", "leaky_relu [fast]", "relu", "relu [fast]", "sin"])
    expect_close(np.stack(results), [[0, 2], [0, 2], [-0.5, 2], np.sin([-1, 2])])


def test_a_gpt_learns_as_it_does_on_numpy():
    def losses():
        torch.manual_seed(0)
        model, tokens = GPT(11, 16, 1, 2), torch.randint(11, (3, 10))
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
        for _ in range(5):
            optimizer.zero_grad()
            logits = model(tokens[:, :-1]).flatten(0, 1)
            loss = nn.functional.cross_entropy(logits, tokens[:, 1:].flatten())
            loss.backward()
            optimizer.step()
            yield loss.item()

    expected = list(losses())
    with lesson.accelerate():
        expect_close(list(losses()), expected, hint="These are the losses at each step.")
