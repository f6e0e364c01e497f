"""Questions that are answered in words and marked by hand, and a student's answers to them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from tito.notebooks.handout import (
    MARK_SCHEME,
    WRITTEN_PLACEHOLDER,
    blanked,
    mark_scheme,
    model_answer,
)
from tito.notebooks.matching import match_cells, prompt_above
from tito.notebooks.notebook import Cell
from tito.notebooks.update_notes import GONE, NOTE
from tito.util.files import digest
from tito.util.symbols import parse

MIN_WORDS = 4  # fewer are a label, such as "Your answer:", or a change of wording
COMPARED_WORDS = 5000  # of a cell, in which the course's own are looked for
PICTURE = re.compile(
    r"!\[[^\]\[]*\]\(<?(?:attachment|data):[^)]*\)?|<img\b[^<>]*?\b(?:attachment|data):[^>]*>?"
)
PICTURE_NOTE = "[a picture, which is in the notebook]"


@dataclass(frozen=True)
class Question:
    name: str  # its grade_id
    prompt: str  # Markdown, as are the two that a blank notebook lacks
    points: float
    model_answer: str
    rubric: str


def questions(cells: list[Cell]) -> list[Question]:
    """nbgrader's manually graded answers and tasks, in the course's copy of a notebook."""
    return [_question(cells, at) for at, cell in enumerate(cells) if cell.is_question]


def _question(cells: list[Cell], at: int) -> Question:
    cell, above = cells[at], prompt_above(cells, at)
    prompt = _wording(cell)
    if above is not None and len(prompt.split()) < MIN_WORDS:
        prompt = _wording(cells[above])
    points = cell.written.get("points")
    return Question(
        cell.name,
        prompt,
        points if isinstance(points, int | float) else 0,
        model_answer(cell),
        mark_scheme(cell),
    )


def _wording(cell: Cell) -> str:
    return _blank(cell).source.replace(WRITTEN_PLACEHOLDER, "").strip()


def _blank(cell: Cell) -> Cell:
    """To blank a blank again would take away a question that stands in the answer's own cell."""
    is_blank = cell.is_question and not (model_answer(cell) or MARK_SCHEME.search(cell.source))
    return cell if is_blank else blanked([cell])[0]


def written_answers(cells: list[Cell], given: list[Cell]) -> dict[str, str]:
    """What a student wrote for each question of `given`, as Markdown, or "" if that is nothing.

    A question has no key if the notebook has neither it nor its cell, as one from an earlier
    release has not.
    """
    if not any(cell.is_question for cell in given):
        return {}
    texts: dict[str, list[str]] = {}
    code: dict[str, list[str]] = {}
    for question, original, cell in _cells_at_questions(cells, [*map(_blank, given)]):
        found = texts.setdefault(question.name, [])
        if cell.kind != "code" or original:
            found.append(_added(original, cell))
        elif question.written.get("task") and cell.source.strip():
            found.append(f"```python\n{cell.source.strip()}\n```")
        elif not parse(cell.source).body and not cell.source.lstrip().startswith(("%", "!")):
            code.setdefault(question.name, []).append(_added(None, cell))  # words, or comments
    answers = {name: _joined(found) or _joined(code.get(name, [])) for name, found in texts.items()}
    return {cell.name: answers[cell.name] for cell in given if cell.name in answers}


def with_question(cells: list[Cell], given: list[Cell], name: str) -> list[Cell]:
    """With whichever of a question's text and its cell the notebook has lost. No words go."""
    at = next(at for at, cell in enumerate(given) if cell.is_question and cell.name == name)
    above, pairs = prompt_above(given, at), match_cells(given, cells)
    first = at if above is None else above
    homes = [pairs[each] for each in range(first, at + 1) if each in pairs]
    before = max((each for each in pairs if each < first), default=-1)
    start, restored = min(homes, default=pairs.get(before, -1) + 1), list(cells)
    texts = [" ".join(cell.source.split()) for cell in cells]
    for each in range(at, first - 1, -1):
        wording = " ".join(_wording(given[each]).split())
        if each not in pairs or wording not in texts[pairs[each]]:
            restored.insert(start + (each > first and above in pairs), given[each])
    return restored


def _joined(texts: list[str]) -> str:
    return "\n\n".join(dict.fromkeys(filter(None, texts)))


def _cells_at_questions(
    cells: list[Cell], given: list[Cell]
) -> Iterator[tuple[Cell, Cell | None, Cell]]:
    """Each cell from a question to the course's next cell: the question, what it was, and it."""
    origins = {own: at for at, own in match_cells(given, cells).items()}
    asked = {cell.name: cell for cell in given if cell.is_question}
    prompts = {prompt_above(given, at): x for at, x in enumerate(given) if x.is_question}
    wordings = {cell.source.strip() for cell in given} - {WRITTEN_PLACEHOLDER}
    question, seen = None, set()
    for own, cell in enumerate(cells):
        at = origins.get(own, -1)
        original = given[at] if at >= 0 else asked.get(cell.name)
        if original and original.is_question:
            # A cell that is pasted under another question still has its first one's name.
            question = question if question and original.name in seen else original
            seen.add(original.name)
        elif at in prompts:
            question = prompts[at]
        elif cell.source.startswith(NOTE):
            question = None if GONE in cell.source else question
            continue
        elif not original and cell.source.strip() in wordings:
            continue
        elif original or cell.name or _is_as_released(cell):
            question = None
        if question:
            yield question, original, cell


def _is_as_released(cell: Cell) -> bool:
    """By this or another release: the id of a cell of the course's is the digest of its text."""
    return cell.id.partition("-")[0] == digest(cell.source)[:8]


def _added(original: Cell | None, cell: Cell) -> str:
    """The student's own words in a cell."""
    if _is_as_released(cell):
        return ""
    text = re.sub(f"{WRITTEN_PLACEHOLDER}:?", "", cell.source)
    if cell.kind == "code" and not parse(text).body:
        text = re.sub(r"(?m)^# ?", "", text)
    wording = _wording(original).split() if original else []
    return PICTURE.sub(PICTURE_NOTE, _without(wording, text) if wording else text).strip()


def _without(wording: list[str], text: str) -> str:
    """By words, since an editor may wrap the lines anew."""
    words = list(re.finditer(r"\S+", text))
    own = [word[0] for word in words[:COMPARED_WORDS]]
    steps = SequenceMatcher(None, wording, own, autojunk=False).get_opcodes()
    is_reworded = any(step in ("replace", "delete") for step, *_ in steps)
    spans = [
        (start, end)
        for step, i, j, start, end in steps
        if step != "equal" and (end - start) - (j - i) >= (MIN_WORDS if is_reworded else 1)
    ]
    if sum(j - i for step, i, j, _, _ in steps if step == "equal") < len(wording) / 2:
        return text  # typed over the question
    spans += [(len(own), len(words))] * (len(words) > len(own))
    return "\n\n".join(text[words[start].start() : words[end - 1].end()] for start, end in spans)
