"""`tito site`: the course as a static web site, which Sphinx builds from Markdown."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tito.course.course import Course, locked
from tito.course.lesson import Lesson
from tito.site.download import download
from tito.site.folders import publish, refuse_folder
from tito.site.outputs import Outputs
from tito.site.pages import site_sources
from tito.site.slides import SLIDES, remove_unused, slide_sources
from tito.util.errors import NOT_PASSING, TitoError
from tito.util.files import write
from tito.util.usage import Files
from tito.workspace.leaks import refuse_solutions
from tito.workspace.wheel import WHEEL_NAME


def build_site(
    course: Course,
    lessons: list[Lesson],
    outputs: dict[str, Outputs],
    root: Path,
    for_instructors: bool = False,
) -> list[str]:
    """Returns what Sphinx warned of, such as a link that leads nowhere."""
    files = site_sources(course, lessons, outputs, for_instructors)
    if not for_instructors:
        refuse_solutions(course, course.lessons, files)
    if not course.settings.course_url:
        files[Path("_extra", WHEEL_NAME)] = download(course, lessons)
    with tempfile.TemporaryDirectory() as name:
        built = Path(name) / "html"
        kind = "instructors" if for_instructors else "students"
        warnings = _run_sphinx(files, built, kind)
        if for_instructors:
            warnings += _run_sphinx(slide_sources(course, lessons), built / SLIDES, "slides")
            remove_unused(built / SLIDES)
        with locked(course.root):
            refuse_folder(course, root, for_instructors)  # again: the other site may be there now
            publish(built, root, for_instructors)
    return warnings


def _run_sphinx(files: Files, built: Path, kind: str) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        source = Path(name).resolve()
        for path, content in files.items():
            write(source / path, content)
        (source / "_extra").mkdir(exist_ok=True)  # Sphinx copies it to the top of the site
        shutil.copy(Path(__file__).with_name("conf.py"), source)
        options = ["--quiet", "--no-color", "--builder", "revealjs" if kind == "slides" else "html"]
        settings = {"PYTHONIOENCODING": "utf-8", "SITE_NAME": _title(files), "SITE_KIND": kind}
        process = subprocess.run(
            [sys.executable, "-m", "sphinx", *options, source, built],
            env=os.environ | settings,
            capture_output=True,
            encoding="utf-8",
        )
    said = process.stderr.replace(f"{source}{os.sep}", "").strip()
    if process.returncode:
        raise TitoError(f"Sphinx failed:\n{said[-2000:]}", "Correct that page.", NOT_PASSING)
    return said.splitlines()


def _title(files: Files) -> str:
    heading = re.search(r"(?m)^# (.+)", files[Path("index.md")].decode())
    return heading[1].strip() if heading else "Course"
