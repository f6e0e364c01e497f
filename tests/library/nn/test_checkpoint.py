"""A checkpoint gives the same gradients from less memory."""

import tracemalloc

import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.checks import expect_close
from tinytorch.utils.checkpoint import checkpoint, checkpoint_sequential


def test_dropout_is_replayed_and_later_draws_are_as_without_it():
    def step(run):
        torch.manual_seed(0)
        model = nn.Sequential(*(x for _ in range(3) for x in (nn.Linear(8, 8), nn.Dropout())))
        model[0].weight.register_hook(lambda gradient: gradient * 2)
        run(model, torch.ones(4, 8)).square().sum().backward()
        return [each.grad for each in model.parameters()] + [torch.rand(3)]

    wanted = step(lambda model, x: model(x))
    for found, each in zip(step(lambda model, x: checkpoint_sequential(model, 3, x)), wanted):
        expect_close(found, each)


def test_the_peak_of_memory_falls():
    model, x = nn.Sequential(*(nn.Tanh() for _ in range(64))), torch.ones(25_000).requires_grad_()

    def peak(segments):
        tracemalloc.start()
        try:
            checkpoint_sequential(model, segments, x).sum().backward()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(8)  # which imports what is needed
    assert peak(8) < peak(1) / 2.5


def test_an_input_that_has_changed_is_refused():
    layer, x = nn.Linear(2, 2), torch.ones(2)
    loss = checkpoint(layer, x).sum()
    x.zero_()
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_draws_from_another_generator_are_replayed_too():
    x, generator = torch.ones(3, requires_grad=True), torch.Generator()
    noisy = checkpoint(lambda x: x * torch.randn(3, generator=generator), x)
    after = generator.get_state()
    noisy.sum().backward()
    assert x.grad.tolist() == noisy.tolist() and generator.get_state() == after
