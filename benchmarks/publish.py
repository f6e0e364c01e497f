"""Writes the tables of docs/benchmarks.md, and the README's figures and picture, from results/.

A table stands between `<!-- NAME: its first heading -->` and `<!-- end -->`.
"""

import re
from pathlib import Path
from typing import Any

from picture import picture
from results import FOLDER, rows_of, shown

ROOT = Path(__file__).resolve().parents[1]
PLACE = re.compile(r"(<!-- (\w+): (.+) -->\n)(?s:.*?)(<!-- end -->)")
HEADLINES = {  # each is a table, and the rows whose ratios it gives
    "SmolLM2 writing, against llama.cpp: in int8; in int4": (
        "llama_cpp",
        ["Decode, int8 against Q8_0", "Decode, int4 against Q4_0"],
    ),
    "ResNet-18, captured: a training step; one image": (
        "steps",
        ["ResNet-18", "ResNet-18 in eval mode"],
    ),
    "a captured training step of an MLP; a CNN; a GPT": ("steps", ["MLP", "CNN", "GPT"]),
    "those three steps on NumPy alone": ("numpy_steps", ["MLP", "CNN", "GPT"]),
}


def markdown(heading: str, rows: dict[str, dict[str, Any]]) -> str:
    columns = list(dict.fromkeys(column for figures in rows.values() for column in figures))
    lines = [[heading, *columns], ["---"] * (1 + len(columns))]
    lines += [[name, *(shown(row.get(x, "")) for x in columns)] for name, row in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) if rows else ""


def figures_of(name: str) -> dict[str, dict[str, Any]]:
    if name == "headlines":
        found = {text: (ratios_of(table), rows) for text, (table, rows) in HEADLINES.items()}
        return {
            text: {"Our time over theirs": "; ".join(f"{ratios[x]['median']:.2f}" for x in rows)}
            for text, (ratios, rows) in found.items()
            if ratios.keys() >= set(rows)
        }
    if name == "machines":
        runs = (
            row for path in sorted(FOLDER.glob("*.json")) for row in rows_of(path.stem).values()
        )
        return {x["machine"]: x["versions"] for x in sorted(runs, key=lambda x: x.get("date", ""))}
    return {row: run["figures"] for row, run in rows_of(name).items()}


def ratios_of(name: str) -> dict[str, dict[str, float]]:
    return {row: figures["Ratio"] for row, figures in figures_of(name).items()}


def origins(name: str) -> str:
    """Where and when a table's rows were measured. Rows unlike the rest are named."""
    groups: dict[str, list[str]] = {}
    for row, run in rows_of(name).items():
        when = "carried over" if run.get("carried_over") else run["date"]
        groups.setdefault(f"{run['machine']}; {when}", []).append(row)
    origin = sorted(groups, key=lambda x: -len(groups[x]))
    others = "".join(f" For {' and '.join(groups[x])}: {x}." for x in origin[1:])
    return f"\n*{origin[0]}.{others}*\n" if origin else ""


def filled(place: re.Match[str]) -> str:
    start, name, heading, end = place.groups()
    table = markdown(heading, figures_of(name)) + origins(name)
    return f"{start}\n{table}\n{end}" if table else start + end


def published() -> dict[Path, str]:
    pages = ROOT / "README.md", ROOT / "docs" / "benchmarks.md"
    groups = {
        "SmolLM2-135M, against llama.cpp": ratios_of("llama_cpp"),
        "A captured step, against PyTorch": ratios_of("steps"),
    }
    texts = {page: PLACE.sub(filled, page.read_text("utf-8")) for page in pages}
    return texts | {ROOT / "docs" / "speed.svg": picture(groups)}


if __name__ == "__main__":
    for path, text in published().items():
        path.write_text(text, "utf-8", newline="\n")
