"""Lesson 32's diagrams. Run this file to draw them again."""

from tito.authoring.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    SMALL,
    YELLOW,
    Colour,
    Diagram,
    save,
)


def scoring() -> Diagram:
    def of_reply(row: int, column: int) -> Colour:
        return GREEN if column >= 3 else GREY

    d, text, cell = Diagram(320), "7+5=12.", (58, 34)
    inputs = d.grid(116, 16, list(text[:-1]), BLUE, cell, 16)
    model = d.box(116, 72, 348, 34, "model", PURPLE)
    targets = d.grid(116, 128, list(text[1:]), of_reply, cell, 16)
    d.arrow(inputs.bottom, model.top)
    d.arrow(model.bottom, targets.top)
    d.grid(116, 172, [-0.01, -1.61, -0.01, "\N{MINUS SIGN}1.20", -0.11, 0], of_reply, cell)
    mask = d.grid(116, 216, [0, 0, 0, 1, 1, 1], of_reply, cell)
    for y, name in [(33, "inputs"), (145, "targets"), (189, "log_probs"), (233, "mask")]:
        d.text(12, y, name, size=SMALL, align="left")
    total = d.box(290, 274, 174, 34, r"$\log \pi$ = $-$1.31", YELLOW)
    d.arrow(mask.cell(0, 4).bottom, total.top)
    d.text(280, 291, "the sum for the reply", size=SMALL, align="right")
    return d


def group() -> Diagram:
    d = Diagram(264)
    policy = d.box(12, 122, 76, 44, "policy", PURPLE)
    d.arrow(d.box(12, 48, 76, 36, "7+5=", BLUE).bottom, policy.top)
    for x, name in [(166, "replies"), (254, "rewards"), (346, "advantages")]:
        d.text(x, 24, name, size=SMALL)
    for n, said in enumerate(["12.", "2.", "2.", "3."]):
        y, colour = 48 + 48 * n, ORANGE if n else GREEN
        reply = d.box(138, y, 56, 34, said, BLUE)
        reward = d.box(232, y, 44, 34, "0" if n else "1", colour)
        advantage = d.box(316, y, 60, 34, "\N{MINUS SIGN}0.5" if n else "1.5", colour)
        for start, end in [(policy, reply), (reply, reward), (reward, advantage)]:
            d.arrow(start.right, end.left)
        d.text(386, y + 17, "less likely" if n else "likelier", colour, SMALL, align="left")
    d.text(254, 246, "mean 0.25, $s$ = 0.5", GREY, SMALL)
    return d


def clipping() -> Diagram:
    d = Diagram(262)
    for left, advantage, knee, title in [(20, 1, 1.2, "a good"), (260, -1, 0.8, "a bad")]:

        def at(ratio: float, left: int = left, sign: int = advantage) -> tuple[float, float]:
            return left + 100 + 150 * (ratio - 1), 124 - 100 * sign * (ratio - 1)

        d.text(left + 100, 22, f"{title} reply: $A = {advantage}$", size=SMALL)
        d.arrow((left, 200), (left + 204, 200), colour=GREY)
        d.arrow((left, 200), (left, 44), colour=GREY)
        d.text(left + 8, 50, "objective", GREY, SMALL, align="left")
        d.text(left + 100, 244, r"ratio $\rho$", GREY, SMALL)
        for ratio in (0.8, 1.2):
            d.line([(at(ratio)[0], 200), (at(ratio)[0], 104)], GREY, dashed=True)
            d.text(at(ratio)[0], 216, str(ratio), size=SMALL)
        flat_end = at(1 + 0.62 * advantage)[0], at(knee)[1]
        d.line([at(1 - 0.62 * advantage), at(knee)], BLUE)
        d.line([at(knee), flat_end], ORANGE)
        d.text(left + 100 + 52 * advantage, 86, "no gradient", ORANGE, SMALL)
    return d


def pair() -> Diagram:
    d = Diagram(262)
    for x, name in [(150, "policy"), (270, "reference"), (400, "change")]:
        d.text(x, 22, name, size=SMALL)
    rows = [("chosen", "$-1.0$", "$-1.5$", "$+0.5$"), ("rejected", "$-2.0$", "$-0.5$", "$-1.5$")]
    for y, colour, (name, now, before, change) in zip((42, 96), (GREEN, ORANGE), rows):
        d.text(12, y + 18, name, colour, align="left")
        d.box(110, y, 80, 36, now, PURPLE)
        d.text(210, y + 18, "$-$")
        d.box(230, y, 80, 36, before, GREY)
        d.text(335, y + 18, "=")
        last = d.box(360, y, 80, 36, change, colour)
    difference = d.box(332, 180, 136, 56, "difference\n$0.5 + 1.5 = 2$", YELLOW, size=SMALL)
    margin = d.box(172, 180, 124, 56, "margin\n$z = 0.5 \\times 2$", YELLOW, size=SMALL)
    loss = d.box(12, 180, 124, 56, "loss\n0.313", GREEN, size=SMALL)
    d.arrow(last.bottom, difference.top)
    d.arrow(difference.left, margin.right)
    d.arrow(margin.left, loss.right)
    d.text(234, 164, r"with $\beta$ = 0.5", GREY, SMALL)
    return d


if __name__ == "__main__":
    save(scoring, group, clipping, pair)
