"""What a new convolution, norm or embedding holds, and which device a program chooses."""

import pytest

import tinytorch
from tests.parity.compare import compare
from tests.parity.test_creation import assert_same_distribution

# Inputs, outputs and groups all differ, so a bound made from the wrong one shows.
UNIFORM = {
    "Conv2d.weight": lambda lib: lib.nn.Conv2d(30, 200, (3, 5), groups=2).weight,
    "Conv2d.bias": lambda lib: lib.nn.Conv2d(4, 40000, (3, 2), groups=2).bias,
    "ConvTranspose2d.weight": lambda lib: lib.nn.ConvTranspose2d(30, 200, (3, 5), groups=2).weight,
    "ConvTranspose2d.bias": lambda lib: lib.nn.ConvTranspose2d(4, 40000, (3, 2), groups=2).bias,
}
NORMS = [
    ("BatchNorm1d", {}),
    ("BatchNorm2d", {}),
    ("BatchNorm2d", {"affine": False}),
    ("BatchNorm2d", {"track_running_stats": False}),
    ("InstanceNorm2d", {}),
    ("InstanceNorm2d", {"affine": True}),
    ("LayerNorm", {}),
    ("LayerNorm", {"bias": False}),
]


@pytest.mark.parametrize("name", UNIFORM)
def test_a_convolution_starts_within_the_same_bounds(name):
    ours, theirs = assert_same_distribution(UNIFORM[name])
    assert ours[[0, -1]] == pytest.approx(theirs[[0, -1]], rel=1e-3)


def test_an_embedding_starts_with_the_same_spread():
    assert_same_distribution(lambda lib: lib.nn.Embedding(400, 100).weight)


@pytest.mark.parametrize("padding_idx", [None, 0, 2, -1])
def test_only_the_padding_row_starts_at_zero(padding_idx):
    def zeros(lib):
        layer = lib.nn.Embedding(5, 3, padding_idx)
        return layer.weight == 0, layer.padding_idx, layer.num_embeddings, layer.embedding_dim

    compare(zeros)


@pytest.mark.parametrize(("name", "options"), NORMS, ids=str)
def test_a_norm_starts_with_the_same_state(name, options):
    compare(lambda lib: dict(getattr(lib.nn, name)(3, **options).state_dict()))


def test_a_program_that_asks_for_cuda_chooses_the_cpu():
    assert tinytorch.cuda.is_available() is False
