"""Makes the tiny GPT-2 checkpoint, and records what transformers computes from it and from the
published ones. Nothing of tinytorch's own takes part, but for the text.

    python tests/parity/make_gpt2_references.py [--train]
"""

import hashlib
import json
import sys
from pathlib import Path

import torch
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel
from transformers.utils import cached_file

from tinytorch._support.datasets import load_text
from tinytorch._support.gpt2 import TINY_GPT2

PUBLISHED = ["openai-community/gpt2", "distilbert/distilgpt2"]
RECORDED = Path(__file__).parents[2] / "milestones" / "helpers" / "gpt2_expected.json"
STEPS, CONTEXT = 6000, 64


def train_tiny():
    text, tokenizer = " ".join(load_text().split()), ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([text], 511)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    ids = torch.tensor(tokenizer.encode(text).ids)
    torch.manual_seed(0)
    sizes = {"n_positions": CONTEXT, "n_embd": 48, "n_layer": 2, "n_head": 4}
    no_dropout = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0.0)
    config = GPT2Config(vocab_size=512, bos_token_id=511, eos_token_id=511, **sizes, **no_dropout)
    model = GPT2LMHeadModel(config)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.008, total_steps=STEPS)
    for _ in range(STEPS):
        batch = ids[torch.randint(len(ids) - CONTEXT, (16, 1)) + torch.arange(CONTEXT)]
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        schedule.step()
    model.save_pretrained(TINY_GPT2)
    (TINY_GPT2 / "generation_config.json").unlink()
    tokenizer.save(str(TINY_GPT2 / "tokenizer.json"), pretty=False)


@torch.no_grad()
def recorded(source, prompt, prompt_ids, logit_step):
    model, tokens = GPT2LMHeadModel.from_pretrained(source).eval(), torch.tensor([prompt_ids])
    logits = model(tokens).logits[0, -1, ::logit_step]
    for _ in range(40):
        tokens = torch.cat([tokens, model(tokens).logits[:, -1:].argmax(-1)], dim=1)
    weights = cached_file(source, "model.safetensors")
    return {
        "weights_sha256": hashlib.sha256(Path(weights).read_bytes()).hexdigest(),
        "prompt": prompt,
        "prompt_ids": prompt_ids,
        "greedy_ids": tokens[0, len(prompt_ids) :].tolist(),
        "logit_step": logit_step,
        "logits": [round(logit, 5) for logit in logits.tolist()],
    }


def tiny_record():
    prompt = "If the object is not"
    ids = Tokenizer.from_file(str(TINY_GPT2 / "tokenizer.json")).encode(prompt).ids
    return recorded(TINY_GPT2, prompt, ids, 16)


def published_record(name):
    prompt = "The best way to learn how something works is to"
    return recorded(name, prompt, AutoTokenizer.from_pretrained(name).encode(prompt), 500)


if __name__ == "__main__":
    if "--train" in sys.argv:
        train_tiny()
    (TINY_GPT2 / "expected.json").write_text(json.dumps(tiny_record()) + "\n")
    RECORDED.write_text(json.dumps({name: published_record(name) for name in PUBLISHED}) + "\n")
