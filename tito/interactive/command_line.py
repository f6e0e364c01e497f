"""From what follows `%tito` to a command, or to help."""

import re

from tito.interactive import commands
from tito.interactive.cards import Code
from tito.interactive.info import info
from tito.interactive.session import current_session
from tito.interactive.show import show_message
from tito.util.errors import nearest

USAGE = """\
%tito test [EXERCISE]       run the checks and the deeper tests
%tito hint [EXERCISE]       a hint, and a stronger one each time
%tito status                what passes, in this lesson and in the course
%tito solution [EXERCISE]   the course's answer beside yours, once yours passes
%tito solution questions    the same for the written questions, once you have answered
%tito info NAME             what a function, class or method does, with an example
%%tito restore              as a cell's first line: undo changes to its given code"""
COMMANDS = ("test", "hint", "status", "solution")
IN_A_TERMINAL = (
    "init", "start", "export", "watch", "skip", "reset", "submit", "update", "doctor", "run",
    "milestone", "module", "release", "grade", "gradebook", "site", "check", "new",
)  # fmt: skip


def run_line(line: str, cell: str | None) -> None:
    """`cell` is the rest of a cell that starts with `%%tito`."""
    name, *words = re.findall(r"[^\s\"',]+", line.partition("#")[0].replace("()", "")) or [""]
    name = name.lower()
    if name == "restore":
        commands.restore(words[-1] if words else "", cell)
    elif cell is not None:
        _help("Write `%tito` with one percent sign. The rest of this cell was not run.")
    elif name in ("", "help", "-h", "--help"):
        _help("`%tito` works on this notebook, as its cells were last run.")
    elif name == "info":
        info(" ".join(line.partition("#")[0].split()[1:]))
    elif name in IN_A_TERMINAL:
        whole = " ".join([name, *line.partition("#")[0].split()[1:]])
        _help(f"`{name}` is a terminal's command. To run it in a cell, write `!tito {whole}`.")
    elif name not in COMMANDS:
        _help(_unknown(name))
    elif problem := _wrong_words(name, words := _without_lesson(words)):
        _help(problem)
    else:
        getattr(commands, name)(*words)


def _help(title: str) -> None:
    show_message(title, Code("EXERCISE is an exercise's name, and may be left out.", USAGE))


def _unknown(name: str) -> str:
    close = nearest(name, (*COMMANDS, "info"), 0.7)
    guess = f" Did you mean `%tito {close}`?" if close else ""
    return f"`%tito` has no command `{name}`.{guess} For a terminal's command, write `!tito`."


def _without_lesson(words: list[str]) -> list[str]:
    """In a terminal the lesson comes first. Here it is not needed, but does no harm."""
    session = current_session()
    if not (session and words):
        return words
    number, first = session.lesson_name.partition("_")[0], words[0].lower()
    is_this = first == session.lesson_name.lower() or first.zfill(len(number)) == number
    return words[is_this:]


def _wrong_words(name: str, words: list[str]) -> str:
    if "--pdb" in words:
        return "In a notebook, run `%tito test` without `--pdb`, and then `%debug` in a new cell."
    if option := next((word for word in words if word.startswith("-")), None):
        return f"`%tito {name}` has no option `{option}`."
    if words and words[0][0].isdigit():
        return (
            f"`%tito` works only on this notebook's lesson. For lesson {words[0]}, open its "
            f"notebook, or run `!tito {name} {' '.join(words)}`."
        )
    if name == "status" and words:
        return "`%tito status` takes nothing after it."
    return f"`%tito {name}` takes one exercise at a time." * (len(words) > 1)
