"""In a captured step, batch norm's kernels also do the residual sum and the ReLU that follow it."""

from typing import Any

from tinytorch._support.fast.channel_norms import gradients, normalised
from tinytorch._support.fast.clamping import limits
from tinytorch._support.fast.table import Use, fuses

CLAMPS = "relu", "hardtanh"


def _all_fast(*uses: Use) -> bool:
    return all(use.op.backend == "fast" for use in uses)


def _forward(norm: Use, *later: Use) -> Any:
    """A sum, a clamp, or both in that order, follow the norm."""
    clamps = [use for use in later if use.op.name in CLAMPS]
    if not _all_fast(norm, *clamps) or any(use.needed[0] for use in (norm, *later[:-1])):
        return None
    how: dict[str, Any] = {"dims": (0,), "eps": None} | norm.attrs  # scale_shift has neither
    if later[0].op.name == "add":
        value = norm.results[0]
        others = [x for x in later[0].inputs if x is not value]
        if [(x.shape, x.dtype) for x in others] != [(value.shape, value.dtype)]:
            return None
        how["residual"] = others[0]
    if clamps:
        how["limits"] = limits(**clamps[0].attrs)
    out, kept = normalised(*norm.inputs, **how)
    between = [(None,)] * (len(later) - 1)
    return (None, kept)[: len(norm.results)], *between, (out,) * len(later[-1].results)


def _backward(clamp: Use, norm: Use) -> Any:
    if not _all_fast(clamp, norm) or norm.inputs[0] is not clamp.results[0]:
        return None
    (grad, gate, _), sharing = clamp.inputs, clamp.needed[0]
    bounds = limits(**{name: x for name, x in clamp.attrs.items() if name != "needs"})
    how: dict[str, Any] = {"gate": gate, "limits": bounds, "sharing": sharing}
    _, kept, x, weight, *_ = norm.inputs
    found = gradients(grad, kept, x, weight, **norm.attrs, **how)
    return (found[3] if sharing else None,), found[:3]


for _norm in ("batch_norm", "instance_norm", "scale_shift"):
    fuses(_norm, "add")(_forward)
    for _clamp in CLAMPS:
        fuses(_norm, _clamp)(_forward)
        fuses(_norm, "add", _clamp)(_forward)
        if _norm != "scale_shift":
            fuses(f"{_clamp}_backward", f"{_norm}_backward")(_backward)
