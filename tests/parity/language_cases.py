"""Embeddings, layer norm and attention. Fused ops have only a first derivative."""

import numpy as np
import torch
from transformers.models.llama.modeling_llama import rotate_half

import tinytorch
from tests.parity.compare import compare, normal
from tests.parity.generate import case
from tests.parity.spatial_cases import as_layer, functional, some_of, with_fixed_parameters
from tinytorch.core.attention import scaled_dot_product_attention
from tinytorch.models.llama import INT8_MATMUL, apply_rope


@case()
def embedding(draw):
    rows, width = draw.shape(2, 2, empty=False)
    ids = draw.integers(0, rows, draw.shape()).astype(draw.choice("int64", "int32"))
    padding_idx = draw.choice(None, draw.integer(-rows, rows - 1))
    table = draw.array((rows, width))
    compare(functional("embedding", padding_idx=padding_idx), ids, table, derivatives=1)
    sizes = {"num_embeddings": rows, "embedding_dim": width}
    compare(as_layer("Embedding", **sizes, padding_idx=padding_idx), ids)


@case()
def layer_norm(draw):
    shape, options = draw.shape(1, 3, empty=False), draw.choice({}, {"eps": 0.01})
    x, affine = draw.array((*draw.shape(0, 2), *shape)), some_of(draw, shape)

    def apply(lib, x, *parameters):
        return lib.nn.functional.layer_norm(x, shape, **dict(zip(affine, parameters)), **options)

    compare(apply, x, *affine.values(), derivatives=1)
    options |= draw.choice({}, {"bias": False}, {"elementwise_affine": False})
    compare(as_layer("LayerNorm", draw.choice(shape, list(shape), shape[-1]), **options), x)


def attention_inputs(draw):
    """Queries, keys and values whose batches only broadcast, and a mask of what is allowed."""
    batch, (queries, keys, depth, width) = draw.shape(0, 2, False), draw.shape(4, 4, False)
    batches = [draw.choice(batch, batch, draw.broadcastable(batch)) for _ in range(3)]
    sizes = [(queries, depth), (keys, depth), (keys, width)]
    arrays = [draw.array((*own, *size)) for own, size in zip(batches, sizes)]
    shape = draw.broadcastable(np.broadcast_shapes(*batches[:2]))
    allowed = draw.mask((*shape, draw.choice(queries, queries, 1), keys))
    allowed[..., 0, :] &= draw.flag()  # a query that may look at nothing
    return arrays, allowed


@case("plain", "causal", "bools", "floats", "floats_with_infinities")
def attention(draw, kind):
    arrays, allowed = attention_inputs(draw)
    added = draw.array(allowed.shape)
    masks = {"bools": allowed, "floats": added}
    masks["floats_with_infinities"] = np.where(allowed, added, -np.inf)
    options = {"is_causal": kind == "causal", "scale": draw.choice(None, 0.3, -2.0)}
    options["dropout_p"] = draw.choice(0.0, 0.0, 0.0, 1.0)
    attend = functional("scaled_dot_product_attention", **options)
    compare(attend, *arrays, *([masks[kind]] if kind in masks else []), derivatives=1)


@case()
def attention_with_its_weights(draw):
    arrays, allowed = attention_inputs(draw)
    dtype = draw.choice(None, "bool", "int64", "float32")

    def apply(lib, q, k, v):
        if lib is tinytorch:
            mask = lib.tensor(allowed.astype(dtype)) if dtype else None
            return scaled_dot_product_attention(q, k, v, mask)
        mask = lib.tensor(allowed) if dtype else None
        identity = lib.eye(k.shape[-2]).to(k.dtype)  # as values, it makes the output the weights
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            attend = lib.nn.functional.scaled_dot_product_attention
            return attend(q, k, v, mask), attend(q, k, identity, mask)

    compare(apply, *arrays, derivatives=2)


