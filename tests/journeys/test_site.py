"""One small site of the real course, in Chromium; and the maths of every lesson and page."""

import html
import json
import re
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from playwright.sync_api import expect

from tito.course.course import open_course
from tito.notebooks.handout import students_cells
from tito.site.folders import FILE_LIST
from tito.site.maths import mathml
from tito.workspace.leaks import refuse_solutions

CHECKOUT = Path(__file__).resolve().parents[2]
COURSE = open_course(CHECKOUT)
PHONE, DESKTOP = {"width": 375, "height": 740}, {"width": 1280, "height": 900}
CUT_OFF = """[...document.querySelectorAll("pre, .highlight, .table-wrapper, .formula")]
    .filter(x => x.scrollWidth > x.clientWidth + 1).map(x => x.innerText.slice(0, 80))"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Built over an earlier site, which is in a repository."""
    root = tmp_path_factory.mktemp("site")
    (root / ".git").mkdir()
    (root / "outdated.html").touch()
    (root / FILE_LIST).write_text("outdated.html")
    command = [sys.executable, "-m", "tito", "site", "01", "03", "06", "--out", root]
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 0 and "Note:" not in result.stdout, result.stdout + result.stderr
    return root


@pytest.fixture
def page(browser, site):
    """It may ask for nothing but files that exist, and no script may fail."""
    page, faults = (
        browser.new_page(viewport=DESKTOP, offline=True, base_url=site.as_uri() + "/"),
        [],
    )
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
    page.on("requestfailed", lambda r: "ABORTED" in r.failure or faults.append(r.url))
    page.on("pageerror", faults.append)
    yield page
    page.close()
    assert not faults


def test_only_the_earlier_sites_own_files_are_removed(site):
    assert (site / ".git").exists() and not (site / "outdated.html").exists()


def test_neither_the_site_nor_its_download_holds_a_solution_or_a_path(site):
    files = {}
    for path in (path for path in site.rglob("*") if path.is_file()):
        text = path.read_text(encoding="utf-8", errors="replace")
        if path.suffix == ".html":
            text = html.unescape(re.sub(r"<[^>]*>", "", text))
            assert not re.search(rf"\x1b|ipykernel_\d|{re.escape(str(CHECKOUT))}/", text), path
        files[path] = text.encode()
    with zipfile.ZipFile(next(site.glob("*.whl"))) as wheel:
        files |= {Path(name): wheel.read(name) for name in wheel.namelist()}
    refuse_solutions(COURSE, COURSE.lessons, files)


def test_every_link_leads_to_a_page_and_to_its_anchor(site):
    @cache
    def anchors(path):
        return {"", *re.findall(r' id="([^"]+)"', path.read_text(encoding="utf-8"))}

    for path in site.rglob("*.html"):
        links = set(re.findall(r'<a [^>]*href="(?!http)([^"]+)"', path.read_text(encoding="utf-8")))
        for file, _, anchor in (unquote(link).partition("#") for link in links):
            target = (path.parent / file).resolve() if file else path
            assert target.is_file() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_nothing_is_cut_off_on_a_desktop_and_each_page_fits_a_phone(page, site):
    for path in sorted(site.rglob("*.html")):
        page.set_viewport_size(DESKTOP)
        page.goto(path.as_uri())
        assert not page.evaluate(CUT_OFF), path
        page.set_viewport_size(PHONE)
        widths = page.locator("html, .content").evaluate_all("all => all.map(x => x.scrollWidth)")
        assert max(widths) <= PHONE["width"], path


def test_the_first_page_leads_to_the_download_and_to_a_lessons_notebook(page, site):
    page.goto("index.html")
    wheel = page.get_by_role("link", name="Download the course").get_attribute("href")
    assert (site / wheel).is_file()
    expect(page.locator("article pre").first).to_contain_text(f"./{wheel}[lab]")
    page.locator("#foundations").get_by_role("link", name="06 Optimizers").click()
    expect(page.locator(".exercise").first).to_contain_text("YOUR CODE HERE")
    link = page.get_by_role("link", name="download the notebook").get_attribute("href")
    notebook = json.loads((site / "lessons" / link).read_text(encoding="utf-8"))
    assert notebook["metadata"]["tito"]["lesson"].startswith("06")


def test_the_menu_opens_on_a_phone(page):
    page.set_viewport_size(PHONE)
    page.goto("index.html")
    page.locator("label.nav-overlay-icon").click()
    page.locator(".sidebar-tree").get_by_role("link", name="Map of the lessons").click()
    expect(page.locator(".lesson-map path")).to_have_count(2)
    page.locator(".lesson-map text", has_text="03").click()
    expect(page.locator("h1")).to_contain_text("03")


