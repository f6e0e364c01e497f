"""Lesson 33's diagrams. Run this file to draw them again."""

from tito.authoring.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    SMALL,
    YELLOW,
    Diagram,
    save,
)


def pages() -> Diagram:
    d = Diagram(318)
    table, colours = [4, 1, 3], [BLUE, GREEN, PURPLE]
    d.text(12, 20, "a request's positions", size=SMALL, align="left")
    d.text(12, 104, "its page\ntable", size=SMALL, align="left")
    held = {}
    for n, (page, colour) in enumerate(zip(table, colours)):
        positions = [x if x < 10 else "" for x in range(4 * n, 4 * n + 4)]
        row = d.grid(88 + 128 * n, 38, positions, colour, 28)
        entry = d.box(row.centre[0] - 64, 88, 128, 32, f"page {page}", colour, 0, size=SMALL)
        d.arrow(row.bottom, entry.top)
        held[page] = positions, colour
    d.outline(row.cell(0, 1))
    d.text(12, 150, "the store, with the position that each slot holds", size=SMALL, align="left")
    for page in range(6):
        x, y = 24 + 152 * (page % 3), 190 + 66 * (page // 3)
        positions, colour = held.get(page, ([""] * 4, GREY))
        area = d.grid(x + 8, y, positions, colour, 28)
        d.text(x + 64, y - 12, f"page {page}", size=SMALL)
        if page == 3:
            d.outline(area.cell(0, 1))
            d.text(x + 4, y + 44, "slot 3 × 4 + 1 = 13", ORANGE, SMALL, align="left")
    return d


def sharing() -> Diagram:
    d = Diagram(280)
    words = {4: "You are a kind", 1: "and brief guide.", 3: "Where is Rome?", 0: "Who are you?"}
    places = {4: (10, 118), 1: (168, 118), 3: (336, 74), 0: (336, 162)}
    colours = {4: YELLOW, 1: YELLOW, 3: BLUE, 0: GREEN}
    boxes = {}
    for page, (x, y) in places.items():
        users = "2 users" if colours[page] is YELLOW else "1 user"
        label = f"page {page}, {users}\n{words[page]}"
        boxes[page] = d.box(x, y, 134, 48, label, colours[page], size=SMALL)
    d.arrow(boxes[4].right, boxes[1].left)
    d.arrow(boxes[1].at(1, 0.3), boxes[3].left, colour=BLUE)
    d.arrow(boxes[1].at(1, 0.7), boxes[0].left, colour=GREEN)
    for name, y, last in (("A", 20, 3), ("B", 230, 0)):
        table = [4, 1, last]
        d.text(296, y + 16, f"request {name}'s page table", size=SMALL, align="right")
        d.grid(310, y, table, lambda row, n, table=table: colours[table[n]], (40, 32))  # type: ignore[misc]
    return d


def batching() -> Diagram:
    d = Diagram(290)
    colours = {"A": BLUE, "B": GREEN, "C": PURPLE, "D": YELLOW, "-": GREY}
    plans = {
        "static batching": ["AAAAAACC--", "BB----DDDD"],
        "continuous batching": ["AAAAAA--", "BBCCDDDD"],
    }
    for y, (title, plan) in zip((44, 168), plans.items()):
        d.text(12, y - 20, title, align="left", bold=True)
        for place, steps in enumerate(plan):
            d.text(12, y + 17 + 34 * place, f"place {place + 1}", size=SMALL, align="left")
            for step, name in enumerate(steps):
                d.grid(80 + 38 * step, y + 34 * place, [name.strip("-")], colours[name], (38, 34))
    d.arrow((80, 254), (460, 254), colour=GREY)
    d.text(270, 272, "steps", GREY, SMALL)
    return d


if __name__ == "__main__":
    save(pages, sharing, batching)
