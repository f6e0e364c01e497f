"""Lesson 29's diagrams. Run this file to draw them again."""

from tito.authoring.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PLAIN,
    PURPLE,
    SMALL,
    YELLOW,
    Area,
    Diagram,
    save,
)


def sign(d: Diagram, x: float, y: float, text: str) -> Area:
    return d.box(x - 14, y - 14, 28, 28, text, radius=14)


def unrolled() -> Diagram:
    d = Diagram(290)
    before = d.box(12, 124, 40, 36, "0", BLUE)
    d.text(32, 98, "first\nstate", size=SMALL)
    for t, (given, state) in enumerate([("1", "0.76"), ("0", "0.36"), ("0", "0.18")]):
        x = 84 + 124 * t
        cell = d.box(x, 114, 76, 56, "cell\n$W$ = 0.5", PURPLE, size=SMALL)
        d.arrow(before.right, cell.left, colour=BLUE)
        d.arrow(d.box(x + 10, 204, 56, 34, given, BLUE).top, cell.bottom)
        d.arrow(cell.top, d.box(x + 10, 46, 56, 34, state, GREEN).bottom)
        d.text(x + 100, 128, state, BLUE, SMALL)
        d.text(x + 38, 26, f"step {t}", GREY, SMALL)
        before = cell
    d.arrow(before.right, (462, 142), colour=BLUE)
    d.text(44, 63, "outputs", size=SMALL)
    d.text(44, 221, "from the\ninput", size=SMALL)
    d.text(240, 268, "It is one cell, with one weight, used three times.", PURPLE, SMALL)
    return d


def backwards() -> Diagram:
    d = Diagram(340)
    steps = [
        ("0", "0.04", "0.09", "0"),
        ("0", "0.21", "0.42", "0.32"),
        ("1", "0.48", "0.97", "0.35"),
    ]
    for t, (upstream, back, for_input, for_weight) in enumerate(steps):
        x = 74 + 136 * t
        cell = d.box(x, 108, 62, 48, f"step {t}", PURPLE, size=SMALL)
        plus = sign(d, x + 94, 132, "+")
        d.arrow(d.box(x + 74, 44, 40, 34, upstream, ORANGE).bottom, plus.top, colour=ORANGE)
        d.arrow(plus.left, cell.right, colour=ORANGE)
        d.arrow(cell.left, (x - 28 if t else 24, 132), colour=ORANGE)
        d.text(x - 20, 158, back, ORANGE, SMALL)
        d.arrow(cell.bottom, d.box(x + 3, 192, 56, 34, for_input, ORANGE).top, colour=ORANGE)
        d.box(x + 3, 268, 56, 34, for_weight, PURPLE)
        d.text(x + (99 if t < 2 else 94), 285, "+" if t < 2 else "= 0.67")
    d.text(304, 24, "upstream gradients, for the outputs", size=SMALL)
    d.text(240, 242, "gradients for the inputs", size=SMALL)
    d.text(240, 318, "each step's part of the weight's gradient", size=SMALL)
    return d


