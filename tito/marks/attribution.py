"""Whose each submission is, going by its name.

Only an exact id or an exact whole name counts, and only if nothing in the name says otherwise.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import accumulate

from tito.marks.platforms import BLACKBOARD, BRIGHTSPACE, CANVAS, MOODLE
from tito.marks.roster import Student, Words, as_id, pieces, words

# What people put in a file's name that is nobody's name
FILLER = re.compile(
    r"(hw|homework|assignment|week|wk|lab|lesson|module|exercise|project|part|pset|ps|cs|[av](?=\d)"
    r"|version|final|(re)?submi(t|tted|ssion)|solutions?|answers?|notebook|late|copy|of|fixed|work"
    r"|updated|revised|revision|corrected|completed|latest|first|second|third|try|attempt"
    r"|tinytorch)?\d*"
)
# These two are names as well, so they count for nothing only in such a phrase.
FILLER_PHRASE = re.compile(
    r"(?i)(?<![^\W_])my[ _-]?(best[ _-]?)?(?=try|work|attempt|solution|answer)"
)
ATTACHED_FILLER = re.compile(r"((?i:hw|homework|assignment)\d+|(?<=[a-z])(?:Lab|Lesson|Week)\d+)")
FILE_SUFFIX = re.compile(r"( ?\(\d{1,2}\))?(\.(ipynb|py|zip|txt|json))*$", re.IGNORECASE)
YEAR = re.compile(r"20\d\d")
Students = frozenset[Student]
Span = tuple[int, int]  # of words


@dataclass(frozen=True)
class Match:
    owner: Student | None = None
    candidates: Students = frozenset()  # those whom it could be, if it has no owner
    reason: str = ""
    account: str = ""  # the platform's own number for the sender


def _one_of(students: Students) -> Match:
    return Match(next(iter(students))) if len(students) == 1 else Match(candidates=students)


def _unaccented(text: str) -> str:
    plain = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", plain)


def _breaks(name: Words) -> set[int]:
    return set(accumulate(len(_unaccented(word)) for word in name))


def _numbers(student: Student) -> list[str]:
    return [each for each in student.ids if each.isdigit()]


def _is_serial(word: str) -> bool:
    """Whether it has too many digits to be there by chance."""
    return sum(map(str.isdigit, word)) >= 4 and not YEAR.fullmatch(word)


def _may_spell(name: str, student: Student) -> bool:
    """Whether Canvas could write theirs so: in ASCII, and with a word more or some fewer."""

    def letter(own: str) -> str:
        if own.isascii() or "LATIN" not in unicodedata.name(own, ""):
            return re.escape(own)
        plain = _unaccented(own)
        return f"(?:{own}|{plain}e?|)" if plain.isascii() else f"(?:{own}|[a-z]{{0,2}})"

    def spelt(text: str) -> str:
        return "".join(map(letter, text))

    some = "|".join({spelt(word) for each in student.names for word in each})
    longer = [spelt("".join(each)) + r"(?:\w{3,})?" for each in student.names if len(each) > 1]
    forms = [f"(?:{some}){{2,6}}", *longer]
    return any(re.fullmatch(form, "".join(words(name))) for form in forms)


def _union(groups: Iterable[Students]) -> Students:
    return frozenset().union(*groups)


class _RosterIndex:
    def __init__(self, students: list[Student], lesson: str) -> None:
        self.lesson = words(lesson)  # its number, and then its topic
        self.names: dict[str, list[tuple[Words, Student]]] = defaultdict(list)
        self.ids: dict[str, set[Student]] = defaultdict(set)
        self.unpadded: dict[str, set[Student]] = defaultdict(set)  # a spreadsheet drops zeros
        self.mailboxes: dict[str, set[Student]] = defaultdict(set)
        self.participants: dict[str, set[Student]] = defaultdict(set)
        self.by_word: dict[str, set[Student]] = defaultdict(set)
        for student in students:
            for name in student.names:
                self.names[_unaccented("".join(name))].append((name, student))
            for index, keys in (
                (self.ids, student.ids),
                (self.unpadded, [number.lstrip("0") for number in _numbers(student)]),
                (self.mailboxes, student.mailboxes),
                (self.participants, [student.participant]),
                (self.by_word, [_unaccented(word) for name in student.names for word in name]),
            ):
                for key in keys:
                    index[key].add(student)

    def named(self, written: Words) -> Students:
        """A name may lose its spaces or all of its accents, but not have others."""
        joined = "".join(written)
        plain, fits = _unaccented(joined), defaultdict(set)
        for name, student in self.names.get(plain, []):
            own = "".join(name)
            if _breaks(written) <= _breaks(name) and (own == joined or plain in (own, joined)):
                fits[own == joined, len(name) == len(written)].add(student)
        return frozenset(fits[max(fits)] if fits else ())

    def identified(self, written: str, by_mailbox: bool = True) -> Students:
        found = self.ids.get(written) or self.unpadded.get(written.lstrip("0"))
        return frozenset(found or (by_mailbox and self.mailboxes.get(written)) or ())

    def is_filler(self, word: str) -> bool:
        return bool(FILLER.fullmatch(word)) or word.strip("0123456789") in self.lesson[1:]

    def match(self, entry: str, title: str | None) -> Match:
        readings = [*self._by_platform(entry, title)]
        if not readings:
            name = FILE_SUFFIX.sub("", entry)
            match = self._by_mentions(pieces(name))
            if match.owner:
                return match
            spaced = self._by_mentions(
                pieces(ATTACHED_FILLER.sub(r" \1 ", FILLER_PHRASE.sub("", name)))
            )
            is_agreed = spaced.owner and match.candidates <= {spaced.owner}
            return spaced if is_agreed else match
        if len(owners := frozenset(each.owner for each in readings if each.owner)) > 1:
            return Match(candidates=owners)
        return max(readings, key=lambda each: bool(each.owner))

    def _by_platform(self, entry: str, title: str | None) -> Iterator[Match]:
        if found := CANVAS.match(entry):
            yield replace(self._canvas(*found.groups()), account=f"Canvas {found['number']}")
        if found := MOODLE.match(entry):
            yield replace(self._moodle(*found.groups()), account=f"Moodle {found['number']}")
        if found := BRIGHTSPACE.match(entry):
            match = _one_of(self.named(words(found["name"])))
            yield replace(match, account=f"Brightspace {found['number']}")
        if found := BLACKBOARD.match(entry):
            yield self._blackboard(found[1], title)

    def _canvas(self, name: str, number: str) -> Match:
        def fits(student: Student) -> bool:
            """Older versions of Canvas leave out the letters that are not ASCII."""
            forms = ("".join(x).encode("ascii", "ignore").decode() for x in student.names)
            return not student.names or name in forms

        named = self.named(("".join(words(name)),))
        namesakes = {x for _, x in self.names.get(_unaccented("".join(words(name))), [])}
        if known := self.identified(number, by_mailbox=False):
            if agreed := frozenset(x for x in known if x in namesakes or fits(x)):
                return _one_of(agreed)
            if not namesakes and (agreed := frozenset(x for x in known if _may_spell(name, x))):
                return _one_of(agreed)
            return Match(None, known | named, f"The id {number} goes with another name")
        if any(map(_numbers, named)):
            return Match(None, named, f"Its Canvas id, {number}, is not on the roster")
        return _one_of(named)

    def _moodle(self, name: str, number: str) -> Match:
        named, known = self.named(words(name)), frozenset(self.participants.get(number, ()))
        if known and (named & known or not named):  # under blind marking there is no name
            return _one_of(named & known or known)
        if known or any(student.participant for student in named):
            return Match(None, known | named, f"Its number, {number}, is not the roster's for them")
        return _one_of(named)

    def logins_in(self, title_and_login: str) -> dict[str, Students]:
        """Both may hold underscores. For each possible title, longest login first, who follows."""
        splits = [found.start() for found in re.finditer("_", title_and_login)]
        return {
            title_and_login[:at]: found
            for at in splits
            if (found := self.identified(as_id(title_and_login[at + 1 :])))
        }

    def _blackboard(self, title_and_login: str, title: str | None) -> Match:
        readings = self.logins_in(title_and_login)
        if title is not None:
            return _one_of(readings.get(title, frozenset()))
        for possible, students in readings.items():
            # After an underscore, any word but these could as well begin the username.
            is_lesson = words(possible) == self.lesson
            if is_lesson or re.fullmatch(r"[^_]+|[^_\d]+_\d+", possible):
                return _one_of(students)
        return Match(None, _union(readings.values()), "Its username may be a longer one")

    def _by_mentions(self, parts: list[str]) -> Match:
        """For a name that a person chose."""
        found, lesson = parts[::2], self.lesson
        starts = [at for at in range(len(found)) if tuple(found[at : at + len(lesson)]) == lesson]
        free = set(range(len(found))) - {at + k for at in starts for k in range(len(lesson))}
        names, ids = self._mentions(parts, free)
        if (0, len(found)) in ids and "".join(parts) in self.ids:  # an id, and nothing else
            return _one_of(ids[0, len(found)])
        spans = names.keys() | ids.keys()
        # Ann Lee is not mentioned by "Mary Ann Lee".
        spans = {
            (a, b) for a, b in spans if not any(c <= a and b <= d for c, d in spans - {(a, b)})
        }
        evidence = [index[span] for span in spans for index in (names, ids) if span in index]
        if not evidence:
            return Match()
        agreed = frozenset.intersection(*evidence)
        if len(agreed) != 1:
            return Match(candidates=agreed or _union(evidence))
        (student,) = agreed
        rest = free - {at for span in spans for at in range(*span)}
        unknown = [_unaccented(found[at]) for at in rest]
        unknown = [word for word in unknown if word in self.by_word or not self.is_filler(word)]

        if spans - names.keys() and spans & names.keys():  # an id, and apart from it the name
            return Match(student)
        shapes = {re.sub(r"\d", "0", own) for own in student.ids if _is_serial(own)}
        for word in (found[at] for at in rest):
            if _is_serial(word) and re.sub(r"\d", "0", word) in shapes:
                return Match(None, agreed, f"{word} is not their id")
        if spans & names.keys():
            is_clear = not unknown
        elif student.names:
            is_clear = all(student in self.by_word.get(word, ()) for word in unknown)
        else:  # the roster has no name to disagree with, but a word could be a part of a login
            is_clear = not unknown or any(_is_serial(found[start]) for start, _ in spans)
        if is_clear:
            return Match(student)
        return Match(None, agreed, "It has other words, which could be part of a name")

    def _mentions(
        self, parts: list[str], free: set[int]
    ) -> tuple[dict[Span, Students], dict[Span, Students]]:
        found, names, ids = parts[::2], {}, {}
        for start in sorted(free):
            stop = start
            while stop in free:
                stop += 1
                written = "".join(parts[2 * start : 2 * stop - 1])
                if not written.isdigit() and (students := self.named(tuple(found[start:stop]))):
                    names[start, stop] = students
                # ann@example.edu does not make every Ann its owner.
                if students := self.identified(written, _unaccented(written) not in self.by_word):
                    ids[start, stop] = students
        unnamed = free - {at for span in names for at in range(*span)}

        def is_vague(start: int, stop: int) -> bool:
            """Whether it could as well be a lesson, a week, a year or a copy's number."""
            word = found[start]
            if stop - start > 1 or not self.is_filler(word):
                return False
            if _is_serial(word):
                return False
            is_exact = word in self.ids and word != self.lesson[0]
            # A copy's number comes after the file's name, never before it.
            is_placed = len(word) > 1 if names else start == 0
            return not (is_exact and unnamed == {start} and is_placed)

        return names, {span: students for span, students in ids.items() if not is_vague(*span)}

    def resembling(self, entry: str) -> Students:
        """Those who share the most words with the entry, or else have a name or id near one."""
        found = [
            x
            for x in words(_unaccented(as_id(FILE_SUFFIX.sub("", entry))))
            if not self.is_filler(x)
        ]
        shared: dict[Student, int] = defaultdict(int)
        for word in found:
            for student in {*self.by_word.get(word, ()), *self.identified(word)}:
                shared[student] += 1
        for guess in {"".join(found), *found[:1]}:
            for near in get_close_matches(guess, self.names, n=1, cutoff=0.8):
                shared |= {student: len(found) + 1 for _, student in self.names[near]}
            for near in get_close_matches(guess, self.ids, n=1, cutoff=0.8):
                shared |= dict.fromkeys(self.ids[near] - shared.keys(), 1)
        most = max(shared.values(), default=0)
        return frozenset(student for student, count in shared.items() if count == most)


