"""A published chat template, with all that transformers lets one use."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

DEFAULT_FILE, OTHER_FILES = "chat_template.jinja", "additional_chat_templates/*.jinja"


class GenerationBlocks(Extension):
    """{% generation %} marks the model's own words for training, and changes no text."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _strftime_now(format: str) -> str:
    return datetime.now().strftime(format)


def _tojson(
    x: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own is meant for HTML: it sorts the keys, and escapes <, > and the apostrophe."""
    return json.dumps(
        x, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def read_template(folder: Path, settings: dict[str, Any], name: str) -> str:
    """The templates in `settings`, from tokenizer_config.json, count only if no file has one."""
    files = {"default": folder / DEFAULT_FILE} | {x.stem: x for x in folder.glob(OTHER_FILES)}
    sources: Any = {k: x.read_text(encoding="utf-8-sig") for k, x in files.items() if x.is_file()}
    sources = sources or settings.get("chat_template")
    if isinstance(sources, list):
        sources = {x.get("name"): x.get("template") for x in sources if isinstance(x, dict)}
    if isinstance(sources, str):
        sources = {"default": sources}
    if not isinstance(sources, dict) or not sources:
        raise ValueError(
            f"{folder} has no chat template, in tokenizer_config.json or {DEFAULT_FILE}. Only a "
            "model that was tuned to follow instructions has one: its name often ends in Instruct"
        )
    if not isinstance(sources.get(name), str):
        raise ValueError(
            f"{folder} has no chat template {name!r}: pass one of {list(sources)} as `template`"
        )
    return sources[name]


def compiled(source: str, folder: Path) -> Template:
    # A sandbox, since the template is a stranger's program.
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationBlocks, loopcontrols]
    )
    environment.filters["tojson"] = _tojson
    functions = {"raise_exception": _raise_exception, "strftime_now": _strftime_now}
    try:
        return environment.from_string(source, functions)
    except (TemplateError, SyntaxError, RecursionError) as error:
        raise ValueError(f"the chat template of {folder} is faulty: {error}") from None
