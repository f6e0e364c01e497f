"""What Canvas, Moodle, Brightspace and Blackboard put in the names of the files that they collect.

The end of such a name is the student's own, so nothing is read from there.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from tito.marks.times import read_time

CANVAS = re.compile(r"(?P<name>[^_ A-Z]+)_(?:LATE_|late_)?(?P<number>\d+)_\d{3,}_")
MOODLE = re.compile(r"(?P<name>.+?)_(?P<number>\d+)_assignsubmission_")
BRIGHTSPACE = re.compile(r"(?P<number>\d+)-\d+ - (?P<name>.+?) ?- ")
BLACKBOARD = re.compile(r"(?P<title_and_login>.+?_.+?)_attempt_\d{4}-")
# A file's name cannot hold a colon: "Jan 15, 2027 1158 PM"
BRIGHTSPACE_TIME = re.compile(r"(?i)(.{6,20}?\d{4}),? (\d\d?)[:_. ]?(\d\d)\s?([AP]M)?")


@dataclass(frozen=True)
class Stamp:
    platform: str = ""
    time: datetime | None = None  # on the clock of whoever downloaded it
    is_late: bool = False


def stamp_of(entry: str) -> Stamp:
    canvas, blackboard = CANVAS.match(entry), BLACKBOARD.match(entry)
    if canvas and entry[canvas.end("name") :].lower().startswith("_late_"):
        return Stamp("Canvas", is_late=True)
    if canvas and not entry[canvas.end() :].startswith("attempt_"):
        return Stamp("Canvas")
    if found := BRIGHTSPACE.match(entry):
        if time := BRIGHTSPACE_TIME.match(entry, found.end()):
            with suppress(ValueError):  # in another language, so the time is unknown
                return Stamp("Brightspace", read_time("{} {}:{} {}".format(*time.groups(""))))
        return Stamp("Brightspace")
    if (found := MOODLE.match(entry)) and not (blackboard and blackboard.end() < found.end()):
        return Stamp("Moodle")
    if blackboard:
        written = entry[blackboard.end() - len("2027-") :][: len("2027-01-15-23-58-01")]
        with suppress(ValueError):
            return Stamp("Blackboard", datetime.strptime(written, "%Y-%m-%d-%H-%M-%S"))
        return Stamp("Blackboard")
    return Stamp()


def sender_of(entry: str) -> str:
    """The same for one account's entries, if a platform named them; else empty."""
    platform = stamp_of(entry).platform
    pattern = {"Canvas": CANVAS, "Moodle": MOODLE, "Brightspace": BRIGHTSPACE}.get(platform)
    if found := (pattern or BLACKBOARD).match(entry):
        return f"{platform} {found['number' if pattern else 'title_and_login']}"
    return ""


def return_name(entry: str, student: str, participant: str, file: str) -> str:
    """The name under which a platform's bulk upload gives `file` to the sender of `entry`."""
    platform = stamp_of(entry).platform
    name = " ".join(re.sub(r'[\x00-\x1f_/\\:*?"<>|]', " ", student).split()).lstrip(".~ ")[:80]
    if not participant and platform == "Moodle" and (found := MOODLE.match(entry)):
        participant = found["number"]
    if participant:
        return f"{name}_{participant}_assignsubmission_file_{file}"
    if platform == "Canvas" and (found := CANVAS.match(entry)):
        return found[0] + file
    if platform == "Brightspace" and (found := BRIGHTSPACE.match(entry)):
        time = BRIGHTSPACE_TIME.match(entry, found.end())
        return f"{entry[: time.end()].strip()} - {file}" if time else found[0] + file
    return f"{name} - {file}"
