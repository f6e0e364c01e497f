"""Seeded settings that PyTorch's own samples lack: both libraries agree, or both refuse."""

import warnings

import numpy as np
import pytest
import torch

import tinytorch

DRAWS = 40


def sizes(rng, low, high, count):
    return tuple(rng.integers(low, high + 1, count).tolist())


def flag(rng):
    return bool(rng.integers(2))


def padding(rng, dims):
    mode = str(rng.choice(["constant", "reflect", "replicate", "circular"]))
    value = {"value": -2.5} if mode == "constant" else {}
    return "pad", {
        "pad": sizes(rng, -1 if mode != "circular" else 0, 2, 2 * dims),
        "mode": mode,
        **value,
    }


def resizing(rng, dims):
    blending = [["linear"], ["bilinear", "bicubic"], ["trilinear"]][dims - 1]
    how = {"mode": str(rng.choice(["nearest", "nearest-exact", "area", *blending * 3]))}
    if how["mode"] in blending:
        how |= {"align_corners": flag(rng), "antialias": dims == 2 and flag(rng)}
    if flag(rng):
        return "interpolate", how | {"size": sizes(rng, 2, 12, dims)}
    # Where a factor such as 2.1 doubles a size, PyTorch's "nearest" is at odds with itself.
    uneven = [] if how["mode"] == "nearest" else [1.1, 2.1]
    factors = tuple(rng.choice([0.5, 0.6, 1, 1.5, 2, 3, *uneven], dims).tolist())
    return "interpolate", how | {"scale_factor": factors, "recompute_scale_factor": flag(rng)}


def window(rng, dims):
    kernel = sizes(rng, 1, 4, dims)
    margins = tuple(int(rng.integers(k // 2 + 1)) for k in kernel)
    return {"kernel_size": kernel, "stride": sizes(rng, 1, 3, dims), "padding": margins}


def max_pooling(rng, dims):
    options = {"ceil_mode": flag(rng), "return_indices": flag(rng)}
    return f"MaxPool{dims}d", window(rng, dims) | options | {"dilation": sizes(rng, 1, 2, dims)}


def average_pooling(rng, dims):
    options = {"ceil_mode": flag(rng), "count_include_pad": flag(rng)}
    options |= {"divisor_override": 5} if dims > 1 and flag(rng) else {}
    return f"AvgPool{dims}d", window(rng, dims) | options


def adaptive_max_pooling(rng, dims):
    how = {"output_size": sizes(rng, 1, 8, dims), "return_indices": flag(rng)}
    return f"AdaptiveMaxPool{dims}d", how


def convolution(rng, dims):
    how = window(rng, dims) | {"in_channels": 4, "out_channels": 2, "groups": 1 + flag(rng)}
    how |= {"dilation": sizes(rng, 1, 2, dims), "bias": flag(rng)}
    if flag(rng):
        extra = tuple(int(rng.integers(s)) for s in how["stride"])
        return f"ConvTranspose{dims}d", how | {"output_padding": extra}
    how["padding_mode"] = str(rng.choice(["zeros", "reflect", "replicate", "circular"]))
    return f"Conv{dims}d", how | ({"padding": "same", "stride": 1} if flag(rng) else {})


def norms(rng, dims):
    if flag(rng):
        return "GroupNorm", {"num_groups": 1 + flag(rng), "num_channels": 4, "affine": flag(rng)}
    how = {"num_features": 4, "momentum": 0.3, "affine": flag(rng), "track_running_stats": True}
    return f"InstanceNorm{dims}d", how


def folding(rng, dims):
    return "fold", window(rng, 2) | {"dilation": sizes(rng, 1, 2, 2)}


def warping(rng, dims):
    padding_mode = "zeros" if flag(rng) else "border"
    return "warp", {"padding_mode": padding_mode, "align_corners": flag(rng)}


def results(lib, name, settings, values, state):
    """Outputs, gradients and buffers. The first library to run leaves its weights in `state`."""
    x, F = lib.tensor(values, requires_grad=True), lib.nn.functional
    if name == "fold":
        outputs, held = [columns := F.unfold(x, **settings)], []
        outputs.append(F.fold(columns * columns, x.shape[-2:], **settings))
    elif name == "warp":
        theta = x[:, 0, :2, :3] / 1.7 + 0.013  # off the pixels' edges, where the gradient jumps
        grid = F.affine_grid(theta, (2, 4, 3, 5), settings["align_corners"])
        outputs, held = [grid, F.grid_sample(x, grid, **settings)], []
    elif name.islower():
        outputs, held = [getattr(F, name)(x, **settings)], []
    else:
        layer = getattr(lib.nn, name)(**settings).double()
        for key, value in layer.state_dict().items():
            value.copy_(lib.tensor(state.setdefault(key, value.numpy().copy())))
        out = layer(x)
        outputs, held = list(out) if isinstance(out, tuple) else [out], list(layer.buffers())
    live = [y for y in outputs if y.requires_grad]
    weights = [np.random.default_rng(0).normal(size=tuple(y.shape)) for y in live]
    sum((y * lib.tensor(w)).sum() for y, w in zip(live, weights)).backward()
    return [each.detach().numpy() for each in (*outputs, x.grad, *held)]


@pytest.mark.parametrize(
    "family",
    [
        padding,
        resizing,
        max_pooling,
        average_pooling,
        adaptive_max_pooling,
        convolution,
        norms,
        folding,
        warping,
    ],
)
def test_values_and_gradients(family):
    compared = 0
    for seed in range(DRAWS):
        rng, dims = np.random.default_rng(seed), 2 if family in (folding, warping) else seed % 3 + 1
        name, settings = family(rng, dims)
        values = rng.normal(size=(2, 4, *sizes(rng, 4, 7, dims))).round(1)  # so that some tie
        where, state = f"seed {seed}: {name} {settings} on {values.shape}", {}
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = results(torch, name, settings, values, state)
        except RuntimeError:
            with pytest.raises(ValueError):
                results(tinytorch, name, settings, values, state)
            continue
        found, compared = results(tinytorch, name, settings, values, state), compared + 1
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-9, err_msg=where, strict=True)
    assert compared > 0.7 * DRAWS
