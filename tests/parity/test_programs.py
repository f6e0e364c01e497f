"""An ordinary PyTorch model: its names, its saved state and its training, under both libraries."""

import copy
from collections import OrderedDict

import numpy as np
import pytest
import safetensors.torch
import torch

import tinytorch
from tests.parity.compare import assert_same, compare, normal, plain

VOCABULARY, WIDTH, LENGTH = 11, 8, 5
TOKENS = np.random.default_rng(0).integers(VOCABULARY, size=(22, LENGTH + 1))


def language_model(lib):
    nn, F = lib.nn, lib.nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
            self.register_buffer("mask", lib.tril(lib.ones(LENGTH, LENGTH)), persistent=False)
            self.mlp = nn.Sequential(nn.Linear(WIDTH, 16), nn.GELU(), nn.Linear(16, WIDTH))
            self.gain = nn.Parameter(lib.ones(WIDTH))

        def forward(self, x):
            B, T, C = x.size()
            normed = (x - x.mean(-1, keepdim=True)) * lib.rsqrt(x.var(-1, keepdim=True) + 1e-5)
            parts = self.qkv(normed * self.gain).split(C, dim=2)
            q, k, v = (part.view(B, T, 2, C // 2).transpose(1, 2) for part in parts)
            scores = (q @ k.transpose(-2, -1) / 2).masked_fill(self.mask == 0, float("-inf"))
            x = x + (F.softmax(scores, dim=-1) @ v).transpose(1, 2).contiguous().view(B, T, C)
            out = self.mlp(x)
            out += x
            return out

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", lib.tensor(0))
            self.blocks = nn.ModuleList([Block() for _ in range(2)])
            self.ends = nn.ModuleDict({"head": nn.Linear(WIDTH, VOCABULARY), "drop": nn.Dropout(0)})
            self.table = nn.Parameter(lib.randn(VOCABULARY, WIDTH))
            self.ends["head"].weight = self.table
            self.register_buffer("positions", lib.arange(LENGTH * WIDTH).view(LENGTH, -1) % 7 / 4)

        def forward(self, tokens):
            if self.training:
                self.calls += 1
            x = self.table[tokens] + self.positions
            for block in self.blocks:
                x = block(x)
            return self.ends.head(self.ends.drop(x))

    return Model()


def with_fixed_weights(lib):
    model = language_model(lib)
    with lib.no_grad():
        for seed, parameter in enumerate(model.parameters()):
            parameter.copy_(lib.from_numpy(0.3 * normal(*parameter.shape, seed=seed)))
    return model


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_training_gives_the_same_losses(dtype):
    def train(lib, tokens):
        model = with_fixed_weights(lib).to("cpu").to(getattr(lib, dtype))
        dataset = lib.utils.data.TensorDataset(tokens[:, :-1], tokens[:, 1:])
        loader = lib.utils.data.DataLoader(dataset, batch_size=8)
        optimizer, losses = lib.optim.AdamW(model.parameters(), lr=0.01), []
        for _ in range(10):
            for inputs, targets in loader:
                loss = lib.nn.CrossEntropyLoss()(model(inputs).flatten(0, 1), targets.reshape(-1))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.detach())
        assert losses[-3] < losses[0] - 0.5
        with lib.no_grad():
            guesses = model.eval()(tokens[:, :-1]).argmax(-1)
        return losses, guesses, model.calls

    compare(train, TOKENS)


def test_names_and_their_order():
    def names(lib):
        model, visited = with_fixed_weights(lib), []
        model.apply(lambda module: visited.append(type(module).__name__))
        walks = [model.named_parameters, model.named_buffers, model.named_modules]
        found = [[name for name, _ in walk()] for walk in [*walks, model.named_children]]
        return found, visited, dict(model.state_dict()), next(model.parameters())

    compare(names)


def test_containers():
    def keys(lib):
        nn = lib.nn
        chain = nn.Sequential(nn.Linear(1, 2), nn.ReLU(), nn.Linear(2, 3)).append(nn.Linear(3, 4))
        named = nn.Sequential(OrderedDict(first=chain[0], again=chain[0], last=chain[-1]))
        listed = nn.ModuleList(chain).extend([nn.Linear(4, 5)])
        table = nn.ModuleDict({"b": chain[2], "a": chain[0]})
        modules = [chain, chain[1:], named, named[1:], listed, listed[2:], table]
        return [(len(m), list(m.state_dict()), len(list(m.parameters()))) for m in modules]

    compare(keys)


def test_appending_to_a_slice_loses_no_layer():
    nn = tinytorch.nn
    tail = nn.Sequential(nn.ReLU(), nn.Tanh())[1:].append(nn.SiLU())
    assert [type(layer) for layer in tail] == [nn.Tanh, nn.SiLU]


def test_loading_part_of_a_state():
    def load(lib):
        model = with_fixed_weights(lib)
        state = {"blocks.1.gain": lib.zeros(WIDTH).double(), "extra": lib.zeros(1)}
        mismatch = model.load_state_dict(state, strict=False)
        return mismatch.missing_keys, mismatch.unexpected_keys, dict(model.state_dict())

    compare(load)


def test_a_copy_keeps_its_ties_and_may_be_frozen_alone():
    def twin(lib):
        model = with_fixed_weights(lib)
        other = copy.deepcopy(model).requires_grad_(False).eval()
        other.table.zero_()
        flags = [p.requires_grad for p in [*model.parameters(), *other.parameters()]]
        return model.table, other.ends.head.weight, flags, [m.training for m in other.modules()]

    compare(twin)


def assert_same_model(ours, theirs):
    assert_same(plain(ours.state_dict()), plain(theirs.state_dict()))
    logits = ours(tinytorch.tensor(TOKENS[:, 1:])), theirs(torch.tensor(TOKENS[:, 1:]))
    assert_same(*map(plain, logits))


def test_our_saved_state_opens_in_pytorch(tmp_path):
    ours, theirs = with_fixed_weights(tinytorch), language_model(torch)
    tinytorch.save(ours.state_dict(), tmp_path / "model.safetensors")
    theirs.load_state_dict(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    assert_same_model(ours, theirs)


def test_pytorchs_saved_state_opens_here(tmp_path):
    ours, theirs = language_model(tinytorch), with_fixed_weights(torch)
    untied = {key: value.clone() for key, value in theirs.state_dict().items()}
    safetensors.torch.save_file(untied, tmp_path / "model.safetensors")
    ours.load_state_dict(tinytorch.load(tmp_path / "model.safetensors"))
    assert_same_model(ours, theirs)


@pytest.mark.parametrize("drop_last", [False, True])
def test_batches_of_a_users_dataset(drop_last):
    def batches(lib):
        class Squares(lib.utils.data.Dataset):
            def __len__(self):
                return 7

            def __getitem__(self, n):
                return lib.full((2,), n / 2), n * n, {"row": np.full(2, n, "uint8"), "odd": n == 3}

        some = lib.utils.data.Subset(Squares(), [6, 0, 3, 3, 1])
        loader = lib.utils.data.DataLoader(some, batch_size=2, drop_last=drop_last)
        return len(loader), list(loader)

    compare(batches)