def lstm() -> Diagram:
    d = Diagram(384)
    old, new = d.box(8, 30, 60, 36, "$c$ = 1", BLUE), d.box(384, 30, 88, 36, "$c'$ = 1.26", GREEN)
    keep, add = sign(d, 156, 48, "×"), sign(d, 256, 48, "+")
    for start, end in [(old, keep), (keep, add), (add, new)]:
        d.arrow(start.right, end.left, colour=BLUE)
    write, show = sign(d, 256, 132, "×"), sign(d, 356, 160, "×")
    squash = d.box(330, 86, 52, 30, "tanh", size=SMALL)
    d.arrow((356, 48), squash.top)
    d.arrow(squash.bottom, show.top)
    d.arrow(show.right, d.box(384, 142, 88, 36, "$h'$ = 0.23", GREEN).left)
    d.arrow(write.top, add.bottom)
    pieces = [("input", "i", "0.5", "0"), ("forget", "f", "0.88", "2")]
    pieces += [("candidate", "g", "0.76", "1"), ("output", "o", "0.27", "−1")]
    gates = []
    for n, (name, letter, value, total) in enumerate(pieces):
        x, is_gate = 12 + 100 * n, letter != "g"
        label, colour = f"{name}\n${letter}$ = {value}", YELLOW if is_gate else BLUE
        gates.append(d.box(x, 206, 88, 48, label, colour, size=SMALL))
        d.arrow(d.box(x - 6, 304, 100, 34, total, GREY, 0).top, gates[-1].bottom)
        d.text(x + 50, 281, "sigmoid" if is_gate else "tanh", GREY, SMALL, "left")
    d.line([gates[0].top, (56, 132), (148, 132)])
    d.arrow((164, 132), write.left)
    for gate, target in zip(gates[1:], (keep, write, show)):
        d.arrow(gate.top, target.bottom)
    d.text(206, 360, "from the input + from $h$, cut into four", size=SMALL)
    return d


def gru() -> Diagram:
    d = Diagram(300)
    old, new = d.box(8, 24, 76, 36, "$h$ = 0.5", BLUE), d.box(384, 24, 88, 36, "$h'$ = 0.56", GREEN)
    keep, add, write = sign(d, 124, 42, "×"), sign(d, 330, 42, "+"), sign(d, 330, 112, "×")
    for start, end in [(old, keep), (keep, add), (add, new)]:
        d.arrow(start.right, end.left, colour=BLUE)
    update = d.box(54, 88, 140, 48, "update gate\n$z$ = σ(2) = 0.88", YELLOW, size=SMALL)
    reset = d.box(54, 176, 140, 48, "reset gate\n$r$ = σ(0) = 0.5", YELLOW, size=SMALL)
    label = "candidate\n$n$ = tanh(1 + $r$ × 2) = 0.96"
    candidate = d.box(226, 176, 208, 48, label, BLUE, size=SMALL)
    d.arrow(update.top, keep.bottom)
    d.arrow(update.right, write.left)
    d.text(254, 98, "1 − $z$ = 0.12", size=SMALL)
    d.arrow(reset.right, candidate.left)
    d.arrow(candidate.top, write.bottom)
    d.arrow(write.top, add.bottom)
    d.text(240, 252, "from the input: $(a_r, a_z, a_n)$ = (0, 2, 1)", GREY, SMALL)
    d.text(240, 276, "from the state: $(s_r, s_z, s_n)$ = (0, 0, 2)", GREY, SMALL)
    return d


def truncated() -> Diagram:
    d = Diagram(262)
    text, x, before = "networks", 78, None
    for start in (0, 3, 6):
        inputs = list(text[:-1][start : start + 3])
        width = 34 * len(inputs)
        targets = d.grid(x, 24, list(text[1:][start : start + 3]), GREEN, 34, 16)
        model = d.box(x, 92, width, 40, "model" if len(inputs) > 1 else "", PURPLE, size=SMALL)
        d.arrow(d.grid(x, 166, inputs, BLUE, 34, 16).top, model.bottom)
        d.line([model.top, targets.bottom], PLAIN, dashed=True)
        d.arrow((x + width, 222), (x, 222), colour=ORANGE)
        d.line([(x, 212), (x, 232)], ORANGE)
        if before:
            d.arrow(before.right, model.left, colour=BLUE)
            d.text(x - 36, 98, "state", BLUE, SMALL)
            d.text(x - 36, 126, "detach", ORANGE, SMALL)
        x, before = x + width + 72, model
    for y, name in [(41, "targets"), (183, "inputs"), (222, "gradient")]:
        d.text(8, y, name, size=SMALL, align="left")
    return d


if __name__ == "__main__":
    save(unrolled, backwards, lstm, gru, truncated)
