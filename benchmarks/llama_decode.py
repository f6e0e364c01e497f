"""SmolLM2 writes 40 greedy tokens after 10, against transformers in float32."""

from functools import partial
from typing import Any

from harness import Work, compare, counted
from results import record

MODEL, NEW_TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", 40
PROMPT = [504, 1450, 970, 288, 835, 638, 1488, 1806, 314, 288]


def our_model(kind: str) -> Any:
    from tinytorch.models import llama

    model = llama.Llama.from_pretrained(MODEL)
    return model if kind == "float32" else getattr(llama, f"to_{kind}")(model)


def ours(kind: str, prompt: list[int] = PROMPT, count: int = NEW_TOKENS) -> Work:
    from tinytorch.optimization.acceleration import accelerate

    model = our_model(kind)

    def work() -> list[int]:
        with accelerate():
            return model.generate([prompt], count, temperature=0)[0, -count:].tolist()

    return work


def transformers() -> Work:
    import torch
    from transformers import LlamaForCausalLM, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    model = LlamaForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    how = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "eos_token_id": None}
    return lambda: model.generate(torch.tensor([PROMPT]), **how)[0, -NEW_TOKENS:].tolist()


if __name__ == "__main__":
    figures = compare(partial(ours, "float32"), transformers, starts=2, rounds=4, exact=True)
    record("smollm2", "float32", figures)
    sides = partial(counted, partial(ours, "int8")), partial(counted, transformers)
    record("smollm2", "int8", compare(*sides, starts=2, rounds=4))
