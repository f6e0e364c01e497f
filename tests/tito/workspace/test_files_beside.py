"""A lesson's pictures and data: they reach the student, show in the notebook, and leak nothing."""

import base64
import io
import random
import zipfile
from pathlib import Path
from unicodedata import normalize

import pytest
from PIL import ExifTags, Image

from tito.authoring.dead_links import link_faults
from tito.course.course import open_course
from tito.gradescope.allowance import Allowance
from tito.gradescope.archive import autograder_zip
from tito.notebooks.links import links_in
from tito.notebooks.notebook import read_notebook
from tito.notebooks.pictures import DATA, embedded
from tito.site.download import download
from tito.site.pages import site_sources
from tito.workspace.snapshot import public_beside

PICTURE = '![Two "equal" piles <of> $5](diagrams/piles.png)'
CELLS = f"""
# %% [markdown]
# {PICTURE}

# %% [markdown]
# See [the notes](my%20notes.txt), [the top](#Scaling) and [totals](../02_totals/02_totals.ipynb).
#
# ### BEGIN SOLUTION
# ![The answer](diagrams/answer.png)
# ### END SOLUTION
"""
READS = 'assert double(int(open("data.csv").read())) == 6'
PUBLIC = {"diagrams/piles.png", "my notes.txt", "data.csv"}


def draw(path, colour="red"):
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (200, 100), colour).save(path, dpi=(192, 192))


def beside(folder):
    top = folder.notebook().parent
    return {x.relative_to(top).as_posix() for x in folder.work() if x.stem != "01_scale"}


def shows(student, file):
    return base64.b64encode(file.read_bytes()) in student.notebook().read_bytes()


@pytest.fixture
def illustrated(course):
    folder = course.source().parent
    course.source().write_text(course.source().read_text() + CELLS)
    course.replace(course.source(), "assert double(3) == 6", READS)
    draw(folder / "diagrams/piles.png")
    draw(folder / "diagrams/answer.png", "green")
    for name in ("my notes.txt", "data.csv", "draft.csv", "scale_diagrams.py", "operator.py"):
        (folder / name).write_text("3")
    return course


@pytest.fixture
def reader(illustrated, tmp_path):
    illustrated.ok("init", tmp_path / "reader")
    reader = illustrated.at(tmp_path.resolve() / "reader")
    reader.solve()
    return reader


def test_only_what_students_use_is_released_and_it_is_there_when_graded(
    illustrated, room, tmp_path
):
    shown = illustrated.ok("release", "01", "--out", tmp_path / "release")
    released = illustrated.at(tmp_path / "release")
    assert beside(released) == PUBLIC
    assert "answer.png" in shown and "draft.csv" in shown and "piles.png" not in shown
    assert not shows(released, illustrated.source(file="diagrams/answer.png"))
    assert not {"answer.png", "scale_diagrams.py"} & {path.name for path in released.files()}
    released.solve()
    released.ok("test", "01")
    room.hand_in("ada.ipynb", released.notebook().read_bytes())
    assert room.points() == {"ada": ("1", "2")}
    course = open_course(illustrated.root)
    for packed in (
        autograder_zip(course, course.lessons[:1], Allowance()),
        download(course, course.lessons[:1]),
    ):
        assert any(x.endswith("/data.csv") for x in zipfile.ZipFile(io.BytesIO(packed)).namelist())


def test_a_notebook_holds_its_pictures_and_a_script_links_to_them(reader, illustrated):
    reader.ok("test", "01")
    text, cells = reader.notebook().read_text(), read_notebook(reader.notebook())
    assert '<img src=\\"data:image/png;base64,' in text and 'width=\\"100\\"' in text
    assert 'alt=\\"Two &quot;equal&quot; piles &lt;of&gt; &#36;5\\"' in text
    reader.ok("start", "01", "--format", "py", "--no-open")
    script = reader.notebook(suffix=".py").read_text()
    assert f"# {PICTURE}\n" in script and "base64" not in script
    assert "up to date" in reader.ok("update", "--from", illustrated.root)
    reader.ok("start", "01", "--format", "ipynb", "--no-open")
    assert read_notebook(reader.notebook()) == cells and reader.state("01").startswith("passed")
    assert shows(reader, illustrated.source(file="diagrams/piles.png"))


