import numpy as np
import pytest

import tinytorch as torch
from tinytorch._support.checks import expect, expect_close
from tinytorch._support.llama import TINY_LLAMA
from tinytorch.core.layers import Linear
from tinytorch.core.losses import cross_entropy
from tinytorch.models.llama import ChatFormat, Llama, to_int8
from tinytorch.profiling.profiler import FlopCounter
from tinytorch.tuning import finetune as lesson


def trained_layer(inputs=5, outputs=3):
    layer = lesson.LoRALinear(Linear(inputs, outputs), 2, 3)
    layer.B.data[:] = torch.randn(outputs, 2)
    return layer


@pytest.mark.exercise("shift_labels")
def test_every_reply_counts_and_the_turn_between_does_not():
    ids, marks = [4, 0, 1, 6, 7, 8, 1], [False, True, True, False, False, True, True]
    expect(lesson.shift_labels(ids, marks), ([4, 0, 1, 6, 7, 8], [0, 1, -100, -100, 8, 1]))
    expect(ids, [4, 0, 1, 6, 7, 8, 1], hint="Do not change ids.")


@pytest.mark.exercise("pad_batch")
def test_the_longest_example_may_be_anywhere():
    inputs, labels = lesson.pad_batch([([9, 9], [1, 2]), ([1] * 4, [3] * 4), ([7], [4])])
    expect(inputs, [[9, 9, 0, 0], [1, 1, 1, 1], [7, 0, 0, 0]])
    expect(labels, [[1, 2, -100, -100], [3, 3, 3, 3], [4, -100, -100, -100]])


@pytest.mark.exercise("reply_loss")
def test_the_gradient_is_that_of_the_plain_loss():
    model, inputs = Llama(11, 8, 1, 2), torch.randint(11, (2, 3))
    labels = torch.tensor([[-100, 2, 0], [5, -100, -100]])
    cross_entropy(model(inputs).reshape(6, 11), labels.reshape(6)).backward()
    wanted = model.embedding.weight.grad
    model.zero_grad()
    lesson.reply_loss(model, inputs, labels).backward()
    expect_close(model.embedding.weight.grad, wanted, atol=1e-5)


@pytest.mark.exercise("LoRALinear")
def test_it_adds_to_a_base_that_has_a_bias():
    layer, x = trained_layer(), torch.randn(2, 4, 5)
    a, b = layer.A.detach().numpy(), layer.B.detach().numpy()
    added = 1.5 * np.einsum("or,ri,bti->bto", b, a, x.numpy())
    expect(layer.scale, 1.5, hint="Keep alpha / rank as self.scale. It need not be whole.")
    expect_close(layer(x) - layer.base(x), added, atol=1e-5)
    layer.scale = 0.0
    expect_close(layer(x), layer.base(x), hint="forward should use self.scale.")


@pytest.mark.exercise("LoRALinear")
def test_a_starts_like_a_linear_layers_weight():
    largest = lesson.LoRALinear(Linear(400, 3), 4, 8).A.abs().max().item()
    assert 0.045 < largest <= 0.0501, "Each row of A adds up in_features inputs: that is fan_in."


@pytest.mark.exercise("LoRALinear")
def test_no_matrix_of_the_weights_size_is_made():
    layer = trained_layer(50, 40)
    with FlopCounter() as flops:
        layer(torch.randn(1, 50))
    expect(flops.total, 2 * (50 * 40 + 50 * 2 + 2 * 40), hint="Apply A to x first, and then B.")


@pytest.mark.exercise("LoRALinear")
def test_the_base_may_be_in_int8():
    base, x = to_int8(Linear(8, 3)), torch.randn(2, 8)
    expect(lesson.LoRALinear(base, 2, 2)(x), base(x), hint="Call self.base.")


@pytest.mark.exercise("add_lora")
def test_only_the_adapter_gets_gradients():
    model, tokens = Llama(11, 8, 2, 2), [[1, 2, 3]]
    before = model(tokens)
    assert lesson.add_lora(model, rank=3) is model
    expect_close(after := model(tokens), before)
    after.sum().backward()
    shapes = sorted(tuple(p.shape) for p in model.parameters() if p.grad is not None)
    expect(shapes, [(3, 8)] * 8 + [(8, 3)] * 8, hint="Two blocks have four layers each.")


@pytest.mark.exercise("training_bytes")
def test_a_shared_weight_counts_once():
    model = Llama(100, 8, 1, 2, hidden_dim=4)
    size = 4 * (100 * 8 + 4 * 8 * 8 + 3 * 8 * 4 + 3 * 8)
    expect(
        lesson.training_bytes(model), {"weights": size, "gradients": size, "optimizer": 2 * size}
    )


@pytest.mark.exercise("merged_weight")
def test_the_merged_weight_gives_the_same_outputs():
    layer, x = trained_layer(), torch.randn(4, 5)
    expect_close(x @ lesson.merged_weight(layer).T + layer.base.bias, layer(x), atol=1e-5)


@pytest.mark.exercise("is_exact")
@pytest.mark.parametrize(
    "pieces, right",
    [([], False), (["a", "b", "a", ""], True), (["a", "a", "b"], False), (["aba", " "], False)],
)
def test_only_the_very_text_is_exact(pieces, right):
    expect(lesson.is_exact(iter(pieces), "aba"), right)


@pytest.mark.exercise("is_exact")
def test_a_piece_from_later_in_the_text_is_wrong_at_once():
    coming = iter(["b", "a"])
    expect(lesson.is_exact(coming, "aba"), False)
    expect(list(coming), ["a"])


def test_a_tuned_model_gives_its_new_reply_when_saved_loaded_and_merged(tmp_path):
    model, layout = Llama.from_pretrained(TINY_LLAMA), ChatFormat(TINY_LLAMA)
    data = [[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "the list"}]]
    expect(lesson.exact_match(model, layout, data), 0)
    losses = list(lesson.fine_tune(lesson.add_lora(model), layout, data, 40, 0.01, 1))
    assert lesson.mean_loss(model, layout, data) < losses[0] / 10
    lesson.save_adapter(model, tmp_path)
    loaded = lesson.load_adapter(Llama.from_pretrained(TINY_LLAMA), tmp_path)
    expect(lesson.exact_match(lesson.merge_lora(loaded), layout, data), 1)
