"""Times as people type them, and as platforms and spreadsheets write them."""

import re
import time
from datetime import datetime, tzinfo

from dateutil import parser, tz

EXAMPLE = "2027-01-15 23:59"
# Not CST, BST or IST, which each name several zones
HOURS_EAST = {
    "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1,
    "CEST": 2, "JST": 9, "AEST": 10, "AEDT": 11, "UTC": 0, "GMT": 0,
}  # fmt: skip
PLACE = re.compile(r"[\s\[(]+([A-Za-z]+(?:/[A-Za-z_-]+)+)[\])]?$")
OFFSET = re.compile(r"(?i) (?:UTC|GMT)? ?([+-])(1[0-4]|0?\d):?([0-5]\d)?$")
YEAR_LAST = re.compile(r"(?<![\d/.:-])(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")


def read_time(text: str, day_first: bool | None = None, ends_day: bool = False) -> datetime:
    """With a zone only if the text names one. A day alone is its start, unless it `ends_day`.

    The ValueError's message completes a sentence that starts with the text.
    """
    text, zone = _without_zone(" ".join(text.split()))
    day_first = _is_day_first(text, day_first)
    try:  # twice, to see which parts came from the default
        first, second = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)
            for default in (datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 1))
        )
    except (parser.ParserError, OverflowError):
        raise ValueError("is not a date and time") from None
    except LookupError as error:
        raise ValueError(f"names the zone {error.args[0]}, which is unknown or ambiguous") from None
    if first.date() != second.date():
        raise ValueError("lacks its day, month or year")
    if ends_day and first.hour != second.hour:
        first = first.replace(hour=23, minute=59, second=59)
    return first.replace(tzinfo=zone) if zone and not first.tzinfo else first


def _without_zone(text: str) -> tuple[str, tzinfo | None]:
    """dateutil knows no places, takes UTC+2 for the west, and finds no zone after a bare date."""
    if found := PLACE.search(text):
        if not (zone := tz.gettz(found[1]) or tz.gettz(found[1].title())):
            raise ValueError(f"names a zone, {found[1]}, that is not known")
        return text[: found.start()], zone
    if found := OFFSET.search(text):
        seconds = (int(found[2]) * 60 + int(found[3] or 0)) * 60
        return text[: found.start()], tz.tzoffset(None, -seconds if found[1] == "-" else seconds)
    rest, _, last = text.rpartition(" ")
    if (hours := HOURS_EAST.get(last.upper())) is not None:
        return rest, tz.tzoffset(None, hours * 3600)
    return text, None


def shows_day_first(text: str) -> bool | None:
    """What a date such as 15/01/2027 tells of the others in its column."""
    if not (found := YEAR_LAST.search(text)):
        return None
    first, second = int(found[1]), int(found[3])
    return True if first > 12 or found[2] == "." else False if second > 12 else None


def _is_day_first(text: str, default: bool | None) -> bool:
    if not (found := YEAR_LAST.search(text)):
        return False
    if found[2] == "-" and len(found[4]) == 2:
        raise ValueError("could have its year first or last")
    known = default if (shown := shows_day_first(text)) is None else shown
    if known is None and int(found[1]) != int(found[3]):
        raise ValueError("could have its day or its month first")
    return bool(known)


def _zone(name: str | None, offset: int | None) -> int | tzinfo | None:
    if offset is not None or name is None:
        return offset
    if name in time.tzname:
        return tz.tzlocal()
    raise LookupError(name)


def shown(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(":00")
