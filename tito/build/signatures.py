"""How a definition is called, as text."""

import ast
import re
from itertools import zip_longest

from tito.build.definitions import Definition, Package

FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


def kind_of(definition: Definition, is_member: bool) -> str:
    if isinstance(definition.node, ast.ClassDef):
        return "class"
    if not isinstance(definition.node, FUNCTIONS):
        return "attribute" if is_member else "constant"
    if any(name.endswith("property") for name in _decorators(definition)):
        return "property"
    return "method" if is_member else "function"


def signature_of(package: Package, definition: Definition, is_member: bool) -> str:
    """Such as `(dim: int = 0) -> Tensor`, without `self`. Empty for what is not called."""
    node, kind = definition.node, kind_of(definition, is_member)
    if kind == "class":
        return f"({', '.join(_constructor(package, definition))})"
    if kind == "property" or not isinstance(node, FUNCTIONS):
        return ""
    has_self = is_member and "staticmethod" not in _decorators(definition)
    result = _type(node.returns)
    return f"({', '.join(_parameters(node.args)[has_self:])}){f' -> {result}' if result else ''}"


def _decorators(definition: Definition) -> list[str]:
    return [ast.unparse(each) for each in getattr(definition.node, "decorator_list", ())]


def _constructor(package: Package, definition: Definition) -> list[str]:
    """Of the first `__init__` that it inherits; for a dataclass or the like, its fields."""
    lineage = package.lineage(definition)
    for owner in lineage:
        for name in ("__init__", "__new__"):
            found = package.find(owner.module, name, package.members(owner))
            if found and isinstance(found.node, FUNCTIONS):
                return _parameters(found.node.args)[1:]
    marks = [mark for owner in lineage for mark in _decorators(owner)]
    marks += [ast.unparse(base) for owner in lineage for base in getattr(owner.node, "bases", ())]
    if re.search("dataclass|NamedTuple|TypedDict", " ".join(marks)):
        # A dataclass takes no fields from a base that is not one.
        owners = [x for x in lineage if "dataclass" in " ".join(_decorators(x))] or lineage
        return [_field(x) for owner in owners[::-1] for x in _fields(owner)]
    return ["..."] * any(None in package.bases(owner) for owner in lineage)


def _fields(owner: Definition) -> list[ast.AnnAssign]:
    lines = (x for x in getattr(owner.node, "body", ()) if isinstance(x, ast.AnnAssign))
    return [line for line in lines if "init=False" not in ast.unparse(line)]


def _field(line: ast.AnnAssign) -> str:
    if _type(line.annotation) == "KW_ONLY":
        return "*"
    return _parameter(ast.arg(ast.unparse(line.target), line.annotation), line.value)


def _parameters(args: ast.arguments) -> list[str]:
    pairs = zip_longest([*args.posonlyargs, *args.args][::-1], args.defaults[::-1])
    found = [_parameter(arg, default) for arg, default in pairs][::-1]
    if args.vararg or args.kwonlyargs:
        found.append(f"*{_parameter(args.vararg) if args.vararg else ''}")
    found += map(_parameter, args.kwonlyargs, args.kw_defaults)
    return [*found, f"**{_parameter(args.kwarg)}"] if args.kwarg else found


def _parameter(arg: ast.arg, default: ast.expr | None = None) -> str:
    kind = _type(arg.annotation)
    text = f"{arg.arg}: {kind}" if kind else arg.arg
    return text if default is None else f"{text}{' = ' if kind else '='}{ast.unparse(default)}"


def _type(annotation: ast.expr | None) -> str:
    """Nothing, if it would tell a reader nothing."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        return annotation.value
    text = ast.unparse(annotation) if annotation else ""
    return "" if text == "Any" or text.startswith("Unpack[") else text
