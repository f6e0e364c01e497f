import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinytorch as torch
from tinytorch._support.checks import python_steps
from tinytorch._support.gpt2 import TINY_GPT2
from tinytorch.text import tokenization
from tinytorch.text.tokenization import BPETokenizer, CharTokenizer, Tokenizer

SAMPLES = Path(__file__).parents[2] / "samples"
CORPUS = "Zoë saw the sea, and the seal saw Zoë.\n"
PUBLISHED = BPETokenizer.from_pretrained(TINY_GPT2)
ANY_TEXT = st.text(st.characters(exclude_categories=[]) | st.sampled_from(" \t\n'sab"))
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@seeded
@given(ANY_TEXT, ANY_TEXT)
def test_any_text_comes_back_after_any_training(corpus, text):
    for tokenizer in (BPETokenizer(300).train(corpus), PUBLISHED):
        assert tokenizer.decode(tokenizer.encode(text + corpus)) == text + corpus


@seeded
@given(st.text("ab c", max_size=80))
def test_both_learners_agree(text):
    words = tokenization.count_words(text)
    assert tokenization.learn_merges(words, 30) == tokenization.learn_merges_slowly(words, 30)


@pytest.mark.parametrize("unit", ["the", "a", " "])
def test_the_work_on_one_long_word_is_linear(unit):
    for work in (PUBLISHED.encode, BPETokenizer(400).train):
        short, long = (python_steps(work, unit * count) for count in (1000, 8000))
        assert short > 1000 and long <= 8.2 * short


def test_the_vocabulary_stops_growing_when_pairs_run_out():
    tokenizer = BPETokenizer(1000).train("abab")
    assert tokenizer.vocab_size == 258 and tokenizer.encode("abab") == [257]
    assert tokenizer.train(CORPUS).vocab_size > 258


def test_a_special_token_can_be_kept_as_plain_text():
    text = "a<|endoftext|>b"
    marked, plain = PUBLISHED.encode(text), PUBLISHED.encode(text, allow_special=False)
    assert marked[1] == 511 and 511 not in plain
    assert PUBLISHED.decode(marked) == PUBLISHED.decode(plain) == text


@pytest.mark.parametrize("tokenizer", [PUBLISHED, CharTokenizer("abc")])
def test_ids_may_come_in_any_row_but_must_be_in_range(tokenizer):
    ids = tokenizer.encode("cab")
    for row in (np.array(ids), torch.tensor(ids), torch.Tensor(ids), iter(ids)):
        assert tokenizer.decode(row) == "cab"
    assert tokenizer.decode([]) == ""
    for bad in (-1, tokenizer.vocab_size, 0.5):
        with pytest.raises(ValueError, match=f"0 to {tokenizer.vocab_size - 1}, but one is {bad}"):
            tokenizer.decode([0, bad])
    with pytest.raises(ValueError, match="one row at a time"):
        tokenizer.decode([ids, ids])
    with pytest.raises(TypeError, match="takes text, not bytes"):
        tokenizer.encode(b"cab")


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: BPETokenizer(100), "at least 256, not 100"),
        (lambda: BPETokenizer().encode("a"), "no vocabulary yet"),
        (lambda: CharTokenizer("ab").encode("abé"), "'é', at position 2"),
        (lambda: CharTokenizer(["a", "a"]), "each once"),
        (lambda: CharTokenizer.load(SAMPLES / "tokenizer-bpe-1.json"), "holds a BPETokenizer"),
        (lambda: Tokenizer.load(TINY_GPT2 / "tokenizer.json"), "from_pretrained"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "tokenizer",
    [
        PUBLISHED,
        BPETokenizer(270).train(CORPUS),
        CharTokenizer(sorted(set(CORPUS + "<|>fxo\ud800"))),
    ],
)
def test_a_saved_tokenizer_gives_the_same_ids(tokenizer, tmp_path):
    tokenizer.save(tmp_path / "new" / "tokens.json")
    loaded, text = Tokenizer.load(tmp_path / "new" / "tokens.json"), CORPUS + "<|endoftext|>\ud800"
    assert type(loaded) is type(tokenizer) and loaded.vocab == tokenizer.vocab
    assert loaded.encode(text) == tokenizer.encode(text)


@pytest.mark.parametrize(
    "kind, ids", [("bpe", [266, 263]), ("characters", [4, 11, 15, 1, 12, 5, 14])]
)
def test_format_1_still_opens(kind, ids):
    tokenizer = Tokenizer.load(SAMPLES / f"tokenizer-{kind}-1.json")
    assert tokenizer.encode("Zoë saw") == ids and tokenizer.decode(ids) == "Zoë saw"


@pytest.mark.parametrize(
    "change, message",
    [
        ({"tokenizer_format": 4}, "format 4, and needs a newer"),
        ({"merges": ["q z"]}, "merge 1, 'q z'"),
        ({"merges": []}, "cut short"),
        ({"vocab": {"a": 5}}, "ids 0 to 0"),
        ({"vocab": None}, "cannot be used"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, change, message):
    content = json.loads((SAMPLES / "tokenizer-bpe-1.json").read_bytes())
    (tmp_path / "t.json").write_text(json.dumps(content | change))
    with pytest.raises(ValueError, match=f"t.json.*{message}"):
        Tokenizer.load(tmp_path / "t.json")


def test_the_two_file_form_is_read_as_windows_saves_it(tmp_path):
    model = json.loads((TINY_GPT2 / "tokenizer.json").read_bytes())["model"]
    vocab, merges = model["vocab"] | {"<|endoftext|>": 511}, map(" ".join, model["merges"])
    files = {
        "vocab.json": json.dumps(vocab),
        "merges.txt": "\n".join(["#version: 0.2", *merges, "", ""]),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    loaded = BPETokenizer.from_pretrained(tmp_path)
    assert (loaded.vocab, loaded.merges, loaded.special) == (
        PUBLISHED.vocab,
        PUBLISHED.merges,
        PUBLISHED.special,
    )


def test_a_tokenizer_that_cuts_words_another_way_is_refused(tmp_path):
    content = json.loads((TINY_GPT2 / "tokenizer.json").read_bytes())
    (tmp_path / "tokenizer.json").write_text(
        json.dumps(content | {"pre_tokenizer": {"type": "Whitespace"}})
    )
    with pytest.raises(ValueError, match="pre_tokenizer is 'Whitespace'"):
        BPETokenizer.from_pretrained(tmp_path)
