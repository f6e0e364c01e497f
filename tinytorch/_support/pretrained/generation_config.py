"""What a published model says about writing a reply: each setting is followed, or refused by name.

The keys that are not named here choose only how transformers computes or returns a reply, or its
length, which `max_new_tokens` overrides there too.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.pretrained import hub
from tinytorch._support.pretrained.decoding import require_sampling

# The values, besides null, at which each does nothing
UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    "assistant_ensemble_weight": (),
    "bad_words_ids": ([],),
    "begin_suppress_tokens": ([],),
    "cache_implementation": ("dynamic", "hybrid", "offloaded", "offloaded_static", "static"),
    "constraints": (),
    "dola_layers": (),
    "encoder_no_repeat_ngram_size": (0,),
    "encoder_repetition_penalty": (1,),
    "exponential_decay_length_penalty": (),
    "force_words_ids": (),
    "forced_bos_token_id": (),
    "forced_eos_token_id": (),
    "guidance_scale": (1,),
    "max_time": (),
    "min_length": (0,),
    "min_new_tokens": (0,),
    "no_repeat_ngram_size": (0,),
    "num_beams": (1,),
    "num_return_sequences": (1,),
    "penalty_alpha": (0,),
    "sequence_bias": ([],),
    "token_healing": (False,),
    "watermarking_config": (),
}
UNSUPPORTED_IN_SAMPLING: dict[str, tuple[Any, ...]] = {
    "epsilon_cutoff": (0,),
    "eta_cutoff": (0,),
    "min_p": (0,),
    "top_h": (),
    "typical_p": (1,),
}


class GenerationConfig:
    """From generation_config.json; or from config.json, where they were kept before."""

    def __init__(self, folder: Path) -> None:
        self._path, config = folder / "generation_config.json", hub.read_any(folder / "config.json")
        if not self._path.is_file():
            self._path = folder / "config.json"
        self._given = {k: v for k, v in hub.read_any(self._path).items() if v is not None}
        self._require(UNSUPPORTED, "Remove it to chat without it")
        self._given.setdefault("eos_token_id", config.get("eos_token_id"))
        self.end_ids = set(self._several("eos_token_id", int))
        self._suppressed = self._several("suppress_tokens", int)
        self._stops = [text.encode() for text in self._several("stop_strings", str) if text]
        self._penalty = self._given.get("repetition_penalty", 1)
        if type(self._penalty) not in (int, float) or not 0 < self._penalty < math.inf:
            raise ValueError(f"in {self._path}, repetition_penalty must be a positive number")

    def _require(self, idle_values: dict[str, tuple[Any, ...]], advice: str) -> None:
        for key, value in self._given.items():
            if key in idle_values and value not in idle_values[key]:
                raise ValueError(
                    f"in {self._path}, {key} is {value!r:.200}, which is not supported. {advice}"
                )

    def _several(self, key: str, kind: type) -> list[Any]:
        given = self._given.get(key)
        values = given if isinstance(given, list) else [] if given is None else [given]
        if any(type(value) is not kind for value in values):
            raise ValueError(f"in {self._path}, {key} should hold {kind.__name__}s, not {given!r}")
        return values

    def sampling(self, asked: dict[str, Any]) -> dict[str, Any]:
        """`temperature`, `top_k` and `top_p`: as asked, or else as published."""
        published, samples = self._given, bool(self._given.get("do_sample"))
        chosen = {"temperature": published.get("temperature", 1) if asked or samples else 0} | asked
        if chosen["temperature"]:
            chosen.setdefault("top_k", published.get("top_k", 50 if samples else None) or None)
            chosen.setdefault("top_p", published.get("top_p"))
            self._require(UNSUPPORTED_IN_SAMPLING, "Remove it, or pass temperature=0")
        chosen = {"top_k": None, "top_p": None} | chosen
        require_sampling(**chosen)
        return chosen

    def adjusted(self, logits: Array, ids: Sequence[int]) -> Array:
        """The logits (1, V) that follow `ids`, with repeats less likely and some tokens barred."""
        if self._penalty == 1 and not self._suppressed:
            return logits
        tokens, logits = np.arange(logits.shape[1]), logits.astype(np.float32)
        lowered = np.where(logits < 0, logits * self._penalty, logits / self._penalty)
        logits = np.where(np.isin(tokens, ids), lowered, logits)
        return np.where(np.isin(tokens, self._suppressed), -np.inf, logits)

    def stops(self, ids: Sequence[int], vocab: Sequence[bytes]) -> bool:
        """Whether one of the `stop_strings` ends within the last token."""
        for stop in self._stops:
            text = b"".join(vocab[token] for token in ids[-len(stop) :])
            if stop in text[-(len(vocab[ids[-1]]) + len(stop) - 1) :]:
                return True
        return False
