"""What a student is told of an exercise, on a page or on Gradescope."""

from tito.grading.score import PartialCredit, Score
from tito.runner.verdicts import Failure, Verdict


def failure_text(failure: Failure) -> str:
    lines = [
        failure.test and f"test: {failure.test}",
        failure.statement and f"  {failure.statement}",
        failure.message,
    ]
    lines += [f"in {failure.place}:"] if failure.place else []
    lines += [f"{number:4} | {text[:200]}" for number, text in failure.lines]
    for place, number, text in failure.way_down:
        lines += [f"which led to {place}:", f"{number:4} | {text[:200]}"]
    return "\n".join(filter(None, lines))


def remarks(score: Score, verdict: Verdict) -> list[str]:
    """What follows an exercise's failure, or explains how it passed."""
    found, failure, others = [], verdict.failure, score.stand_ins.get(verdict.name)
    if others is not None and failure is None:
        found.append("This passes when the course's code stands in for the rest of your notebook.")
    elif others and failure:  # only those that the student could take for the cause
        places = " ".join([failure.place, *(place for place, _, _ in failure.way_down)])
        ran = [x for x in others if x in failure.ran or f"exercise {x} " in places]
        remark = f"This also fails when the course's code stands in for your {', '.join(ran)}."
        found += [remark] * bool(ran)
    if credit := score.partly.get(verdict.name):
        found.append(_credit_text(credit))
    if hint := score.hints.get(verdict.name):
        found.append(f"Hint: {hint}")
    return found


def _credit_text(credit: PartialCredit) -> str:
    passed = (
        f"{credit.checks_passed} of its {credit.checks} checks, which each earn their own points"
    )
    if credit.checks_passed == credit.checks:
        passed = "its check" if credit.checks == 1 else "its checks"
    deeper = f" A deeper test fails, and those carry {credit.share_lost}% of the points."
    return f"This passes {passed}.{deeper * bool(credit.share_lost)}"
