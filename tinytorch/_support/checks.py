"""What check cells and tests use to say what was expected and what came instead."""

import dis
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from tinytorch._support.notebook.differences import array_text, other_shape, other_values

__tracebackhide__ = True
NOTHING = "Nothing came back: is a `return` missing?"


def _fail(headline: str, expected: object, actual: object, hint: str) -> AssertionError:
    # Even an empty headline has its line, so that a traceback shows the two values aligned.
    lines = [headline, f"expected: {_shown(expected)}", f"actual:   {_shown(actual)}", hint]
    return AssertionError("\n".join(lines).rstrip())


def _shown(value: object) -> str:
    if isinstance(value, _Words):
        text = str(value)
    elif isinstance(value, np.ndarray | np.number):
        text = array_text(np.asarray(value))
    else:
        text = _with_plain_shapes(repr(value))
    lines = [
        line if len(line) <= 250 else f"{line[:250]} ..." for line in text.splitlines() if line
    ]
    lines = lines if len(lines) <= 7 else [*lines[:6], "..."]  # so that both sides are seen
    return ("\n" + " " * len("expected: ")).join(lines)


class _Words(str):
    """A description of a value, shown without quotes."""


def _with_plain_shapes(text: str) -> str:
    def as_tuple(size: re.Match[str]) -> str:
        return str(tuple(map(int, re.findall(r"-?\d+", size[1]))))

    return re.sub(r"tinytorch\.Size\(\[(.*?)\]\)", as_tuple, text)


def _plain(value: Any) -> Any:
    return value.numpy() if hasattr(value, "grad_fn") else value


def expect(actual: Any, expected: Any, hint: str = "") -> None:
    """Exactly equal: for shapes, counts, names and dtypes."""
    if expected is None and actual is not None:
        raise _fail("", None, _Words(f"a {type(actual).__name__}"), hint)
    if isinstance(_plain(actual), np.ndarray) or isinstance(_plain(expected), np.ndarray):
        expect_close(actual, expected, hint, rtol=0, atol=0)
    elif (actual is None) != (expected is None) or actual != expected:
        raise _fail(_other_kind(actual, expected), expected, actual, hint)


def _other_kind(actual: object, expected: object) -> str:
    if actual is None:
        return NOTHING
    for kind in (tuple, list, dict, set, str, bytes):
        if isinstance(expected, kind) and not isinstance(actual, kind):
            return f"The type should be `{kind.__name__}`, not `{type(actual).__name__}`."
    return ""


def expect_shape(actual: Any, expected: tuple[int, ...], hint: str = "") -> None:
    """Equal, and made of ints, which `==` alone does not tell: for shapes and strides."""
    expect(actual, expected, hint)
    if not all(isinstance(size, int | np.integer) for size in actual):
        headline = (
            "These must be ints: a float such as 1.0 cannot be a size or an index.\n"
            "`/` always gives a float, and so does `np.prod(())`. `//` and `math.prod` give ints."
        )
        raise _fail(headline, expected, actual, hint)


def expect_close(
    actual: Any, expected: Any, hint: str = "", rtol: float = 1e-4, atol: float = 1e-6
) -> None:
    """The same shape, and the same numbers but for rounding. Takes numbers, arrays and Tensors."""
    wanted = np.asarray(_plain(expected))
    if actual is None:
        raise _fail(NOTHING, wanted, None, hint)
    found = np.asarray(_plain(actual))
    if found.dtype.kind not in "biuf" and found.dtype.char != "E":
        raise _fail("These are not numbers.", wanted, actual, hint)
    if found.shape != wanted.shape:
        raise _fail(other_shape(found, wanted), wanted, found, hint)
    close = np.isclose(found, wanted, rtol=rtol, atol=atol, equal_nan=True)
    if not close.all():
        raise _fail(other_values(found, wanted, ~close), wanted, found, hint)


def expect_error(
    kind: type[Exception], call: Callable[[], object], *mentions: object, hint: str = ""
) -> None:
    """`call` raises `kind`, with a message that holds each of `mentions`, capitalised or not."""
    try:
        result = call()
    except NotImplementedError:
        raise
    except kind as error:
        for mention in mentions:
            said = _with_plain_shapes(str(error))
            if str(mention) not in said and str(mention).capitalize() not in said:
                wanted = _Words(f"a message that includes {mention}")
                raise _fail("", wanted, str(error), hint) from None
    else:
        found = _Words(f"no error; it returned {result!r}")
        raise _fail("", _Words(f"a {kind.__name__}"), found, hint)


