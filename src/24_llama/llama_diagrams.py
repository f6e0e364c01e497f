"""Lesson 24's diagrams. Run this file to draw them again."""

import numpy as np

from tito.authoring.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PLAIN,
    PURPLE,
    SMALL,
    YELLOW,
    Diagram,
    save,
)


def rotation() -> Diagram:
    d = Diagram(250)

    def point(centre: float, degrees: float, radius: float) -> tuple[float, float]:
        angle = np.radians(degrees)
        return centre + radius * np.cos(angle), 180 - radius * np.sin(angle)

    for centre, query, key in ((90, 3, 1), (356, 7, 5)):
        d.text(120 if query == 3 else 356, 20, f"Positions {query} and {key}", bold=True)
        d.line([point(centre, 0, 0), point(centre, 0, 104)], GREY, dashed=True)
        for name, position, colour in (("query", query, BLUE), ("key", key, GREEN)):
            d.arrow(point(centre, 0, 0), point(centre, 20 * position, 100), colour=colour)
            x, y = point(centre, 20 * position, 106)
            d.text(
                x + (14 if position == 1 else 0), y - 12, f"{name} {20 * position}°", colour, SMALL
            )
        d.line([point(centre, at, 44) for at in np.linspace(20 * key, 20 * query)], ORANGE)
        d.text(*point(centre, 10 * (key + query), 66), "40°", ORANGE, SMALL)
    d.text(240, 208, "Both start on the dashed line, and turn 20° for each position.", size=SMALL)
    d.text(240, 230, "The same distance gives the same angle, so the same score.", ORANGE, SMALL)
    return d


def pairs() -> Diagram:
    d = Diagram(260)
    cell, colours = (70, 34), (YELLOW, BLUE)
    head = d.grid(100, 34, [1, 2, 3, 4], lambda _, n: colours[n % 2], cell, 16)
    out = d.grid(100, 210, [-3, 2, 1, 4], lambda _, n: colours[n % 2], cell, 16)
    d.text(170, 18, "first half", GREY, SMALL)
    d.text(310, 18, "second half", GREY, SMALL)
    d.text(90, 51, "head", align="right")
    d.text(90, 227, "result", align="right")
    texts = ["pair 0, by 90°\n(1, 3) → (−3, 1)", "pair 1, by 0°\n(2, 4) → (2, 4)"]
    for pair, (text, colour) in enumerate(zip(texts, colours)):
        box = d.box(70 + 180 * pair, 114, 160, 50, text, colour)
        for half in range(2):
            d.arrow(
                head.cell(0, pair + 2 * half).bottom, box.at(0.3 + 0.4 * half, 0), colour=colour
            )
            d.arrow(box.at(0.3 + 0.4 * half, 1), out.cell(0, pair + 2 * half).top, colour=colour)
    return d


def groups() -> Diagram:
    d = Diagram(380)
    for n, (title, kv_heads) in enumerate(
        [("Multi-head", 6), ("Grouped-query", 2), ("Multi-query", 1)]
    ):
        y, size = 32 + 124 * n, 6 // kv_heads
        d.text(16, y - 16, f"{title} attention", align="left", bold=True)
        d.text(120, y + 14, "query heads", size=SMALL, align="right")
        d.text(120, y + 70, "KV heads", size=SMALL, align="right")
        shared = [
            d.box(134 + 56 * (size * kv + (size - 1) / 2), y + 56, 46, 28, str(kv), PURPLE)
            for kv in range(kv_heads)
        ]
        for head in range(6):
            query = d.box(134 + 56 * head, y, 46, 28, str(head), BLUE)
            d.line([query.bottom, shared[head // size].top])
    return d


def llama() -> Diagram:
    d = Diagram(500)
    d.box(16, 100, 330, 270, "", GREY, dashed=True)
    d.text(26, 116, "each block", GREY, SMALL, "left")
    d.text(130, 16, "token ids", BLUE)
    embedding = d.box(70, 48, 120, 32, "embedding", PURPLE)
    d.arrow((130, 28), embedding.top)
    above = embedding.bottom
    for y, name in ((122, "grouped-query\nattention"), (250, "SwiGLU")):
        norm = d.box(200, y - 12, 130, 28, "RMSNorm", YELLOW, size=SMALL)
        part = d.box(200, y + 36, 130, 42, name, YELLOW, size=SMALL)
        plus = d.box(116, y + 82, 28, 28, "+", PLAIN, 14)
        d.arrow(above, plus.top, colour=BLUE)
        d.arrow((130, y + 2), norm.left)
        d.arrow(norm.bottom, part.top)
        d.arrow(part.bottom, (265, y + 96), plus.right)
        above = plus.bottom
    d.text(120, 290, "residual\nstream", BLUE, SMALL, "right")
    tables = d.box(376, 158, 92, 42, "RoPE's\ncos and sin", YELLOW, size=SMALL)
    d.arrow(tables.left, (330, 179))
    last = d.box(70, 390, 120, 28, "RMSNorm", YELLOW, size=SMALL)
    head = d.box(70, 446, 120, 32, "head", PURPLE)
    d.arrow(above, last.top, colour=BLUE)
    d.arrow(last.bottom, head.top)
    d.arrow(head.right, (230, 462))
    d.text(236, 462, "logits", GREEN, align="left")
    d.text(464, 404, "Yellow parts differ from GPT.", YELLOW, SMALL, "right")
    return d


def nibbles() -> Diagram:
    d = Diagram(290)
    cell, colours = (80, 34), (PURPLE, YELLOW)
    codes = d.grid(110, 34, [-8, 3, 7, -1], lambda _, n: colours[n // 2], cell, 16)
    shifted = d.grid(110, 96, [0, 11, 15, 7], lambda _, n: colours[n // 2], cell, 16)
    d.text(190, 18, "first half", GREY, SMALL)
    d.text(350, 18, "second half", GREY, SMALL)
    for y, label in ((51, "codes"), (113, "plus 8"), (217, "bytes")):
        d.text(90, y, label, align="right")
    for n in range(4):
        d.arrow(codes.cell(0, n).bottom, shifted.cell(0, n).top)
    for n, (high, low) in enumerate([(15, 0), (7, 11)]):
        bits = [f"{high:04b}", f"{low:04b}"]
        byte = d.grid(110 + 180 * n, 200, bits, lambda _, k: colours[1 - k], (70, 34), 16)
        for half, name in enumerate(["low", "high"]):
            nibble = byte.cell(0, 1 - half)
            d.arrow(shifted.cell(0, n + 2 * half).bottom, nibble.top, colour=colours[half])
            d.text(nibble.bottom[0], 248, name, GREY, SMALL)
        d.text(byte.bottom[0], 272, f"16 × {high} + {low} = {16 * high + low}", GREEN)
    return d


if __name__ == "__main__":
    save(rotation, pairs, groups, llama, nibbles)
