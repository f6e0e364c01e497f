"""`tito check --mutants`."""

import pytest

from tito.authoring.mutations import mutants
from tito.notebooks.handout import Exercise
from tito.notebooks.notebook import Cell


def changed(answer):
    lines = ["def f(x, n=1):", "given = n + 1", "### BEGIN SOLUTION", answer, "### END SOLUTION"]
    source = "\n    ".join(lines)
    return {m.changed: m.kind for m in mutants(Exercise("f", Cell("code", source), ()))}


@pytest.mark.parametrize(
    ("answer", "mutant", "kind"),
    [
        ("return x - n", "return x + n", "another operator"),
        ("return x - n", "return n - x", "swapped operands"),
        ("return x - n", "return x", "a dropped term"),
        ("return (x + n) * n", "return (x + n) / n", "another operator"),
        ("return x.sum(axis=n)", "return x.sum(axis=0)", "another axis"),
        ("for i in range(n): x += i", "for i in range(n - 1)", "off by one"),
        ("for i in range(n): x += i", "without x += i", "a dropped term"),
        ("return x < n", "return x <= n", "another operator"),
    ],
)
def test_the_kinds_of_mistake(answer, mutant, kind):
    assert changed(answer)[mutant] == kind


def test_given_lines_annotations_and_wording_are_left_alone():
    assert not changed("y: int | None = n")
    assert list(changed("raise ValueError(f'{n + 1}')")) == ["without raise ValueError(f'{n + 1}')"]


@pytest.mark.slow
def test_a_weak_check_is_reported_until_it_is_mended_or_explained(course):
    course.replace(course.source(), "operator.truediv(x, 2)", "x / 2 if x > 0 else x * 0.5")
    weak = course.tito("check", "01", "--mutants")
    assert weak.code == 1 and "halve accepts another constant" in weak.out
    assert "now: return x / 2 if x > 0 else x * 1.0" in weak.out

    course.replace(course.source(), "== 1.5", "== 1.5 and halve(-3) == -1.5")
    course.source(file="equivalent_mutants.yaml").write_text(
        "halve:\n  Both branches halve:\n"
        "    - return x / 2 if x >= 0 else x * 0.5\n    - return x / 2 if x < 0 else x * 0.5\n"
        "    - return x / 2 if x > 1 else x * 0.5\n    - return x * 0.5 if x > 0 else x / 2\n"
    )
    shown = course.ok("check", "01", "--mutants")
    assert "(100.0%), and 4 listed as equivalent" in shown and "(Both branches halve)" in shown
    assert "3 of 3 mutants" in course.ok("check", "01", "--mutants", "--sample", "3", "--seed", "1")
    course.ok("init", "mine")
    assert not list((course / "mine").rglob("equivalent*"))


def test_an_equivalent_that_is_no_mutant_fails_the_plain_check(course):
    course.source(file="equivalent_mutants.yaml").write_text("halve:\n  Why not: return 1\n")
    result = course.tito("check", "01")
    assert result.code == 1 and "line 2: halve has no mutant `return 1`" in result.out
    course.tito("check", "--sample", "2").refused("--mutants")
