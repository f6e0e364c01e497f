"""What only instructors get, and where it may go. tests/journeys builds their site."""

import io
import shutil
import zipfile
from pathlib import Path

import pytest

from tito.course.course import open_course
from tito.notebooks.mistakes import common_mistakes
from tito.site.download import download
from tito.site.folders import FILE_LIST, publish, refuse_folder
from tito.site.pages import site_sources
from tito.site.slides import slide_sources
from tito.util.errors import TitoError

MISTAKES = """\
halve:
  Rounds <b>down</b>:
    writes: return x // 2
    instead_of: operator.truediv(x,2)
    sees: SECRET sight
    tell: SECRET advice
"""
QUESTION = """
# %% [markdown]
# ## Why halve?
#
# ![Two halves](halves.svg) Think first.
#
# <details><summary>Answer</summary>
#
# $$folded$$
#
# </details>

# %% [markdown] nbgrader={"grade": true, "grade_id": "why", "points": 2, "solution": true}
# === BEGIN SOLUTION ===
# SECRET answer, as in [this table](key.csv).
# === BEGIN MARK SCHEME ===
# SECRET rubric
# === END MARK SCHEME ===
# === END SOLUTION ===

# %% nbgrader={"grade": true, "grade_id": "more", "points": 1, "solution": false}
files = "common_mistakes.yaml", "*.yaml"
### BEGIN HIDDEN TESTS
assert halve(1) == 0.5, "HIDDEN case"
### END HIDDEN TESTS
"""


@pytest.fixture
def opened(course):
    with course.source().open("a") as file:
        file.write(QUESTION)
    texts = {"common_mistakes.yaml": MISTAKES, "key.csv": "SECRET key", "halves.svg": "<svg/>"}
    for name, text in texts.items():
        course.source(file=name).write_text(text)
    return open_course(course.root)


def test_instructors_get_the_answers_but_no_hidden_test(opened):
    files = site_sources(opened, list(opened.lessons), {}, for_instructors=True)
    page = files[Path("lessons/01_scale.md")].decode()
    secrets = [f"SECRET {x}" for x in ("sight", "advice", "answer", "rubric")]
    for text in ("return operator.truediv(x, 2)", "Rubric, 2 points", r"\<b\>down", *secrets):
        assert text in page
    assert files[Path("_extra/beside/01_scale/key.csv")] == b"SECRET key"
    assert b"HIDDEN case" not in b"".join(files.values())


def test_students_get_none_of_it_even_if_their_notebook_names_the_file(course, opened):
    course.ok("release", "01", "--out", "../week")
    course.ok("init", "../new")
    wheel = zipfile.ZipFile(io.BytesIO(download(opened, list(opened.lessons))))
    site = site_sources(opened, list(opened.lessons), {})
    contents = [*course.files("../week").values(), *course.files("../new").values()]
    contents += [*site.values(), *map(wheel.read, wheel.namelist())]
    assert not [content for content in contents if b"SECRET " in content]


def test_slides_have_the_headings_and_pictures_and_no_answer(opened):
    deck = slide_sources(opened, [opened.lesson("01")])[Path("01_scale.md")].decode()
    assert "## Why halve?" in deck and 'src="../beside/01_scale/halves.svg"' in deck
    assert "Think first." in deck and "SECRET" not in deck and "folded" not in deck


@pytest.mark.parametrize(
    "old, new, mention",
    [
        ("halve:", "half:", "line 1: `half` is not an exercise"),
        ("truediv", "floordiv", "line 4: `halve.Rounds <b>down</b>.instead_of` is not in"),
        ("tell: SECRET advice", "tell:", "has no `tell`"),
    ],
)
def test_check_refuses_mistakes_that_do_not_fit_the_lesson(course, old, new, mention):
    course.source(file="common_mistakes.yaml").write_text(MISTAKES.replace(old, new))
    result = course.tito("check", "01")
    assert result.code == 1 and mention in " ".join(result.out.split())


def test_each_stock_lesson_has_its_mistakes(repository):
    stock = open_course(repository)
    for lesson in stock.lessons:
        assert sum(map(len, common_mistakes(stock, lesson).values())) >= 3, lesson.name


@pytest.fixture
def put_site(course, tmp_path):
    built = tmp_path / "built"
    built.mkdir()
    for name in ("map.html", "names.html"):
        (built / name).touch()

    def put(name, for_instructors):
        refuse_folder(open_course(course.root), course / name, for_instructors)
        publish(built, course / name, for_instructors)

    return put


@pytest.mark.parametrize("first_is_instructors", [False, True])
def test_neither_site_goes_over_inside_or_around_the_other(course, put_site, first_is_instructors):
    for name in ("www/a", "www/a", "hidden/.a"):
        put_site(name, first_is_instructors)
    shutil.copytree(course / "www/a", course / "copy", ignore=shutil.ignore_patterns(".*"))
    (course / "www" / FILE_LIST).touch()
    for name in ("www/a", "www/a/new/deep", "www", "hidden", "copy/new"):
        with pytest.raises(TitoError, match="solutions"):
            put_site(name, not first_is_instructors)
    put_site("elsewhere", not first_is_instructors)


def test_the_instructors_site_stays_out_of_what_students_will_get(course, student, put_site):
    for name in ("site", "site/staff", student / "staff"):
        with pytest.raises(TitoError, match="is for students"):
            put_site(name, True)
    put_site("staff", True)
    assert (course / "staff/.gitignore").read_text() == "*\n"
