"""Late work is flagged, costs what the policy says, and never loses a student an earlier mark."""

from datetime import datetime

import pytest

from tito.marks.deadlines import Policy, percentage
from tito.marks.platforms import Stamp, stamp_of
from tito.util.errors import TitoError

DUE = "2027-01-15 23:59"
ON_TIME, LATE = "kingada_11_9001_work.ipynb", "kingada_LATE_11_9002_work.ipynb"
WORKSHEET = "Identifier,Full name,Status,Grade,Last modified (submission)\n"


def attempt(login, time):
    return f"Week 1_{login}_attempt_{time}_work.ipynb"


@pytest.mark.parametrize(
    ("due", "utc"),
    [
        ("2027-01-15T23:59Z", "2027-01-15 23:59:00"),
        ("2027-01-15 23:59 UTC+2", "2027-01-15 21:59:00"),
        ("2027-01-15 23:59 -05:00", "2027-01-16 04:59:00"),
        ("2027-07-02 23:59 America/New_York", "2027-07-03 03:59:00"),
        ("15 Jan 2027 5pm est", "2027-01-15 22:00:00"),
        ("Jan 15, 2027 UTC", "2027-01-15 23:59:59"),
        ("2027-01-15 +01:00", "2027-01-15 22:59:59"),
        ("02.01.2027 12:00 CET", "2027-01-02 11:00:00"),
        ("1/15/2027 12:00 GMT", "2027-01-15 12:00:00"),
    ],
)
def test_a_deadline_as_people_type_it(due, utc):
    assert Policy(due).deadline.timestamp() == datetime.fromisoformat(f"{utc}Z").timestamp()


def test_a_deadline_without_a_zone_is_the_machines():
    assert Policy(DUE).deadline.timestamp() == datetime(2027, 1, 15, 23, 59).timestamp()


@pytest.mark.parametrize(
    ("due", "cause"),
    [
        ("01/02/2027", "day or its month first"),
        ("27-01-15", "year first or last"),
        ("Friday", "lacks its day"),
        ("15 Jan 23:59", "lacks its day"),
        ("2027-02-30", "not a date"),
        (f"{DUE} XYZ", "zone XYZ"),
        (f"{DUE} Mars/Olympus", "not known"),
    ],
)
def test_a_deadline_that_is_unclear_is_refused(due, cause):
    with pytest.raises(TitoError, match=cause):
        assert Policy(due).deadline


def test_a_penalty_is_a_percentage():
    assert [percentage(x) for x in ("10", "10%", "2,5", "0.5%", "0")] == [10, 10, 2.5, 0.5, 0]
    for unclear in ("0.1", "101", "-5", "ten"):
        with pytest.raises(TitoError):
            percentage(unclear)


def test_each_day_begun_costs_its_share_down_to_nothing(week):
    times = ["15-23-59-00", "15-23-59-01", "16-23-59-00", "17-00-00-00", "30-12-00-00"]
    week.roster.write_text("username\n" + "".join(f"user{x}\n" for x in "abcde"))
    for login, time in zip("abcde", times):
        week.hand_in(attempt(f"user{login}", f"2027-01-{time}"))
    assert [*week.grade(DUE, 10).values()] == [8, 7.2, 7.2, 6.4, 0]
    assert "20% off" in week.page("feedback/userd") and "Late by 2 days" in week.rows["userd"].note
    assert [*week.grade(DUE).values()] == [8] * 5 and "Late" in week.rows["userb"].note


def test_the_best_after_penalties_counts_and_marks_by_hand_can_change_which(week):
    week.hand_in(ON_TIME, wrong=["double"])
    week.hand_in(LATE, why="A new answer.")
    assert week.grade()["Ada King"] == 8 and "Canvas marks it late" in week.rows["Ada King"].note
    assert week.grade(DUE, 25)["Ada King"] == 6 and "time is unknown" in week.rows["Ada King"].note
    week.type("Ada King", "why", which=0, mark="2")
    week.type("Ada King", "why", which=1, mark="0")
    assert week.grade(DUE, 25)["Ada King"] == 7 and week.rows["Ada King"].entry == ON_TIME
    assert "(6, late)" in week.rows["Ada King"].note


def test_late_work_that_is_no_better_does_not_replace_what_was_on_time(week):
    week.hand_in(LATE)
    week.hand_in(ON_TIME)
    week.grade()
    assert week.rows["Ada King"].entry == ON_TIME and "late" in week.rows["Ada King"].note


