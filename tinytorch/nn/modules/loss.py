"""The losses that lesson 04 does not build, each as a function and as a layer.

Each takes a `reduction`, as the lesson's do.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tinytorch._support.base import replays
from tinytorch._support.base.precision import in_float32
from tinytorch._support.lessons import names_from
from tinytorch._support.nn.targets import as_items, old_reductions, paired, weighted
from tinytorch._support.tensor.elementwise import where
from tinytorch.core.losses import (
    Loss,
    WeightedLoss,
    binary_cross_entropy_with_logits,
    huber_errors,
    reduce_losses,
)
from tinytorch.core.tensor import Tensor
from tinytorch.nn.modules.distance import pairwise_distance

if not TYPE_CHECKING:
    __getattr__ = names_from("tinytorch.nn", __name__)

_Loss, _WeightedLoss = Loss, WeightedLoss  # which programs subclass by these names


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    return reduce_losses(as_items(losses), reduction)


def _require_same_ndim(subject: str, *tensors: Tensor) -> None:
    if len({x.ndim for x in tensors}) > 1:
        shapes = ", ".join(str(x.shape) for x in tensors)
        raise ValueError(f"{subject} need the same number of dimensions, not shapes {shapes}")


@old_reductions
@in_float32("input", "target")
def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """Mean absolute error. An outlier pulls on it less than on `mse_loss`.

    >>> F.l1_loss(Tensor([1, 2]), Tensor([1, 5]))
    Tensor(1.5)
    """
    input, target = paired(input, target)
    return _reduced((input - target).abs(), reduction)


@in_float32("input", "target")
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared error for errors up to `delta`, and a straight line from there on."""
    if not delta > 0:
        raise ValueError(f"delta must be above 0, not {delta}")
    return _reduced(huber_errors(*paired(input, target), delta), reduction)


@old_reductions
@in_float32("input", "target")
def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """`l1_loss` with its corner rounded off within `beta` of 0: `huber_loss` over `beta`."""
    if beta < 0:
        raise ValueError(f"beta must be at least 0, not {beta}")
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    return _reduced(huber_loss(input, target, "none", beta) / beta, reduction)


@old_reductions
@in_float32("input", "target")
def kl_div(
    input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """The KL divergence from the probabilities `target` to the log-probabilities `input`.

    Use `reduction="batchmean"`, the mean over the samples. "mean" divides by the classes too.
    """
    logs = target if log_target else target.masked_fill(target == 0, 1).log()
    losses = (target.exp() if log_target else target) * (logs - input)
    if reduction == "batchmean":
        return _reduced(losses, "sum") / (len(input) if input.ndim else 1)
    return _reduced(losses, reduction)


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """The loss for a predicted mean and variance. `full` adds the constant, log(2 pi) / 2."""
    var = var if isinstance(var, Tensor) else input.new_full(input.shape, var)
    var = var.unsqueeze(-1) if input.ndim and var.shape == input.shape[:-1] else var
    if var.ndim != input.ndim or any(n not in (1, m) for n, m in zip(var.shape, input.shape)):
        raise ValueError(f"a var of shape {var.shape} does not fit an input of {input.shape}")
    replays.require(~(var < 0), var, "a variance cannot be negative, but one is")
    var = var + (eps - var.detach()).clamp(min=0)  # at least eps, and it still gets a gradient
    losses = (var.log() + (input - target).square() / var + full * math.log(2 * math.pi)) / 2
    return _reduced(losses, reduction)


@old_reductions
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, *, reduction: str = "mean"
) -> Tensor:
    """`input1` should be above `input2` by `margin` where the target is 1, and below where -1."""
    _require_same_ndim("the inputs and the target", input1, input2, target)
    return _reduced((margin - target * (input1 - input2)).clamp(min=0), reduction)


@old_reductions
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, *, reduction: str = "mean"
) -> Tensor:
    """Two vectors' cosine should be 1 where the target is 1, and at most `margin` where -1."""
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        raise ValueError(
            "the inputs are (N, D) and the target (N,), or (D,) and one number; not "
            f"{input1.shape}, {input2.shape} and {target.shape}"
        )
    squares = [(x * x).sum(-1) + 1e-12 for x in (input1, input2)]
    cosine = (input1 * input2).sum(-1) / (squares[0] * squares[1]).sqrt()
    apart = (cosine - margin).clamp(min=0)
    return _reduced(where(target == 1, 1 - cosine, 0) + where(target == -1, apart, 0), reduction)


@old_reductions
def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """`binary_cross_entropy_with_logits`, averaged over each sample's classes first."""
    losses = binary_cross_entropy_with_logits(input, target, reduction="none")
    return _reduced(weighted(losses, weight).mean(-1), reduction)


@old_reductions
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Tensor:
    """Each anchor should be nearer to its positive than to its negative, by `margin`.

    With `swap`, the negative must be that far from the positive too.
    """
    _require_same_ndim("the anchor, the positive and the negative", anchor, positive, negative)
    near, far = (pairwise_distance(anchor, other, p, eps) for other in (positive, negative))
    far = far.minimum(pairwise_distance(positive, negative, p, eps)) if swap else far
    return _reduced((margin + near - far).clamp(min=0), reduction)


class L1Loss(Loss):
    """`l1_loss` as a layer."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return l1_loss(input, target, reduction=self.reduction)


class HuberLoss(Loss):
    """`huber_loss` as a layer."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return huber_loss(input, target, self.reduction, self.delta)


class SmoothL1Loss(Loss):
    """`smooth_l1_loss` as a layer."""

    @old_reductions
    def __init__(self, *, beta: float = 1.0, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.beta = beta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class KLDivLoss(Loss):
    """`kl_div` as a layer."""

    @old_reductions
    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction="sum" if reduction == "batchmean" else reduction)
        self.reduction, self.log_target = reduction, log_target

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


class GaussianNLLLoss(Loss):
    """`gaussian_nll_loss` as a layer."""

    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.full, self.eps = full, eps

    def forward(self, input: Tensor, target: Tensor, var: Tensor | float) -> Tensor:
        return gaussian_nll_loss(input, target, var, self.full, self.eps, self.reduction)


class _MarginLoss(Loss):
    @old_reductions
    def __init__(self, margin: float = 0.0, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin = margin


class MarginRankingLoss(_MarginLoss):
    """`margin_ranking_loss` as a layer."""

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return margin_ranking_loss(input1, input2, target, self.margin, reduction=self.reduction)


class CosineEmbeddingLoss(_MarginLoss):
    """`cosine_embedding_loss` as a layer."""

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return cosine_embedding_loss(input1, input2, target, self.margin, reduction=self.reduction)


class MultiLabelSoftMarginLoss(WeightedLoss):
    """`multilabel_soft_margin_loss` as a layer."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return multilabel_soft_margin_loss(input, target, self.weight, reduction=self.reduction)


class TripletMarginLoss(_MarginLoss):
    """`triplet_margin_loss` as a layer."""

    @old_reductions
    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        *,
        reduction: str = "mean",
    ) -> None:
        super().__init__(margin, reduction=reduction)
        self.p, self.eps, self.swap = p, eps, swap

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        settings = self.margin, self.p, self.eps, self.swap
        return triplet_margin_loss(anchor, positive, negative, *settings, reduction=self.reduction)
