"""Reading a YAML file field by field, so that every complaint has a line number."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from tito.util.errors import TitoError, nearest
from tito.util.files import MB, read_text

MAX_DEPTH = 20
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Field:
    """One value, perhaps absent. Scalars stay as typed: `010` and `1.10` are not numbers."""

    path: Path
    key: str
    node: yaml.Node | None
    line: int = 1

    def error(self, problem: str, next_step: str = "Correct that line.") -> TitoError:
        subject = f"`{self.key}`" if self.key else "the file"
        return TitoError(f"{self.path}, line {self.line}: {subject} {problem}", next_step)

    @property
    def absent(self) -> bool:
        if isinstance(self.node, yaml.ScalarNode):
            return not self.node.style and self.node.value in ("", "~", "null")
        return self.node is None

    def text(self, default: str = "") -> str:
        if self.absent:
            return default
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("must be plain text.", "If the text holds ': ', put it in quotes.")
        return str(self.node.value).strip()

    def required_text(self) -> str:
        if not self.text():
            raise self.error("is required.", f"Add a line `{self.key}: ...`.")
        return self.text()

    def switch(self, default: bool) -> bool:
        word = self.text(str(default)).lower()
        if word not in SWITCHES:
            raise self.error(f"must be true or false, not {self.text()!r}.")
        return SWITCHES[word]

    def texts(self) -> tuple[str, ...]:
        """A list of texts; a lone text is a list of one."""
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else [self.node]
        items = (self._child(self.key, node) for node in nodes if node is not None)
        return tuple(item.text() for item in items if item.text())

    def entries(self) -> dict[str, "Field"]:
        """A mapping whose keys are the author's to choose."""
        if self.absent:
            return {}
        if not isinstance(self.node, yaml.MappingNode):
            raise self.error("must hold `key: value` lines.")
        found: dict[str, Field] = {}
        for key_node, node in self.node.value:
            key = self._child(self.key, key_node)
            field = Field(self.path, self._dotted(key.text()), node, key.line)
            if key.text() in found:
                raise field.error("is given twice.", "Keep one of them.")
            found[key.text()] = field
        return found

    def section(self, *keys: str) -> dict[str, "Field"]:
        """A mapping with these keys. Other keys are left alone, unless they look like a slip."""
        found = {key: Field(self.path, self._dotted(key), None, self.line) for key in keys}
        for written, field in self.entries().items():
            key = written.lower().replace("-", "_").replace(" ", "_")
            if key not in found:
                if meant := nearest(key, keys, cutoff=0.8):
                    raise field.error("is not a key here.", f"Did you mean `{meant}`?")
            elif found[key].node is not None:
                raise field.error("is given twice.", "Keep one of them.")
            else:
                found[key] = field
        return found

    def _dotted(self, key: str) -> str:
        return f"{self.key}.{key}" if self.key else key

    def _child(self, key: str, node: yaml.Node) -> "Field":
        return Field(self.path, key, node, node.start_mark.line + 1)


def read_yaml(path: Path) -> Field:
    text = read_text(path, MB)
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        # The C loader recurses, so the depth is measured on the flat stream of events first.
        depth = 0
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise TitoError(f"{path} is nested over {MAX_DEPTH} levels deep.", "Flatten it.")
        return Field(path, "", yaml.compose(text, loader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else str(path)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        # With repr, so that a tab or a no-break space can be seen.
        nearby = text.split("\n")[max(mark.line - 1, 0) : mark.line + 1] if mark else []
        quoted = "".join(f"\n    {line[:200]!r}" for line in nearby)
        raise TitoError(
            f"{place}: this is not valid YAML ({problem}).{quoted}",
            "Check the quotes, brackets and indentation (spaces, not tabs) there and just above.",
        ) from None