@pytest.mark.parametrize(
    ("extension", "total"), [("1", 6.4), ("2 days", 7.2), ("60h", 8), ("2027-01-17", 7.2)]
)
def test_an_extension_moves_the_deadline(week, extension, total):
    week.grade()
    week.type("Ada King", "(total)", extension=extension)
    week.hand_in(attempt("11", "2027-01-18-09-00-00"))
    assert week.grade(DUE, 10)["Ada King"] == total and "extension" in week.rows["Ada King"].note


def test_days_late_may_be_typed_and_a_typed_total_is_final(week):
    week.hand_in(LATE)
    week.grade(DUE, 10)
    week.type("Ada King", "(total)", days_late="3")
    assert week.grade(DUE, 10)["Ada King"] == 5.6
    week.type("Ada King", "(total)", mark="7")
    assert week.grade(DUE, 10)["Ada King"] == 7


def test_moodles_worksheet_gives_times_and_extensions(week):
    sunday = '"Sunday, 17 January 2027, 1:05 AM"'
    week.roster.write_text(
        f"{WORKSHEET}Participant 1,Ada King,Submitted for grading - 1 day 1 hour late,,{sunday}\n"
        f'Participant 2,Bo Li,"Submitted for grading - Extension granted until: Monday, 18 '
        f'January 2027, 9:00 AM",,{sunday}\nParticipant 3,Cy Poe,No submission,,-\n'
    )
    week.hand_in("Ada King_1_assignsubmission_file")
    week.hand_in("Bo Li_2_assignsubmission_file")
    for due in (DUE, ""):
        assert week.grade(due, 10) == {"Ada King": 6.4, "Bo Li": 8, "Cy Poe": 0}


def test_a_rosters_time_is_the_late_entrys_and_may_name_its_zone(week):
    week.roster.write_text("name,id,submitted at\nAda King,11,2027-01-18T04:00:00Z\n")
    week.hand_in(ON_TIME, wrong=["halve"])
    week.hand_in(LATE)
    assert week.grade(f"{DUE} America/New_York", 10) == {"Ada King": 6.4}
    assert week.rows["Ada King"].handed_in == "2027-01-17 23:00"


def test_a_rosters_dates_show_their_order_or_are_refused(week):
    week.hand_in("11.ipynb")
    week.roster.write_text("name,id,submitted\nAda King,11,02/01/2027 09:00\n")
    with pytest.raises(TitoError, match="row 2: .* day or its month first"):
        week.grade("2027-01-01", 10)
    week.roster.write_text(week.roster.read_text() + "Bo Li,12,31/12/2026 09:00\n")
    assert week.grade("2027-01-01", 10)["Ada King"] == 7.2


def test_only_the_platforms_part_of_a_name_gives_a_time():
    forged = "x_y_attempt_2020-01-01-00-00-00_z.ipynb"
    assert stamp_of(f"kingada_LATE_11_9002_{forged}") == Stamp("Canvas", is_late=True)
    assert stamp_of(f"kingada_11_9002_LATE_{forged}") == Stamp("Canvas")
    assert stamp_of(f"Ada King_1_assignsubmission_file_{forged}") == Stamp("Moodle")
    late = datetime(2027, 1, 16, 15, 8)
    for own in (forged, "a_1_assignsubmission_file.ipynb"):
        assert stamp_of(f"Week 1_ada_attempt_2027-01-16-15-08-00_{own}").time == late
        assert stamp_of(f"77-9 - Ada King - Jan 16, 2027 308 PM - {own}").time == late
    assert stamp_of("ada 2020-01-01.ipynb") == Stamp()


def test_the_command_says_what_is_unknown_and_keeps_the_policy(room):
    room.hand_in("ada.ipynb", room.notebook())
    room.hand_in(attempt("bo", "2027-01-16-09-00-00"), room.notebook())
    first = room.grade("--due", DUE, "--late-penalty", "50%")
    assert [(x["handed in"], x["total"]) for x in first.values()] == [
        ("2027-01-16 09:00", "1.5"), ("unknown", "3")
    ]  # fmt: skip
    assert "The time of 1 entry is unknown" in room.shown and "That costs 50%" in room.shown
    assert room.grade() == first and "kept from the last run" in room.shown
