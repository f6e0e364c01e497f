"""The given half of the trainers that learn from rewards and from preferences."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np

from tinytorch._support.base.arguments import at_least
from tinytorch._support.tensor.random import randperm
from tinytorch._support.training.reporting import progress_bar
from tinytorch._support.tuning.replies import (
    EndTokens,
    Ids,
    as_end_tokens,
    as_ids,
    as_prompt,
    reply_batch,
    sample_replies,
)
from tinytorch.core.tensor import Array, Tensor
from tinytorch.core.training import clip_grad_norm

Reward = Callable[[list[int], list[int]], Any]


def as_groups(rewards: Any) -> Array:
    """Finite rewards (prompts, group size), in float64."""
    groups = np.asarray(rewards.tolist() if isinstance(rewards, Tensor) else rewards)
    if groups.dtype.kind not in "biuf":
        raise TypeError(f"rewards must be numbers, not {rewards!r:.60}")
    if groups.ndim != 2 or groups.shape[1] < 2:
        raise ValueError(
            f"rewards need a row for each prompt, with at least 2 replies to compare, "
            f"not shape {groups.shape}"
        )
    for group, reply in np.argwhere(~np.isfinite(groups))[:1]:
        raise ValueError(f"reply {reply} of group {group} has the reward {groups[group, reply]}")
    return groups.astype(np.float64)


def require_shape(shape: tuple[int, ...], **tensors: Tensor) -> None:
    """A loss would broadcast another shape, and be wrong without a word."""
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a Tensor, not {type(tensor).__name__}")
        if tensor.shape != shape:
            raise ValueError(f"{name} must have shape {tuple(shape)}, not {tuple(tensor.shape)}")


def within_replies(
    mask: Tensor, log_probs: Tensor, old: Tensor, ref: Tensor | None, beta: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The three, with 0 where the mask is, so that padding cannot overflow. Two are detached."""
    if log_probs.ndim != 2:
        raise ValueError(f"log_probs must be (B, T), not shape {tuple(log_probs.shape)}")
    if beta and ref is None:
        raise ValueError(f"beta={beta} needs ref_log_probs, for the KL penalty")
    ref = log_probs if ref is None or not beta else ref
    require_shape(log_probs.shape, mask=mask, old_log_probs=old, ref_log_probs=ref)
    outside = mask == 0
    now, old, ref = (x.masked_fill(outside, 0) for x in (log_probs, old.detach(), ref.detach()))
    return now, old, ref


def require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 < value < math.inf:
            raise ValueError(f"{name} must be a positive number, not {value}")


def learns_any(model: Any, weights: Iterable[Tensor]) -> bool:
    """Whether one of these weights is the model's own, and is not frozen."""
    return not {id(p) for p in model.parameters() if p.requires_grad}.isdisjoint(map(id, weights))


def frozen_copy(model: Any) -> Any:
    """It shares the weights that are frozen already, so beside adapters it takes little memory."""
    shared = {id(p): p for p in model.parameters() if not p.requires_grad}
    frozen = copy.deepcopy(model, shared).requires_grad_(False).eval()
    frozen.zero_grad()
    return frozen


