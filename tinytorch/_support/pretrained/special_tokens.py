"""Tokens that are found whole in a text, before it is cut into words, such as <|endoftext|>."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import regex

Piece = tuple[str, list[int]]  # plain text, and the ids that follow it
WORD_CHARACTER = regex.compile(r"\w")
SPACES_BEFORE, SPACES_AFTER = regex.compile(r"(?r)\s*"), regex.compile(r"\s*")


@dataclass(frozen=True)
class Flags:
    """As tokenizer.json has them for each of its added tokens."""

    special: bool = True  # so it is plain text, unless special tokens are allowed
    lstrip: bool = False  # it takes in the spaces before it
    rstrip: bool = False
    single_word: bool = False  # it is not found within a word
    normalized: bool = False  # it is looked for only in what the others leave


class SpecialTokens(dict[str, int]):
    """The id of each, with how it is found, and what is put around a text."""

    def __init__(
        self,
        ids: Mapping[str, int] | Iterable[tuple[str, int]] = (),
        flags: Mapping[str, Flags] | None = None,
        first: Sequence[int] = (),
        last: Sequence[int] = (),
        prefix_space: bool = False,
    ) -> None:
        super().__init__(ids)
        self.flags, self.first, self.last = dict(flags or {}), list(first), list(last)
        self.prefix_space = prefix_space

    def flags_of(self, text: str) -> Flags:
        return self.flags.get(text) or Flags()

    def are_plain(self) -> bool:
        """Whether their ids say all that there is to say."""
        kinds = set(map(self.flags_of, self))
        alike = kinds <= {Flags()} or kinds == {Flags(normalized=True)}
        return alike and not (self.first or self.last or self.prefix_space)

    def described(self) -> dict[str, Any]:
        return {
            "flags": {text: asdict(self.flags_of(text)) for text in self},
            "first": self.first,
            "last": self.last,
            "prefix_space": self.prefix_space,
        }


def as_special_tokens(special: Mapping[str, int]) -> SpecialTokens:
    return special if isinstance(special, SpecialTokens) else SpecialTokens(special)


def from_description(description: Mapping[str, Any], vocab: Mapping[str, int]) -> SpecialTokens:
    flags = {text: Flags(**each) for text, each in description["flags"].items()}
    frame = (description[key] for key in ("first", "last", "prefix_space"))
    return SpecialTokens({text: vocab[text] for text in flags if text}, flags, *frame)


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """Finds the longest of those that start at a place."""
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


def around_special(
    text: str, special: Mapping[str, int], allow_special: bool = True, framed: bool = True
) -> list[Piece]:
    """Each stretch of plain text, with the id of the marker that ends it, if one does."""
    markers = as_special_tokens(special)
    pieces: list[Piece] = [(text, [])]
    for normalized in (False, True):
        if wanted := [each for each in markers if markers.flags_of(each).normalized == normalized]:
            pattern = any_of(wanted)
            pieces = [cut for each in pieces for cut in _cut(each, pattern, markers, allow_special)]
    if markers.prefix_space:
        pieces = [(plain and " " + plain.removeprefix(" "), ids) for plain, ids in pieces]
    return [("", markers.first), *pieces, ("", markers.last)] if framed else pieces


def _cut(
    piece: Piece, pattern: re.Pattern[str], markers: SpecialTokens, allow_special: bool
) -> Iterator[Piece]:
    (text, following), done = piece, 0
    for found in pattern.finditer(text):
        (start, end), flags = found.span(), markers.flags_of(found[0])
        if flags.special and not allow_special:
            continue
        if flags.single_word and WORD_CHARACTER.search(
            text[start - 1 : start] + text[end : end + 1]
        ):
            continue
        if flags.lstrip and (spaces := SPACES_BEFORE.match(text, min(done, start), start)):
            if end <= done:  # it is made of spaces, which the one before it took in
                continue
            start = spaces.start()
        yield text[done:start], [markers[found[0]]]
        if flags.rstrip and (spaces := SPACES_AFTER.match(text, max(done, end))):
            end = spaces.end()
        done = end
    yield text[done:], following
