"""Conversations to learn from: reading them from JSON Lines, and finding the replies' tokens."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from tinytorch._support.pretrained import hub
from tinytorch._support.pretrained.chat_format import ChatFormat, Message

Conversation = list[Message]
ROLES = "system", "user", "assistant"
FORM = (
    'Each line holds one conversation: {"messages": [{"role": "user", "content": "Hi"}, '
    '{"role": "assistant", "content": "Hello"}]}'
)
# Each would change what is learned. These are the values at which it does nothing.
UNSUPPORTED: dict[str, list[Any]] = {"masked": [None, False]}
UNSUPPORTED |= dict.fromkeys(["weight", "train", "training", "loss", "loss_mask"], [None, 1])
UNSUPPORTED |= dict.fromkeys(["tools", "functions", "tool_calls", "function_call"], [None, []])
MAX_BYTES, MAX_FAULTS = 2**27, 5


def each_conversation(given: Iterable[Any]) -> Iterator[Conversation]:
    """Each is a list of messages or, as a line of JSONL is, a dict that has one as `messages`."""
    number = 0
    for number, each in enumerate(given, 1):
        try:
            yield _messages(each if isinstance(each, Mapping) else {"messages": each})
        except ValueError as error:
            raise ValueError(f"conversation {number}: {error}") from None
    if not number:
        raise ValueError("there are no conversations")


def mark_replies(layout: ChatFormat, messages: Conversation) -> tuple[list[int], list[bool]]:
    """A conversation's token ids, and whether each is part of a reply, its end token included."""
    ids: list[int] = []
    marks: list[bool] = []
    for n in (n for n, message in enumerate(messages) if message["role"] == "assistant"):
        prompt = layout.encode(messages[:n])
        whole = layout.encode(messages[: n + 1], add_generation_prompt=False)
        start = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(prompt, whole))))
        ends = [at for at in range(start, len(whole)) if whole[at] in layout.end_ids]
        # The prompt's last token may join the reply's first, as a new line does with a space.
        if not ends or start < len(prompt) - 1 or whole[: len(ids)] != ids:
            raise ValueError("the chat template does not just add each reply, and an end token")
        marks += [at >= start for at in range(len(ids), ends[0] + 1)]
        ids = whole[: len(marks)]
    if not ids:
        raise ValueError("the conversation has no reply: no message's role is 'assistant'")
    return ids, marks


def read_conversations(
    path: hub.Source, layout: ChatFormat, max_tokens: int = 1024
) -> list[Conversation]:
    """The `messages` on each line of a JSONL file, up to the last reply.

    It raises, with the line's number, if one is malformed, has no reply, or is too long.
    """
    with Path(path).expanduser().open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB: use part of it")
    # A byte that cannot be decoded becomes a surrogate, which its line is refused for.
    text = data.decode(json.detect_encoding(data), "surrogateescape")
    if re.match(r"\s*(\[\s*\{|\{ *[\r\n])", text):
        raise ValueError(f"{path}, line 1: this is a JSON document, and not JSON Lines\n{FORM}")
    conversations, faults = [], []
    longest = max_tokens * max(map(len, layout.tokenizer.vocab))
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if line := line.lstrip("\ufeff").strip():  # files that were joined keep their marks
                conversations.append(messages := _messages(_parsed(line)))
                if sum(len(each["content"]) + 1 for each in messages) > longest:
                    raise ValueError(f"it is too long: far more than {max_tokens:,} tokens")
                if (count := len(layout.encode(messages, False))) > max_tokens:
                    raise ValueError(f"it is too long: {count:,} tokens, and {max_tokens:,} fit")
        except ValueError as error:
            faults.append(f"{path}, line {number}: {error}")
            if len(faults) == MAX_FAULTS:
                break
    if faults or not conversations:
        raise ValueError("\n".join([*(faults or [f"{path} has no conversations"]), FORM]))
    return conversations


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON: {error.msg}, at column {error.colno}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _messages(record: Any) -> Conversation:
    fields = _fields(record)
    if not isinstance(given := fields.get("messages"), list | tuple):
        raise ValueError(f'it has no list of "messages": its keys are {list(fields)!r:.100}')
    messages = [_message(_fields(each), n) for n, each in enumerate(given, 1)]
    system = fields.get("system") or fields.get("system_prompt")  # some keep it beside the messages
    if system and messages[:1] != [first := _message({"role": "system", "content": system}, 0)]:
        messages.insert(0, first)
    while messages and messages[-1]["role"] != "assistant":
        messages.pop()
    if not messages:
        raise ValueError("it has no reply: no message's role is 'assistant'")
    if messages[0]["role"] == "assistant":
        raise ValueError("it starts with a reply, which needs a message before it")
    return messages


def _shown(value: Any) -> str:
    return json.dumps(value, default=repr)[:40]


def _fields(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"it has {_shown(value)} where an object, in braces, should be")
    fields = {str(key).strip().lower(): each for key, each in value.items()}
    for key, idle in UNSUPPORTED.items():
        if fields.get(key) not in idle:
            raise ValueError(f'it has "{key}", which is not supported')
    return fields


def _message(fields: dict[str, Any], number: int) -> Message:
    role, content = str(fields.get("role")).strip().lower(), fields.get("content")
    if role not in ROLES:
        raise ValueError(f"message {number}'s role is {fields.get('role')!r:.40}, not in {ROLES}")
    if isinstance(content, list):  # in parts, of which a picture has no text
        parts: list[Any] = [_fields(part).get("text") for part in content]
        content = "".join(parts) if all(isinstance(part, str) for part in parts) else content
    if not isinstance(content, str):
        raise ValueError(f"message {number}'s content is {_shown(content)}, and not text")
    if role == "assistant" and not content.strip():
        raise ValueError(f"it has no reply in message {number}, which is empty")
    try:
        content.encode()
    except UnicodeError:
        raise ValueError(f"message {number} is not Unicode text: save the file as UTF-8") from None
    return {"role": role, "content": content}