def _blackboard_title(group: _RosterIndex, entries: list[str]) -> str | None:
    """The assignment's title: what starts every entry, and is followed by several logins."""
    heads = {found[1] for entry in entries if (found := BLACKBOARD.match(entry))}
    followers: dict[str, set[Student]] = defaultdict(set)
    for head in heads:
        for title, students in group.logins_in(head).items():
            followers[title] |= students
    titles = [
        title
        for title, students in followers.items()
        if len(students) > 1 and all(head.startswith(f"{title}_") for head in heads)
    ]
    return min(titles, key=len, default=None)


def attribute(entries: list[str], students: list[Student], lesson: str) -> dict[str, Match]:
    group = _RosterIndex(students, lesson)
    title = _blackboard_title(group, entries)
    matches = {entry: group.match(entry, title) for entry in entries}
    accounts: dict[Student | None, set[str]] = defaultdict(set)
    for match in matches.values():
        accounts[match.owner] |= {match.account} - {""}
    for entry, match in matches.items():
        if match.owner and match.account and len(accounts[match.owner]) > 1:
            reason = (
                f"Two people sent work under that name: {', '.join(sorted(accounts[match.owner]))}"
            )
            matches[entry] = Match(None, frozenset([match.owner]), reason)
        elif not match.owner and not match.candidates:
            matches[entry] = Match(
                None, group.resembling(entry), "It has no exact id or whole name"
            )
    return matches
