"""A lesson, as its module.yaml describes it."""

import keyword
import re
from dataclasses import dataclass
from pathlib import Path

from tito.course.settings import Settings, inside
from tito.util.fields import Field, read_yaml

METADATA_FILE = "module.yaml"
EQUIVALENTS_FILE = "equivalent_mutants.yaml"
MISTAKES_FILE = "common_mistakes.yaml"
LESSON_NAME = re.compile(r"(\d{1,4})_(\w+)", re.ASCII)
DEFAULT_TIMEOUT = 10
DEFAULT_DEEPER_SHARE = 50


@dataclass(frozen=True)
class Lesson:
    """Paths are relative to the course's materials."""

    name: str
    title: str
    track: str  # empty if it is in none
    exports_to: str
    prerequisites: tuple[str, ...]
    extras: tuple[str, ...]  # of this distribution
    components: tuple[str, ...]
    objectives: tuple[str, ...]
    hints: dict[str, tuple[str, ...]]
    glossary: dict[str, str]  # the terms that it defines
    about: dict[str, str]  # what only informs, under the label that `tito info` shows
    folder: Path
    source: Path
    tests: Path
    readme: Path
    benchmarks: Path
    runs_checks: bool
    runs_tests: bool
    runs_benchmarks: bool
    needs_own_process: bool  # its tests could crash or hang a notebook's kernel
    timeout: int
    deeper_share: int  # the percentage of a check's points that needs the deeper tests too

    @property
    def number(self) -> str:
        return self.name.partition("_")[0]

    @property
    def topic(self) -> str:
        return self.name.partition("_")[2]

    @property
    def description(self) -> str:
        return self.about.get("Description", self.title)


def read_lesson(materials: Path, folder: Path, settings: Settings) -> Lesson:
    top = read_yaml(materials / folder / METADATA_FILE).section(
        "name", "title", "description", "version", "author", "exports_to", "dependencies", "files",
        "components", "learning_objectives", "pedagogy", "integration", "testing", "hints",
        "prerequisites", "track", "glossary",
    )  # fmt: skip
    if top["prerequisites"].node is not None:
        raise top["prerequisites"].error("is misplaced.", "Indent it under `dependencies:`.")
    dependencies = top["dependencies"].section("prerequisites", "enables", "extras")
    files = top["files"].section("dev_file", "test_file", "readme", "benchmark_dir")
    pedagogy = top["pedagogy"].section("framework", "difficulty", "time_estimate")
    integration = top["integration"].section("builds_on", "enables", "connects_to")
    testing = top["testing"].section(
        "inline_tests", "integration_tests", "performance_tests", "benchmark_tests", "timeout",
        "own_process", "deeper_share",
    )  # fmt: skip
    name = _name(top["name"], folder)

    def path(key: str, default: Path) -> Path:
        found = inside(folder, files[key].text()) if files[key].text() else default
        if found is None:
            raise files[key].error("leads outside the course.", "Start from the lesson's folder.")
        return found

    enables = dependencies["enables"].texts() + integration["enables"].texts()
    about = {
        "Description": top["description"].text(),
        "Track": top["track"].text(),
        "Version": top["version"].text(),
        "Author": top["author"].text(),
        "Framework": pedagogy["framework"].text(),
        "Difficulty": pedagogy["difficulty"].text(),
        "Time": pedagogy["time_estimate"].text(),
        "Needs the extras": ", ".join(dependencies["extras"].texts()),
        "Builds on": ", ".join(integration["builds_on"].texts()),
        "Enables": ", ".join(dict.fromkeys(enables)),
        "Connects to": ", ".join(integration["connects_to"].texts()),
    }
    benchmarked = [testing[key].switch(False) for key in ("performance_tests", "benchmark_tests")]
    return Lesson(
        name=name,
        title=top["title"].required_text(),
        track=" ".join(top["track"].text().split()),
        exports_to=_export_target(top["exports_to"], settings.lib_name),
        prerequisites=_names(dependencies["prerequisites"]),
        extras=_names(dependencies["extras"]),
        components=_names(top["components"]),
        objectives=top["learning_objectives"].texts(),
        hints={exercise: hints.texts() for exercise, hints in top["hints"].entries().items()},
        glossary={x: y.required_text() for x, y in top["glossary"].entries().items()},
        about={label: text for label, text in about.items() if text},
        folder=folder,
        source=path("dev_file", folder / f"{name}.py"),
        tests=path("test_file", settings.tests_path / name),
        readme=path("readme", folder / "README.md"),
        benchmarks=path("benchmark_dir", folder / "benchmarks"),
        runs_checks=testing["inline_tests"].switch(True),
        runs_tests=testing["integration_tests"].switch(True),
        runs_benchmarks=any(benchmarked),
        needs_own_process=testing["own_process"].switch(False),
        timeout=_seconds(testing["timeout"]),
        deeper_share=_percentage(testing["deeper_share"]),
    )


def _name(field: Field, folder: Path) -> str:
    name = field.required_text()
    if not LESSON_NAME.fullmatch(name):
        raise field.error(f"must be a number and a word, like 42_topic, not {name!r}.")
    if name.lower() != folder.name.lower():
        raise field.error(f"is {name}, but the folder is {folder.name}.", "Make the two the same.")
    return folder.name


def _names(field: Field) -> tuple[str, ...]:
    return tuple(name for text in field.texts() for name in re.findall(r"[^,;\s]+", text))


def _export_target(field: Field, package: str) -> str:
    target = field.required_text()
    first, *rest = target.split(".")
    public = all(
        part.isidentifier() and not keyword.iskeyword(part) and not part.startswith("_")
        for part in rest
    )
    if first != package or not rest or not public or rest[-1] == "py":
        raise field.error(
            f"is {target!r}, which is not a module inside the {package} package.",
            f"Give a dotted name, such as {package}.core.topic.",
        )
    return target


def _percentage(field: Field) -> int:
    written = field.text(str(DEFAULT_DEEPER_SHARE))
    if not (found := re.fullmatch(r"(100|[1-9]?[0-9]) ?%?", written)):
        raise field.error(f"must be a whole percentage from 0 to 100, not {written!r}.")
    return int(found[1])


def _seconds(field: Field) -> int:
    written = field.text(str(DEFAULT_TIMEOUT))
    if not re.fullmatch(r"[1-9][0-9]{0,3}", written):
        raise field.error(f"must be a whole number of seconds from 1 to 9999, not {written!r}.")
    return int(written)
