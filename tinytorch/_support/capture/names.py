"""The names that a function's code uses, read from its bytecode."""

import dis
import functools
from types import CodeType
from typing import NamedTuple

LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
ADDING = ("append", "appendleft", "extend", "add")
BY_STRING = {"getattr", "hasattr", "vars", "__dict__"}


class Names(NamedTuple):
    variables: tuple[str, ...]  # the global ones
    attributes: frozenset[str]  # and any other name that may be one
    strings: frozenset[str]  # such as a dict's keys
    # For more than to update them, as `n += 1` and `log.append(1)` do. "n[]" is an item of n.
    read: frozenset[str]


@functools.lru_cache(1024)
def names_in(code: CodeType) -> Names:
    """Those of the functions inside it too."""
    variables, read, loaded, keys = [], set[str](), list[str](), list[str]()
    latest = loaded  # whichever of the two has the latest name
    steps = list(dis.get_instructions(code))
    for at, step in enumerate(steps):
        name, kind = step.argval, step.opname
        variables += [name] * (kind in ("LOAD_GLOBAL", "STORE_GLOBAL"))
        # From Python 3.12, a method is loaded as a marked attribute.
        if kind == "LOAD_METHOD" or (kind == "LOAD_ATTR" and "|self" in step.argrepr):
            if name in ADDING and latest:
                latest.pop()
        elif kind in LOADS:
            (latest := loaded).append(name)
        elif kind == "LOAD_CONST" and type(name) is str:
            (latest := keys).append(name)
        elif kind == "BINARY_SUBSCR" or step.argrepr == "[]":  # the second, from Python 3.14
            if steps[at - 2].opname in LOADS and type(steps[at - 1].argval) is int:
                (latest := keys).append(f"{steps[at - 2].argval}[]")
        elif kind.startswith("LOAD_FAST"):
            latest = []
        elif kind.startswith(("STORE_", "POP_", "RETURN_")):  # a statement or a test ends
            read |= {*loaded} - {name} | (set() if kind == "STORE_SUBSCR" else {*keys})
            loaded, keys = [], []
    strings = {x for x in code.co_consts if type(x) is str}
    attributes = {*code.co_names, *(strings if BY_STRING.intersection(code.co_names) else ())}
    for inner in (names_in(x) for x in code.co_consts if isinstance(x, CodeType)):
        variables += inner.variables
        attributes, strings, read = map(set.union, (attributes, strings, read), inner[1:])
    return Names(tuple(dict.fromkeys(variables)), *map(frozenset, (attributes, strings, read)))
