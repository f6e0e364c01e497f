"""The captured step that a serving engine uses by itself: one token for each of its requests."""

from collections.abc import Callable
from typing import Any

from tinytorch._support.capture.generating import DecodingStep
from tinytorch._support.ops.effects import CacheAppend


class BatchStep(DecodingStep):
    """Its pages are state, and all that moves from one step to the next is in its arguments."""

    is_continuous = True

    def __init__(self, model: Any, forward: Callable[..., Any]) -> None:
        super().__init__(model)
        # Guards do not look inside the library's functions, so they miss the pool's counts, as
        # they should: those change with every request, and the step reads only the stores.
        self._function = lambda *inputs: forward(*inputs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        before, logits = self.replays, super().__call__(*args, **kwargs)
        CacheAppend.calls += self.replays - before  # so its own writes are not taken for changes
        return logits
