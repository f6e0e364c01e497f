"""What all distributions share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import tinytorch as torch
from tinytorch._support.base import replays
from tinytorch.core.tensor import Shape, Tensor


class Distribution:
    """A batch of distributions, of `batch_shape`. One draw from each has `event_shape`.

    Parameters and values are checked, unless `validate_args` is false. Ours write the methods whose
    names start with `_`; a subclass of your own may write the public ones instead.
    """

    has_rsample = False
    _validate_args = True
    _shown: tuple[str, ...] = ()  # the parameters

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = torch.Size(batch_shape), torch.Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Turn the checks on or off, for all distributions."""
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch of distributions."""
        return self._batch_shape

    @property
    def event_shape(self) -> Shape:
        """The shape of one draw from one distribution."""
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        """Each distribution's mean."""
        return self._own("mean")

    @property
    def mode(self) -> Tensor:
        """Each distribution's likeliest value."""
        return self._own("mode")

    @property
    def variance(self) -> Tensor:
        """Each distribution's variance."""
        return self._own("variance")

    @property
    def stddev(self) -> Tensor:
        """Each distribution's standard deviation."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws of shape `sample_shape + batch_shape + event_shape`, with no gradient."""
        with torch.no_grad():
            if self.has_rsample:
                return self.rsample(sample_shape)
            return self._own("draw", self._extended_shape(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws that pass gradients back to the parameters: the reparameterization trick."""
        if not self.has_rsample:
            raise NotImplementedError(f"{type(self).__name__} has no rsample here: use sample()")
        return self._own("draw", self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability, or of the density, of `value`."""
        if not isinstance(value, Tensor):
            raise ValueError(f"log_prob takes a tensor, not {value!r:.60}")
        if (*value.shape,)[value.ndim - len(self.event_shape) :] != self.event_shape:
            raise ValueError(f"shape {value.shape} does not end in the event's, {self.event_shape}")
        return self._own("log_prob", value)

    def entropy(self) -> Tensor:
        """How uncertain each distribution is, in nats: the mean of `-log_prob` over its draws."""
        return self._own("entropy")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw of at most `value`."""
        return self._own("cdf", value)

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`: the quantile."""
        return self._own("icdf", value)

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Shape:
        return (*sample_shape, *self.batch_shape, *self.event_shape)

    def _own(self, name: str, *arguments: Any) -> Tensor:
        if not hasattr(self, f"_{name}"):
            raise NotImplementedError(f"{type(self).__name__} has no {name} here")
        return getattr(self, f"_{name}")(*arguments)

    def _require(self, is_valid: Tensor, what: str, values: Tensor) -> None:
        if self._validate_args:
            replays.require(is_valid, values, f"{type(self).__name__} needs {what}, but one is")

    def __repr__(self) -> str:
        values = {name: getattr(self, name) for name in self._shown}
        shown = (f"{name}: {x.item() if x.numel() == 1 else x.shape}" for name, x in values.items())
        return f"{type(self).__name__}({', '.join(shown)})"


def broadcast_all(*values: Any) -> list[Tensor]:
    """Numbers and tensors, as float tensors of one shape."""
    floats = (x.dtype for x in values if isinstance(x, Tensor) and x.is_floating_point())
    dtype = next(floats, None) or torch.tensor(0.0).dtype
    is_ready = [isinstance(x, Tensor) and x.is_floating_point() for x in values]
    tensors = [
        x if ready else torch.as_tensor(x, dtype=dtype) for x, ready in zip(values, is_ready)
    ]
    shape = np.broadcast_shapes(*(x.shape for x in tensors))
    return [x if x.shape == shape else x.expand(shape) for x in tensors]


def probs_or_logits(probs: Any, logits: Any) -> Tensor:
    """The one that was given."""
    if (probs is None) == (logits is None):
        raise ValueError("give either probs or logits, and not both")
    return broadcast_all(logits if probs is None else probs)[0]


def clamp_probs(probs: Tensor) -> Tensor:
    """Just inside 0 and 1, so that logarithms are finite."""
    eps = torch.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)
