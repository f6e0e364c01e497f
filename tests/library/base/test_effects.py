"""Whatever changes a tensor, or draws a random number, does so inside an op that declares it."""

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch.core.tensor import generator
from tinytorch.data.loader import DataLoader, RandomCrop, RandomHorizontalFlip, random_split
from tinytorch.models.llama import Llama
from tinytorch.models.transformer import GPT


class Draws(torch.Hook):
    """Fails if the generator moves anywhere but inside a random op."""

    def __init__(self):
        self.state, self.count = torch.get_rng_state(), 0

    def around(self, op, inputs, attrs, proceed):
        assert torch.get_rng_state() == self.state, f"a draw before {op} was in no op"
        results = proceed(op, inputs, attrs)
        if op.is_random:
            self.state, self.count = torch.get_rng_state(), self.count + 1
        assert torch.get_rng_state() == self.state, f"{op} draws, and does not say so"
        return results


IMAGES = torch.ones(4, 1, 5, 5)
DRAWS = {
    "rand": lambda: torch.rand(2, 3),
    "randn": lambda: torch.randn(2, requires_grad=True),
    "randint": lambda: torch.randint(5, (3,)),
    "randperm": lambda: torch.randperm(5),
    "rand_like": lambda: torch.rand_like(IMAGES),
    "randn_like": lambda: torch.randn_like(IMAGES),
    "randint_like": lambda: torch.randint_like(IMAGES, 3),
    "multinomial": lambda: torch.multinomial(torch.ones(2, 4), 2),
    "normal_": lambda: torch.zeros(3).normal_(),
    "uniform_": lambda: torch.zeros(3).uniform_(),
    "init": lambda: nn.init.kaiming_normal_(nn.Parameter(torch.zeros(2, 3))),
    "dropout": lambda: nn.functional.dropout(IMAGES),
    "Linear": lambda: nn.Linear(2, 3),
    "Conv2d": lambda: nn.Conv2d(1, 2, 3),
    "Embedding": lambda: nn.Embedding(4, 2, padding_idx=0),
    "GPT": lambda: GPT(7, 4, 1, 2, 8).generate([[1]], 2, top_k=3),
    "Llama": lambda: Llama(7, 4, 1, 2, hidden_dim=8, max_seq_len=8).generate([[1]], 2),
    "loader": lambda: list(DataLoader(IMAGES, 2, shuffle=True)),
    "random_split": lambda: random_split(IMAGES, [1, 3]),
    "flip": lambda: RandomHorizontalFlip()(IMAGES[0]),
    "crop": lambda: RandomCrop(3)(IMAGES[0]),
}


@pytest.mark.parametrize("name", DRAWS)
def test_every_draw_is_an_op_that_says_so(name):
    with Draws() as draws:
        DRAWS[name]()
    assert draws.count and torch.get_rng_state() == draws.state


def test_a_seed_gives_the_generators_own_numbers():
    torch.manual_seed(3)
    ours = [torch.rand(3), torch.randn(3), torch.zeros(3).normal_(1, 2), nn.Linear(4, 1).bias]
    torch.manual_seed(3)
    theirs = [
        generator.random(3, np.float32),
        generator.standard_normal(3, np.float32),
        generator.normal(1, 2, 3),
        generator.uniform(-0.5, 0.5, 5)[4:],
    ]
    assert [x.tolist() for x in ours] == [x.astype(np.float32).tolist() for x in theirs]
