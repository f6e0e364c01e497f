"""The copying report, on model-written answers to stock lessons."""

import functools
import re
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.made_up_classes import disguised, written_apart
from tito.course.course import open_course
from tito.grading import copying
from tito.grading.copying import SOLUTION, copying_report
from tito.notebooks.handout import WRITTEN_PLACEHOLDER, blanked, handout
from tito.notebooks.migration.migrate import migration_for
from tito.notebooks.notebook import Cell
from tito.util.errors import TitoError

COURSE = open_course(Path(__file__).resolve().parents[3])
ESSAY = (
    "In my run the slow version spent nearly all of its time counting the same pairs again after "
    "every merge. The fast one only touches places beside a join, so its cost hardly grows."
)


@functools.cache
def notebooks(name):
    solved = handout(COURSE, COURSE.lesson(name))
    return blanked(solved), solved


def apart(name="10_tokenization"):
    return written_apart(name, notebooks(name)[0])


def report(submissions, name="10_tokenization", **options):
    return copying_report(COURSE.lesson(name), *notebooks(name), submissions, **options)


def listed(*arguments, **options):
    return [{x.first, x.second} for x in report(*arguments, **options).pairs]


def edited(cells, old, new):
    assert any(old in cell.source for cell in cells)
    return [replace(cell, source=cell.source.replace(old, new)) for cell in cells]


@pytest.mark.parametrize("name", ["04_losses", "06_optimizers", "10_tokenization"])
def test_only_the_disguised_copies_are_listed(name):
    copies = {"a": disguised(apart(name)["tidy"], 0), "b": disguised(notebooks(name)[1], 1)}
    pairs = listed(apart(name) | copies, name)
    assert len(pairs) == 2 and {"tidy", "a"} in pairs and {SOLUTION, "b"} in pairs


def test_a_source_that_most_of_the_class_copied_is_shown_once_for_each_student():
    source = apart()["from Java"]
    copies = {f"copy {n}": edited(source, "nextId = 256", f"nextId = {n}") for n in range(20)}
    result = report(apart() | copies)
    assert len(result.pairs) == 20
    assert {x for pair in result.pairs for x in (pair.first, pair.second)} == {"from Java", *copies}
    assert b"Group 1: 21 students<" in result.page


def test_one_long_answer_is_enough_and_short_ones_never_are():
    name = "06_optimizers"

    def taking(*names):
        pairs = zip(apart(name)["tidy"], apart(name)["from Java"])
        return apart(name) | {"tidy": [other if x.grade_id in names else x for x, other in pairs]}

    assert listed(taking("Lion"), name) == [{"tidy", "from Java"}]
    assert listed(taking("descend", "with_decay", "update_average", "shrink"), name) == []


def test_a_copy_is_found_without_metadata_and_with_a_bracket_left_open():
    copy = [Cell(x.kind, x.source) for x in edited(apart()["terse"], "return o", "return (o")]
    assert listed(apart() | {"copy": copy}) == [{"terse", "copy"}]


def test_a_line_of_pasted_data_is_passed_over():
    data = "    x = '" + "\\'" * 200_000
    copy = edited(apart()["terse"], "    return o", f"{data}\n    return o")
    (pair,) = report({"terse": apart()["terse"], "copy": copy}).pairs
    assert pair.code_share == 1


def test_code_that_an_earlier_release_gave_is_nobodys_own():
    name = "05_autograd"
    migration = migration_for(COURSE, COURSE.lesson(name))
    old = migration.old_blank
    updated = migration.apply(old, old, notebooks(name)[0], has_passed=True).cells
    submissions = {"a": old, "b": old, "c": updated, "d": updated, "empty": []}
    assert listed(submissions, name) != []
    assert listed(submissions, name, migration=migration) == []


def test_written_answers_count_but_not_what_they_quote_from_the_lesson():
    lesson, (blank, solved) = COURSE.lesson("10"), notebooks("10_tokenization")
    grading = {"grade": True, "solution": True, "points": 1, "grade_id": "why"}
    question = Cell("markdown", WRITTEN_PLACEHOLDER, {"nbgrader": grading})
    quotation = max((x.source for x in blank if x.kind == "markdown"), key=len)
    texts = {"a": ESSAY, "b": ESSAY.upper().replace("NEARLY", "ALMOST")}
    texts |= {"c": f"It says: {quotation}", "d": f"As we read, {quotation}"}
    submissions = {x: [*blank, replace(question, source=text)] for x, text in texts.items()}
    (pair,) = copying_report(lesson, [*blank, question], solved, submissions).pairs
    assert (pair.first, pair.second, list(pair.answers)) == ("a", "b", ["why"])


def test_the_page_marks_the_matching_lines_and_keeps_text_as_text():
    source = edited(apart()["tidy"], "merged = []", "merged = []  # </pre><script>")
    copy = edited(source, "merges.append(best)", "merges += [best] * 1")
    page = report({"<b>Ann</b>": source, "Bo": copy}).page.decode()
    marked = "\n".join(re.findall("<mark>(.*)</mark>", page))
    assert "changes no mark" in page and "<script>" not in page and "<b>" not in page
    assert "&lt;b&gt;Ann" in page and "&lt;/pre&gt;&lt;script&gt;" in marked
    assert "merges += [best]" in page and "merges += [best]" not in marked
    assert "places = sorted(" in page and "places = sorted(" not in marked  # a given line


def test_without_the_library_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(copying, "find_spec", lambda name: None)
    with pytest.raises(TitoError, match="classroom") as refusal:
        report({})
    assert refusal.value.next_step.endswith(" copydetect")
