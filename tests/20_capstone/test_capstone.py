import numpy as np
import pytest

from tinytorch._support.checks import expect, expect_close
from tinytorch.applications import tinygpt as lesson
from tinytorch.core.tensor import manual_seed
from tinytorch.core.training import CosineSchedule
from tinytorch.data.loader import DataLoader, TensorDataset
from tinytorch.models.transformer import GPT
from tinytorch.optimization.compression import measure_sparsity
from tinytorch.optimization.quantization import Quantized


@pytest.mark.exercise("parameter_count")
@pytest.mark.parametrize("vocabulary, width, layers, context", [(7, 6, 1, 11), (30, 10, 3, 2)])
def test_it_is_what_a_real_model_has(vocabulary, width, layers, context):
    real = sum(p.numel() for p in GPT(vocabulary, width, layers, 2, context).parameters())
    expect(lesson.parameter_count(vocabulary, width, layers, context), real)


@pytest.mark.exercise("Windows")
@pytest.mark.parametrize(
    "length, context, count", [(0, 4, 0), (1, 4, 0), (4, 4, 0), (5, 4, 1), (12, 4, 2), (4, 1, 3)]
)
def test_every_token_but_the_first_is_a_target_at_most_once(length, context, count):
    windows = lesson.Windows(10 * np.arange(length), context)
    expect(len(windows), count)
    for n in range(count):
        first = 10 * np.arange(n * context, (n + 1) * context)
        expect(np.array(windows[n]), [first, first + 10])


@pytest.mark.exercise("padded_batch")
def test_a_real_token_0_is_not_padding():
    inputs, targets = lesson.padded_batch([[0, 0, 9], [4, 0], [1, 2, 3]])
    expect(inputs, [[0, 0], [4, 0], [1, 2]])
    expect(targets, [[0, 9], [0, -100], [2, 3]])
    expect((inputs.dtype.name, targets.dtype.name), ("int64", "int64"))


def new_run():
    manual_seed(0)
    ids = np.random.default_rng(0).integers(9, size=(5, 4))
    loader = DataLoader(TensorDataset(ids[:, :-1], ids[:, 1:]), shuffle=True)
    trainer = lesson.TinyGPTTrainer(GPT(9, 4, 1, 1, 3), None)
    return trainer, loader, CosineSchedule(0.05, 0.001, 13, warmup=3)


@pytest.mark.exercise("train_until")
@pytest.mark.parametrize(
    "stop, every, saves", [(13, 6, [6, 12, 13]), (10, 5, [5, 10]), (7, 99, [7]), (0, 3, [])]
)
def test_it_saves_once_at_each_pause_and_shows_every_step(stop, every, saves):
    run, saved, shown = new_run(), [], []
    lesson.train_until(*run, stop, every, lambda: saved.append(run[0].step), shown.append)
    expect(saved, saves, hint="These are the steps at which you saved.")
    expect(len(shown), stop, hint="This is how often you called `show`.")
    assert all(isinstance(loss, float) for loss in shown), "Give `show` the loss."


@pytest.mark.exercise("train_until")
@pytest.mark.parametrize("pause", [2, 5, 8])
def test_a_resumed_run_ends_with_the_same_weights(tmp_path, pause):
    whole, first, second = new_run(), new_run(), new_run()
    lesson.train_until(*whole, 13, 99, lambda: None, float)
    lesson.train_until(*first, pause, 4, lambda: first[0].save_checkpoint(tmp_path / "run"), float)
    second[0].load_checkpoint(tmp_path / "run")
    lesson.train_until(*second, 13, 4, lambda: None, float)
    expect(second[0].model.head.weight, whole[0].model.head.weight)


@pytest.mark.exercise("bits_per_character")
def test_longer_tokens_at_a_matching_perplexity_score_the_same():
    expect_close(
        [lesson.bits_per_character(5, 60, 60), lesson.bits_per_character(125, 20, 60)],
        [2.321928] * 2,
    )


@pytest.mark.exercise("shrunk")
@pytest.mark.parametrize("sparsity", [0, 0.25])
@pytest.mark.parametrize("quantize", [False, True])
def test_each_step_happens_only_if_asked_and_on_a_copy(sparsity, quantize):
    manual_seed(0)
    model, calls = GPT(12, 8, 1, 1, 4), []

    def recover(given):
        calls.append(measure_sparsity(given))
        given.norm.bias.data[:] = 7

    small = lesson.shrunk(model, sparsity, quantize, recover)
    assert small is not model, "Return a new model, even if nothing was asked for."
    expect_close(calls, [sparsity] if sparsity else [], hint="These are what `recover` was given.")
    expect(
        small.norm.bias.numpy()[0],
        7 if sparsity else 0,
        hint="The recovery should be in the result.",
    )
    expect(isinstance(small.head, Quantized), quantize, hint="This is whether it is quantized.")
    expect(
        (measure_sparsity(model), model.norm.bias.numpy()[0]), (0, 0), hint="This is the original."
    )


def test_the_pipeline_learns_a_rhyme():
    pipeline = lesson.CompleteTinyGPTPipeline(256, 16, 1, 2, 7, learning_rate=0.02)
    pipeline.train(pipeline.prepare_training_data("one two six " * 150), 10)
    expect(pipeline.generate_text("one t", 10, temperature=0), "one two six one")


@pytest.mark.exercise("Windows")
def test_a_single_id_makes_no_window():
    expect(len(lesson.Windows(np.arange(1), 1)), 0)
