"""What Sphinx is given, and where it may write. tests/journeys builds the site and looks at it."""

from pathlib import Path

import pytest

from tito.course.course import open_course
from tito.site.folders import refuse_other_folder
from tito.site.pages import site_sources
from tito.util.errors import TitoError


def test_the_map_has_every_lesson_and_no_page_has_an_answer(course):
    opened = open_course(course.root)
    files = site_sources(opened, list(opened.lessons), {})
    assert all(lesson.name.encode() in files[Path("map.md")] for lesson in opened.lessons)
    text = b"".join(files.values())
    assert b"def halve" in text and b"return x / 2" not in text


def test_a_folder_with_other_files_is_refused(tmp_path):
    refuse_other_folder(tmp_path)
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(TitoError, match="not a site that tito built"):
        refuse_other_folder(tmp_path)
