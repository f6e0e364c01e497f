"""What the benchmarks measured: a JSON file in results/ for each table, with a line to a row."""

import json
import platform
import re
import statistics
from contextlib import suppress
from datetime import date
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import psutil

FOLDER = Path(__file__).with_name("results")
PACKAGES = ("numpy", "numba", "torch", "transformers", "peft", "llama-cpp-python")
FEATURES = import_module("numpy._core._multiarray_umath").__cpu_features__  # the processor's
Figures = dict[str, Any]  # by column: a number, a few words, or what `quartiles` gives


def quartiles(values: Any) -> dict[str, float]:
    return dict(zip(("low", "median", "high"), statistics.quantiles(values, method="inclusive")))


def shown(figure: Any) -> str:
    if isinstance(figure, dict):
        places = 2 if figure["median"] < 10 else 1 if figure["median"] < 100 else 0
        low, median, high = (f"{figure[key]:.{places}f}" for key in ("low", "median", "high"))
        return f"{median} ({low} to {high})"
    return figure if isinstance(figure, str) else f"{figure:,}"


def rows_of(table: str) -> dict[str, Any]:
    path = FOLDER / f"{table}.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def report(row: str, figures: Figures, digits: int = 3) -> Figures:
    figures = _rounded(figures, digits)
    print(f"{row}:", "; ".join(f"{key} {shown(x)}" for key, x in figures.items()), flush=True)
    return figures


def record(table: str, row: str, figures: Figures, digits: int = 3) -> None:
    """Print a row, and save it in place of any older one of its name."""
    figures = report(row, figures, digits)
    versions = {"python": platform.python_version()}
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    run = {"machine": _machine(), "versions": versions, "date": str(date.today())}
    save(table, rows_of(table) | {row: {"figures": figures, **run}})


def save(table: str, rows: dict[str, Any]) -> None:
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items())
    (FOLDER / f"{table}.json").write_text(f"{{{lines}}}\n", "utf-8")


def _rounded(x: Any, digits: int) -> Any:
    if isinstance(x, dict):
        return {key: _rounded(value, digits) for key, value in x.items()}
    if isinstance(x, float):
        return round(x) if abs(x) >= 10 ** (digits - 1) else float(f"{x:.{digits}g}")
    return x


def _machine() -> str:
    listing = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.+)", listing.read_text() if listing.exists() else "")
    name = (*names, platform.processor() or platform.machine())[0]
    vectors = next((x for x in ("AVX512F", "AVX2", "NEON") if FEATURES.get(x)), "SSE")
    return f"{name} with {vectors}, {psutil.cpu_count(logical=False)} cores, {platform.system()}"
