"""Recurrent layers and packed sequences, against PyTorch's with the same weights."""

import numpy as np
import pytest
import torch

import tinytorch

LIBRARIES = torch, tinytorch
LENGTHS = [2, 5, 1, 5, 3]


def normal(lib, *shape):
    values = np.random.default_rng(shape).normal(size=shape)
    return lib.tensor(values, dtype=lib.float64, requires_grad=True)


def flat(value):
    if isinstance(value, tuple | list):
        return [x for part in value if part is not None for x in flat(part)]
    return [value]


def results(lib, layer, form):
    first = layer.num_layers * (1 + layer.bidirectional), *([] if form == "single" else [5])
    state = [normal(lib, *first, layer.proj_size or 4)]
    state += [normal(lib, *first, 4)] if layer.mode == "LSTM" else []
    x = normal(lib, 6, 3) if form == "single" else normal(lib, 5, 5, 3)
    given, tools = x, lib.nn.utils.rnn
    if form == "packed":
        given = tools.pack_padded_sequence(x, LENGTHS, layer.batch_first, enforce_sorted=False)
    outputs, last = layer(given, tuple(state) if len(state) == 2 else state[0])
    if form == "packed":
        outputs, _ = tools.pad_packed_sequence(outputs, layer.batch_first, -1, total_length=6)
    found = flat([outputs, last])
    sum((y * normal(lib, *y.shape)).sum() for y in found).backward()
    return [*found, *(each.grad for each in (x, *state, *layer.parameters()))]


def assert_alike(theirs, ours):
    for wanted, found in zip(flat(theirs), flat(ours), strict=True):
        np.testing.assert_allclose(found.numpy(), wanted.detach().numpy(), atol=1e-9, strict=True)


@pytest.mark.parametrize("form", ["batch", "single", "packed"])
@pytest.mark.parametrize(
    "name, settings",
    [
        ("RNN", {"num_layers": 2, "nonlinearity": "relu", "bias": False}),
        ("RNN", {"bidirectional": True, "batch_first": True}),
        ("GRU", {"num_layers": 2, "bidirectional": True}),
        ("GRU", {"num_layers": 2, "dropout": 1.0}),
        ("LSTM", {"batch_first": True}),
        ("LSTM", {"num_layers": 3, "bidirectional": True, "proj_size": 2}),
    ],
)
def test_outputs_states_and_gradients(name, settings, form):
    theirs, ours = (getattr(lib.nn, name)(3, 4, **settings, dtype=lib.float64) for lib in LIBRARIES)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert repr(ours).replace(", nonlinearity=relu", "") == repr(theirs)
    ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})
    assert_alike(results(torch, theirs, form), results(tinytorch, ours, form))


def test_padding_and_packing():
    def work(lib):
        tools, sequences = lib.nn.utils.rnn, [normal(lib, n, 2) for n in (2, 4, 1, 3)]
        packed = tools.pack_sequence(sequences, enforce_sorted=False)
        ids = [lib.arange(n) for n in (3, 1, 1)]
        return [
            packed,
            tools.unpack_sequence(packed),
            tools.pad_packed_sequence(packed, batch_first=True, padding_value=7),
            tools.pad_sequence(sequences, padding_side="left"),
            tools.pad_sequence(ids, batch_first=True, padding_value=-100),
            tools.pack_sequence(ids),
            tools.pad_packed_sequence(tools.pack_sequence(ids)),
        ]

    assert_alike(work(torch), work(tinytorch))
