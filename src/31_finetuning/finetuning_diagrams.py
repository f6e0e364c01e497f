"""Lesson 31's diagrams. Run this file to draw them again."""

from tito.authoring.drawing import BLUE, GREEN, GREY, PURPLE, SMALL, Diagram, save


def labels() -> Diagram:
    d, ids, cell = Diagram(290), [5, 8, 3, 7, 9, 1], (64, 34)
    d.text(176, 20, "prompt", BLUE)
    d.text(336, 20, "reply", GREEN)
    d.text(432, 20, "end", GREEN)
    d.grid(80, 36, ids, lambda _, n: BLUE if n < 3 else GREEN, cell, 16)
    inputs = d.grid(80, 104, ids[:-1], lambda _, n: BLUE if n < 3 else GREEN, cell, 16)
    wanted = d.grid(80, 178, ["IGNORE"] * 2 + ids[3:], lambda _, n: GREY if n < 2 else GREEN, cell)
    for y, name in ((53, "ids"), (121, "inputs"), (195, "labels")):
        d.text(70, y, name, align="right")
    for n in range(5):
        colour = GREY if n < 2 else GREEN
        d.arrow(inputs.cell(0, n).bottom, wanted.cell(0, n).top, colour=colour, dashed=n < 2)
    d.text(440, 158, "predicts", GREY, SMALL)
    d.text(240, 242, "Each label is the next token, if that is in the reply.", size=SMALL)
    d.text(240, 266, "So the prompt's last token has a label that counts.", size=SMALL)
    return d


def lora() -> Diagram:
    d = Diagram(360)
    x = d.box(170, 12, 140, 30, "input $x$", BLUE)
    weight = d.box(30, 90, 160, 160, "$W$\n(out, in)\nfrozen", GREY, 0)
    a = d.box(280, 90, 160, 28, "$A$  ($r$, in)", PURPLE, 0)
    scale = d.box(310, 154, 100, 30, r"$\times\ \alpha / r$")
    b = d.box(280, 222, 160, 28, "$B$  (out, $r$)", PURPLE, 0)
    plus = d.box(225, 272, 30, 30, "+", radius=15)
    y = d.box(170, 322, 140, 30, "output $y$", GREEN)
    d.arrow(x.left, (110, 27), weight.top)
    d.arrow(x.right, (360, 27), a.top)
    d.arrow(a.bottom, scale.top)
    d.arrow(scale.bottom, b.top)
    d.arrow(weight.bottom, (110, 287), plus.left)
    d.arrow(b.bottom, (360, 287), plus.right)
    d.arrow(plus.bottom, y.top)
    d.text(368, 76, "starts random", PURPLE, SMALL, align="left")
    d.text(368, 136, "$r$ numbers", BLUE, SMALL, align="left")
    d.text(368, 208, "starts at zero", PURPLE, SMALL, align="left")
    return d


if __name__ == "__main__":
    save(labels, lora)
