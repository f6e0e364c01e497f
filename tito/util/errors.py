"""The one kind of failure that tito expects."""

import os
import re
import shlex
from collections.abc import Iterable
from difflib import get_close_matches

NOT_PASSING = 1
BAD_INPUT = 2


class TitoError(Exception):
    """What is wrong and where, with what to do about it."""

    def __init__(self, message: str, next_step: str, exit_code: int = BAD_INPUT) -> None:
        super().__init__(message)
        self.message = message
        self.next_step = next_step
        self.exit_code = exit_code


def quoted(path: object) -> str:
    """A path as a part of a command to paste."""
    text = str(path)
    return shlex.quote(text) if os.name != "nt" and re.search(r'[$`"\\!]', text) else f'"{text}"'


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` is most likely a slip for."""
    matches = get_close_matches(word.lower(), list(choices), n=1, cutoff=cutoff)
    return matches[0] if matches else None
