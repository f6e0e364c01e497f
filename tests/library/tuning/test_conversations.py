import json
import shutil

import pytest

from tinytorch._support.llama import TINY_LLAMA
from tinytorch._support.tuning import conversations
from tinytorch._support.tuning.conversations import mark_replies, read_conversations
from tinytorch.models.llama import ChatFormat

LAYOUT = ChatFormat(TINY_LLAMA)
ASK, REPLY = {"role": "user", "content": "café\u2028?"}, {"role": "assistant", "content": "Yes"}


def line(*messages, **more):
    return json.dumps({"messages": messages, **more}, ensure_ascii=False)


def replies(*messages, layout=LAYOUT):
    return layout.tokenizer.decode([x for x, on in zip(*mark_replies(layout, messages)) if on])


def test_each_reply_is_marked_with_its_end_token_and_no_more():
    second = {"role": "assistant", "content": "a <|im_end|> b"}
    assert replies(ASK, REPLY, ASK, second, ASK) == "Yes<|im_end|>a <|im_end|> b<|im_end|>"
    ids, marks = mark_replies(LAYOUT, [ASK, REPLY])
    assert ids[: marks.index(True)] == LAYOUT.encode([ASK])
    assert replies(ASK, REPLY | {"content": "  indented"}).endswith("  indented<|im_end|>")


@pytest.mark.parametrize(
    "template",
    [
        "{% for m in messages %}{{ m.content }}{% endfor %}",
        "{{ messages | length }} turns, as follows: {{ messages[-1].content }}<|im_end|>",
    ],
)
def test_a_template_that_hides_where_a_reply_is_is_refused(tmp_path, template):
    folder = shutil.copytree(TINY_LLAMA, tmp_path / "model")
    (folder / "chat_template.jinja").write_text(template)
    with pytest.raises(ValueError, match="chat template"):
        replies(ASK, REPLY, layout=ChatFormat(folder))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_as_people_save_it_reads_the_same(tmp_path, encoding, end):
    typed = {"Role": "User ", "Content": [{"type": "text", "text": ASK["content"]}]}
    lines = ["", line(ASK, REPLY, id=7), "  ", line(typed, REPLY, ASK), ""]
    (path := tmp_path / "data.jsonl").write_bytes(end.join(lines).encode(encoding))
    assert read_conversations(path, LAYOUT) == [[ASK, REPLY]] * 2


BAD = {
    "not JSON": line(ASK, REPLY)[:-1],
    "nested too deeply": "[" * 100_000,
    "where an object": "[1]",
    'no list of "messages"': '{"text": "Hi"}',
    "no reply: no message": line(ASK),
    "no reply in message 2": line(ASK, REPLY | {"content": " "}),
    "starts with a reply": line(REPLY),
    "role is 'bot'": line(ASK, REPLY | {"role": "bot"}),
    "content is 3": line(ASK, REPLY | {"content": 3}),
    "and not text": line(ASK | {"content": [{"type": "image_url"}]}, REPLY),
    '"weight"': line(ASK, REPLY | {"weight": 0}),
    '"train"': line(ASK, REPLY | {"train": False}),
    "keys are .*instruction": '{"instruction": "Hi", "output": "Yes"}',
    '"tools"': line(ASK, REPLY, tools=[{}]),
    "too long: 2": line(ASK, REPLY | {"content": "1" * 200}),
    "too long: far": line(ASK, REPLY | {"content": "1" * 10**6}),
    "as UTF-8": line(ASK, REPLY).replace("é", "\udce9"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_line_is_named_by_its_number(tmp_path, cause):
    text = f"{line(ASK, REPLY)}\n\n{BAD[cause]}\n{line(ASK, REPLY)}"
    (path := tmp_path / "data.jsonl").write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(ValueError, match=f"data.jsonl, line 3: .*{cause}"):
        read_conversations(path, LAYOUT, 100)


def test_an_empty_file_and_a_huge_one_are_refused(tmp_path, monkeypatch):
    (path := tmp_path / "data.jsonl").write_text("\n\n")
    with pytest.raises(ValueError, match="no conversations"):
        read_conversations(path, LAYOUT)
    monkeypatch.setattr(conversations, "MAX_BYTES", 1)
    with pytest.raises(ValueError, match="larger than the limit"):
        read_conversations(path, LAYOUT)


def test_a_system_prompt_beside_the_messages_is_kept_once(tmp_path):
    system = {"role": "system", "content": "Be brief"}
    lines = [line(*first, ASK, REPLY, system="Be brief") for first in ([], [system])]
    (path := tmp_path / "data.jsonl").write_text("\n".join(lines), "utf-8")
    assert read_conversations(path, LAYOUT) == [[system, ASK, REPLY]] * 2


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_called_what_it_is(tmp_path, indent):
    (path := tmp_path / "data.json").write_text(json.dumps([{"messages": [ASK]}], indent=indent))
    with pytest.raises(ValueError, match="not JSON Lines"):
        read_conversations(path, LAYOUT)
