"""How a chat model expects a conversation to be laid out, from the files published with it."""

import copy
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tinytorch._support.pretrained import chat_templates, hub, staging, tokenizer_files
from tinytorch._support.pretrained.generation_config import GenerationConfig
from tinytorch._support.pretrained.special_tokens import any_of, around_special, as_special_tokens
from tinytorch._support.pretrained.vocabularies import as_text
from tinytorch.text.tokenization import BPETokenizer

Message = Mapping[str, str]  # its "role" and its "content"
FILES = (
    *tokenizer_files.FILES,
    "generation_config.json",
    chat_templates.DEFAULT_FILE,
    chat_templates.OTHER_FILES,
)
PRIVATE_USE = range(0xF0000, 0x110000)  # characters that Unicode keeps for a program's own use


class ChatFormat:
    """How a published chat model expects a conversation: its tokenizer, template and end tokens.

    It is read from a folder, or from the Hugging Face hub.
    """

    def __init__(self, name_or_folder: hub.Source, template: str = "default") -> None:
        folder = hub.model_folder(name_or_folder, *FILES)
        vocabulary, self.roles = tokenizer_files.read_folder(folder)
        self.vocabulary, self.tokenizer = vocabulary, BPETokenizer().use(vocabulary)
        self._files = {x.relative_to(folder): x.absolute() for y in FILES for x in folder.glob(y)}
        settings = hub.read_any(path := folder / "tokenizer_config.json")
        self.template = chat_templates.read_template(folder, settings, template)
        self._template = chat_templates.compiled(self.template, folder)
        if settings.get("sanitize_control_tokens"):
            hub.require_settings(settings, {"chat_control_tokens": (None, [])}, path)
        self.generation = GenerationConfig(folder)
        self.end_ids = set(self.generation.end_ids)
        if end := self.roles.get("eos_token"):
            self.end_ids.add(vocabulary.special[end])
        if not self.end_ids:
            raise ValueError(f"{name_or_folder} names no eos_token, so a reply could never end")

    def require_fit(self, vocab_size: int) -> None:
        """An added token that the model lacks, often one for padding, matters only if used."""
        added = sum(token >= vocab_size for token in self.tokenizer.special.values())
        if self.tokenizer.vocab_size - added > vocab_size:
            raise ValueError(
                f"the tokenizer has {self.tokenizer.vocab_size:,} tokens, "
                f"but the model has only {vocab_size:,}"
            )

    def save_pretrained(self, folder: hub.Source) -> None:
        """Copy the files that it was read from, so that a model in `folder` can chat."""
        folder = Path(folder).expanduser()
        there = {x.relative_to(folder) for pattern in FILES for x in folder.glob(pattern)}
        if stale := there - {*self._files, Path("config.json"), Path(chat_templates.DEFAULT_FILE)}:
            raise ValueError(
                f"{folder / min(stale)} is another model's, and would be read: move it"
            )
        with staging.staged(folder) as stage:
            for name in self._files.keys() - {Path("config.json")}:  # which is the model's
                (stage / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(self._files[name], stage / name)
            (stage / chat_templates.DEFAULT_FILE).write_bytes(self.template.encode())

    def text(self, messages: Sequence[Message], add_generation_prompt: bool = True) -> str:
        """The conversation, and then by default the opening of the model's turn."""
        values: dict[str, Any] = {"tools": None, "documents": None}
        values["add_generation_prompt"] = add_generation_prompt
        try:
            return self._template.render(self.roles | values, messages=list(map(dict, messages)))
        except Exception as error:  # a template is a program, which can fail in any way
            raise ValueError(f"the chat template refuses this conversation: {error}") from None

    def encode(self, messages: Sequence[Message], add_generation_prompt: bool = True) -> list[int]:
        """A special token that is spelled out in a message stays text, and cannot end a turn."""
        markers = as_special_tokens(self.tokenizer.special)
        special = any_of(text for text in markers if markers.flags_of(text).special)
        # While the template's own are found, a character that no message has stands in for each.
        used = {character for each in messages for character in as_text(each["content"])}
        unused = (character for character in map(chr, PRIVATE_USE) if character not in used)
        stand_ins: dict[str, str] = defaultdict(lambda: next(unused))
        hidden = [
            {**each, "content": special.sub(lambda found: stand_ins[found[0]], each["content"])}
            for each in messages
        ]
        spelled_out = {ord(character): text for text, character in stand_ins.items()}
        # The template writes any first token itself, so the tokenizer must not add another.
        bare = copy.copy(self.tokenizer)
        bare.special = {}
        ids: list[int] = []
        text = self.text(hidden, add_generation_prompt)
        for plain, marker in around_special(text, markers, framed=False):
            ids += bare.encode(plain.translate(spelled_out)) + marker
        return ids
