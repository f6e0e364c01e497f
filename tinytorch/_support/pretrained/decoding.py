"""What generating text checks, and the mode that it runs in."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from tinytorch._support.base import hooks, replays
from tinytorch._support.base.arguments import as_indices, at_least
from tinytorch._support.base.grad_mode import grad_mode, no_grad
from tinytorch._support.lessons import from_lesson
from tinytorch._support.nn.module import Module
from tinytorch._support.nn.weight_watch import WeightWatch
from tinytorch._support.tensor.creation import as_tensor
from tinytorch.core.tensor import Tensor

MIN_ROOM = 256  # tokens


class ModelCache(Protocol):
    """The keys and values of the `seq_pos` tokens that a model has already seen."""

    seq_pos: int

    def update(self, layer_idx: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]: ...

    def advance(self, count: int = 1) -> None: ...


def position_in(cache: ModelCache | None, model: Module) -> int:
    """Where new tokens start. An empty cache is tied to the weights that the model has now."""
    if cache is None:
        return 0
    watch = getattr(cache, "watch", None)
    if watch is None or not watch.unchanged(model):
        if watch is not None and cache.seq_pos:
            raise RuntimeError(
                "this cache was filled by other weights: the model has changed, or is another. "
                "Call cache.reset(), and give the model the whole text again"
            )
        vars(cache)["watch"] = WeightWatch(model)
    recorder = replays.recorder.get()
    return recorder.position_in(cache, model) if recorder else cache.seq_pos


def room_for(length: int) -> int:
    """A captured step fits caches of one size, so there are only a few sizes."""
    return max(MIN_ROOM, 1 << (length - 1).bit_length()) if replays.can_replay() else length


def replayed(model: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor | None:
    """The logits, if this is a decoder's call for one more token, and it can be captured."""
    if len(args) != 2 or kwargs != {"last_only": True} or not getattr(args[1], "replays", False):
        return None
    (tokens, cache), active = args, hooks.active()
    is_one_token = isinstance(tokens, Tensor) and tokens._shape[1:] == (1,)
    if not (is_one_token and len(active) == 1 and active[0].outermost) or grad_mode.get():
        return None
    step = from_lesson(replays.LESSON, "decoding_step", "capture")(model)
    return step(Tensor.wrap(tokens._array.copy()), cache)  # whose strides are always the same


def watch_caches(model: Module, arguments: Iterable[Any]) -> None:
    """For a model of the user's own. A cache that it passes to an inner model is left to that."""
    for cache in (each for each in arguments if hasattr(each, "seq_pos")):
        watch = getattr(cache, "watch", None)
        if not cache.seq_pos or (watch and watch.model is model):
            position_in(cache, model)


def as_batch(tokens: Any, vocab_size: int) -> Tensor:
    """Token ids as an integer Tensor (B, T). It raises unless all are in the vocabulary."""
    ids = as_tensor(tokens)
    if ids.ndim != 2 or not ids.numel():
        advice = "Give it at least one token" if ids.ndim == 2 else "For a single text, pass [ids]"
        raise ValueError(
            f"a language model takes token ids (B, T), not shape {ids.shape}. {advice}"
        )
    as_indices(ids._array, vocab_size, "token id")
    return ids.long()


def require_sampling(temperature: float, top_k: int | None, top_p: float | None) -> None:
    """Raise if the temperature, `top_k` or `top_p` is out of its range."""
    if not 0 <= temperature < math.inf:
        raise ValueError(f"temperature is 0, for greedy, or a positive number, not {temperature}")
    if top_k is not None:
        at_least(1, top_k, "top_k")
    if top_p is not None and not 0 < top_p <= 1:
        raise ValueError(f"top_p must be above 0 and at most 1, not {top_p}")


@contextmanager
def predicting(modules: Sequence[Module]) -> Iterator[None]:
    """Dropout and grad mode are off. Afterwards each module has the mode that it had."""
    training = [module for module in modules if module.training]
    for module in training:
        module.training = False
    try:
        with no_grad():
            yield
    finally:
        for module in training:
            module.training = True
