"""When each entry came, how late that is, and what it costs."""

import math
import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from dateutil import tz

from tito.marks.platforms import Stamp, stamp_of
from tito.marks.roster import Roster, Student
from tito.marks.times import EXAMPLE, read_time, shown, shows_day_first
from tito.util.errors import TitoError

DAY = timedelta(days=1)
MOODLE_LATE = re.compile(r"(?i)(?:(\d+) days? ?)?(?:(\d+) hours? ?)?(?:\d+ \w+ )*late\b")
MOODLE_EXTENSION = re.compile(r"(?i)extension granted until:? *(.+?)(?: - |$)")
ONE_IS_LATE = "The roster says that one of their entries is late, but not which."


@dataclass(frozen=True)
class Policy:
    due: str = ""  # as it was typed
    percent: float = 0  # of the mark, for each day begun

    @cached_property
    def deadline(self) -> datetime | None:
        try:
            found = read_time(self.due, ends_day=True) if self.due else None
        except ValueError as error:
            raise TitoError(
                f"--due {self.due!r} {error}.",
                f'Write it like "{EXAMPLE}", with any zone after it as +01:00 or Europe/Paris.',
            ) from None
        return found and found.replace(tzinfo=found.tzinfo or tz.tzlocal())

    def on_its_clock(self, moment: datetime) -> datetime:
        """Days are counted on the deadline's clock, whatever summer time does meanwhile."""
        assert self.deadline
        zone = self.deadline.tzinfo
        return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)

    def past_deadline(self, moment: datetime) -> timedelta:
        assert self.deadline
        return self.on_its_clock(moment) - self.deadline


def percentage(text: str) -> float:
    found = re.fullmatch(r"\s*(\d{1,3}(?:[.,]\d+)?) ?(%?)\s*", text)
    if not found or (number := float(found[1].replace(",", "."))) > 100:
        problem = f"--late-penalty {text!r} is not a percentage from 0 to 100."
        raise TitoError(problem, "For a tenth of the mark a day, write 10.")
    if 0 < number < 1 and not found[2]:
        raise TitoError(
            f"--late-penalty {text} could mean {number * 100:g}% or {number:g}%.",
            "Write the one that you mean, with its % sign.",
        )
    return number


@dataclass(frozen=True)
class Arrival:
    """All that the platform and the roster say of an entry. Times are in ISO form."""

    platform: str = ""
    time: str = ""
    seconds_late: int = 0  # at least, by the platform's own deadline
    extended_to: str = ""
    doubt: str = ""
    digest: str = ""  # of the entry, by which the next run knows it
    first_name: str = ""  # if it was nobody's, and has been renamed


@dataclass(frozen=True)
class Lateness:
    days: int = 0  # begun, after any extension
    time: str = ""  # to show, if it is known
    remark: str = ""  # for any work that is late, even if that is excused
    is_known: bool = True


def arrivals(
    known: dict[str, Arrival], student: Student | None, times: dict[str, str], policy: Policy
) -> dict[str, Arrival]:
    """Of one student's entries, given what the last run knew of each.

    The roster speaks only of what they handed in last.
    """
    stamps = {name: _stamp(name, each.first_name) for name, each in known.items()}
    status = student.status if student else ""
    time = times.get(student.handed_in, "") if student else ""
    extension = MOODLE_EXTENSION.search(status)
    extended_to = times.get(extension[1], "") if extension else ""
    late = MOODLE_LATE.search(status)
    seconds = late and (int(late[1] or 0) * 24 + int(late[2] or 0)) * 3600 + 1
    # One that the roster used to give another time came before the rest, if there are any.
    latest = [name for name, x in known.items() if not time or x.time in ("", time)] or [*known]
    suspects = [name for name in latest if stamps[name].is_late] or latest
    is_in_time = time and policy.past_deadline(datetime.fromisoformat(time)) <= timedelta()

    def arrival(name: str) -> Arrival:
        if name not in latest:
            return replace(known[name], extended_to=extended_to)
        stamp = stamps[name]
        is_last = suspects == [name] or stamp.platform == "Moodle"
        own = stamp.time.isoformat() if stamp.time else time if is_last or is_in_time else ""
        is_doubted = not own and not is_last and name in suspects and (time or late)
        return replace(
            known[name],
            platform=stamp.platform,
            time=own,
            seconds_late=(is_last and seconds) or int(stamp.is_late),
            extended_to=extended_to,
            doubt=ONE_IS_LATE * bool(is_doubted),
        )

    return {name: arrival(name) for name in known}


def _stamp(name: str, first_name: str) -> Stamp:
    """Renaming an entry for its student must not hide that it was late."""
    return first if (first := stamp_of(first_name)).platform else stamp_of(name)


def roster_times(roster: Roster) -> dict[str, str]:
    """Each time that it holds, in ISO form. A cell without a digit, such as `-`, holds none."""
    written = [
        (student.line, text)
        for student in roster.students
        for text in (student.handed_in, *MOODLE_EXTENSION.findall(student.status))
        if re.search(r"\d.*\d", text)
    ]
    orders = {shows_day_first(text) for _, text in written} - {None}
    day_first, times = orders.pop() if len(orders) == 1 else None, {}
    for line, text in written:
        try:
            times[text] = read_time(text, day_first).isoformat()
        except ValueError as error:
            raise TitoError(
                f"{roster.path}, row {line}: the time {text!r} {error}.",
                f"Write it like {EXAMPLE}, or use the file as it was downloaded.",
            ) from None
    return times


def lateness(
    policy: Policy, arrival: Arrival, extension: timedelta | None, typed_days: float | None
) -> Lateness:
    if extension is None and arrival.extended_to:
        extension = max(policy.past_deadline(datetime.fromisoformat(arrival.extended_to)), 0 * DAY)
    platform, time = arrival.platform or "The roster", ""
    if typed_days is not None:
        late_by, how = typed_days * DAY, "The instructor gave its time."
    elif policy.deadline and arrival.time:
        moment = policy.on_its_clock(datetime.fromisoformat(arrival.time))
        late_by, time = policy.past_deadline(moment), shown(moment)
        how = f"It came at {time}."
    elif arrival.seconds_late:
        late_by, how = timedelta(seconds=arrival.seconds_late), f"{platform} says so."
        if arrival.seconds_late == 1 and arrival.platform != "Moodle":
            how = f"{platform} marks it late, but its time is unknown."
    else:
        return Lateness(remark=arrival.doubt, is_known=False)

    days = max(math.ceil((late_by - (extension or 0 * DAY)) / DAY), 0)
    is_known = "unknown" not in how
    if days:
        count = f"{'at least ' * (not is_known)}{days} day{'s' * (days > 1)}"
        remark = f"Late by {count}{', after an extension' * bool(extension)}. {how}"
    elif late_by > 0 * DAY:
        remark = f"Late, but {'taken to be ' * (not is_known)}within an extension. {how}"
    else:
        remark = f"{platform} marks it late, but it counts as on time. {how}"
        remark *= bool(arrival.seconds_late)
    return Lateness(days, time, remark, is_known)
