"""GPT-2 writes 40 greedy tokens after 10, with a KV cache, against transformers' `generate`."""

from typing import Any

from harness import Work, compare

MODEL, NEW_TOKENS = "openai-community/gpt2", 40
PROMPT = [464, 1266, 835, 284, 2193, 703, 1223, 2499, 318, 284]


def ours() -> Work:
    from tinytorch.generation.kv_cache import enable_kv_cache
    from tinytorch.models.transformer import GPT

    model = enable_kv_cache(GPT.from_pretrained(MODEL))
    return lambda: model.generate([PROMPT], NEW_TOKENS, temperature=0).tolist()


def transformers_model() -> Any:
    from transformers import GPT2LMHeadModel, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    return GPT2LMHeadModel.from_pretrained(MODEL).eval()


def generating(model: Any) -> Work:
    import torch

    prompt = torch.tensor([PROMPT])
    return lambda: model.generate(prompt, max_new_tokens=NEW_TOKENS, do_sample=False).tolist()


def transformers() -> Work:
    return generating(transformers_model())


if __name__ == "__main__":
    print(compare("Decode, float32", ours, transformers, 1 / 1.3, starts=2, calls=1, exact=True))
