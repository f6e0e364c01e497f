"""A lesson's page: its blank notebook, with what the solved one printed and drew."""

import base64
import io
import re
from html import escape
from itertools import takewhile
from pathlib import Path

from PIL import Image  # comes with matplotlib

from tito.build.reference import Entry
from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.notebooks.handout import WRITTEN_PLACEHOLDER, exercises, handout_bytes, students_cells
from tito.notebooks.notebook import Cell
from tito.notebooks.set_up_cell import is_set_up
from tito.site.figures import DPI
from tito.site.instructor_notes import answers_files, instructor_notes, slides_link
from tito.site.lesson_links import download_link, linked_files, with_site_links
from tito.site.markup import fenced, lesson_link, name_link, plain, raw
from tito.site.outputs import Output, Outputs, is_quiet, without_verdict
from tito.site.reference_pages import name_in_lesson
from tito.util.symbols import defined_in
from tito.util.usage import Files
from tito.workspace.leaks import answer_lines, quotes_any

FOLDER = Path("lessons")
PLOTS = Path("_extra/plots")
MAX_UNFOLDED_LINES = 20
COLUMNS = 100  # that fit a desktop's page; a wider table gets smaller letters, so as not to wrap
CODE = re.compile(r"\W*(\d+\W+)?(def \w+\(.*|class \w+(\(.*\))?:)")
ANSWER_BOX = "> In the notebook, your answer goes here."
WITHHELD = "Code that could give away an answer is left out here. Run the cell to see it."
# Pixels to an inch of a plot: at its usual size, and at the least that leaves its labels readable
USUAL_SCALE, MIN_SCALE = 96, 62


def lesson_files(
    course: Course,
    lesson: Lesson,
    shown: list[Lesson],
    outputs: Outputs,
    entries: list[Entry],
    for_instructors: bool,
) -> Files:
    notes = instructor_notes(course, lesson, shown) if for_instructors else {}
    cells = students_cells(course, lesson)
    files = {FOLDER / f"{lesson.name}.ipynb": handout_bytes(course, lesson, cells)}
    points = {exercise.name: exercise.points for exercise in exercises(cells)}
    names = {name_in_lesson(x): x for x in entries if x.lesson == lesson and not x.owner}
    secrets = answer_lines(course, [*course.needed_by(lesson), lesson], cells) if outputs else []
    parts = []
    for cell in map(without_verdict, cells):
        if is_set_up(cell) or not cell.source.strip():  # neither means anything on a page
            continue
        note = [notes[cell.id]] if cell.id in notes else []
        if cell.kind != "code":
            text = cell.source.replace(WRITTEN_PLACEHOLDER, ANSWER_BOX, cell.is_question)
            parts += [with_site_links(course, lesson, shown, text), *note]
            continue
        defined = {x: names.pop(x) for x in defined_in(cell.source) if x in names}
        parts += [_code(cell, points, defined), *note]
        for output in [] if is_quiet(cell) else outputs.get(cell.id, []):
            if "text" in output:
                parts.append(raw(_printed(output["text"], secrets)))
            else:
                parts.append(raw(_plot(output, f"{lesson.name}-{len(files)}", files)))
    # A page has one title, and the facts go right under it.
    title, _, opening = parts[0].partition("\n") if parts else ("", "", "")
    has_title = title.startswith("# ")
    parts[:1] = [opening] if has_title else parts[:1]
    title = title if has_title else f"# {lesson.number} {plain(lesson.title)}"
    beside, data = linked_files(course, lesson, cells)
    facts = _facts(course, lesson, shown, bool(outputs), data)
    if for_instructors:
        facts += f"\n\n{slides_link(lesson, '../')} for this lesson."
        beside |= answers_files(course, lesson)
    page = "\n\n".join([title, facts, *parts])
    return files | beside | {FOLDER / f"{lesson.name}.md": page.encode()}


