import copy
import math

import pytest

import tinytorch as torch

N = 20_000
# Each draw, with its mean and standard deviation
DRAWS = {
    "rand": (lambda g: torch.rand(size=(N,), generator=g), 0.5, 12**-0.5),
    "randn_like": (lambda g: torch.randn_like(torch.empty(N), generator=g), 0, 1),
    "randint": (lambda g: torch.randint(high=2, size=(N,), generator=g), 0.5, 0.5),
    "randperm": (lambda g: torch.randperm(N, generator=g) / N, 0.5, 12**-0.5),
    "normal": (lambda g: torch.normal(3, 2, (N,), generator=g), 3, 2),
    "normal of tensors": (lambda g: torch.normal(torch.ones(N), 4, generator=g), 1, 4),
    "bernoulli": (lambda g: torch.bernoulli(torch.full((N,), 0.2), generator=g), 0.2, 0.4),
    "poisson": (lambda g: torch.poisson(torch.full((N,), 4.0), generator=g), 4, 2),
    "multinomial": (lambda g: torch.Tensor([4, 1]).multinomial(N, True, generator=g), 0.2, 0.4),
    "normal_": (lambda g: torch.empty(N).normal_(-1, 3, generator=g), -1, 3),
    "uniform_": (lambda g: torch.empty(N).uniform_(1, to=2, generator=g), 1.5, 12**-0.5),
    "random_": (lambda g: torch.LongTensor(N).random_(4, 6, generator=g), 4.5, 0.5),
    "random_ to": (lambda g: torch.empty(N).random_(2, generator=g), 0.5, 0.5),
    "random_ bytes": (lambda g: torch.ByteTensor(N).random_(generator=g), 127.5, 73.9),
    "bernoulli_": (lambda g: torch.BoolTensor(N).bernoulli_(0.8, generator=g), 0.8, 0.4),
    "exponential_": (lambda g: torch.empty(N).exponential_(4, generator=g), 0.25, 0.25),
    "geometric_": (lambda g: torch.empty(N).geometric_(0.5, generator=g), 2, 2**0.5),
    "log_normal_": (lambda g: torch.empty(N).log_normal_(generator=g).log(), 1, 2),
    "cauchy_": (lambda g: torch.empty(N).cauchy_(generator=g).atan(), 0, math.pi * 12**-0.5),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_has_its_distribution_and_uses_only_its_generator(name):
    draw, mean, std = DRAWS[name]
    state = torch.get_rng_state()
    x = draw(torch.Generator().manual_seed(1)).double()
    assert torch.get_rng_state() == state
    assert x.mean().item() == pytest.approx(mean, abs=4 * std / N**0.5)
    assert x.std().item() == pytest.approx(std, rel=0.04)
    torch.manual_seed(1)
    assert torch.equal(draw(None), x)


def test_a_generator_can_be_copied_and_put_back():
    generator = torch.Generator("cpu").manual_seed(-1)
    twin, state = copy.deepcopy(generator), generator.get_state()
    first = torch.rand(3, generator=generator)
    assert twin.initial_seed() == 2**64 - 1
    for each in (twin, generator.set_state(state)):
        assert torch.equal(torch.rand(3, generator=each), first)


def test_the_seed_that_the_system_picked_repeats_the_draws():
    seed, first = torch.seed(), torch.rand(3)
    assert seed == torch.initial_seed()
    torch.default_generator.manual_seed(seed)
    assert torch.equal(torch.rand(3), first)


def test_rand_stays_below_one_in_bfloat16():
    assert torch.rand(N, dtype=torch.bfloat16).max() < 1


@pytest.mark.parametrize(
    "call, shown",
    [
        (lambda: torch.bernoulli(torch.Tensor([0.5, 1.5])), "not 1.5"),
        (lambda: torch.normal(torch.ones(2), -2.0), "not -2"),
        (lambda: torch.poisson(torch.Tensor([-3])), "not -3"),
        (lambda: torch.randint(5, 5, (1,)), "5 and 5"),
        (lambda: torch.randint(300, (1,), dtype=torch.uint8), "299 does not fit"),
        (lambda: torch.rand(1, generator=7), "not 7"),
        (lambda: torch.rand(2, -3), r"\(2, -3\)"),
        (lambda: torch.Generator("cuda"), "not 'cuda'"),
    ],
)
def test_a_bad_argument_is_shown(call, shown):
    with pytest.raises((ValueError, TypeError, OverflowError), match=shown):
        call()


def test_a_state_that_pytorch_saved_is_refused_with_the_reason():
    with pytest.raises(TypeError, match=r"not a Tensor\. One that PyTorch saved"):
        torch.set_rng_state(torch.zeros(8, dtype=torch.uint8))
