"""Published files with every kind of setting, read by us and by transformers."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from huggingface_hub import hf_hub_download
from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES

from tests.library.pretrained import test_chat_settings as chats
from tests.library.pretrained.published_files import added, copy_of, template_processing
from tests.library.pretrained.test_published_tokenizers import CASES, END, MODEL
from tests.parity.test_gpt2 import NAME, TEXTS, largest_logit_error
from tinytorch._support.gpt2 import TINY_GPT2
from tinytorch._support.llama import TINY_LLAMA
from tinytorch._support.pretrained import generation_config, tokenizer_files, vocabularies
from tinytorch._support.pretrained.bpe_vocabulary import DigitVocabulary, Vocabulary
from tinytorch.models.llama import Chat, ChatFormat, Llama
from tinytorch.models.transformer import GPT
from tinytorch.text.tokenization import WORDS, BPETokenizer, Tokenizer

ROBERTA = "FacebookAI/roberta-base"
# None is all spaces: tokenizers fails when the token before takes such a one in.
PIECES = ["<s>", "</s>", "<pad>", "<a>", "<a><b>", "b>", "the", " the", "a\n", "é", "猫"]


@pytest.mark.parametrize("case", CASES)
def test_the_offline_tests_ids_are_transformers(tmp_path, case):
    files, text, ids = CASES[case]
    theirs = transformers.AutoTokenizer.from_pretrained(copy_of(TINY_GPT2, tmp_path, **files))
    assert theirs.encode(text) == ids


@pytest.mark.parametrize("files", [None, "tokenizer.json", "config.json vocab.json merges.txt"])
def test_roberta(tmp_path, files):
    for name in (files or "").split():
        shutil.copy(hf_hub_download(ROBERTA, name), tmp_path)
    source = tmp_path if files else ROBERTA
    kind = (
        transformers.TokenizersBackend if files == "tokenizer.json" else transformers.AutoTokenizer
    )
    ours, theirs = BPETokenizer.from_pretrained(source), kind.from_pretrained(source)
    ours.save(tmp_path / "saved.json")
    loaded = Tokenizer.load(tmp_path / "saved.json")
    assert ours.vocab_size == len(theirs)
    for text in [
        "a  <mask> b</s><s> <pad>",
        *(x[:2000] for texts in TEXTS.values() for x in texts),
    ]:
        ids = theirs.encode(text)
        assert ours.encode(text) == loaded.encode(text) == ids, ascii(text[:200])
        assert ours.decode(ids) == theirs.decode(ids)


def random_files(rng):
    def sometimes(**keys):
        return {key: value for key, value in keys.items() if rng.random() < 0.35}

    def flags():
        return {flag: rng.random() < 0.3 for flag in tokenizer_files.FLAGS}

    def roles(**more):
        tokens = [rng.choice(PIECES) for _ in range(4)]
        tokens[rng.randrange(4)] = {"content": rng.choice(PIECES)} | flags() | more
        named = dict(zip(["bos_token", "eos_token", "pad_token", "image_token"], tokens))
        return sometimes(**named, additional_special_tokens=rng.sample(PIECES, 2))

    tokens = [END, *(added(x, 512 + n, **flags()) for n, x in enumerate(rng.sample(PIECES, 4)))]
    by_id = {each["id"]: {"content": each["content"]} | flags() for each in tokens}
    ends = {"sep": ["a", 1], "cls": ["b", 2]}
    processors = [
        None,
        template_processing([511] * rng.randrange(3), [3, 4][: rng.randrange(3)]),
        {"type": "BertProcessing", **ends},
        {"type": "RobertaProcessing", **ends, "trim_offsets": True, "add_prefix_space": True},
    ]
    padding = {"strategy": {"Fixed": 40}, "direction": "Right", "pad_to_multiple_of": None}
    kinds = (
        "GPT2TokenizerFast PreTrainedTokenizerFast RobertaTokenizer LlamaTokenizer BartTokenizer"
    )
    return {
        "config": {"model_type": rng.choice(["gpt2", "llama", "roberta", "opt"])},
        "tokenizer": {"added_tokens": tokens, "post_processor": rng.choice(processors)}
        | sometimes(
            model=MODEL | {"merges": rng.choices(MODEL["merges"], k=400)},
            truncation={"max_length": 9, "stride": 0, "strategy": "LongestFirst"},
            padding=padding | {"pad_id": 0, "pad_type_id": 0, "pad_token": "<pad>"},
        ),
        "tokenizer_config": roles(__type="AddedToken")
        | sometimes(add_prefix_space=True, add_bos_token=True, added_tokens_decoder=by_id)
        | sometimes(tokenizer_class=rng.choice(kinds.split()))
        | sometimes(extra_special_tokens=rng.choice([{}, ["<b>"], {"own_token": "<b>"}])),
        **sometimes(special_tokens_map=roles(), added_tokens={rng.choice(PIECES): 516}),
    }


@pytest.mark.parametrize("seed", range(150))
def test_random_settings(tmp_path, seed):
    rng = random.Random(seed)
    folder = copy_of(TINY_GPT2, tmp_path, **random_files(rng))
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    BPETokenizer.from_pretrained(folder).save(folder / "saved.json")
    ours = Tokenizer.load(folder / "saved.json")
    assert ours.vocab_size == len(theirs)
    assert tokenizer_files.read_folder(folder)[1] == theirs.special_tokens_map
    for _ in range(50):
        text = "".join(rng.choices([*PIECES, END["content"], *"a_ \t", "statement"], k=6))
        assert ours.encode(text) == theirs.encode(text), ascii(text)


def test_every_model_type_of_our_classes_is_known():
    for kind, types in tokenizer_files.MODEL_TYPES.items():
        assert set(types.split()) == {k for k, v in TOKENIZER_MAPPING_NAMES.items() if v == kind}


@pytest.mark.parametrize("kind", [Vocabulary, DigitVocabulary])
def test_every_character_is_cut_alike(kind):
    steps = [tokenizers.pre_tokenizers.Digits(True)] if kind is DigitVocabulary else []
    steps.append(tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False))
    theirs = tokenizers.pre_tokenizers.Sequence(steps)
    for start in {*range(0, 0x40000, 0x800), 0xE0000} - {0xD800}:
        text = "".join(f"a{chr(code)}?" for code in range(start, start + 0x800))
        expected = [text[a:b] for _, (a, b) in theirs.pre_tokenize_str(text)]
        assert list(vocabularies.words(text, kind, WORDS)) == expected, hex(start)


@pytest.mark.parametrize("template", chats.TEMPLATES)
def test_the_offline_tests_texts_are_transformers(tmp_path, template):
    settings = chats.TOKENS | {"chat_template": template}
    folder = copy_of(TINY_LLAMA, tmp_path, tokenizer_config=settings)
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    assert theirs.apply_chat_template(chats.MESSAGES, tokenize=False) == chats.TEMPLATES[template]


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer": {"post_processor": template_processing([0])}},
        {"config": {"eos_token_id": chats.IS}, "generation_config": None},
        {"config": {"eos_token_id": chats.IS}},
        {"config": {"repetition_penalty": 5.0}, "generation_config": None},
        {"generation_config": {"repetition_penalty": 5.0}},
        {"generation_config": {"suppress_tokens": [chats.IS]}},
        {"generation_config": {"stop_strings": ["n i"]}},
        {"generation_config": {"stop_strings": "\nD"}},
        {"generation_config": {"do_sample": True, "top_k": 1, "max_length": 20}},
        {"config": {"rope_parameters": {"rope_theta": 3}, "rope_scaling": {"type": "default"}}},
        {"config": {"rope_parameters": None, "rope_theta": 30, "rms_norm_eps": 0.01}},
    ],
    ids=str,
)
def test_the_reply_is_transformers(tmp_path, files):
    folder, messages = copy_of(TINY_LLAMA, tmp_path, **files), [chats.MESSAGES[0].copy()]
    messages[0]["content"] = chats.QUESTION
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    written = theirs.generate(torch.tensor([ids]), max_new_tokens=30, tokenizer=tokenizer)
    reply = [
        x for x in written[0, len(ids) :].tolist() if x != theirs.generation_config.eos_token_id
    ]
    chat = Chat(Llama.from_pretrained(folder), ChatFormat(folder))
    assert chat.layout.encode(messages) == ids
    assert "".join(chat.reply(chats.QUESTION, 30)) == tokenizer.decode(reply)


def test_every_generation_setting_is_followed_refused_or_without_effect():
    followed = "do_sample temperature top_k top_p repetition_penalty suppress_tokens stop_strings"
    without_effect = """
        max_length max_new_tokens early_stopping length_penalty diversity_penalty num_beam_groups
        use_cache cache_config max_cache_len renormalize_logits remove_invalid_values low_memory
        output_attentions output_hidden_states output_scores output_logits return_dict_in_generate
        pad_token_id bos_token_id decoder_start_token_id use_mtp is_assistant num_assistant_tokens
        num_assistant_tokens_schedule assistant_confidence_threshold prompt_lookup_num_tokens
        max_matching_ngram_size assistant_early_exit assistant_lookbehind target_lookbehind
        speculation_type compile_config disable_compile continuous_batching_config
        prefill_chunk_size transformers_version
    """
    known = {"eos_token_id", *followed.split(), *without_effect.split()}
    known |= {*generation_config.UNSUPPORTED, *generation_config.UNSUPPORTED_IN_SAMPLING}
    assert {key for key in vars(transformers.GenerationConfig()) if key[0] != "_"} <= known


@pytest.mark.parametrize("kind, source", [(GPT, TINY_GPT2), (Llama, TINY_LLAMA)])
def test_shards_that_transformers_saved(tmp_path, kind, source):
    theirs = transformers.AutoModelForCausalLM.from_pretrained(source)
    theirs.save_pretrained(tmp_path, max_shard_size="60KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    ids = np.arange(40).reshape(2, 20)
    assert largest_logit_error(kind.from_pretrained(tmp_path), theirs.float(), ids) < 1e-4


@pytest.mark.parametrize("listed", [True, False], ids=["the client's list", "the hub's answer"])
def test_a_real_cache_without_links_is_checked(tmp_path, listed):
    program = """
import shutil, sys
from pathlib import Path
from huggingface_hub import snapshot_download
from tinytorch._support.pretrained import hub

snapshot = Path(snapshot_download(sys.argv[1], allow_patterns=["config.json"]))
if sys.argv[3] == "False":
    shutil.rmtree(snapshot.parents[1] / "trees", ignore_errors=True)
weights = Path(shutil.copy(sys.argv[2], snapshot / hub.WEIGHTS))
print(hub.published_sha256(sys.argv[1], snapshot, weights) == hub.sha256_of(weights))
with weights.open("r+b") as file:
    file.write(b"damage")
hub.weights_folder(sys.argv[1])
"""
    weights = hf_hub_download(NAME, "model.safetensors")
    done = subprocess.run(
        [sys.executable, "-c", program, NAME, weights, str(listed)],
        env=os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_DISABLE_SYMLINKS": "1"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    shutil.rmtree(tmp_path)
    assert done.stdout.strip() == "True" and "is corrupt" in done.stderr, done.stderr
