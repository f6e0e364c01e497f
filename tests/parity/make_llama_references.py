"""Makes the tiny Llama checkpoint, and records what transformers computes from it and from
SmolLM2. Nothing of tinytorch's own takes part.

    python tests/parity/make_llama_references.py [--train]
"""

import hashlib
import json
import random
import re
import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from transformers.utils import cached_file

from tinytorch._support.llama import TINY_LLAMA

PUBLISHED = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECORDED = Path(__file__).parents[2] / "milestones" / "helpers" / "chat_expected.json"
STEPS, CONTEXT = 2500, 256
START, END = "<|im_start|>", "<|im_end|>"
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SUBJECTS = (
    "assert break class continue del else for function global if import lambda lists nonlocal "
    "numbers objects raise return slicings truth try while with yield"
)
QUESTIONS = ["What is {}?", "what is {}", "Tell me about {}.", "Explain {}", "What does {} do?"]


def first_sentence(topic):
    paragraphs = (" ".join(x.split()) for x in topics[topic].split("\n\n") if x[:1].isalpha())
    prose = next(x for x in paragraphs if "***" not in x and "===" not in x)
    return re.split(r"(?<=[.:])\s", prose)[0][:160]


def conversation(rng):
    turns = []
    for subject in rng.choices(SUBJECTS.split(), k=8):
        question = rng.choice(QUESTIONS).format(subject)
        turns.append(
            f"{START}user\n{question}{END}\n{START}assistant\n{first_sentence(subject)}{END}\n"
        )
    return "".join(turns)


def train_tiny():
    rng, tokenizer = random.Random(0), Tokenizer(models.BPE())
    texts = [conversation(rng) for _ in range(2000)]
    steps = [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer.pre_tokenizer, tokenizer.decoder = (
        pre_tokenizers.Sequence(steps),
        decoders.ByteLevel(),
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=512, special_tokens=[START, END], initial_alphabet=alphabet
    )
    tokenizer.train_from_iterator([re.sub(r"<\|\w+\|>", "\n", x) for x in texts], trainer)
    rows = [each.ids[:CONTEXT] for each in tokenizer.encode_batch(texts)]
    ids = torch.tensor([row for row in rows if len(row) == CONTEXT])
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    sizes |= {
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": CONTEXT,
    }
    markers = {"bos_token_id": 0, "eos_token_id": 1, "tie_word_embeddings": True}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=512, rms_norm_eps=1e-5, **sizes, **markers))
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=STEPS)
    for _ in range(STEPS):
        batch = ids[torch.randint(len(ids), (4,))]
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        schedule.step()
    model.to(torch.bfloat16).save_pretrained(TINY_LLAMA)
    tokenizer.save(str(TINY_LLAMA / "tokenizer.json"), pretty=False)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": START, "eos_token": END}
    (TINY_LLAMA / "tokenizer_config.json").write_text(
        json.dumps(settings | {"chat_template": TEMPLATE})
    )


@torch.no_grad()
def recorded(source, prompt, logit_step):
    model = LlamaForCausalLM.from_pretrained(source, dtype=torch.float32).eval()
    prompt_ids = AutoTokenizer.from_pretrained(source).apply_chat_template(
        [{"role": "user", "content": prompt}], add_generation_prompt=True, return_dict=False
    )
    tokens = torch.tensor([prompt_ids])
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
    return recorded(TINY_LLAMA, "What is while?", 16)


def published_record(source=PUBLISHED):
    return recorded(source, "Why is the sky blue? Give 2 reasons.", 500)


if __name__ == "__main__":
    if "--train" in sys.argv:
        train_tiny()
    (TINY_LLAMA / "expected.json").write_text(json.dumps(tiny_record()) + "\n")
    RECORDED.write_text(json.dumps({PUBLISHED: published_record()}) + "\n")
