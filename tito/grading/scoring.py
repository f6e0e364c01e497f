"""One submission's score, in which a mistake costs the points of its own exercise and no more."""

from dataclasses import replace
from pathlib import Path

from tito.grading.examiner import Examiner
from tito.grading.partial_credit import (
    PartialModule,
    as_code_again,
    editing_warnings,
    leave_out_what_stops_the_import,
    partial_module,
)
from tito.grading.retries import Retries
from tito.grading.score import Score, ungraded
from tito.grading.submissions import Submission
from tito.notebooks.answers import Answers
from tito.notebooks.faults import undefined_names, unexported_definition
from tito.notebooks.handout import exercises
from tito.notebooks.migration.formerly_given import carry
from tito.notebooks.notebook import Cell
from tito.notebooks.questions import questions, written_answers
from tito.runner.verdicts import (
    FAILED,
    IMPORTING,
    PASSED,
    TO_DO,
    WHOLE_LESSON,
    Failure,
    Report,
    Verdict,
)
from tito.util.errors import TitoError
from tito.util.files import digest
from tito.util.symbols import tree_text, used_in

OUT_OF_ORDER = "Its cells do not run from top to bottom, so they were put in the course's order."
EARLIER = "It is from an earlier release."
NOT_ASKED = "So it is marked out of {:g}, not {:g}, without what is new since: {}."
RENUMBERED = "Cells are numbered as after `tito update`."
BREAKPOINT = "Cell {} still has a breakpoint(), which the tests passed over."
UNSAVED = (
    "Every exercise is blank. Was the notebook saved before it was handed in, and is this the "
    "copy that you worked in?"
)
UNEXPORTED = (
    "`{name}` is made in cell {cell}, which is not exported, so {place} cannot use it. "
    "Make `#| export` the first line of cell {cell}, or move `{name}` into the answer's cell."
)
MAX_WRITTEN = 20_000  # characters of one written answer
MAX_LEFT_OUT = 20


def score(examiner: Examiner, submission: Submission) -> Score:
    given, migration = examiner.shown.cells, examiner.migration
    if migration and not migration.is_needed(submission.cells, submission.stamp):
        migration = None
    blank = (migration and migration.old_blank) or given
    cells, turned = as_code_again(submission.cells, blank)
    warnings = [*submission.warnings, *turned, *editing_warnings(cells, blank)]
    is_earlier = migration is not None and _is_made_from(cells, blank, given)
    not_asked = _new_exercises(cells, blank, given) if is_earlier else []
    written = _written(submission.cells, given, blank if is_earlier else given)
    if migration:  # nobody can be asked here, so all that could be in doubt is decided as it runs
        cells = migration.apply(blank, cells, given, is_cautious=True, has_passed=is_earlier).cells
    try:
        module = partial_module(examiner.lesson, Path(submission.file), cells, given)
    except TitoError as error:
        return replace(ungraded(submission.file, given, error.message), written=written)
    report, answers = _first_run(examiner, module), module.answers
    warnings += [OUT_OF_ORDER] * module.is_reordered
    warnings += [
        BREAKPOINT.format(x.cell) for x in answers.blocks if "breakpoint" in used_in(x.code)
    ]
    if report.error:  # say, a wrong answer that a file of tests calls as it is loaded
        broken = Failure("loading the tests", report.error.message)
        report.verdicts = [
            Verdict(x.name, TO_DO, x.points)
            if answers.is_untouched(x)
            else Verdict(x.name, FAILED, x.points, broken)
            for x in exercises(given)
        ]

    scorer = Retries(examiner, module, report, Score(submission.file, [], warnings))
    scorer.run_hidden_tests()
    scorer.try_failures_again()
    verdicts, result = scorer.verdicts, scorer.score
    if report.error and not (result.partly or any(x.outcome == PASSED for x in verdicts.values())):
        unscored = ungraded(submission.file, given, report.error.message)
        return replace(unscored, written=written, warnings=_unexported_helpers(answers))
    for block, failure in module.left_out.items():
        verdict = verdicts.get(block.exercise)
        lacks_names = verdict and answers.missing(scorer.exercises[verdict.name])
        if verdict and (verdict.outcome == TO_DO or (lacks_names and verdict.outcome == FAILED)):
            verdicts[verdict.name] = replace(verdict, outcome=FAILED, failure=failure)
        elif not verdict or (verdict.failure != failure and verdict.name not in result.stand_ins):
            warnings.append(f"Cell {block.cell} was left out: {failure.message}")
    for exercise in module.renamed():
        problem = f"No cell defines `{exercise.defines}`. If you renamed it, change the name back."
        failure = Failure("reading the cell", problem)
        verdicts[exercise.name] = Verdict(exercise.name, FAILED, exercise.points, failure)
        result.partly.pop(exercise.name, None)
    is_rescued = any(verdicts[name].outcome == PASSED for name in result.stand_ins)
    if is_rescued and (edited := module.edited_given_cells()):
        listed = ", ".join(map(str, edited))
        warnings.append(f"These given cells differ from the course's: {listed}.")
    left_off = {*not_asked, WHOLE_LESSON} if not_asked else set()
    result.verdicts = [verdict for verdict in verdicts.values() if verdict.name not in left_off]
    result.written = written
    for name in scorer.exercises:
        code = (tree_text(x.code) for x in module.submitted.blocks if x.exercise == name)
        result.digests[name] = digest("\n".join(code))
    if (outcomes := {verdict.outcome for verdict in result.verdicts}) == {TO_DO}:
        warnings += [UNSAVED] * (not module.left_out)
    elif FAILED in outcomes:
        warnings += _unexported_helpers(answers)
    if is_earlier:
        asked = questions(given)
        today = sum(x.points for x in exercises(given)) + sum(x.points for x in asked)
        then = result.maximum + sum(x.points for x in asked if x.name in written)
        not_asked += [x.name for x in asked if x.name not in written]
        said = [NOT_ASKED.format(then, today, ", ".join(not_asked))] * bool(not_asked)
        said += [RENUMBERED] * any(verdict.outcome == FAILED for verdict in result.verdicts)
        warnings.append(" ".join([EARLIER, *said]))
    return result


