"""What the normalising layers share: their checks, their parameters and their buffers."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arguments import at_least, require_one_float_dtype
from tinytorch._support.base.arrays import Shape
from tinytorch._support.base.op import Op
from tinytorch._support.lessons import from_lesson
from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.creation import ones, zeros
from tinytorch._support.tensor.reduce import LONG

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


class Affine(Module):
    """A layer that may have a `weight`, at first ones, and a `bias`, at first zeros."""

    weight: Any
    bias: Any

    def __init__(self, shape: Shape, affine: bool, bias: bool, device: Any, dtype: Any) -> None:
        parameter = from_lesson("tinytorch.core.layers", "Parameter", type(self).__name__)
        self.weight = parameter(ones(shape)) if affine else None
        self.bias = parameter(zeros(shape)) if affine and bias else None
        self.to(device=device, dtype=dtype)

    def reset_parameters(self) -> None:
        """Set the weight back to ones, and the bias to zeros."""
        for each, start in [(self.weight, 1), (self.bias, 0)]:
            if each is not None:
                each.detach().fill_(start)


class ChannelNorm(Affine):
    """What batch norm and its relatives share: `eps`, and a weight and bias for each channel."""

    layouts: tuple[str, ...] = ()  # the letters of each shape that it takes, such as "NCHW"
    num_features: int
    eps: float

    def require_layout(self, x: Tensor) -> None:
        """Raise unless `x` has a shape that this layer takes, with the right number of channels."""
        found = [x.shape[each.index("C")] for each in self.layouts if len(each) == x.ndim]
        if not self.layouts or found == [self.num_features]:
            return
        shapes = " or ".join(f"({', '.join(letters)})" for letters in self.layouts)
        wanted = f"{type(self).__name__} takes {shapes} with C = {self.num_features}"
        fault = f"{wanted}, not shape {x.shape}"
        if not found or self.state_dict():
            raise ValueError(fault)
        warnings.warn(fault, stacklevel=2)  # it holds nothing for each channel, so it can go on


class RunningNorm(ChannelNorm):
    """A `ChannelNorm` that can also keep a running mean and variance for each channel."""

    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features = at_least(1, num_features, "num_features")
        self.eps, self.affine = eps, affine
        self.momentum, self.track_running_stats = momentum, track_running_stats
        for name, start in self._fresh_statistics().items():
            self.register_buffer(name, start if track_running_stats else None)
        super().__init__((num_features,), affine, bias, device, dtype)

    def _fresh_statistics(self) -> dict[str, Tensor]:
        return {
            "running_mean": zeros(self.num_features),
            "running_var": ones(self.num_features),
            "num_batches_tracked": zeros((), dtype=np.int64),
        }

    def reset_running_stats(self) -> None:
        """Forget every batch that the running statistics have seen."""
        for name, start in self._fresh_statistics().items() if self.track_running_stats else ():
            getattr(self, name).copy_(start)

    def reset_parameters(self) -> None:
        """Make the weight, the bias and the running statistics those of a new layer."""
        self.reset_running_stats()
        super().reset_parameters()

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *others: Any, **named: Any
    ) -> None:
        """Weights that were published before PyTorch counted batches have no count."""
        if self.num_batches_tracked is not None and f"{prefix}running_mean" in state_dict:
            state_dict.setdefault(f"{prefix}num_batches_tracked", self.num_batches_tracked)

    def next_momentum(self) -> Any:
        """With a momentum of None, every batch so far counts the same, so it is a tensor."""
        if self.momentum is None and self.training and self.num_batches_tracked is not None:
            return 1 / (self.num_batches_tracked + 1).double()
        return self.momentum or 0


class InstanceSettings(RunningNorm):
    """A `RunningNorm` with instance norm's defaults: it learns nothing, and keeps nothing."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = num_features, eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(*settings, bias=bias)


def batch_dims(x: Tensor, mean: Tensor | None, variance: Tensor | None, training: bool) -> Shape:
    """The dimensions that batch norm averages over: all but the channels'."""
    if x.ndim < 2:
        raise ValueError(f"batch norm takes (N, C, ...), not shape {x.shape}")
    if (mean is None) != (variance is None) or (mean is None and not training):
        raise ValueError("give both running_mean and running_var; or neither, with training=True")
    if training and len(x) * math.prod(x.shape[2:]) == 1:
        raise ValueError(
            f"shape {x.shape} has one value for each channel, and batch norm trains on two or "
            "more: use a larger batch or drop_last=True; or, to predict, call eval()"
        )
    return (0, *range(2, x.ndim))


def tracked_from_kernel(
    out: Tensor, mean: Any, variance: Any, momentum: Any, count: Any = None
) -> bool:
    """If a fast kernel made `out`, update the running statistics from those that it found."""
    node = out.grad_fn
    if node is None or node.op != given.BATCH_NORM or node.op.backend != "fast":
        return False
    if any(v is None or v._shape != out._shape[1:2] or v.requires_grad for v in (mean, variance)):
        return False
    if not isinstance(momentum, int | float) and (momentum is not None or count is None):
        return False
    count = zeros((), dtype=np.int64) if count is None else count
    given.TRACK_STATISTICS(mean, variance, count, out.wrap(node.saved[0]), momentum=momentum)
    return True


def instance_dims(x: Tensor) -> Shape:
    """The dimensions that instance norm averages over: all after the channels'."""
    if math.prod(x.shape[2:]) == 1:
        raise ValueError(f"instance norm takes (N, C, ...) of two pixels or more, not {x.shape}")
    return tuple(range(2, x.ndim))


def per_channel(x: Tensor, *vectors: Tensor | None) -> list[Tensor | None]:
    """Vectors of one number for each channel, shaped to broadcast against (N, C, ...)."""
    for vector in vectors:
        if vector is not None and vector._shape != x._shape[1:2]:
            raise ValueError(
                f"an input of shape {x.shape} has {x.shape[1]} channels, so its weight, bias and "
                f"statistics need shape {x.shape[1:2]}, not {vector.shape}"
            )
    return [None if v is None else v.reshape(-1, *[1] * (x.ndim - 2)) for v in vectors]


def normalised(
    op: Op, x: Tensor, weight: Tensor | None, bias: Tensor | None, dims: Shape, eps: float
) -> Tensor:
    """Check a normalisation's inputs, and run its `op` over the dimensions `dims`."""
    if op != given.BATCH_NORM and math.prod(x._shape[d] for d in dims) > LONG:
        x = x.contiguous()  # NumPy's long sums drift unless they follow memory
    weight = x.new_ones(()) if weight is None else weight
    inputs = (x, weight) if bias is None else (x, weight, bias)
    require_one_float_dtype(op.name, *inputs)
    if not eps >= 0:
        raise ValueError(f"eps must not be negative, but it is {eps}")
    if not x.numel():
        return x * inputs[1] + (0 if bias is None else bias)
    if x.dtype.itemsize == 2:  # in float16, the square of 256 already overflows
        return op(*(each.float() for each in inputs), dims=dims, eps=float(eps)).to(x.dtype)
    return op(*inputs, dims=dims, eps=float(eps))