@contextmanager
def no_warnings(hint: str = "") -> Iterator[None]:
    """Overflow, division by zero and invalid values raise, at the line that causes them."""

    def refuse(kind: str, flag: int) -> None:
        raise FloatingPointError(
            f"{kind} encountered. NumPy would warn of it on every call, so avoid it, "
            f"even if you fix the result afterwards.\n{hint}".strip()
        )

    with np.errstate(over="call", divide="call", invalid="call", call=refuse):
        yield


def _undecorated(function: Any) -> Any:
    function = getattr(function, "py_func", function)  # under Numba's wrapper
    return inspect.unwrap(function) if isinstance(function, FunctionType) else function


def instructions(function: Callable[..., Any]) -> Iterator[tuple[str, dis.Instruction]]:
    """The bytecode of a function and of its helpers in the same module, with whose each is."""
    start = _undecorated(function)
    pending, seen = [start.__code__], set()
    while pending:
        code = pending.pop()
        if code in seen:
            continue
        seen.add(code)
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for instruction in dis.get_instructions(code):
            yield code.co_qualname.partition(".")[0], instruction
            if instruction.opname == "LOAD_GLOBAL":
                named = start.__globals__.get(instruction.argval)
                helper = _undecorated(named)
                if isinstance(helper, FunctionType) and helper.__globals__ is start.__globals__:
                    pending.append(helper.__code__)


def forbid(function: Callable[..., Any], *shortcuts: str, hint: str = "") -> None:
    """Where the method is the point: `function` uses none of these names or operators."""
    for owner, instruction in instructions(function):
        if instruction.opname == "BINARY_OP":
            used = instruction.argrepr.removesuffix("=")
        elif instruction.opcode in dis.hasname:
            used = instruction.argval
        else:
            continue
        if used in shortcuts:
            raise AssertionError(
                f"`{owner}` uses `{used}`, which does the work that this exercise "
                f"is about. {hint}".strip()
            )


def uses(function: Callable[..., Any], *names: str) -> bool:
    """Whether `function`, or a helper of its own, uses any of these names."""
    used = (each.argval for _, each in instructions(function) if each.opcode in dis.hasname)
    return not set(names).isdisjoint(used)


def matrix_products(function: Callable[..., Any], *arrays: Any) -> list[tuple[Any, Any]]:
    """The shapes of the two sides of each `@` or `np.dot` that a call makes from these arrays."""
    products = []

    def unwatched(values: Any) -> list[Any]:
        return [v.view(np.ndarray) if isinstance(v, Watched) else v for v in values]

    class Watched(np.ndarray):
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
            if ufunc is np.matmul:
                products.append((inputs[0].shape, inputs[1].shape))
            if "out" in kwargs:
                kwargs["out"] = tuple(unwatched(kwargs["out"]))
            result = getattr(ufunc, method)(*unwatched(inputs), **kwargs)
            return result.view(Watched) if isinstance(result, np.ndarray) else result

        def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
            if func is np.dot:
                return args[0] @ args[1]
            return super().__array_function__(func, types, args, kwargs)

        def dot(self, other: Any) -> Any:  # type: ignore[override]
            return self @ other

    function(*(array.view(Watched) for array in arrays))
    return products


def python_steps(function: Callable[..., Any], *args: Any) -> int:
    """How many lines of the function's own module a call runs. Loops show here, with no clock."""
    steps, previous = 0, sys.gettrace()

    def count(frame: FrameType, event: str, arg: object) -> Any:
        nonlocal steps
        if frame.f_globals is not _undecorated(function).__globals__:
            return None
        steps += event == "line"
        return count

    sys.settrace(count)
    try:
        function(*args)
    finally:
        sys.settrace(previous)
    return steps


def expect_numpy_alone(function: Callable[..., Any], *args: Any) -> None:
    """For work from scratch: a call runs no code of this library, or of one like it."""
    libraries = {__name__.partition(".")[0], "torch", "jax", "transformers", "safetensors"}
    borrowed, previous = [], sys.getprofile()

    def watch(frame: FrameType, event: str, arg: Any) -> None:
        if event == "call" and frame.f_globals is not _undecorated(function).__globals__:
            borrowed.append(frame.f_globals.get("__name__"))
        elif event == "c_call":
            borrowed.append(getattr(arg, "__module__", None))

    sys.setprofile(watch)
    try:
        function(*args)
    finally:
        sys.setprofile(previous)
        # Also after an error, which borrowed code may well have caused.
        if found := [x for x in map(str, borrowed) if x.partition(".")[0] in libraries]:
            raise AssertionError(
                f"`{function.__name__}` runs code from {found[0]}. "
                "Use only NumPy and Python's standard library here."
            )