def _facts(
    course: Course, lesson: Lesson, shown: list[Lesson], has_outputs: bool, data: list[str]
) -> str:
    earlier = [course.lesson(name) for name in lesson.prerequisites]
    needs = ", ".join(lesson_link(x) if x in shown else plain(x.name) for x in earlier)
    home = course.notebook_path(lesson).parent.relative_to(course.root).as_posix()
    facts = [
        f"Needs {needs}." * bool(needs),
        f"Run `tito start {course.short_name(lesson)}` in [your workspace]"
        f"(/index.md#get-the-course), or {{download}}`download the notebook <{lesson.name}.ipynb>` "
        f"into its `{home}/`.",
        f"Beside it, it needs {', '.join(download_link(lesson, x) for x in data)}." * bool(data),
        "The outputs below are from one run of the solved notebook: your timings will differ."
        * has_outputs,
    ]
    return fenced("{container} facts", "\n" + " ".join(filter(None, facts)))


def _code(cell: Cell, points: dict[str, float], defined: dict[str, Entry]) -> str:
    role = "exercise" if cell.is_exercise else "check" if cell.is_check else "given"
    parts = [raw("".join(f'<span id="def-{name}"></span>' for name in defined))] * bool(defined)
    if cell.is_exercise:
        worth = f"{points[cell.grade_id]:g} point{'s' * (points[cell.grade_id] != 1)}"
        parts.append(f"**Exercise** `{cell.grade_id}`, {worth}")
    parts.append(fenced("{code-block} python", f":class: {role}\n:force:\n\n{cell.source}"))
    if defined:
        links = ", ".join(name_link(name, entry.name) for name, entry in defined.items())
        parts.append(fenced("{container} see-also", f"\nIn the reference: {links}"))
    return "\n\n".join(parts)


def _printed(text: str, secrets: list[str]) -> str:
    """As far as the first line of code."""
    whole = text.split("\n")
    lines = [*takewhile(lambda x: not CODE.fullmatch(x) and not quotes_any(x, secrets), whole)]
    cut = MAX_UNFOLDED_LINES // 2 if len(lines) > MAX_UNFOLDED_LINES else len(lines)
    start, rest = (escape("\n".join(part)) for part in (lines[:cut], lines[cut:]))
    parts = [f"<pre>{start}</pre>"] * bool(start)
    if rest:
        summary = f"<summary>{len(lines) - cut} more lines</summary>"
        parts.append(f"<details>{summary}<pre>\n{rest}</pre></details>")
    if lines != whole:
        parts.append(f'<p class="withheld">{WITHHELD}</p>')
    has_wide_table = any(len(line) > COLUMNS and "  " in line.strip() for line in lines)
    return f'<div class="output{" wide" * has_wide_table}">{"".join(parts)}</div>'


def _plot(output: Output, name: str, files: Files) -> str:
    """Adds the pictures to `files`."""
    attributes, least = [], 0
    for encoded, suffix in zip(output["images"], ("", "-narrow")):
        image = Image.open(io.BytesIO(content := base64.b64decode(encoded)))
        path = PLOTS / f"{name}{suffix}.{str(image.format).lower()}"
        files[path] = content
        dpi = DPI if round(image.info.get("dpi", [0])[0]) == DPI else USUAL_SCALE
        width, height = (round(pixels / dpi * USUAL_SCALE) for pixels in image.size)
        attributes.append(f'"../{PLOTS.name}/{path.name}" width="{width}" height="{height}"')
        least = round(image.width / dpi * MIN_SCALE)
    label = escape("; ".join(output["titles"]) or "The plot that this cell draws")
    sources = "".join(f'<source media="(max-width: 40em)" srcset={x}>' for x in attributes[1:])
    picture = f'<img src={attributes[0]} alt="{label}" style="min-width: {least}px">'
    return f'<div class="plot"><picture>{sources}{picture}</picture></div>'
