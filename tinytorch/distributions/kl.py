"""The Kullback-Leibler divergence between two distributions of one kind."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import tinytorch as torch
from tinytorch import distributions as d
from tinytorch.core.tensor import Tensor
from tinytorch.nn import functional as F

Divergence = Callable[[Any, Any], Tensor]
_FORMULAS: dict[tuple[type, type], Divergence] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Divergence], Divergence]:
    """A decorator for the function that `kl_divergence` is to use for these two classes."""

    def register(formula: Divergence) -> Divergence:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Any, q: Any) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over p's draws, by an exact formula.

    >>> from tinytorch.distributions import Normal
    >>> kl_divergence(Normal(Tensor([0, 2]), 1), Normal(0, 1))
    Tensor([0., 2.])
    """
    for pair in product(type(p).__mro__, type(q).__mro__):
        if pair in _FORMULAS:
            return _FORMULAS[pair](p, q)
    raise NotImplementedError(
        f"there is no formula for KL({type(p).__name__} || {type(q).__name__}): use register_kl"
    )


@register_kl(d.Normal, d.Normal)
def _normal(p: Any, q: Any) -> Tensor:
    ratio, shift = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio.square() + shift.square() - 1) / 2 - ratio.log()


@register_kl(d.MultivariateNormal, d.MultivariateNormal)
def _multivariate_normal(p: Any, q: Any) -> Tensor:
    ratio, shift = q._squared_size(p._root), q._squared_size((p.loc - q.loc)[..., None])
    return (ratio + shift - p.event_shape[0]) / 2 + q._log_volume - p._log_volume


def _outcome(p: Tensor, log_ratio: Tensor, q: Tensor) -> Tensor:
    """One outcome's part: none if p rules it out, and infinite if only q does."""
    part = p * log_ratio.masked_fill((p == 0) | (q == 0), 0)
    return part.masked_fill((p > 0) & (q == 0), math.inf)


@register_kl(d.Categorical, d.Categorical)
@register_kl(d.OneHotCategorical, d.OneHotCategorical)
def _categorical(p: Any, q: Any) -> Tensor:
    return _outcome(p.probs, p.logits - q.logits, q.probs).sum(-1)


@register_kl(d.Bernoulli, d.Bernoulli)
def _bernoulli(p: Any, q: Any) -> Tensor:
    one = F.logsigmoid(p.logits) - F.logsigmoid(q.logits)
    zero = F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits)
    return _outcome(p.probs, one, q.probs) + _outcome(1 - p.probs, zero, 1 - q.probs)


@register_kl(d.Uniform, d.Uniform)
def _uniform(p: Any, q: Any) -> Tensor:
    return torch.where((q.low <= p.low) & (p.high <= q.high), q.entropy() - p.entropy(), math.inf)


@register_kl(d.Exponential, d.Exponential)
def _exponential(p: Any, q: Any) -> Tensor:
    return q.rate / p.rate - (q.rate / p.rate).log() - 1


@register_kl(d.Gamma, d.Gamma)
def _gamma(p: Any, q: Any) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * ratio.log() + a * (ratio - 1)


@register_kl(d.Dirichlet, d.Dirichlet)
def _dirichlet(p: Any, q: Any) -> Tensor:
    shift = ((p.concentration - q.concentration) * p._mean_log()).sum(-1)
    return shift + q._log_normalizer() - p._log_normalizer()


@register_kl(d.Beta, d.Beta)
def _beta(p: Any, q: Any) -> Tensor:
    return _dirichlet(p._pair, q._pair)


@register_kl(d.Independent, d.Independent)
def _independent(p: Any, q: Any) -> Tensor:
    counts = p.reinterpreted_batch_ndims, q.reinterpreted_batch_ndims
    if counts[0] != counts[1]:
        raise NotImplementedError(f"these events have different numbers of dimensions: {counts}")
    return p._summed(kl_divergence(p.base_dist, q.base_dist))
