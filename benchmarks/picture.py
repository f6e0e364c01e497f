"""The README's picture: a bar for each ratio. It is plain SVG, so equal figures give one file."""

from html import escape

WIDTH, LEFT, RIGHT, LINE = 760, 250, 700, 24
COLOURS = ["#1f77b4", "#2c8a34"]
TITLE = "Our time over the peer's, with quartiles. Shorter is faster."


def picture(groups: dict[str, dict[str, dict[str, float]]]) -> str:
    """Each group has a heading, and each of its ratios a name."""
    highest = max([1, *(ratio["high"] for rows in groups.values() for ratio in rows.values())])
    scale, y, parts = (RIGHT - LEFT) / highest, 28, []
    for (heading, rows), colour in zip(groups.items(), COLOURS):
        if rows:
            y += LINE + 8
            parts.append(f'<text x="15" y="{y}" font-weight="bold">{escape(heading)}</text>')
        for name, ratio in rows.items():
            y += LINE
            low, median, high = (round(scale * ratio[key]) for key in ("low", "median", "high"))
            parts += [
                f'<text x="{LEFT - 10}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LEFT}" y="{y - 14}" width="{median}" height="18" fill="{colour}"/>',
                f'<path d="M{LEFT + low} {y - 5}H{LEFT + high}" stroke="#111" stroke-width="2"/>',
                f'<text x="{WIDTH - 15}" y="{y}" text-anchor="end">{ratio["median"]:.2f}</text>',
            ]
    equal, height = LEFT + round(scale), y + 42
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"',
        f' height="{height}" font-family="Helvetica,Arial,sans-serif" font-size="15" fill="#111">',
        f'<title>{TITLE}</title><rect width="{WIDTH}" height="{height}" rx="8" fill="#fff"/>',
        f'<text x="15" y="28">{TITLE}</text>',
        *parts,
        f'<path d="M{equal} 44V{y + 12}" stroke="#c62828" stroke-width="2"/>',
        f'<text x="{equal}" y="{y + 30}" text-anchor="middle" fill="#c62828">as fast</text>',
    ]
    return "\n".join([*lines, "</svg>\n"])
