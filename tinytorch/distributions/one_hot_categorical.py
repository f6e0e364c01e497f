"""The categorical distribution, with one-hot values."""

from typing import Any

import tinytorch as torch
from tinytorch.core.tensor import Shape, Tensor
from tinytorch.distributions.categorical import Categorical
from tinytorch.distributions.distribution import Distribution


class OneHotCategorical(Distribution):
    """A `Categorical` whose draws are vectors, with a 1 for the chosen class and 0 elsewhere."""

    _shown = ("probs",)

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self._classes = Categorical(probs, logits, validate_args)
        self.probs, self.logits = self._classes.probs, self._classes.logits
        super().__init__(self.probs.shape[:-1], self.probs.shape[-1:], validate_args)

    def _one_hot(self, indices: Tensor) -> Tensor:
        return indices[..., None] == torch.arange(self.event_shape[0])

    def _mean(self) -> Tensor:
        return self.probs

    def _mode(self) -> Tensor:
        return self._one_hot(self._classes.mode).long()

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _draw(self, shape: Shape) -> Tensor:
        return self._one_hot(self._classes._draw(shape[:-1])).to(self.probs.dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        self._require((self._one_hot(value.argmax(-1)) == value).all(-1), "one-hot values", value)
        return self._classes.log_prob(value.argmax(-1))

    def _entropy(self) -> Tensor:
        return self._classes.entropy()