def packed(tensors):
    """Our three projections, as the one that PyTorch has."""
    kinds = [kind for kind in ("weight", "bias") if f"q_proj.{kind}" in tensors]
    joined = {
        f"in_proj_{kind}": np.concatenate([tensors[f"{p}_proj.{kind}"].numpy() for p in "qkv"])
        for kind in kinds
    }
    return joined | {f"out_proj.{kind}": tensors[f"out_proj.{kind}"].numpy() for kind in kinds}


@case("unmasked", "causal", "one_mask", "a_mask_for_each_text", "a_mask_for_each_head")
def multi_head_attention(draw, kind):
    (batch, length, heads, depth), bias = draw.shape(4, 4, empty=False), draw.flag()
    x, width = draw.array((batch, length, heads * depth)), heads * depth
    lead = {"a_mask_for_each_text": (batch,), "a_mask_for_each_head": (batch, heads)}.get(kind, ())
    mask = None if kind in ("unmasked", "causal") else draw.mask((*lead, length, length))
    is_causal = kind == "causal" or (mask is not None and draw.flag())
    allowed = np.ones((batch, heads, length, length), bool)
    if mask is not None:
        allowed &= mask[:, None] if mask.ndim == 3 else mask
    hidden = ~(np.tril(allowed) if is_causal else allowed).reshape(-1, length, length)
    ours = with_fixed_parameters(
        tinytorch, tinytorch.nn.MultiHeadAttention(width, heads, bias=bias)
    )
    ours.check_mask = False  # a random mask may look like one of PyTorch's
    theirs = torch.nn.MultiheadAttention(width, heads, bias=bias, batch_first=True).double()
    theirs.load_state_dict({k: torch.tensor(v) for k, v in packed(ours.state_dict()).items()})

    def apply(lib, x):
        x.requires_grad_()
        if lib is torch:
            y, _ = theirs(x, x, x, attn_mask=lib.tensor(hidden), need_weights=False)
        else:
            y = ours(x, None if mask is None else lib.tensor(mask), is_causal=is_causal)
        y.backward(lib.from_numpy(normal(*y.shape)).to(y.dtype))
        if lib is torch:
            return y, x.grad, {name: p.grad for name, p in theirs.named_parameters()}
        return y, x.grad, packed({name: p.grad for name, p in ours.named_parameters()})

    compare(apply, x)


@case()
def rms_norm(draw):
    shape, eps = draw.shape(1, 3, empty=False), [None, 1e-3][draw.integer(0, 1)]

    def apply(lib, x):
        layer = lib.nn.RMSNorm(shape[-1], eps).to(x.dtype)
        with lib.no_grad():
            layer.weight.copy_(lib.arange(shape[-1]) - 0.5)
        return layer(x + 10) + lib.nn.functional.rms_norm(x + 10, [shape[-1]], eps=eps)

    compare(apply, draw.array(shape), derivatives=1)


@case()
def rope(draw):
    *batch, length, half = draw.shape(2, 4, empty=False)

    def apply(lib, x):
        if lib is not torch:
            return apply_rope(x)
        angles = torch.arange(length)[:, None] * 1e4 ** (-torch.arange(half).double() / half)
        cos, sin = (each.repeat(1, 2).to(x.dtype) for each in (angles.cos(), angles.sin()))
        return x * cos + rotate_half(x) * sin

    compare(apply, draw.array((*batch, length, 2 * half)), derivatives=1)


@case()
def int8_matmul(draw):
    codes = draw.integers(-127, 128, (3, 4)).astype(np.int8)

    def apply(lib, x):
        signs = x + ((x > 0) * 2 - 1 - x).detach()  # which rounding leaves as they are
        if lib is torch:
            return signs @ torch.tensor(codes).to(x.dtype).T / 64
        return INT8_MATMUL(signs, lib.tensor(codes), lib.full((3, 2), 1 / 64), group=2)

    compare(apply, draw.array((2, 4)), derivatives=1)
