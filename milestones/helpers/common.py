"""What the milestones share: their options, their plots and their verdict."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NoReturn

from matplotlib.figure import Figure

import tinytorch
from tinytorch._support.base.replays import can_replay

# For an error that bad input raises, but that a fault in the student's code could raise too.
OR_YOUR_CODE = "If that is not the cause, `tito test --all` may show which exercise is at fault."


def options(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"tito milestone run {name}", description=description)
    parser.add_argument("--seed", type=natural, default=0, help="for every random choice")
    parser.add_argument("--plot", type=Path, default=Path("plots") / f"{name}.png", metavar="FILE")
    parser.add_argument("--fast", action="store_true", help="use your kernels, from lesson 21")
    return parser


def backend(
    chosen: argparse.Namespace, threads: int | None = None
) -> AbstractContextManager[object]:
    if not chosen.fast:
        return nullcontext()
    try:
        from tinytorch.optimization.acceleration import accelerate
    except ModuleNotFoundError as error:
        refuse(str(error), "Or leave out --fast.")
    print("Running on the kernels of lesson 21")
    return _fast(accelerate(threads))


@contextmanager
def _fast(accelerated: AbstractContextManager[object]) -> Iterator[None]:
    with accelerated:
        if can_replay():
            print("Steps that repeat are replayed, by lesson 30")
            if training := sys.modules.get("tinytorch.core.training"):
                training.Trainer.capture = True
        yield


def replayed(step: Callable[..., Any]) -> Callable[..., Any] | None:
    """The step, captured; or None, without --fast or lesson 30."""
    return tinytorch.capture(step) if can_replay() else None


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def printable(text: str) -> str:
    """What a model wrote, with nothing in it that a terminal would take as a command."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def finish(figure: Figure, plot: Path, met: bool, target: str | None, caveat: str = "") -> NoReturn:
    try:
        plot.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(plot, dpi=110)
    except (OSError, ValueError) as error:
        refuse(f"cannot save the plot as {plot}: {error}", "Choose another file with --plot.")
    print(f"Plot: {plot}")
    print(
        f"Target {'met' if met else 'missed'}: {target}." if target else "This data has no target."
    )
    if not met:
        print(f"Next: {caveat}`tito test --all` may show which exercise is at fault.")
    sys.exit(0 if met else 1)


def refuse(problem: str, next_step: str) -> NoReturn:
    print(f"Error: {problem}\nNext: {next_step}", file=sys.stderr)
    sys.exit(2)
