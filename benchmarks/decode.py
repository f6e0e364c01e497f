"""GPT-2 writes 40 greedy tokens after 10, with a KV cache, against transformers' `generate`."""

from functools import partial
from typing import Any

from harness import Work, alone, compare, counted, fast
from results import record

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


def our_int8() -> Work:
    from tinytorch.generation.kv_cache import enable_kv_cache
    from tinytorch.models.transformer import GPT
    from tinytorch.optimization.quantization import quantize_model

    model: Any = quantize_model(enable_kv_cache(GPT.from_pretrained(MODEL)))
    return lambda: model.generate([PROMPT], NEW_TOKENS, temperature=0).tolist()


def pytorchs_int8() -> Work:
    """Its dynamic quantization knows only nn.Linear, which transformers' GPT-2 does not use."""
    import warnings

    import torch
    from transformers.pytorch_utils import Conv1D

    model = transformers_model()
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, Conv1D):
                linear = torch.nn.Linear(*child.weight.shape)
                linear.weight.data, linear.bias = child.weight.data.T.contiguous(), child.bias
                setattr(module, name, linear)
    with warnings.catch_warnings(action="ignore"):  # that it is deprecated
        torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, inplace=True)
    return generating(model)


def int8_agrees_with_numpy() -> bool:
    work = our_int8()
    return bool(work() == fast(lambda: work)())


if __name__ == "__main__":
    timed = partial(compare, starts=2, tokens=NEW_TOKENS)
    record("gpt2", "float32, on NumPy alone", timed(ours, transformers, exact=True))
    if not alone(int8_agrees_with_numpy):
        raise SystemExit("The int8 kernels choose other tokens than NumPy does.")
    for name, peer in [("float32", transformers), ("PyTorch's dynamic int8", pytorchs_int8)]:
        sides = partial(counted, partial(fast, our_int8)), partial(counted, peer)
        record("gpt2", f"int8, accelerated, against {name}", timed(*sides))
