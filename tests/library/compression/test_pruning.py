import copy

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn, optim
from tinytorch._support.datasets import split_digits
from tinytorch.core.spatial import SimpleCNN
from tinytorch.core.training import CosineSchedule, Trainer
from tinytorch.models.transformer import GPT
from tinytorch.optimization.compression import (
    KnowledgeDistillation,
    compress_model,
    gradual_sparsity,
    low_rank_factorize,
    magnitude_prune,
    measure_sparsity,
    structured_prune,
)
from tinytorch.optimization.quantization import quantize_model
from tinytorch.utils.data import DataLoader, TensorDataset


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def mlp():
    return nn.Sequential(nn.Linear(10, 20), nn.Tanh(), nn.Linear(20, 5))


class OwnOptimizer(optim.Optimizer):
    def step(self):
        for parameter in self.params:
            parameter.data -= 0.1 * parameter.grad.data + 0.01


@pytest.mark.parametrize("kind", [optim.AdamW, lambda p: optim.SGD(p, 0.1, 0.9), OwnOptimizer])
def test_masks_survive_an_optimizer_that_was_already_running(kind):
    model, x = mlp(), torch.randn(8, 10)
    optimizer = kind(model.parameters())
    for step in range(6):
        if step == 2:
            pruned = magnitude_prune(model, 0.8)[0].weight.numpy().copy()
        optimizer.zero_grad()
        model(x).square().sum().backward()
        optimizer.step()
    assert measure_sparsity(model) == 0.8
    assert np.array_equal(model[0].weight.numpy() != pruned, pruned != 0)


def test_masks_survive_copying_narrowing_and_a_lower_target():
    model = structured_prune(copy.deepcopy(magnitude_prune(magnitude_prune(mlp(), 0.5), 0.1)), 0.5)
    before, optimizer = measure_sparsity(model), optim.Adam(model.parameters())
    model(torch.randn(8, 10)).sum().backward()
    optimizer.step()
    assert 0.2 < before == measure_sparsity(model) == measure_sparsity(quantize_model(model))


@pytest.mark.parametrize("seed", range(3))
def test_the_digits_model_loses_at_most_two_points_at_90_percent(seed):
    torch.manual_seed(seed)
    train, test = (DataLoader(TensorDataset(*part), 64, shuffle=True) for part in split_digits())
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))

    def accuracy_after(epochs, rate, sparsity):
        optimizer = optim.AdamW(model.parameters(), weight_decay=0.1)
        trainer = Trainer(
            model, optimizer, nn.CrossEntropyLoss(), CosineSchedule(rate, 0.001, epochs)
        )
        for epoch in range(epochs):
            magnitude_prune(model, gradual_sparsity(epoch + 1, 20, sparsity))
            trainer.train_epoch(train)
        return trainer.evaluate(test)[1]

    dense, sparse = accuracy_after(20, 0.01, 0), accuracy_after(40, 0.03, 0.9)
    assert dense > 0.95 and dense - sparse <= 0.02
    assert measure_sparsity(model) == pytest.approx(0.9, abs=1e-4)


@pytest.mark.parametrize("shrink", [structured_prune, low_rank_factorize])
def test_an_optimizer_of_the_old_parameters_refuses_to_step(shrink):
    model = mlp()
    optimizer = optim.SGD(model.parameters())
    shrink(model)
    with pytest.raises(RuntimeError, match="make a new one"):
        optimizer.step()


def silence(weight, units):
    weight.detach().numpy().reshape(len(weight), units, -1)[:, ::2] = 0


def test_a_cnn_is_narrowed_through_its_norms_pooling_and_flatten():
    model, x = SimpleCNN(3, 2), torch.randn(4, 2, 8, 8)
    model(x)  # so that the running statistics differ from channel to channel
    silence(model.features[4].weight, 32)
    silence(model.classifier[2].weight, 64)
    before = model.eval()(x)
    assert torch.allclose(structured_prune(model, 0.5)(x), before, atol=1e-5)
    assert (model.features[4].weight.shape, model.classifier[2].in_features) == (
        (32, 16, 3, 3),
        512,
    )
    model.train()(x).sum().backward()
    assert all(parameter.grad.shape == parameter.shape for parameter in model.parameters())


