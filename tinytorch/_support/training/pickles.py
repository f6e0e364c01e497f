"""Reading a pickle as data. Python's own unpickler would call whatever the file names.

A pickle is a program for a stack machine. This one knows only the instructions that make numbers,
text and containers. A name in the file means nothing unless the caller has given it a meaning.
"""

import pickletools
from collections.abc import Callable, Mapping
from typing import IO, Any

MAX_REUSE = 16
MAX_PARTS = 64  # of a shape, a key or a call
VALUES = {
    "BININT", "BININT1", "BININT2", "INT", "LONG", "LONG1", "BINFLOAT", "FLOAT", "NONE",
    "BINUNICODE", "BINUNICODE8", "SHORT_BINUNICODE", "UNICODE", "BINSTRING", "SHORT_BINSTRING",
    "BINBYTES", "BINBYTES8", "SHORT_BINBYTES",
}  # fmt: skip
NEW: dict[str, Callable[[], Any]] = {
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_TUPLE": tuple,
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_SET": set,
}
# How many items an instruction takes from the stack. None means all since the last mark.
TAKES = {
    "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "TUPLE": None, "APPEND": 1, "APPENDS": None,
    "SETITEM": 2, "SETITEMS": None, "ADDITEMS": None, "STACK_GLOBAL": 2, "REDUCE": 2, "BUILD": 1,
}  # fmt: skip


class NeedsCode(Exception):
    """The pickle holds an object that only running its class's code could make."""


def as_tuple(value: Any) -> tuple[Any, ...]:
    if not isinstance(value, tuple) or len(value) > MAX_PARTS:
        raise ValueError(f"a shape, key or call is not a tuple of at most {MAX_PARTS} parts")
    return value


def as_key(value: Any) -> Any:
    """Hashing tuples within tuples can take for ever, or overflow the interpreter's stack."""
    if isinstance(value, tuple) and any(isinstance(part, tuple) for part in as_tuple(value)):
        raise ValueError("a key is a tuple of tuples")
    return value


def unpickle(
    file: IO[bytes],
    meanings: Mapping[str, Any],
    stored: Callable[[Any], Any],
    with_state: Callable[[Any, Any], None],
) -> Any:
    """The next value in a file.

    `stored` fetches what is kept outside the pickle, and `with_state` finishes an object.
    """
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    passed = 0
    for instruction, argument, position in pickletools.genops(file):
        name, items = instruction.name, []
        if name in TAKES:
            count = TAKES[name]
            start = marks.pop() if count is None else len(stack) - count
            items, stack[start:] = stack[start:], []
        if name in ("REDUCE", "BUILD") and type(items[-1]) is tuple:
            passed += sum(len(x) for x in items[-1] if isinstance(x, str | bytes | list | dict))
            if passed > MAX_REUSE * (position or 0):
                raise ValueError(f"its pickle would copy its contents over {MAX_REUSE} times")
        if name in VALUES:
            stack.append(argument)
        elif name in NEW:
            stack.append(NEW[name]())
        elif name == "MARK":
            marks.append(len(stack))
        elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name.startswith("TUPLE"):
            stack.append(tuple(items))
        elif name.startswith("APPEND"):
            list.extend(stack[-1], items)
        elif name.startswith("SETITEM") and isinstance(stack[-1], dict):
            for key, value in zip(items[::2], items[1::2], strict=True):
                stack[-1][as_key(key)] = value
        elif name == "ADDITEMS":
            set.update(stack[-1], map(as_key, items))
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            named = ".".join(items or str(argument).split())
            if named not in meanings:
                raise NeedsCode(named)
            stack.append(meanings[named])
        elif name == "REDUCE":  # only a meaning can be called, since nothing else is a function
            stack.append(items[0](*as_tuple(items[1])))
        elif name == "BUILD":
            with_state(stack[-1], items[0])
        elif name == "BINPERSID":
            stack.append(stored(as_tuple(stack.pop())))
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise ValueError(f"its pickle has the instruction {name}")
    return stack.pop()
