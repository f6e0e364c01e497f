"""Following each entry from the last run to this one, so that its marks and its time stay."""

from dataclasses import replace
from pathlib import Path

from tito.grading.submissions import entry_digest
from tito.marks.classwork import Owner
from tito.marks.deadlines import Arrival


class LastRun:
    def __init__(self, owners: list[Owner], entries: list[Path]) -> None:
        self.owners, self.digests = owners, {entry.name: entry_digest(entry) for entry in entries}
        self.arrivals = {name: x for owner in owners for name, x in owner.entries.items()}
        # Only one that was nobody's, since two students may hand in the same bytes.
        strays = (name for x in owners if x.warnings for name in x.entries)
        gone = {self.arrivals[name].digest: name for name in strays if name not in self.digests}
        self.old_names = {
            name: gone.pop(content)
            for name, content in self.digests.items()
            if content and content in gone and name not in self.arrivals
        }

    def known(self, entry: str) -> Arrival:
        """All that was known of the entry, if it is unchanged; and else only its digest."""
        content, old_name = self.digests[entry], self.old_names.get(entry, "")
        found = self.arrivals.get(old_name or entry)
        if found and content and found.digest == content:
            return replace(found, first_name=found.first_name or old_name)
        return Arrival(digest=content)

    @property
    def gone(self) -> list[str]:
        return sorted(self.arrivals.keys() - self.digests.keys() - set(self.old_names.values()))

    def pass_names_on(self, owners: list[Owner]) -> None:
        """To whoever has the work now, so that the sheet's rows still find it."""
        heirs = {
            self.old_names.get(name, name): owner for owner in owners for name in owner.entries
        }
        taken = {owner.name for owner in owners}
        for former in self.owners:
            found = {heirs[name].name: heirs[name] for name in former.entries if name in heirs}
            if len(found) == 1:
                (heir,) = found.values()
                heir.former_names = sorted({*heir.former_names, *former.names} - taken)
