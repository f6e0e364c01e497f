"""Checking a published model, on the student's code, against a record of transformers' results."""

from collections.abc import Iterable
from typing import Any

import numpy as np

import tinytorch as torch
from tinytorch._support.pretrained import hub
from tinytorch._support.training.reporting import progress_bar
from tinytorch.models.transformer import LanguageModel

TOLERANCE = 1e-3
Record = dict[str, Any]


def record_for(source: hub.Source, records: Iterable[Record]) -> Record | None:
    """The one that was made from this very file of weights."""
    folder = hub.model_folder(source, "config.json")
    checksum = hub.sha256_of(folder / hub.weight_files(folder)[0])
    return next((each for each in records if each["weights_sha256"] == checksum), None)


def write(model: LanguageModel, prompt: list[int], count: int, **sampling: Any) -> list[int]:
    written = []
    with progress_bar(count, 0, wanted=True) as bar:
        bar.unit = "token"
        for token in model.stream([prompt], count, **sampling):
            written.append(int(token))
            bar.update()
    return written


def agrees(model: LanguageModel, prompt_ids: list[int], record: Record) -> tuple[bool, list[int]]:
    """Whether it matches the record, and what it wrote. `prompt_ids` are from our tokenizer."""
    with torch.no_grad():
        logits = model([record["prompt_ids"]], last_only=True)[0, 0, :: record["logit_step"]]
    error = float(np.abs(logits.numpy() - record["logits"]).max())
    written = write(model, record["prompt_ids"], len(record["greedy_ids"]), temperature=0)
    same = sum(ours == theirs for ours, theirs in zip(written, record["greedy_ids"]))
    same_ids = prompt_ids == record["prompt_ids"]
    print(
        f"Against transformers: {'the same' if same_ids else 'DIFFERENT'} ids for the prompt, "
        f"{len(logits)} logits within {error:.1e}, and {same} of {len(written)} greedy tokens"
    )
    return same_ids and error <= TOLERANCE and same == len(written), written
