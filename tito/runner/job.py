"""What one run of pytest is to do. It reaches a test process as JSON."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Job:
    module: str
    exercises: list[str]
    arguments: list[str]  # pytest's
    functions: dict[str, list[str]] = field(default_factory=dict)  # each exercise's answers
    imported: list[str] = field(default_factory=list)  # the names that the notebook imports
    missing: dict[str, str] = field(default_factory=dict)  # names to come, with their exercises
    passed_over: list[str] = field(default_factory=list)  # tests that are not to run
    is_explained: bool = True  # with a failure's inputs and prints, which grading does without
    timeout: int = 0
    import_timeout: int = 0
    start_timeout: int = 0
    megabytes: int | None = None
