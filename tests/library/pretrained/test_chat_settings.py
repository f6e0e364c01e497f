"""Chat templates and generation settings. tests/parity renders TEMPLATES with transformers too."""

from datetime import datetime

import pytest

import tinytorch as torch
from tests.library.pretrained.published_files import added, copy_of, template_processing
from tinytorch._support.llama import TINY_LLAMA
from tinytorch._support.pretrained import hub
from tinytorch.models.llama import Chat, ChatFormat, Llama

MESSAGES = [{"role": "user", "content": "<é>"}, {"role": "assistant", "content": "b"}]
TOKENS = {"pad_token": "<pad>", "extra_special_tokens": {"image_token": "<image>"}}
TEMPLATES = {
    "{% for m in messages %}{{ m.role }}{% break %}{% endfor %}": "user",
    "{% for m in messages %}{% if loop.first %}{% continue %}{% endif %}b{% endfor %}": "b",
    "{{ messages[0] | tojson }}": '{"role": "user", "content": "<é>"}',
    "{{ ['é'] | tojson(indent=1, ensure_ascii=true) }}": '[\n "\\u00e9"\n]',
    "{% generation %}\n{{ messages[1].content }}{% endgeneration %}!": "b!",
    "{% set x = 1 %}{% generation %}{% set x = 2 %}{% endgeneration %}{{ x }}": "1",
    "{{ pad_token }}{{ image_token }}{{ unk_token is defined }}": "<pad><image>False",
    "{{ tools is none }} {{ documents is none }}": "True True",
    "{{ strftime_now('%%') }}": "%",
    "{% set n = namespace(a=dict(b=1)) %}{{ n.a.b }}": "1",
}
QUESTION = "What is del?"
MODEL, LAYOUT = Llama.from_pretrained(TINY_LLAMA), ChatFormat(TINY_LLAMA)
(IS,) = LAYOUT.tokenizer.encode(" is")


@pytest.fixture
def layout_with(tmp_path):
    return lambda **files: ChatFormat(copy_of(TINY_LLAMA, tmp_path, **files))


def reply(layout, **sampling):
    torch.manual_seed(0)
    return "".join(Chat(MODEL, layout).reply(QUESTION, 12, **sampling))


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_template_renders_as_in_transformers(layout_with, template):
    layout = layout_with(tokenizer_config=TOKENS | {"chat_template": template})
    assert layout.text(MESSAGES) == TEMPLATES[template]


def test_a_template_knows_the_time(layout_with):
    layout = layout_with(tokenizer_config={"chat_template": "{{ strftime_now('%Y') }}"})
    assert datetime.now().year <= int(layout.text(MESSAGES)) <= datetime.now().year


@pytest.mark.parametrize(
    "template", ["{{ 1 + messages }}", "{% break %}", "{{ strftime_now.__globals__.keys() }}"]
)
def test_any_failure_of_a_template_is_named(layout_with, template):
    with pytest.raises(ValueError, match="chat template"):
        layout_with(tokenizer_config={"chat_template": template}).text(MESSAGES)


def test_named_templates(layout_with, tmp_path):
    listed = [{"name": name, "template": name.upper()} for name in ("rag", "default")]
    assert layout_with(tokenizer_config={"chat_template": listed}).text(MESSAGES) == "DEFAULT"
    assert ChatFormat(tmp_path, template="rag").text(MESSAGES) == "RAG"
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates" / "brief.jinja").write_text("from a file")
    assert ChatFormat(tmp_path, template="brief").text(MESSAGES) == "from a file"
    with pytest.raises(ValueError, match=r"one of \['brief'\]"):
        ChatFormat(tmp_path)


def test_the_first_token_is_not_doubled(layout_with):
    layout = layout_with(tokenizer={"post_processor": template_processing([0])})
    assert layout.tokenizer.encode("") == [0]
    assert layout.encode(MESSAGES) == LAYOUT.encode(MESSAGES)


def test_only_special_tokens_stay_text_in_a_message(layout_with):
    tokens = hub.read_json(TINY_LLAMA / "tokenizer.json")["added_tokens"]
    tokens += [added("<think>", 512), added("§§", 513, special=True), added("→", 514, special=True)]
    layout = layout_with(tokenizer={"added_tokens": tokens})
    messages = [{"role": "user", "content": "<think>§§§→\ufdd0\U000f0000"}]
    ids = layout.encode(messages)
    assert [token for token in ids if token > 511] == [512]
    assert layout.tokenizer.decode(ids) == layout.text(messages)


@pytest.mark.parametrize(
    "files",
    [
        {"config": {"eos_token_id": IS}, "generation_config": None},
        {"config": {"eos_token_id": [1, IS]}, "generation_config": {"eos_token_id": None}},
        {"generation_config": {"eos_token_id": IS}},
        {"special_tokens_map": {"eos_token": "Ġis"}},
    ],
)
def test_a_stop_token_ends_the_reply_wherever_it_is_named(layout_with, files):
    before, found, _ = reply(LAYOUT).partition(" is")
    assert found and reply(layout_with(**files)) == before


def test_generation_config_json_overrides_config_json(layout_with):
    assert reply(layout_with(config={"eos_token_id": IS})) == reply(LAYOUT)


def test_a_stop_string_ends_the_reply_with_the_token_that_completes_it(layout_with):
    chat = Chat(MODEL, layout_with(generation_config={"stop_strings": ["zzz", "n i"]}))
    assert "".join(chat.reply(QUESTION)) == "Deletion is" and not chat.ran_out


def test_published_sampling_is_the_default_and_arguments_override_it(layout_with):
    layout = layout_with(generation_config={"do_sample": True, "temperature": 5, "top_p": 0.9})
    assert reply(layout) == reply(LAYOUT, temperature=5, top_k=50, top_p=0.9) != reply(LAYOUT)
    assert reply(layout, temperature=0) == reply(LAYOUT)
    assert reply(layout_with(generation_config={"temperature": 5})) == reply(LAYOUT)


def test_penalties_and_barred_tokens(layout_with):
    layout = layout_with(generation_config={"repetition_penalty": 2, "suppress_tokens": [3]})
    adjusted = layout.generation.adjusted(torch.tensor([[4.0, -4, 4, 4]]).numpy(), [0, 1, 1])
    assert adjusted.tolist() == [[2, -8, 4, -float("inf")]]
    assert " is " not in reply(layout_with(generation_config={"suppress_tokens": [IS]}))


@pytest.mark.parametrize(
    "key, value",
    [
        ("num_beams", 4),
        ("no_repeat_ngram_size", 2),
        ("bad_words_ids", [[7]]),
        ("forced_bos_token_id", 0),
        ("repetition_penalty", "high"),
        ("eos_token_id", "</s>"),
    ],
)
def test_what_is_not_followed_is_refused_by_name(layout_with, key, value):
    with pytest.raises(ValueError, match=f"generation_config.json, {key}"):
        layout_with(generation_config={key: value})


def test_a_way_of_sampling_is_refused_only_when_it_would_act(layout_with):
    layout = layout_with(generation_config={"min_p": 0.1})
    assert reply(layout) == reply(LAYOUT)
    with pytest.raises(ValueError, match="min_p"):
        reply(layout, temperature=1)


def test_a_padding_token_that_the_model_lacks_is_no_obstacle(layout_with):
    assert reply(layout_with(tokenizer_config={"pad_token": "<pad>"})) == reply(LAYOUT)
    with pytest.raises(ValueError, match="has only 500"):
        Chat(Llama(500, 8, 1, 2), LAYOUT)
