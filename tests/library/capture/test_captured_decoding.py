"""Decoding is captured by itself, and nothing can make it stale."""

import gc
import weakref

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.base import hooks, replays
from tinytorch._support.capture.generating import decoding_step
from tinytorch._support.lessons import LessonNotBuilt
from tinytorch.generation.kv_cache import CachedDecoder, enable_kv_cache, new_cache
from tinytorch.models import llama
from tinytorch.models.llama import Llama, SwiGLU, to_int8
from tinytorch.models.transformer import GPT
from tinytorch.optimization import capture as lesson


def lively(model):
    for parameter in model.parameters():
        parameter.detach().add_(0.2 * torch.randn(parameter.shape))
    return model.eval()


def small_llama(kind=Llama, length=24):
    torch.manual_seed(0)
    return lively(kind(40, 32, 2, 4, length, num_kv_heads=2))


def small_gpt():
    torch.manual_seed(0)
    return enable_kv_cache(lively(GPT(40, 16, 2, 2, 24)))


def require_eager_logits(model, batch=1, between=lambda n: None, length=12):
    tokens, decoder = torch.randint(40, (batch, length)), CachedDecoder(model, batch, length)
    for n in range(2, length):
        between(n)
        with torch.no_grad():
            logits = decoder(tokens[:, :n])
            with hooks.suspended():
                expected = model(tokens[:, :n][:, -model.max_seq_len :])[:, -1]
        np.testing.assert_allclose(logits, expected, atol=2e-4)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("make", [small_llama, small_gpt])
def test_replayed_logits_are_eager_ones_up_to_the_context_length_and_past_it(make, batch):
    model = make()
    require_eager_logits(model, batch, length=28)
    assert decoding_step(model).replays == 24 - 2 - 3


def test_a_later_text_needs_no_recording_and_the_model_is_not_kept():
    model = to_int8(small_llama(length=300), 32)
    texts = [model.generate([[1, 2]], count, temperature=0) for count in (8, 12)]
    assert decoding_step(model).replays == 7 - 3 + 11
    with hooks.suspended():
        assert texts[1].tolist() == model.generate([[1, 2]], 12, temperature=0).tolist()
    link = weakref.ref(model)
    del model
    gc.collect()
    assert link() is None


class Doubled(SwiGLU):
    gain = 2

    def forward(self, x):
        return super().forward(x) * self.gain * torch.tensor(x.numpy()).cos()


CHANGES = {
    "a weight": lambda model, patch: model.blocks[0].mlp.up.weight.detach().mul_(2),
    "a write by NumPy": lambda model, patch: model.norm.weight.detach().numpy().fill(3),
    "data": lambda model, patch: setattr(model.norm.weight, "data", torch.rand(32)),
    "a layer": lambda model, patch: setattr(model, "head", nn.Linear(32, 40)),
    "a setting": lambda model, patch: setattr(model, "theta", 50.0),
    "a hook": lambda model, patch: model.norm.register_forward_hook(
        lambda layer, args, y: y * torch.tensor(y.numpy())
    ),
    "a subclass": lambda model, patch: setattr(model.blocks[1], "mlp", Doubled(32)),
    "its forward": lambda model, patch: setattr(
        model.norm, "forward", lambda x: x * torch.tensor(x.numpy())
    ),
    "a class": lambda model, patch: setattr(model.norm, "__class__", nn.Identity),
    "a function": lambda model, patch: (
        patch.setattr(llama, "rms_norm", lambda x, *rest, real=llama.rms_norm: real(x, *rest) * 2),
        model.norm.weight.detach().mul_(1),  # the cache is emptied only for a change to the model
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_the_middle_of_a_text_is_followed(change, monkeypatch):
    model = small_llama()
    require_eager_logits(model, 1, lambda n: n == 8 and CHANGES[change](model, monkeypatch), 15)
    assert decoding_step(model).replays >= 2


def test_a_subclass_runs_its_python_for_every_token():
    class Counting(Llama):
        calls = 0

        def forward(self, *args, **kwargs):
            Counting.calls += 1
            return super().forward(*args, **kwargs)

    small_llama(Counting).generate([[1]], 9)
    assert Counting.calls == 9


@pytest.mark.parametrize("is_begun", [False, True])
def test_it_is_eager_until_the_lesson_is_done(is_begun, monkeypatch):
    def missing(*args):
        raise NotImplementedError if is_begun else LessonNotBuilt("capture", replays.LESSON)

    monkeypatch.setattr(*((lesson, "take") if is_begun else (replays, "from_lesson")), missing)
    model = small_llama()
    require_eager_logits(model)
    assert decoding_step(model).replays == 0


@pytest.mark.parametrize("is_argument", [False, True])
def test_a_decoding_step_of_ones_own(is_argument):
    model, tokens = small_llama(), torch.randint(40, (1, 8))
    cache = new_cache(model, 1, 8)
    step = torch.capture(model if is_argument else lambda token: model(token, cache))
    with torch.no_grad():
        for _ in range(2):
            cache.reset()
            logits = [step(x.clone(), *[cache] * is_argument) for x in tokens.split(1, 1)]
            np.testing.assert_allclose(torch.cat(logits, 1), model(tokens), atol=2e-4)
        assert step.replays == 13 and cache.seq_pos == 8
        with pytest.raises(ValueError, match="the cache is full"):
            step(tokens[:, :1].clone(), *[cache] * is_argument)
