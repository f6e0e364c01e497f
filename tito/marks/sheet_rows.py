"""Giving marks.csv a row for each thing that there is to mark."""

from collections import defaultdict
from collections.abc import Iterator

from tito.grading.submissions import printable
from tito.marks.by_hand import TOTAL, Line, version_cell
from tito.marks.classwork import Classwork
from tito.marks.sheet import Sheet
from tito.marks.tables import cell_text, number_text
from tito.marks.totals import Marked, Standing

EXCERPT = 60  # characters of an answer, by which its row is known
Key = tuple[str, str, str]  # a student, an item and a version


def add_rows(
    sheet: Sheet, work: Classwork, standings: list[Standing], lines: list[Line]
) -> dict[Key, int]:
    """Returns each one's row. A row that nobody typed in is used again for newer work."""
    wanted = dict(_wanted(work, standings, sheet.separator == ";"))
    rows: dict[Key, int] = {}
    spare: dict[tuple[str, str], list[int]] = defaultdict(list)
    for line in lines:
        key, version = (line.student, line.item, line.version), sheet.cell(line.number, "version")
        if key not in wanted and version and not sheet.is_typed_in(line.number):
            spare[key[:2]].append(line.number)
            continue
        if key not in rows or line.mark is not None:
            rows[key] = line.number
        if version.lower() != version_cell(*key):
            sheet.fill(line.number, {"version": version_cell(*key)})
    for key, cells in wanted.items():
        if key not in rows and spare[key[:2]]:
            rows[key] = spare[key[:2]].pop(0)
            sheet.fill(rows[key], cells)
        elif key not in rows:
            rows[key] = sheet.append(cells)
    return rows


def _wanted(
    work: Classwork, standings: list[Standing], decimal_comma: bool
) -> Iterator[tuple[Key, dict[str, str]]]:
    """Question by question, in the order of the pages that show the answers."""
    for name in [*(question.name for question in work.questions), *work.exercises, TOTAL]:
        for standing, marked in ((x, marked) for x in standings for marked in x.entries):
            item = marked.everything.get(name)
            is_asked = name not in work.exercises and (marked.has_work or name == TOTAL)
            if item and (is_asked or item.is_stale):
                key = standing.owner.name, name, item.version
                yield (
                    key,
                    {
                        "student": cell_text(standing.owner.name),
                        "id": cell_text(standing.owner.id),
                        "item": cell_text(name),
                        "out of": number_text(item.out_of, decimal_comma),
                        "work": cell_text(_described(marked, name)),
                        "version": version_cell(*key),
                    },
                )


def _described(marked: Marked, name: str) -> str:
    if name not in marked.score.written:
        return printable(marked.entry) or "(nothing handed in)"
    answer = " ".join(marked.score.written[name].split())
    return answer[:EXCERPT] + "..." * (len(answer) > EXCERPT) or "(blank)"
