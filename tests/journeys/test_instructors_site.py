"""One lesson of the instructors' site, and its slides, in Chromium with no network."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

CHECKOUT = Path(__file__).resolve().parents[2]
PHONE, PROJECTOR = {"width": 375, "height": 740}, {"width": 1280, "height": 720}
OFF_THE_SCREEN = """() => Reveal.getSlides().flatMap(slide => {
    const {h, v} = Reveal.getIndices(slide);
    Reveal.slide(h, v);
    return [...slide.querySelectorAll("h1, h2, li, p, img, math")].filter(x => {
        const box = x.getBoundingClientRect();
        const isOutside = box.left < 0 || box.top < 0
            || box.right > innerWidth || box.bottom > innerHeight;
        return isOutside || !box.width || x.naturalWidth === 0;
    }).map(x => x.outerHTML.slice(0, 80));
})"""


def tito_site(*arguments):
    command = [sys.executable, "-m", "tito", "site", "06", "--no-plots", *arguments]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("instructors")
    result = tito_site("--instructor", "--out", root)
    assert result.returncode == 0 and result.stdout.count("Note:") == 1, result
    return root


@pytest.fixture
def page(browser, site):
    page, faults = browser.new_page(offline=True, base_url=site.as_uri() + "/"), []
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
    page.on("requestfailed", lambda r: "ABORTED" in r.failure or faults.append(r.url))
    page.on("pageerror", faults.append)
    yield page
    page.close()
    assert not faults


def test_every_page_says_whose_it_is(site):
    for path in site.rglob("*.html"):
        mark = "Instructors' site" if path.parent.name == "slides" else "Instructors only"
        text = path.read_text(encoding="utf-8")
        assert mark in text and 'content="noindex"' in text, path


def test_the_students_site_cannot_replace_it(site):
    result = tito_site("--out", site)
    assert result.returncode == 2 and "solutions" in result.stderr


def test_a_lesson_unfolds_its_answers_on_a_phone(page):
    page.set_viewport_size(PHONE)
    page.goto("lessons/06_optimizers.html")
    for title, text in [
        ("Solution", "param -= lr * direction"),
        ("Likely mistakes", "What to tell them."),
        ("Model answer", "SGD"),
        ("Rubric", "1 point"),
    ]:
        folded = page.locator(f".for-instructors details:has(summary:has-text('{title}'))").first
        assert text not in folded.inner_text()
        folded.locator("summary").click()
        expect(folded).to_contain_text(text, use_inner_text=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


@pytest.mark.parametrize("screen", [PHONE, PROJECTOR], ids=["phone", "projector"])
def test_each_slide_fits_the_screen(page, screen):
    page.set_viewport_size(screen)
    page.goto("instructors.html")
    page.locator("article").get_by_role("link", name="Slides").click()
    expect(page.locator(".reveal.ready")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.press("ArrowRight")
    expect(page.locator("section.present > h2")).to_have_text("What you will learn")
    assert page.locator("section img").count() >= 3 and page.locator("section math").count() >= 3
    assert not page.evaluate(OFF_THE_SCREEN)
