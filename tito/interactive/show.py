"""Showing results in a notebook or a script."""

import re
from collections.abc import Sequence

from tito.interactive.cards import Card, Code, Entries, Entry, Facts, Part, SideBySide, Text
from tito.interactive.session import current_shell
from tito.runner.verdicts import (
    FAILED,
    FIX_FIRST,
    PASSED,
    TO_DO,
    WHOLE_LESSON,
    Failure,
    Report,
    causes,
)
from tito.util.errors import TitoError

# A value's further lines are indented.
COMPARED = re.compile(r"^(expected|actual): +(.*(?:\n {10}.*)*)\n?", re.MULTILINE)


def show(card: Card) -> None:
    if current_shell():
        from IPython.display import display

        display({"text/plain": card.plain(), "text/html": card.html()}, raw=True)
    else:
        print(card.plain(), flush=True)


def command(name: str, exercise: str = "") -> str:
    """How to ask for it from here, between backticks."""
    if current_shell():
        return f"`%tito {name} {exercise}`" if exercise else f"`%tito {name}`"
    return f'`tito.{name}("{exercise}")`' if exercise else f"`tito.{name}()`"


def show_message(title: str, *parts: Part | str, tone: str = "note") -> None:
    show(Card(tone, title, [Text(x) if isinstance(x, str) else x for x in parts if x]))


def error_card(error: TitoError) -> Card:
    title, _, rest = error.message.partition("\n")
    return Card(FAILED, title, [Text(text) for text in (rest, error.next_step) if text])


def show_error(error: TitoError) -> None:
    show(error_card(error))


def show_report(report: Report, *after: Part | str) -> None:
    """`after` closes the card: notes, and what to do next."""
    if report.error:
        show_error(report.error)
        return
    blamed = causes(report.verdicts)
    entries = []
    for verdict in report.verdicts:
        parts: list[Part] = []
        if verdict.failure and verdict.failure.waits_for:
            parts.append(Text(verdict.failure.message))
        elif verdict.failure:
            parts += [fix_first(report.cause)] if report.cause else []
            parts.append(Text(f"test: {verdict.failure.test}", dim=True))
            if cause := blamed.get(verdict.name):
                parts.append(Text(f"Fix `{cause}` first: this test runs it."))
            else:
                parts += failure_parts(verdict.failure)
        entries.append(Entry(verdict.state, verdict.name, parts))
    lesson, name = report.to_work_on or ("", "")
    can_hint = lesson == report.lesson.name and name != WHOLE_LESSON
    outcomes = {verdict.state for verdict in report.verdicts}
    show_message(
        f"{report.lesson.name}: {len(report.passing)} of {len(report.verdicts)} passed",
        Entries(entries),
        hint_offer(name) if can_hint else "",
        *after,
        tone=PASSED if report.passed else FAILED if FAILED in outcomes else TO_DO,
    )


def show_hints(exercise: str, hints: Sequence[str], total: int) -> None:
    numbered = [f"{number}. {text}" for number, text in enumerate(hints, start=1)]
    more = [Text("Run this again for another.", dim=True)] * (len(hints) < total)
    title = f"Hint {len(hints)} of {total} for `{exercise}`"
    show_message(title if hints else f"`{exercise}` has no hints.", *numbered, *more)


def show_solution(exercise: str, yours: str, courses: str) -> None:
    both = SideBySide([Code("Your answer", yours), Code("The course's answer", courses)])
    show_message(f"`{exercise}`", both)


def show_written(question: str, sections: dict[str, str]) -> None:
    """As Markdown, and not as a card, so that the notebook typesets its formulas."""
    titled = (f"**{title}**\n\n{text}" for title, text in sections.items())
    text = "\n\n".join([f"`{question}`", *titled])
    if current_shell():
        from IPython.display import display

        display({"text/plain": text, "text/markdown": text}, raw=True)
    else:
        print(text, flush=True)


def fix_first(exercise: str) -> Text:
    return Text(f"{FIX_FIRST.format(f'`{exercise}`')} {command('test', exercise)} shows how.")


def hint_offer(exercise: str) -> Text:
    where = " in a new cell" if current_shell() else ""
    return Text(f"For a hint, run {command('hint', exercise)}{where}.")


def failure_parts(failure: Failure) -> list[Part]:
    """In the order of `tito test`, and with its words."""
    before, *compared = COMPARED.split(failure.message)
    rows = [("check", failure.statement), ("inputs", failure.call)]
    values = [
        (label, value.replace("\n" + " " * 10, "\n"))
        for label, value in zip(compared[::3], compared[1::3])
    ]
    is_tall = any(value.count("\n") > 1 for _, value in values)
    parts: list[Part] = [
        Text(before.strip()),
        Facts([row for row in rows if row[1]] + values * (not is_tall)),
        SideBySide([Code(f"{label}:", value) for label, value in values if is_tall]),
        Text("".join(compared[2::3]).strip()),
    ]
    if failure.place:
        parts.append(Code(f"In {failure.place}:", failure.lines))
    parts += [Code(f"which led to {place}:", [(n, text)]) for place, n, text in failure.way_down]
    if failure.printed:
        parts.append(Code("It printed:", failure.printed))
    if failure.reproduce:
        parts.append(Code("To reproduce it, paste this into a new cell:", failure.reproduce))
    return [part for part in parts if part.plain()]
