"""What a student wrote, as fingerprints that outlast new names, layout, comments and order."""

import builtins
import keyword
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

from tito.course.lesson import Lesson
from tito.notebooks.answers import DEFINITION, read_answers, says_export
from tito.notebooks.handout import exercises
from tito.notebooks.notebook import Cell
from tito.notebooks.outline import Part, outline
from tito.notebooks.questions import written_answers
from tito.util.symbols import defined_in

CODE_RUN, PROSE_RUN = 6, 5  # the tokens, or the words, in one fingerprint
MIN_TOKENS = 30  # a shorter answer can hardly be written in more than a few ways
MAX_CHARACTERS = 100_000  # of a notebook's code, or of a written answer; the rest is not compared
LONG_ROW = re.compile(r"^.{500,}", re.MULTILINE)  # is data, and could take long to tokenize
COMMENTS, OTHER_CELLS = "comments in the code", "other exported cells"
STRING = r"""[rbf]*(?:'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+")"""
TOKEN = re.compile(rf"{STRING}|\d[\w.]*|(?:self)?\.\w+|\w+(?:=(?!=))?|[-+*/<>=!%&|^@]+|\S")
WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Answer:
    """Its lines as they were written, each with the fingerprints of its statement or sentence."""

    lines: list[tuple[str, frozenset[int]]]
    is_prose: bool = False

    @cached_property
    def fingerprints(self) -> frozenset[int]:
        return frozenset().union(*(found for _, found in self.lines))


Work = dict[str, Answer]  # by exercise or question


@lru_cache(maxsize=2**14)
def _fingerprints(tokens: tuple[str, ...], run: int) -> frozenset[int]:
    from copydetect.utils import get_document_fingerprints  # it imports matplotlib

    # A window of 1 keeps every run, since answers are too short to be sampled.
    return frozenset(map(int, get_document_fingerprints(tokens, run, window_size=1)[0]))


class Reader:
    """Tells a student's own work from what the course gave them, now or in an earlier release."""

    def __init__(self, lesson: Lesson, blank: list[Cell], earlier: list[Cell]) -> None:
        self.lesson, self.blank = lesson, blank
        given = [*earlier, *blank]
        code = [cell.source for cell in given if cell.kind == "code"]
        exported = [cell.source for cell in given if says_export(cell)]
        self.exercises = {x.defines: x.name for x in exercises(blank)}
        self.sources = {cell.source for cell in given}
        self.rows = {row.strip() for source in code for row in source.split("\n")}
        self.names = {x for source in exported for x in defined_in(source, imports=True)}
        self.members = set(re.findall(r"self\.\w+", "\n".join(code)))
        self.has_gap = {x.name: x.has_gap for each in exported for x in outline(each) or ()}
        # From any cell, since an exercise may be to paste a broken example and fix it
        parts = (part for source in code for part in outline(source) or ())
        self.statements = {tokens for part in parts for _, tokens in self._statements(part)}

    @cached_property
    def _quotations(self) -> frozenset[int]:
        hints = (hint for listed in self.lesson.hints.values() for hint in listed)
        return frozenset().union(*map(_phrases, [*self.sources, *hints]))

    def work(self, cells: list[Cell]) -> Work:
        blocks = read_answers(self.lesson, Path(), cells, self.blank).blocks
        blocks = [x for x in blocks if cells[x.cell - 1].source not in self.sources]
        answered = {x.exercise: set(WORD.findall(x.code)) for x in blocks if x.exercise}
        by_exercise: dict[str, list[str]] = defaultdict(list)
        room = MAX_CHARACTERS
        for block in sorted(blocks, key=lambda block: not block.exercise):
            if code := LONG_ROW.sub("", block.code)[:room]:
                by_exercise[block.exercise or self._exercise(code, answered)].append(code)
                room -= len(code)
        rows = (row.strip() for own in by_exercise.values() for x in own for row in x.split("\n"))
        comments = [row[row.index("#") :] for row in rows if "#" in row and row not in self.rows]
        texts = {COMMENTS: "\n".join(comments), **written_answers(cells, self.blank)}
        answers = {name: self._code(own) for name, own in by_exercise.items()}
        answers |= {name: self._prose(text[:MAX_CHARACTERS]) for name, text in texts.items()}
        return {name: answer for name, answer in answers.items() if answer and answer.fingerprints}

    def _exercise(self, code: str, answered: dict[str, set[str]]) -> str:
        """A helper in a cell of its own belongs to the first exercise that uses it."""
        names = set(DEFINITION.findall(code))
        broken = (self.exercises[name] for name in sorted(names & self.exercises.keys()))
        users = (exercise for exercise, words in answered.items() if names & words)
        return next(chain(broken, users), OTHER_CELLS)

    def _prose(self, text: str) -> Answer:
        sentences = re.split(r"(?<=[.?!])\s+|\n(?=[\n#*-])", text)
        lines = [(" ".join(x.split()), _phrases(x)) for x in sentences if x.strip()]
        return Answer([(x, found and found - self._quotations) for x, found in lines], True)

    def _code(self, sources: list[str]) -> Answer | None:
        lines, length = [], 0
        for source in sources:
            rows = source.split("\n")
            for part in self._parts(source):
                if part.name and not self.has_gap.get(part.name, True):
                    continue  # given code, even if it was edited
                found: dict[int, frozenset[int]] = defaultdict(frozenset)
                for span, tokens in self._statements(part):
                    if tokens in self.statements:
                        continue
                    length += len(tokens)
                    own = _fingerprints(tokens, min(CODE_RUN, len(tokens)))
                    found |= {at: found[at] | own for at in span}
                lines += [(rows[at], found[at]) for at in part.rows] if found else []
        return Answer(lines) if length >= MIN_TOKENS else None

    def _parts(self, source: str) -> tuple[Part, ...]:
        """If a bracket or an indent is wrong, each row is read by itself."""
        if (parts := outline(source)) is not None:
            return parts
        rows = [row.strip() for row in source.split("\n")]
        lines = [
            replace(line, rows=range(at, at + 1))
            for at, row in enumerate(rows)
            if row not in self.rows or row.startswith("def ")
            for part in outline(row) or ()
            for line in part.lines
        ]
        return (Part("", tuple(lines), range(len(rows))),)

    def _statements(self, part: Part) -> Iterator[tuple[range, tuple[str, ...]]]:
        heading = next((x.text for x in part.lines if x.text.startswith("def ")), "")
        parameters = re.findall(r"[(,] ?\**(\w+)", heading)
        for line in part.lines:
            if not line.text.startswith(("import ", "from ")):
                tokens = TOKEN.findall(line.text)
                pairs = zip(tokens, [*tokens[1:], ""])
                yield line.rows, tuple(self._token(*pair, parameters) for pair in pairs)

    def _token(self, token: str, following: str, parameters: list[str]) -> str:
        """Whatever a student is free to choose becomes a word for its kind."""
        if token.endswith(("'", '"')):
            return "a string"
        if token.startswith("self.") and token not in self.members:
            return "a member"
        if not token.isidentifier() or keyword.iskeyword(token):
            return token
        if token in parameters:
            return f"parameter {parameters.index(token)}"
        is_known = token in self.names or (following == "(" and hasattr(builtins, token))
        return token if is_known else "a variable"


def _phrases(text: str) -> frozenset[int]:
    words = tuple(WORD.findall(text.casefold()))
    return _fingerprints(words, PROSE_RUN) if len(words) >= PROSE_RUN else frozenset()
