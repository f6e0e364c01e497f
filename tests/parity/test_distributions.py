"""`distributions`: formulas and gradients against PyTorch's, and draws against the formulas."""

import numpy as np
import pytest
import torch

import tinytorch
from tests.parity.compare import compare, normal

MAKERS = {
    "Normal": lambda d, a, b: d.Normal(a, b[0].exp()),
    "Uniform": lambda d, a, b: d.Uniform(-a.exp() - 20, b.exp() + 20),
    "Exponential": lambda d, a, b: d.Exponential(a.exp()),
    "Bernoulli": lambda d, a, b: d.Bernoulli(a.sigmoid()),
    "Bernoulli of logits": lambda d, a, b: d.Bernoulli(logits=a * (b > 0)),
    "Categorical": lambda d, a, b: d.Categorical(a.exp()),
    "Categorical of logits": lambda d, a, b: d.Categorical(logits=a),
    "OneHotCategorical": lambda d, a, b: d.OneHotCategorical(logits=a),
    "Gamma": lambda d, a, b: d.Gamma(a.exp(), b.exp()),
    "Beta": lambda d, a, b: d.Beta(a.exp(), b.exp()),
    "Dirichlet": lambda d, a, b: d.Dirichlet(a.exp()),
    "covariance": lambda d, a, b: d.MultivariateNormal(a, b.T @ b + a[0].exp().diag()),
    "precision": lambda d, a, b: d.MultivariateNormal(a, None, b.T @ b + a[0].exp().diag()),
    "scale_tril": lambda d, a, b: d.MultivariateNormal(a[0], scale_tril=b.exp().diag_embed()),
    "Independent": lambda d, a, b: d.Independent(d.Normal(a, b.exp()), 1),
}
A, B = normal(2, 3) / 2, normal(2, 3, seed=1) / 2


@pytest.mark.parametrize("name", MAKERS)
def test_formulas_and_gradients(name):
    torch.manual_seed(0)
    values = MAKERS[name](torch.distributions, *map(torch.tensor, (A, B))).sample((4,)).numpy()

    def run(lib, a, b):
        p, q = (MAKERS[name](lib.distributions, *pair) for pair in [(a, b), (b, a)])
        x, shapes = lib.tensor(values), lib.tensor([*p.batch_shape, -1, *p.event_shape])
        found = [
            p.log_prob(x),
            p.log_prob(x[0]),
            p.entropy(),
            lib.distributions.kl_divergence(p, q),
        ]
        if not name.startswith("Categorical"):
            found += [p.mean, p.stddev]
        if name in ("Normal", "Uniform", "Exponential"):
            found += [p.cdf(x), p.icdf(x.sigmoid() / 2)]
        return [*found, shapes, lib.zeros_like(p.sample((5, 1)))]

    compare(run, A, B, derivatives=1)


@pytest.mark.parametrize("name", MAKERS)
def test_draws_have_the_right_mean_variance_and_entropy(name):
    tinytorch.manual_seed(0)
    a, b = (tinytorch.tensor(x, dtype=tinytorch.float32, requires_grad=True) for x in (A, B))
    p, count = MAKERS[name](tinytorch.distributions, a, b), 4000
    x = p.sample((count,))
    assert not x.requires_grad and (not p.has_rsample or p.rsample().requires_grad)
    pairs = [(-p.log_prob(x), p.entropy())]
    if not name.startswith("Categorical"):
        pairs += [(x, p.mean), ((x - p.mean) ** 2, p.variance)]
    for seen, expected in pairs:
        seen, expected = seen.numpy().astype(float), expected.numpy()
        assert (abs(seen.mean(0) - expected) <= 4 * seen.std(0) / count**0.5 + 1e-5).all()


def test_classes_that_are_ruled_out_and_plain_numbers():
    def run(lib, logits):
        d = lib.distributions
        p = d.Categorical(logits=logits.masked_fill(lib.tensor([True, False, False]), -np.inf))
        assert p.sample((200,)).min() == 1 and d.Dirichlet(lib.full((3,), 1e-3)).sample().max() > 0
        kl = d.kl_divergence(d.Categorical(logits=logits), p)
        standard = d.Normal(0, 1)
        return p.entropy(), kl.detach(), p.mode, standard.log_prob(logits), standard.entropy()

    compare(run, A.astype("f4"))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda lib, d: d.Normal(0, lib.tensor([1, 0.0])),
        lambda lib, d: d.Categorical(logits=lib.tensor([1, np.nan])),
        lambda lib, d: d.Categorical(lib.ones(2)).log_prob(lib.tensor(2)),
        lambda lib, d: d.Categorical(),
        lambda lib, d: d.Bernoulli(0.5).log_prob(lib.tensor(0.3)),
        lambda lib, d: d.Uniform(0, 1).log_prob(lib.tensor(2.0)),
        lambda lib, d: d.Dirichlet(lib.ones(2)).log_prob(lib.ones(2)),
        lambda lib, d: d.MultivariateNormal(lib.ones(2), lib.eye(2)).log_prob(lib.ones(3)),
        lambda lib, d: d.MultivariateNormal(lib.ones(2), -lib.eye(2)),
        lambda lib, d: d.Independent(d.Normal(0, 1), 1),
    ],
)
def test_what_pytorch_refuses_is_refused(misuse):
    for lib in (torch, tinytorch):
        with pytest.raises(ValueError):
            misuse(lib, lib.distributions)
