"""Lesson 30's diagrams. Run this file to draw them again."""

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


def gap() -> Diagram:
    d = Diagram(240)
    d.text(20, 20, "As usual: 10 ms", align="left", bold=True)
    d.text(20, 112, "Replayed: 3 ms", align="left", bold=True)
    ms, x = 44, 20.0
    for n, python in enumerate((2.5, 2, 2.5)):
        d.box(x, 38, python * ms, 40, "Python", ORANGE, radius=0, size=SMALL)
        x += python * ms
        d.box(x, 38, ms, 40, f"k{n + 1}", GREEN, radius=0, size=SMALL)
        x += ms
        d.box(20 + n * ms, 130, ms, 40, f"k{n + 1}", GREEN, radius=0, size=SMALL)
    d.box(20 + 3 * ms, 130, 7 * ms, 40, "the gap: 7 ms of 10", PLAIN, 0, True, size=SMALL)
    d.arrow((20, 192), (460, 192), colour=GREY)
    d.text(20, 214, "k1, k2 and k3 are the kernels.", GREY, SMALL, align="left")
    d.text(460, 214, "time", GREY, SMALL, align="right")
    return d


def slots() -> Diagram:
    d = Diagram(330)
    d.text(16, 22, "offset", GREY, SMALL, align="left")
    for n in range(6):
        d.text(124 + 56 * n, 22, str(4 * n), GREY, SMALL, align="left")
    d.text(16, 52, "buffer b0", align="left", bold=True)
    d.grid(124, 36, [1, 2, 3, 4, 5, 6], BLUE, cell=(56, 32))
    views = [
        ("x", range(6), "offset 0, shape (2, 3), strides (12, 4)"),
        ("x[1]", (3, 4, 5), "offset 12, shape (3,), strides (4,)"),
        ("x[:, 1]", (1, 4), "offset 4, shape (2,), strides (12,)"),
    ]
    for row, (name, covered, slot) in enumerate(views):
        y = 100 + 76 * row
        d.text(16, y + 14, name, align="left", code=True)
        for n in range(6):
            text, colour = (str(n + 1), YELLOW) if n in covered else ("", GREY)
            d.box(124 + 56 * n, y, 56, 28, text, colour, radius=0, size=SMALL)
        d.text(124, y + 44, f"b0, {slot}", size=SMALL, align="left")
    return d


def plan() -> Diagram:
    d = Diagram(350)
    left, bottom, call, byte = 70, 270, 78, 2.8
    buffers = [
        ("a", 0, 3, 0, 20, BLUE),
        ("b", 1, 2, 20, 40, PURPLE),
        ("c", 2, 3, 60, 20, YELLOW),
        ("d", 3, 4, 20, 30, GREEN),
        ("e", 4, 4, 0, 20, ORANGE),
    ]
    for name, first, last, offset, size, colour in buffers:
        x, y = left + call * first, bottom - byte * (offset + size)
        d.box(x, y, call * (last + 1 - first), byte * size, f"{name}: {size}", colour, radius=0)
    d.line([(left, 34), (left, bottom), (left + 5 * call, bottom)])
    d.line([(left, bottom - 80 * byte), (left + 5 * call, bottom - 80 * byte)], GREY, dashed=True)
    for offset in range(0, 81, 20):
        d.text(left - 10, bottom - byte * offset, str(offset), GREY, SMALL, align="right")
    for time in range(5):
        d.text(left + call * (time + 0.5), bottom + 16, str(time), GREY, SMALL)
    d.text(16, 18, "offset, in bytes", GREY, SMALL, align="left")
    d.text(16, bottom + 16 + 4, "time", GREY, SMALL, align="left")
    d.text(240, 326, "130 bytes of buffers fit in an arena of 80.")
    return d


def calls() -> Diagram:
    d = Diagram(400)
    guards = d.box(
        90,
        14,
        300,
        52,
        "Is there a trusted recording?\nsignature, and other guards",
        YELLOW,
        size=SMALL,
    )
    warm = d.box(16, 110, 230, 36, "call 1: warm up, in Python", BLUE, size=SMALL)
    record = d.box(16, 170, 230, 52, "calls 2 and 3: record\nRecorder", BLUE, size=SMALL)
    compare = d.box(16, 246, 230, 52, "compare the two\nfirst_difference", YELLOW, size=SMALL)
    ready = d.box(
        16, 334, 230, 52, "make the table of launches\nlifetimes, plan_memory", PURPLE, size=SMALL
    )
    replay = d.box(
        290, 110, 174, 72, "later calls: replay\nrun_launches,\nreplay_call", GREEN, size=SMALL
    )
    error = d.box(334, 254, 130, 36, "CaptureError", ORANGE, size=SMALL)
    d.arrow((131, 66), warm.top)
    d.text(121, 86, "no", size=SMALL, align="right")
    d.arrow((377, guards.bottom[1]), replay.top)
    d.text(387, 86, "yes", size=SMALL, align="left")
    d.arrow(warm.bottom, record.top)
    d.arrow(record.bottom, compare.top)
    d.arrow(compare.bottom, ready.top)
    d.text(141, 315, "the same", size=SMALL, align="left")
    d.arrow(compare.right, error.left)
    d.text(287, 259, "different", size=SMALL)
    d.text(258, 360, "now it is trusted", GREY, SMALL, align="left")
    return d


if __name__ == "__main__":
    save(gap, slots, plan, calls)
