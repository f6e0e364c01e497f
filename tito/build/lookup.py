"""Finding an entry of the reference by its name, as people type it."""

import re
from collections import defaultdict
from collections.abc import Callable
from difflib import get_close_matches

from tito.build.reference import Entry

BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
MAX_LENGTH = 200  # characters: the rest of a longer spelling is passed over
# A name that several classes have most likely means the one of these.
LIKELIEST = {"Tensor": 0, "": 1, "Module": 2, "Optimizer": 2}
Parts = tuple[str, ...]


def _loosely(name: str) -> str:
    """`layer norm` is `LayerNorm`, but `add_` is not `add`."""
    return re.sub(r"[-_ ]+(?=[^.])", "", name.lower())


def _last(name: str) -> str:
    return name.rpartition(".")[2]


class Names:
    """Every full name of every entry, inherited members' included."""

    def __init__(self, entries: list[Entry], package: str) -> None:
        self.package, self.by_name = package, {entry.name: entry for entry in entries}
        members = defaultdict(list)
        for entry in entries:
            members[entry.owner].append(entry)
        self.own = {name: x for x in entries for name in (x.name, *x.aliases)}
        self.all = {
            f"{name}.{_last(member.name)}": member
            for entry in entries
            for base in reversed(entry.bases)
            for member in members[base]
            for name in (entry.name, *entry.aliases)
        } | self.own
        self._order = {  # torchvision's `Compose` and `pad` come after the library's own
            entry.name: (LIKELIEST.get(_last(entry.owner), 3), ".vision." in entry.name, position)
            for position, entry in enumerate(entries)
        }

    def parts(self, spelling: str) -> Parts:
        """`F.relu(x)` gives the package, `nn`, `functional` and `relu`."""
        text, count = spelling.strip()[:MAX_LENGTH].strip("`'\"?"), 1
        text = re.sub(r"^help\((.*)\)$", r"\1", text)
        while count:
            text, count = BRACKETS.subn("", text)
        first, *rest = (part.strip() for part in text.partition("(")[0].rstrip(".").split("."))
        usual = {"torch": (self.package,), "f": (self.package, "nn", "functional")}
        return (*usual.get(first.lower(), (first,)), *rest)

    def find(self, parts: Parts) -> list[Entry]:
        """The likeliest first: those spelled just so, and then those in another letter case."""
        exact = self.exactly(parts)
        alike = [x for x in self.ranked(self._ending_in(parts, _loosely)) if x not in exact]
        found = [entry for entry in (*exact, *alike) if not self._is_minor(entry)]
        if found := found + [entry for entry in exact if entry not in found] or alike:
            return found
        if len(parts) == 1 or self._is_a_place(parts[:-1]):
            return []
        # What comes before the dot is a variable, as in `x.mT`, or a path that we do not have.
        found = self.find(parts[1:])
        return [entry for entry in found if entry.owner] or found

    def exactly(self, parts: Parts) -> list[Entry]:
        return self.ranked(self._ending_in(parts, str))

    def inside(self, parts: Parts) -> list[str]:
        """The full names in the module that is so named."""
        ending = f".{'.'.join(parts).lower()}"
        homes = {entry.home for entry in self.by_name.values()}
        homes |= {x.rpartition(".")[0] for x, entry in self.own.items() if not entry.owner}
        home = min((x for x in homes if f".{x}".lower().endswith(ending)), key=len, default=None)
        return [name for name in self.own if name.rpartition(".")[0] == home]

    def near(self, parts: Parts) -> list[Entry]:
        """Those that a name which was not found may be a slip for, or a piece of."""
        word, by_word = _loosely(parts[-1]), defaultdict(list)
        for name, entry in self.own.items():
            if not self._is_minor(entry):
                by_word[_loosely(_last(name))].append(entry)
        words = get_close_matches(word, by_word, n=3, cutoff=0.8)
        words += [each for each in by_word if len(word) > 2 and word in each]
        words.sort(key=lambda each: word not in each)  # `conv` is nearer `conv2d` than `cov`
        words = words or get_close_matches(word, by_word, n=3, cutoff=0.7)
        owners = self.exactly(parts[:-1]) if parts[1:] else []
        found = [*owners[:1], *(self.ranked(by_word[each])[0] for each in words)]
        return list({entry.name: entry for entry in found}.values())[:3]

    def _ending_in(self, parts: Parts, spell: Callable[[str], str]) -> list[Entry]:
        ending, last = spell(f".{'.'.join(parts)}"), spell(parts[-1])
        names = self.all if parts[1:] else self.own
        return [
            entry
            for name, entry in names.items()
            if name.lower().endswith(last[-1:].lower()) and spell(f".{name}").endswith(ending)
        ]

    def _is_a_place(self, parts: Parts) -> bool:
        """A class or a module, so that what it lacks is not looked for elsewhere."""
        is_class = any(entry.kind == "class" for entry in self.exactly(parts))
        is_module = parts[0] in (self.package, "nn", "optim") and bool(self.inside(parts))
        return is_class or is_module or parts[0] in ("np", "numpy")

    def _is_minor(self, entry: Entry) -> bool:
        """Whoever types `RELU` more likely means the activation than its op."""
        return entry.kind == "constant" and entry.home != self.package

    def ranked(self, entries: list[Entry]) -> list[Entry]:
        names = sorted({entry.name for entry in entries}, key=self._order.__getitem__)
        return [self.by_name[name] for name in names]
