"""The plots that a lesson's solved notebook draws. They are kept until the lesson changes."""

import base64
import json

from tito.build.given import given_files
from tito.course.course import STATE_FOLDER, locked
from tito.course.lesson import Lesson
from tito.notebooks.handout import handout
from tito.notebooks.hidden import public_cells
from tito.notebooks.notebook import content_digest
from tito.runner.execute import run_notebook
from tito.util.errors import TitoError
from tito.util.files import digest, file_digest, read_versioned, write_versioned
from tito.workspace.scratch import Scratch

Plots = dict[str, list[bytes]]  # the PNG files of each cell that has any, by its id
PLOTS_FORMAT = 1


def lesson_plots(scratch: Scratch, lesson: Lesson) -> Plots:
    course = scratch.course
    cells = public_cells(handout(course, lesson))
    path = course.root / STATE_FOLDER / "plots" / f"{lesson.name}.json"
    library = [scratch.reference(earlier.name) for earlier in course.needed_by(lesson)]
    key = digest(
        json.dumps([content_digest(cells), library, *map(file_digest, given_files(course))])
    )
    stored = read_versioned(path, PLOTS_FORMAT, "Delete it.") if path.exists() else {}
    if stored.get("key") != key:
        try:
            outputs = run_notebook(
                scratch.workspace_for(lesson, scratch.folder / lesson.name), lesson, cells
            )
        except TitoError as error:
            raise TitoError(f"{lesson.name}: {error.message}", error.next_step) from None
        drawn = {
            cell.id: [x["data"]["image/png"] for x in shown if "image/png" in x.get("data", {})]
            for cell, shown in zip(cells, outputs)
        }
        stored = {"key": key, "plots": {cell: images for cell, images in drawn.items() if images}}
        with locked(course.root):
            write_versioned(path, PLOTS_FORMAT, stored)
    return {cell: [*map(base64.b64decode, images)] for cell, images in stored["plots"].items()}