@pytest.mark.parametrize(
    "name",
    [
        "Tensor.masked_fill",
        "nn.Linear",
        "Tensor.softmax",
        "core.tensor.broadcast_shape",
        "optim.Adam",
    ],
)
def test_search_and_the_index_land_on_the_definition(page, name):
    word = name.rpartition(".")[2]
    page.goto("names.html")
    page.locator(".names").get_by_text(word, exact=True).first.click()
    expect(page.locator(f'[id="tinytorch.{name}"]:target')).to_be_in_viewport()
    page.get_by_placeholder("Search").fill(word)
    page.keyboard.press("Enter")
    page.locator("ul.search a").first.click()
    expect(page.locator(f'[id="tinytorch.{name}"]:target')).to_be_in_viewport()


def test_the_reference_links_to_the_cell_that_builds_a_name_and_back(page):
    page.goto("reference/tinytorch.nn.html")
    page.locator('[id="tinytorch.nn.Linear"] + dd').get_by_text("03 Layers").first.click()
    expect(page.locator(".exercise", has_text="class Linear(")).to_be_in_viewport()
    page.locator(".see-also").get_by_role("link", name="Linear", exact=True).click()
    expect(page.locator('[id="tinytorch.nn.Linear"]:target')).to_be_in_viewport()


def test_a_lesson_shows_what_it_prints_and_draws(page):
    page.goto("lessons/01_tensor.html")
    expect(page.locator(".output", has_text="do not broadcast")).to_have_count(1)
    expect(page.locator(".output", has_text="dtype('float64')")).to_have_count(1)
    expect(page.locator(".output", has_text="passed")).to_have_count(0)
    page.set_viewport_size(PHONE)
    page.goto("lessons/06_optimizers.html")
    plots = page.locator(".plot img").evaluate_all("all => all.map(x => [x.currentSrc, x.width])")
    assert plots and all("narrow" in source and 300 < width < 375 for source, width in plots)
    diagram = page.locator('img[src*="diagrams/"]').first
    expect(diagram).to_have_js_property("naturalWidth", 960)
    assert 300 < diagram.bounding_box()["width"] < 375
    answer = page.locator("details:has(p math)").first
    answer.get_by_text("Answer").click()
    expect(answer.locator("math").first).to_be_visible()


def test_a_matrixs_brackets_are_as_high_as_the_matrix(page):
    page.goto("lessons/03_layers.html")
    assert page.evaluate("document.fonts.load('1em \"Course Math\"').then(x => x.length)") == 1
    matrix = page.locator("msup > mrow:has(mtable)").first
    bracket, table = (matrix.locator(x).first.bounding_box()["height"] for x in ("mo", "mtable"))
    assert table > 50 and bracket > 0.9 * table


def test_every_formula_in_the_course_is_well_formed():
    texts = [page.read_text(encoding="utf-8") for page in CHECKOUT.glob("docs/*.md")]
    texts.append((CHECKOUT / "README.md").read_text(encoding="utf-8"))
    cells = (cell for lesson in COURSE.lessons for cell in students_cells(COURSE, lesson))
    texts += [cell.source for cell in cells if cell.kind == "markdown"]
    reader = MarkdownIt().enable("table").use(dollarmath_plugin, double_inline=True)
    tokens = [x for text in texts for top in reader.parse(text) for x in top.children or [top]]
    assert not [x.content for x in tokens if x.type == "text" and "$" in x.content]
    formulas = [mathml(x.content) for x in tokens if x.type.startswith("math")]
    assert len(formulas) > 400 and not [x for x in formulas if "\\" in x]


@pytest.mark.parametrize(
    "latex",
    [
        r"\begin{bmatrix}1\\2\end{bmatrix}^{\top}",
        r"\begin{vmatrix}a\end{vmatrix}_1^2",
        r"\binom{n}{k_{i}}^2",
    ],
)
def test_a_power_takes_the_brackets_with_what_they_hold(latex):
    (power,) = ElementTree.fromstring(mathml(latex))[0]
    assert [part.tag.rpartition("}")[2] for part in power[0]][::2] == ["mo", "mo"]


@pytest.mark.parametrize("latex", [r"\frac{1}", r"x^", r"\nonsense x", r"a & b", r"\left( x"])
def test_a_faulty_formula_is_refused(latex):
    with pytest.raises(ValueError):
        mathml(latex)


def test_a_line_of_formulas_can_wrap_at_its_wide_gaps():
    assert mathml(r"a = 1, \qquad b = \frac{1 \qquad 2}{3}", "block").count("<math") == 2


def test_text_in_a_formula_stays_text():
    assert "&lt;b&gt;" in mathml(r"\text{<b>}")