def test_an_update_brings_new_files_and_keeps_what_the_student_changed(reader, illustrated):
    home, picture = reader.notebook().parent, illustrated.source(file="diagrams/piles.png")
    (home / "data.csv").write_text("mine")
    (home / "my notes.txt").write_text("my notes")
    draw(picture, "blue")
    illustrated.source(file="data.csv").write_text("03")
    shown = reader.ok("update", "--from", illustrated.root)
    assert "new pictures" in shown and "a new data.csv" in shown and shows(reader, picture)
    assert (home / "data.csv").read_text() == "03" and b"mine" in reader.backups()
    assert (home / "my notes.txt").read_text() == "my notes"

    reader.edit("<span data", "Look: <span data")
    illustrated.replace(illustrated.source(), "Two ", "2 ")
    assert "base64" not in reader.ok("update", "--from", illustrated.root)
    assert reader.notebook().read_text().count("base64") == 1  # so not in the note of the conflict
    reader.ok("reset", "01", "--yes")
    assert (home / "my notes.txt").read_text() == "3" and b"my notes" in reader.backups()


@pytest.mark.parametrize(("stored", "written"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_name_with_an_accent_is_handed_out_as_the_lesson_spells_it(course, stored, written):
    name = normalize(written, "été.csv")
    course.source(file=normalize(stored, name)).write_text("3")
    course.replace(course.source(), "assert double(3) == 6", READS.replace("data.csv", name))
    opened = open_course(course.root)
    assert [path.name for path in public_beside(opened, opened.lesson("01"))] == [name]


def test_a_large_photograph_is_embedded_smaller_and_upright(tmp_path):
    photo = Image.frombytes("L", (3200, 400), random.Random(0).randbytes(3200 * 400))
    (exif := photo.getexif())[ExifTags.Base.Orientation] = 6
    photo.save(tmp_path / "a.JPG", quality=100, exif=exif)
    (data,) = DATA.findall(embedded(links_in("![a](a.JPG)")[0], tmp_path / "a.JPG"))
    assert Image.open(io.BytesIO(base64.b64decode(data.partition(",")[2]))).size == (200, 1600)


def test_the_site_has_the_pictures_as_files(illustrated):
    course = open_course(illustrated.root)
    files = site_sources(course, list(course.lessons), {})
    top, page = Path("_extra/beside/01_scale"), files[Path("lessons/01_scale.md")].decode()
    assert {x.relative_to(top).as_posix() for x in files if top in x.parents} == PUBLIC
    assert '<img src="../beside/01_scale/diagrams/piles.png"' in page and 'width="100"' in page
    assert "(/lessons/01_scale.md#scaling)" in page and "(/lessons/02_totals.md)" in page
    assert "download>data.csv<" in page and b"base64" in files[Path("lessons/01_scale.ipynb")]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("[a](https://example.org/x) `[b](gone)` $f[i](x)$ [c][d]", None),
        ("![a](diagrams/Piles.PNG)", "Did you mean `diagrams/piles.png`?"),
        ("[a](my notes.txt)", "Write `(<my notes.txt>)`"),
        ("[a](<my notes.txt>) [b](data.csv 'or a.txt') `[c](d e.txt)`", None),
        ("![](diagrams/piles.png)", "no alt text"),
        ('<img src="gone.png" alt="a">', "no file"),
        ("[a][b]\n#\n# [b]: gone.txt", "no file"),
        ("[a](scale_diagrams.py)", "no file"),
        ("[a](01_scale.py)", "no file"),
        ("[a](../02_totals/module.yaml)", "leaves the lesson's folder"),
        ("[a](#scaling)", "Did you mean `#Scaling`?"),
        ("[a](../02_totals/02_totals.ipynb#Nowhere)", "no heading of 02_totals"),
        ("![a](data.csv)", "would not show on Colab"),
    ],
)
def test_a_dead_link_is_found(illustrated, text, fault):
    illustrated.replace(illustrated.source(), "Twice as much, and half as much.", text)
    course = open_course(illustrated.root)
    found = list(link_faults(course, course.lesson("01")))
    assert [fault in each for each in found] == [True] * bool(fault), found


def test_code_holds_no_links():
    text = "```\n[a](b)\n```\n\n    ![c](d)\n\n- e\n\n    [![f `g`](h)](<i j>) ``[k](`l`)``"
    assert [(x.text, x.path) for x in links_in(text)] == [("![f `g`](h)", "i j"), ("f g", "h")]
