"""A LoRA step on SmolLM2, against peft: the same adapter, tokens and optimizer."""

from argparse import ArgumentParser
from functools import partial
from importlib import import_module
from itertools import cycle
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from harness import Work, alone, chosen, compare, fast, first_calls
from llama_decode import MODEL
from results import record

BATCH, LENGTH, CHECKED = 4, 64, 5
ROWS = {"Accelerated": "tinytorch", "Captured": "tinytorch.capture"}


def write_adapter(folder: str) -> None:
    import tinytorch
    from tinytorch.models.llama import Llama
    from tinytorch.tuning.finetune import add_lora, save_adapter

    tinytorch.manual_seed(0)
    save_adapter(add_lora(Llama.from_pretrained(MODEL), rank=8), folder)


def lora_step(library: str, adapter: str) -> Work:
    """Every position counts in the loss, so both sides compute all the logits."""
    torch = import_module(library.partition(".")[0])
    if library == "torch":
        from peft import PeftModel
        from transformers import AutoModelForCausalLM

        base = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        model = PeftModel.from_pretrained(base, adapter, is_trainable=True).train()
    else:
        from tinytorch.models.llama import Llama
        from tinytorch.tuning.finetune import load_adapter

        model = load_adapter(Llama.from_pretrained(MODEL), adapter).train()
    optimizer = torch.optim.Adam([x for x in model.parameters() if x.requires_grad], 1e-4)
    ids = np.random.default_rng(0).integers(49152, size=(64, BATCH, LENGTH + 1))
    pairs = ids[..., :-1].copy(), ids[..., 1:].reshape(64, -1)
    batches = cycle(list(zip(*map(torch.from_numpy, pairs))))

    def step(tokens: Any, labels: Any) -> Any:
        optimizer.zero_grad()
        logits = model(tokens, use_cache=False).logits if library == "torch" else model(tokens)
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels)
        del logits  # so that the backward pass need not keep them
        loss.backward()
        optimizer.step()
        return loss

    run = torch.capture(step) if library.endswith(".capture") else step
    return lambda: float(run(*next(batches)).item())


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=3, help="with 0, only compile")
    options = chosen(parser, ROWS)
    with TemporaryDirectory() as adapter:
        alone(write_adapter, adapter)
        for row in options.rows:
            ours = partial(fast, partial(lora_step, ROWS[row], adapter))
            alone(first_calls, ours, CHECKED)  # so that the compiler's memory is not in the peak
            if starts := options.starts:
                peer = partial(lora_step, "torch", adapter)
                figures = compare(ours, peer, starts=starts, rounds=4, checked_calls=CHECKED)
                record("lora", row, figures)


if __name__ == "__main__":
    main()
