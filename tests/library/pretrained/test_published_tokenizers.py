"""Each setting of a published tokenizer is followed, or refused by name.

tests/parity/test_published_files.py compares the ids of CASES with transformers' own.
"""

import json
from pathlib import Path

import pytest

from tests.library.pretrained.published_files import added, copy_of, template_processing
from tinytorch._support.gpt2 import TINY_GPT2
from tinytorch._support.pretrained import hub
from tinytorch.text.tokenization import BPETokenizer, Tokenizer

FILE = hub.read_json(TINY_GPT2 / "tokenizer.json")
MODEL, END = FILE["model"], added("<|endoftext|>", 511, special=True)
A, B, SPACE, SPACE_A, SPACE_B = 64, 65, 220, 257, 276
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}


def with_added(*tokens):
    return {"tokenizer": {"added_tokens": [END, *tokens]}}


def with_merges(*merges):
    vocab = {"a": 0, "b": 1, "ab": 2, "ba": 3, "aba": 4}
    return {"tokenizer": {"model": MODEL | {"vocab": vocab, "merges": merges}, "added_tokens": []}}


CASES = {
    "a first token": ({"tokenizer": {"post_processor": template_processing([511])}}, "a", [511, A]),
    "last tokens, in a sequence": (
        {
            "tokenizer": {
                "post_processor": {
                    "type": "Sequence",
                    "processors": [template_processing([], [3, 4])],
                }
            }
        },
        "",
        [3, 4],
    ),
    "RoBERTa's class": ({"config": {"model_type": "roberta"}}, "a<mask>", [512, A, 516, 513]),
    "lstrip": (with_added(added("<x>", 512, lstrip=True)), "a \n<x> b", [A, 512, SPACE_B]),
    "rstrip": (with_added(added("<x>", 512, rstrip=True)), "a <x>\t b", [A, SPACE, 512, B]),
    "single_word": (with_added(added("b", B, single_word=True)), "a b", [A, SPACE, B]),
    "single_word, in a word": (with_added(added("b", B, single_word=True)), " bb", [SPACE_B, B]),
    "normalized comes second": (
        with_added(added("a<", 512, normalized=True), added("<x>", 513)),
        "a<x>",
        [A, 513],
    ),
    "an id that leaves a gap": (with_added(added("<x>", 600)), "<x>", [512]),
    "added_tokens.json": ({"added_tokens": {"<x>": 512}}, "a<x>", [A, 512]),
    "special_tokens_map.json": ({"special_tokens_map": {"pad_token": "<x>"}}, "<x>", [512]),
    "additional_special_tokens": (
        {"tokenizer_config": {"additional_special_tokens": ["<x>", "<y>"]}},
        "<y>",
        [513],
    ),
    "added_tokens_decoder": (
        {
            "tokenizer_config": {
                "added_tokens_decoder": {
                    "512": {"content": "<x>"},
                    "511": {"content": "<|endoftext|>"},
                }
            }
        },
        "<x>",
        [512],
    ),
    "add_prefix_space": (
        {"tokenizer_config": {"add_prefix_space": True}},
        "a<|endoftext|> b",
        [SPACE_A, 511, SPACE_B],
    ),
    "add_prefix_space, in tokenizer.json": (
        {
            "tokenizer": {"pre_tokenizer": FILE["pre_tokenizer"] | {"add_prefix_space": True}},
            "tokenizer_config": GENERIC,
        },
        "a",
        [SPACE_A],
    ),
    "a token that no merge makes": (with_merges("a b"), "aba", [2, 0]),
    "a merge before those of its parts": (with_merges("ab a", "a b"), "abab", [4, 1]),
    "a merge that is listed twice": (with_merges("a b", "b a", "a b"), "aba", [0, 3]),
    "a letter newer than Unicode 16": ({}, "\u0558'statement", [145, 246, 6, 411, 442]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_ids_are_transformers_before_saving_and_after(tmp_path, case):
    files, text, ids = CASES[case]
    tokenizer = BPETokenizer.from_pretrained(copy_of(TINY_GPT2, tmp_path, **files))
    tokenizer.save(tmp_path / "saved.json")
    loaded = Tokenizer.load(tmp_path / "saved.json")
    assert tokenizer.encode(text) == loaded.encode(text) == ids
    assert loaded.vocab == tokenizer.vocab


def test_a_token_that_is_not_special_is_found_in_other_peoples_text(tmp_path):
    files = with_added(added("<x>", 512), added("<y>", 513, special=True))
    files["tokenizer"]["post_processor"] = template_processing([511])
    tokenizer = BPETokenizer.from_pretrained(copy_of(TINY_GPT2, tmp_path, **files))
    assert tokenizer.encode("<x><y>", allow_special=False) == [511, 512, 27, 88, 29]
    assert tokenizer.encode("<x><y>", add_special_tokens=False) == [512, 513]


def test_an_added_token_that_spells_a_byte_leaves_that_byte_usable(tmp_path):
    tokenizer = BPETokenizer.from_pretrained(
        copy_of(TINY_GPT2, tmp_path, added_tokens={"é": MODEL["vocab"]["é"]})
    )
    assert tokenizer.decode(tokenizer.encode("高")) == "高"  # its first byte is spelled é


def test_a_byte_with_no_token_is_refused_when_it_comes(tmp_path):
    tokenizer = BPETokenizer.from_pretrained(copy_of(TINY_GPT2, tmp_path, **with_merges("a b")))
    with pytest.raises(ValueError, match="no token .* 'abc'.*unk_token"):
        tokenizer.encode("abc")


@pytest.fixture
def two_files(tmp_path):
    vocab = MODEL["vocab"] | {"<|endoftext|>": 511, "madeupword0000": 512}
    (tmp_path / "merges.txt").write_text("\n".join(map(" ".join, MODEL["merges"])), "utf-8")
    return copy_of(TINY_GPT2, tmp_path, tokenizer=None, vocab=vocab)


def test_without_tokenizer_json_the_first_and_last_tokens_are_in_the_config(two_files):
    settings = {"add_bos_token": True, "add_eos_token": True, "eos_token": "</s>"}
    (two_files / "tokenizer_config.json").write_text(json.dumps(settings))
    assert BPETokenizer.from_pretrained(two_files).encode("a") == [511, A, 513]


def test_merges_that_lack_even_one_line_are_noticed(two_files):
    (two_files / "merges.txt").write_text("\n".join(map(" ".join, MODEL["merges"][:-1])), "utf-8")
    with pytest.raises(ValueError, match="cut short"):
        BPETokenizer.from_pretrained(two_files)


@pytest.mark.parametrize(
    "stem, keys, named",
    [
        ("tokenizer", {"normalizer": {"type": "NFC"}}, "normalizer is 'NFC'"),
        ("tokenizer", {"decoder": {"type": "Metaspace"}}, "decoder is 'Metaspace'"),
        ("tokenizer", {"post_processor": {"type": "New"}}, "post_processor is 'New'"),
        ("tokenizer", {"post_processor": template_processing([600])}, "post_processor .* 600"),
        ("tokenizer", {"pre_tokenizer": {"type": "ByteLevel", "use_regex": False}}, "use_regex"),
        ("tokenizer", {"pre_tokenizer": {"type": "ByteLevel", "new": 1}}, "pre_tokenizer's new"),
        (
            "tokenizer",
            {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True}},
            "add_prefix_space",
        ),
        ("tokenizer", {"model": MODEL | {"type": "Unigram"}}, "model is 'Unigram'"),
        ("tokenizer", {"model": MODEL | {"dropout": 0.1}}, "dropout"),
        ("tokenizer", {"model": MODEL | {"ignore_merges": True}}, "ignore_merges"),
        ("tokenizer", {"model": MODEL | {"end_of_word_suffix": "</w>"}}, "end_of_word_suffix"),
        ("tokenizer", {"model": MODEL | {"continuing_subword_prefix": "##"}}, "subword_prefix"),
        ("tokenizer", {"added_tokens": [END | {"new": True}]}, "added token's new"),
        ("tokenizer", {"new": {"type": "Stage"}}, "file's new"),
        ("tokenizer_config", {"tokenizer_class": "CLIPTokenizer"}, "tokenizer_class is 'CLIP"),
        ("tokenizer_config", {"auto_map": {"AutoTokenizer": ["own.Own", None]}}, "auto_map"),
        ("tokenizer_config", {"split_special_tokens": True}, "split_special_tokens"),
    ],
)
def test_what_is_not_followed_is_refused_by_name(tmp_path, stem, keys, named):
    with pytest.raises(ValueError, match=f"cannot be used: .*{named}"):
        BPETokenizer.from_pretrained(copy_of(TINY_GPT2, tmp_path, **{stem: keys}))


def test_files_that_disagree_on_an_added_token_are_refused(tmp_path):
    files = with_added(added("<x>", 512)) | {"tokenizer_config": {"added_tokens_decoder": {}}}
    with pytest.raises(ValueError, match="added_tokens, such as '<x>'"):
        BPETokenizer.from_pretrained(copy_of(TINY_GPT2, tmp_path, **files))


def test_format_3_opens_and_is_written_only_when_it_is_needed():
    sample = Path(__file__).parents[2] / "samples" / "tokenizer-bpe-3.json"
    tokenizer = Tokenizer.load(sample)
    assert tokenizer.encode("a <x>b<y>") == [511, SPACE_A, 512, SPACE_B, 513, 3]
    assert tokenizer.encode("<x><y>", allow_special=False)[:2] == [511, 512]
    assert tokenizer.to_bytes() == sample.read_bytes()
    assert json.loads(BPETokenizer.from_pretrained(TINY_GPT2).to_bytes())["tokenizer_format"] == 1