@contextmanager
def without_dropout(*models: Any) -> Iterator[None]:
    """Log-probabilities are compared between calls, so they must not be random."""
    modules = [each for model in models if model is not None for each in model.modules()]
    training = [module for module in modules if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


class FeedbackTrainer:
    """The base of both trainers. A subclass has `checked(example, number)` and `step(examples)`."""

    checked: Callable[..., Any]
    step: Callable[..., dict[str, float]]

    def __init__(self, model: Any, optimizer: Any, reference: Any, max_norm: float) -> None:
        if reference is not None and learns_any(model, reference.parameters()):
            raise ValueError("the reference shares weights that the model learns: leave it out")
        theirs, ours = (getattr(each, "vocab_size", None) for each in (reference, model))
        if theirs and ours and theirs != ours:
            raise ValueError(
                f"the reference has a vocabulary of {theirs:,} tokens, and the model one of "
                f"{ours:,}, so their ids do not mean the same"
            )
        if not max_norm > 0:
            raise ValueError(f"max_norm must be positive (inf for no clipping), not {max_norm}")
        self.model, self.optimizer, self.reference = model, optimizer, reference
        self.max_norm = max_norm
        self.history: dict[str, list[float]] = {}

    def update(self, loss: Tensor) -> None:
        """One step of the optimizer on this loss, with the gradient's norm clipped."""
        if not learns_any(self.model, self.optimizer.params):
            raise ValueError(
                "the optimizer has none of the weights that this model learns: "
                "make it from model.parameters(), after any copying or add_lora"
            )
        self.optimizer.zero_grad()
        loss.backward()
        if not math.isfinite(clip_grad_norm(self.optimizer.params, self.max_norm).item()):
            raise FloatingPointError("the gradient is not finite, so no step was taken")
        self.optimizer.step()

    def fit(
        self, examples: Sequence[Any], steps: int, batch_size: int = 8
    ) -> dict[str, list[float]]:
        """Check all the examples, and then take steps on random batches of them -> `history`."""
        examples = self._all_checked(examples)
        at_least(1, batch_size, "batch_size")
        with progress_bar(at_least(0, steps, "steps"), 0, wanted=True) as bar:
            for _ in range(steps):
                self.step([examples[n] for n in randperm(len(examples))[:batch_size].tolist()])
                bar.update()
        return self.history

    def _all_checked(self, examples: Sequence[Any]) -> list[Any]:
        if checked := [self.checked(example, n) for n, example in enumerate(examples)]:
            return checked
        raise ValueError("there is nothing to train on: the list is empty")

    def _noted(self, **figures: float) -> dict[str, float]:
        for name, figure in figures.items():
            self.history.setdefault(name, []).append(float(figure))
        return {name: self.history[name][-1] for name in figures}


class GRPOParts(FeedbackTrainer):
    """The given part of `GRPOTrainer`: its settings, and sampling and rewarding the replies."""

    learn: Callable[..., None]

    def __init__(
        self,
        model: Any,
        optimizer: Any,
        reward: Reward,
        end_token: EndTokens,
        *,
        group_size: int = 8,
        max_new_tokens: int = 32,
        temperature: float = 1.0,
        beta: float = 0.0,
        epsilon: float = 0.2,
        updates: int = 1,
        reference: Any = None,
        max_norm: float = 1.0,
    ) -> None:
        require_positive(temperature=temperature, epsilon=epsilon, beta=beta or 1)
        self.reward, self.end_tokens = reward, as_end_tokens(end_token, model)
        self.group_size = at_least(2, group_size, "group_size")
        self.max_new_tokens = at_least(1, max_new_tokens, "max_new_tokens")
        self.temperature, self.beta, self.epsilon = temperature, beta, epsilon
        self.updates = at_least(1, updates, "updates")
        if beta and reference is None:
            reference = frozen_copy(model)
        super().__init__(model, optimizer, reference, max_norm)

    def checked(self, prompt: Ids, number: int) -> list[int]:
        """The prompt as a list, if the model can read it and a reply."""
        return as_prompt(prompt, self.model, self.max_new_tokens, f"prompt {number}")

    def step(self, prompts: Sequence[Ids]) -> dict[str, float]:
        """Sample a group of replies to each prompt, and learn -> their mean reward and length."""
        asked = [prompt for prompt in self._all_checked(prompts) for _ in range(self.group_size)]
        settings = self.max_new_tokens, self.end_tokens, self.temperature
        replies = sample_replies(self.model, asked, *settings)
        rewards = np.reshape(list(map(self._judged, asked, replies)), (-1, self.group_size))
        with without_dropout(self.model, self.reference):
            self.learn(*reply_batch(asked, replies), rewards)
        return self._noted(reward=rewards.mean(), length=sum(map(len, replies)) / len(replies))

    def _judged(self, prompt: list[int], reply: list[int]) -> float:
        said = [token for token in reply if token not in self.end_tokens]
        given = self.reward(list(prompt), said)
        reward = given.item() if getattr(given, "shape", None) in ((), (1,)) else given
        if not (isinstance(reward, Real) and math.isfinite(reward)):
            raise (ValueError if isinstance(reward, Real) else TypeError)(
                f"a reward must be a finite number, but it is {given!r:.60} "
                f"for the prompt {prompt!r:.80} and the reply {said!r:.80}"
            )
        return float(reward)


class DPOParts(FeedbackTrainer):
    """The given part of `DPOTrainer`: its settings, and making a batch of the pairs."""

    loss: Callable[..., Tensor]

    def __init__(
        self,
        model: Any,
        optimizer: Any,
        end_token: int | None,
        *,
        beta: float = 0.1,
        reference: Any = None,
        max_norm: float = 1.0,
    ) -> None:
        require_positive(beta=beta)
        self.beta, self.end = beta, as_end_tokens(end_token, model)
        if len(self.end) > 1:
            raise ValueError(f"choose the one end_token that ends the replies, from {self.end}")
        reference = frozen_copy(model) if reference is None else reference
        super().__init__(model, optimizer, reference, max_norm)

    def checked(self, pair: Sequence[Ids], number: int) -> list[list[int]]:
        """The prompt and both replies as lists. Each reply gets the end token, if it lacks it."""
        if not isinstance(pair, list | tuple) or len(pair) != 3:
            raise TypeError(f"pair {number} must be (prompt, chosen, rejected), not {pair!r:.60}")
        replies = [as_ids(reply, self.model, f"a reply of pair {number}") for reply in pair[1:]]
        replies = [reply if reply[-1:] == self.end else reply + self.end for reply in replies]
        if not all(replies):
            raise ValueError(f"pair {number} has an empty reply, which needs an end_token")
        longest = max(map(len, replies))
        return [as_prompt(pair[0], self.model, longest, f"the prompt of pair {number}"), *replies]

    def step(self, pairs: Sequence[Sequence[Ids]]) -> dict[str, float]:
        """Learn from a list of (prompt, chosen reply, rejected reply) -> the loss beforehand."""
        prompts, chosen, rejected = zip(*self._all_checked(pairs))
        with without_dropout(self.model, self.reference):
            self.update(loss := self.loss(*reply_batch(prompts * 2, chosen + rejected)))
        return self._noted(loss=loss.item())
