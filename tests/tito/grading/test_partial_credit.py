"""Each check earns its own points, and the deeper tests carry their share of them."""

NEGATIVE = """

# %% nbgrader={"grade": true, "grade_id": "negative", "locked": true, "points": 3, "schema_version": 3, "solution": false}
assert halve(-3) == -1.5
"""  # noqa: E501
DEEPER = """
from abacus.core.scale import halve
@pytest.mark.exercise("halve")
def test_large(): assert halve(1001) == 500.5
"""
FIRST_CHECK = "assert halve(3) == 1.5\n"


def with_two_checks(room):
    room.course.replace(room.course.source(), FIRST_CHECK, FIRST_CHECK + NEGATIVE)


def test_checks_of_two_and_three_points_are_earned_apart(room):
    with_two_checks(room)
    room.hand_in("first.ipynb", room.notebook(halve="return abs(x) / 2"))
    room.hand_in("second.ipynb", room.notebook(halve="return -abs(x) / 2"))
    room.hand_in(
        "crash.ipynb", room.notebook(halve="import os\nreturn x / 2 if x < 0 else os._exit(0)")
    )
    assert room.points() == {"first": ("1", "2"), "second": ("1", "3"), "crash": ("1", "3")}
    assert "passes 1 of its 2 checks" in room.page("first") and "2 of 5" in room.page("first")


def test_the_deeper_tests_carry_their_share_of_each_check(room):
    with_two_checks(room)
    with (room.course / "checks/01_scale/test_scale.py").open("a") as file:
        file.write(DEEPER)
    room.course.replace(room.course.metadata(), "hints:", "testing:\n  deeper_share: 20%\nhints:")
    room.hand_in("small.ipynb", room.notebook(halve="return x / 2 if x < 9 else 0"))
    room.hand_in("both.ipynb", room.notebook(halve="return x / 2 if x < 0 else 0"))
    # Right, but for a slip in another exercise
    room.hand_in("own.ipynb", room.notebook(double="", halve="return double(x) / 4 * (x < 9)"))
    assert room.points() == {"small": ("1", "4"), "both": ("1", "2.4"), "own": ("0", "4")}
    assert "those carry 20% of the points" in room.page("small")


def test_submit_expects_the_same_half_that_the_grader_gives(room):
    room.hand_in("a.ipynb", room.notebook(double="return 6"))
    assert "Expect 2.5 of 3" in room.student.ok("submit", "01")
    assert room.points() == {"a": ("0.5", "2")}


def test_check_finds_a_check_that_a_blank_passes(course):
    course.replace(course.source(), "assert double(3) == 6", "assert callable(double)")
    result = course.tito("check", "01")
    assert result.code == 1 and "double passes a check when it is left blank" in result.out


def test_a_helper_in_a_cell_that_is_not_exported_is_named(room):
    helper = {"cell_type": "code", "metadata": {}, "source": "def half(x):\n    return x / 2"}
    room.hand_in("a.ipynb", room.notebook(lambda x: x.insert(3, helper), halve="return half(x)"))
    assert "`half` is made in cell 4, which is not exported" in room.grade()["a"]["note"]
