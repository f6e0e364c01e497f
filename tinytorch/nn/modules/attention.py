"""PyTorch's attention layer, with its masks and its state dict, on lesson 12's attention."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch import nn
from tinytorch._support.base.arguments import at_least
from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.creation import zeros
from tinytorch._support.tensor.functions import cat
from tinytorch.nn import functional as F

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def _as_added(mask: Tensor, dtype: Any) -> Tensor:
    if mask.is_floating_point():
        return mask.to(dtype)
    return zeros(mask.shape, dtype=dtype).masked_fill(mask, -math.inf)


def _fitted(mask: Tensor, name: str, layouts: dict[tuple[int, ...], tuple[int, ...]]) -> Tensor:
    """`layouts` has each shape that the mask may have, and how that lines up with the scores."""
    if mask.dtype != np.bool_ and not mask.is_floating_point():
        raise TypeError(f"{name} holds bools or floats, not {mask.dtype}: call .bool()")
    if mask.shape not in layouts:
        raise ValueError(f"{name} needs shape {' or '.join(map(str, layouts))}, not {mask.shape}")
    return mask.reshape(layouts[mask.shape])


class MultiheadAttention(Module):
    """Queries (T, B, D) attend to keys and values (S, B, D); or (B, T, D), with `batch_first`.

    It returns the output, and the weights (B, T, S). Unlike in lesson 12's `MultiHeadAttention`,
    a mask of bools is true where attention is *hidden*. A mask of floats is added to the scores.
    `attn_mask` is (T, S) or (B * heads, T, S), and `key_padding_mask` is (B, S).

    >>> x = torch.randn(5, 1, 8)
    >>> output, weights = nn.MultiheadAttention(8, num_heads=2)(x, x, x)
    >>> print(output.shape, weights.shape)
    (5, 1, 8) (1, 5, 5)
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if at_least(1, embed_dim, "embed_dim") % at_least(1, num_heads, "num_heads"):
            raise ValueError(f"num_heads={num_heads} must divide embed_dim={embed_dim}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        def parameter(is_wanted: bool, *shape: int) -> Any:
            return nn.Parameter(zeros(shape)) if is_wanted else None

        is_packed = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = parameter(is_packed, 3 * embed_dim, embed_dim)
        self.q_proj_weight = parameter(not is_packed, embed_dim, embed_dim)
        self.k_proj_weight = parameter(not is_packed, embed_dim, self.kdim)
        self.v_proj_weight = parameter(not is_packed, embed_dim, self.vdim)
        self.in_proj_bias = parameter(bias, 3 * embed_dim)
        self.bias_k, self.bias_v = (parameter(add_bias_kv, 1, 1, embed_dim) for _ in "kv")
        self.out_proj = nn.Linear(embed_dim, embed_dim, bias)
        self.to(device=device, dtype=dtype)._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                nn.init.xavier_uniform_(parameter)
            elif name.startswith("bias_"):
                nn.init.xavier_normal_(parameter)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        packed = self.in_proj_weight
        if packed is not None and query is key is value:  # one large product is quicker than three
            return list(F.linear(query, packed, self.in_proj_bias).chunk(3, -1))
        apart = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights = apart if packed is None else packed.chunk(3)
        biases = [None] * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        return list(map(F.linear, (query, key, value), weights, biases))

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        is_batch, at = query.ndim == 3, 0 if self.batch_first else 1
        is_alike = query.ndim in (2, 3) and query.ndim == key.ndim == value.ndim
        sizes = [x.shape[-1:] for x in (query, key, value)]
        if (
            not is_alike
            or key.shape[:-1] != value.shape[:-1]
            or sizes != [(self.embed_dim,), (self.kdim,), (self.vdim,)]
            or (is_batch and query.shape[at] != key.shape[at])
        ):
            t, s = ("B, T", "B, S") if self.batch_first else ("T, B", "S, B")
            raise ValueError(
                f"attention takes queries ({t}, {self.embed_dim}), keys ({s}, {self.kdim}) and "
                f"values ({s}, {self.vdim}), not {query.shape}, {key.shape} and {value.shape}"
            )
        projected = self._project(query, key, value)
        q, k, v = (x.transpose(0, at) if is_batch else x.unsqueeze(0) for x in projected)
        (B, T, D), S, H = q.shape, k.shape[1], self.num_heads

        masks = []
        if attn_mask is None and is_causal:
            attn_mask = q.new_ones(T, S).triu(1).bool()
        if attn_mask is not None:
            layouts = {(T, S): (T, S), (B * H, T, S): (-1, H, T, S)}
            masks.append(_fitted(attn_mask, "attn_mask", layouts))
        if key_padding_mask is not None:
            layouts = {(B, S) if is_batch else (S,): (-1, 1, 1, S)}
            masks.append(_fitted(key_padding_mask, "key_padding_mask", layouts))
        extras = [] if self.bias_k is None else [(self.bias_k, self.bias_v)]
        extras += [(q.new_zeros(1, 1, D),) * 2] if self.add_zero_attn else []
        for extra_k, extra_v in extras:  # one more key each, which no mask hides
            k, v = cat([k, extra_k.expand(B, 1, D)], 1), cat([v, extra_v.expand(B, 1, D)], 1)
            masks = [cat([x, x.new_zeros(*x.shape[:-1], 1)], -1) for x in masks]

        q, k, v = (x.unflatten(2, (H, self.head_dim)).transpose(1, 2) for x in (q, k, v))
        heads, weights = self._attend(q, k, v, masks, need_weights)  # (B, H, T, D / H)
        # Projected in the caller's order, so that the result is contiguous
        order = (2, 0, 1, 3) if is_batch and not self.batch_first else (0, 2, 1, 3)
        output = self.out_proj(heads.permute(order).flatten(2))
        if weights is not None:
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights if is_batch else weights.squeeze(0)
        return output if is_batch else output.squeeze(0), weights

    def _attend(
        self, q: Tensor, k: Tensor, v: Tensor, masks: list[Tensor], need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        p = self.dropout if self.training else 0.0
        if not need_weights and not any(x.is_floating_point() for x in masks):
            allowed = ~(masks[0] | masks[-1]) if masks else None
            return F.scaled_dot_product_attention(q, k, v, allowed, p), None
        added: Any = sum(_as_added(x, q.dtype) for x in masks)
        if not need_weights:
            return F.scaled_dot_product_attention(q, k, v, added, p), None
        weights = F.dropout(((q * self.head_dim**-0.5) @ k.mT + added).softmax(-1), p)
        return weights @ v, weights