def _written(cells: list[Cell], given: list[Cell], handed_out: list[Cell]) -> dict[str, str]:
    """The answer to each question that its release had. To delete one is to leave it blank."""
    found = dict.fromkeys((x.name for x in questions(handed_out)), "")
    found |= written_answers(cells, given)
    answers = {x.name: found[x.name] for x in questions(given) if x.name in found}
    return {
        name: text if len(text) <= MAX_WRITTEN else f"{text[:MAX_WRITTEN]} [more in the notebook]"
        for name, text in answers.items()
    }


def _unexported_helpers(answers: Answers) -> list[str]:
    """They work in the notebook, so the student cannot see why the answer failed."""
    try:
        users = {name: block for name, block, _, _ in undefined_names(answers)[::-1]}
    except TitoError:  # too deeply nested to tell, and its failure says more
        return []
    return [
        UNEXPORTED.format(name=name, cell=cell, place=block.place)
        for name, block in sorted(users.items())[:MAX_LEFT_OUT]
        if (cell := unexported_definition(answers, name))
    ]


def _is_made_from(cells: list[Cell], old: list[Cell], new: list[Cell]) -> bool:
    """Anyone can write a format's number, so this asks for lines that only the old blank has."""
    own, was, now = (
        {x.strip() for y in z for x in y.source.split("\n")} for z in (cells, old, new)
    )
    return old is new or len(own & (was - now)) > len(own & (now - was))


def _new_exercises(cells: list[Cell], old: list[Cell], new: list[Cell]) -> list[str]:
    """Not one that the submission has and the old blank lacks, which an instructor had added."""
    asked = {exercise.name for exercise in exercises(old)}
    filled = carry(old, old, new, has_passed=True).new
    asked |= {x.grade_id for x, y in zip(new, filled) if x == y} & {x.grade_id for x in cells}
    return [exercise.name for exercise in exercises(new) if exercise.name not in asked]


def _first_run(examiner: Examiner, module: PartialModule) -> Report:
    """The student's code alone, less the cells that stop its import."""
    for _ in range(MAX_LEFT_OUT):
        report = examiner.run_public(module.answers)
        if IMPORTING in report.may_be_overload:
            report = examiner.run_public(module.answers, exclusive=True)
        if report.error and module.reorder():
            continue
        if not report.error or not leave_out_what_stops_the_import(module, examiner.import_failure):
            return report
    return examiner.run_public(module.answers)