def test_a_gpt_loses_only_hidden_units_of_its_mlps():
    model = GPT(7, 4, 2, 2, 3)
    for block in model.blocks:
        silence(block.mlp.down.weight, 16)
    before = model([[1, 2, 3]])
    assert torch.allclose(structured_prune(model, 0.5)([[1, 2, 3]]), before, atol=1e-6)
    assert model.blocks[1].mlp.up.weight.shape == (8, 4)


class Residual(nn.Sequential):
    def forward(self, x):
        return self[0](x) + self[1](x)


def shared():
    layer = nn.Linear(4, 4)
    return nn.Sequential(layer, nn.ReLU(), layer)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Linear(4, 4),
        lambda: Residual(nn.Linear(4, 4), nn.Linear(4, 4)),
        lambda: nn.Sequential(nn.Linear(4, 4), nn.Softmax(), nn.Linear(4, 4)),
        lambda: nn.Sequential(nn.Conv2d(2, 4, 1), nn.Conv2d(4, 4, 1, groups=2)),
        lambda: nn.Sequential(nn.Conv2d(2, 4, 1), nn.Linear(4, 4)),
        lambda: nn.Sequential(nn.Linear(4, 4), nn.Flatten(), nn.Linear(8, 4)),
        shared,
    ],
)
def test_a_model_with_no_channels_to_remove_is_refused_and_unchanged(make):
    model = make()
    before = model.parameters()
    with pytest.raises(ValueError, match="no channels that can be removed"):
        structured_prune(model, 0.5)
    assert all(a is b for a, b in zip(before, model.parameters()))


@pytest.mark.parametrize(
    "config",
    [
        {"magnitude_prune": 90},
        {"magnitude_prune": -0.1},
        {"magnitude_prune": np.nan},
        {"structured_prune": 1},
        {"structured_prune": 0.5, "low_rank": 0},
        {"structured_prune": 0.5, "sparsity": 0.5},
    ],
    ids=str,
)
def test_a_bad_setting_changes_nothing(config):
    model = mlp()
    with pytest.raises(ValueError, match="not"):
        compress_model(model, config)
    assert model[0].weight.shape == (20, 10) and measure_sparsity(model) == 0


def test_models_that_cannot_be_ranked_are_refused():
    broken = mlp()
    broken[2].weight.data[0, 0] = np.nan
    for model, message in [(broken, "2.weight holds NaN"), (quantize_model(mlp()), "prune first")]:
        with pytest.raises(ValueError, match=message):
            magnitude_prune(model, 0.5)


def test_low_rank_keeps_a_layer_of_that_rank_exactly_and_leaves_ties():
    model, x = nn.Sequential(nn.Linear(12, 8)), torch.randn(3, 12)
    model[0].weight.data[...] = (torch.randn(8, 2) @ torch.randn(2, 12)).data
    before = model(x)
    assert torch.allclose(low_rank_factorize(model, 0.25)(x), before, atol=1e-4)
    assert [parameter.shape for parameter in model.parameters()] == [(2, 12), (8, 2), (8,)]
    gpt = low_rank_factorize(GPT(9, 8, 1, 2, 3))
    assert gpt.head.weight is gpt.embedding.tokens.weight and gpt([[1]]).shape == (1, 1, 9)


def test_the_report_counts_what_is_left():
    report = compress_model(mlp(), {"magnitude_prune": 0.6, "structured_prune": 0.5})
    assert list(report.values()) == [["structured_prune", "magnitude_prune"], 325, 165, 75, 0.6]


def test_distillation_trains_the_student_alone():
    teacher, student = nn.Sequential(mlp(), nn.Dropout()), mlp()
    x, labels = torch.randn(4, 10), torch.tensor([0, 1, 2, 3])
    distillation = KnowledgeDistillation(teacher, student)
    distillation.loss(x, labels).backward()
    assert distillation.loss(x, labels) == distillation.loss(x, labels) and teacher.training
    assert student[0].weight.grad.any() and teacher[0][0].weight.grad is None
    with pytest.raises(ValueError, match=r"\(4, 5\) and \(4, 10\)"):
        distillation.distillation_loss(student(x), x, labels)
