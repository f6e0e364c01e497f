"""Everything under `accelerate()`, against PyTorch in eager mode and transformers."""

import os
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import decode
from harness import Work, compare, own_process, verdict
from workloads import cnn_step, gpt_step, mlp_step

Step = Callable[[str], Work]
# Each with its target, and the calls in a round
STEPS: dict[str, tuple[Step, float, int]] = {
    "MLP": (mlp_step, 0.7, 60),
    "CNN": (cnn_step, 1, 6),
    "GPT": (gpt_step, 1, 6),
}
OTHER_SIZES: dict[str, Step] = {
    "MLP 301, 123; batch 37": partial(mlp_step, batch=37, inputs=301, hidden=123),
    "MLP 1024, 2048; batch 512": partial(mlp_step, batch=512, inputs=1024, hidden=2048),
    "CNN 3, 21, 45; 19 of 45 x 45": partial(cnn_step, batch=19, side=45, channels=(3, 21, 45)),
    "GPT 3 blocks, 3 heads, width 99; 5 x 77": partial(
        gpt_step, batch=5, length=77, width=99, heads=3, layers=3, vocabulary=101
    ),
    "GPT 2 blocks, 6 heads, width 384; 2 x 512": partial(
        gpt_step, batch=2, length=512, width=384, heads=6, layers=2, vocabulary=1000
    ),
}
until_exit = ExitStack()


def fast(set_up: Callable[[], Work]) -> Work:
    from tinytorch.optimization.acceleration import accelerate

    work = set_up()
    until_exit.enter_context(accelerate())
    return work


def our_int8() -> Work:
    from tinytorch.generation.kv_cache import enable_kv_cache
    from tinytorch.models.transformer import GPT
    from tinytorch.optimization.quantization import quantize_model

    model: Any = quantize_model(enable_kv_cache(GPT.from_pretrained(decode.MODEL)))
    return lambda: model.generate([decode.PROMPT], decode.NEW_TOKENS, temperature=0).tolist()


def pytorchs_int8() -> Work:
    """Its dynamic quantization knows only nn.Linear, which transformers' GPT-2 does not use."""
    import warnings

    import torch
    from transformers.pytorch_utils import Conv1D

    model = decode.transformers_model()
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, Conv1D):
                linear = torch.nn.Linear(*child.weight.shape)
                linear.weight.data, linear.bias = child.weight.data.T.contiguous(), child.bias
                setattr(module, name, linear)
    with warnings.catch_warnings(action="ignore"):  # that it is deprecated
        torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, inplace=True)
    return decode.generating(model)


def counted(set_up: Callable[[], Work]) -> Work:
    """Rounded weights may choose other tokens, so the sides need only write as many."""
    work = set_up()
    return lambda: len(work()[0])


def int8_agrees_with_numpy() -> bool:
    work = our_int8()
    return bool(work() == fast(lambda: work)())


def attention_mb(length: int) -> float:
    import tinytorch as torch
    from tinytorch.optimization.acceleration import accelerate

    q, k, v = (torch.randn(1, 12, length, 64, requires_grad=True) for _ in range(3))
    with accelerate():
        for _ in range(2):  # the first loads the kernels
            tracemalloc.start()
            out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            torch.autograd.grad(out, (q, k, v), q)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    return peak / 2**20


def first_steps(cache: str, *names: str) -> float:
    """Seconds from before tinytorch is imported until each of these models has taken a step."""
    os.environ["NUMBA_CACHE_DIR"] = cache
    start = time.perf_counter()
    for name in names:
        fast(partial(STEPS[name][0], "tinytorch"))()
    return time.perf_counter() - start


def alone(function: Callable[..., float], *args: object) -> float:
    with own_process() as process:
        return process.submit(function, *args).result()


def report_step(name: str, step: Step, target: float, starts: int, calls: int) -> None:
    sides = partial(fast, partial(step, "tinytorch")), partial(step, "torch")
    with own_process() as process:  # so that the compiler's memory is not in the peak
        process.submit(_first_call, sides[0]).result()
    print(compare(name, *sides, target, starts=starts, calls=calls, checked_calls=5), flush=True)


def _first_call(set_up: Callable[[], Work]) -> None:
    set_up()()


def main() -> None:
    for name, (step, target, calls) in STEPS.items():
        report_step(f"{name} step", step, target, starts=7, calls=calls)
    for name, step in OTHER_SIZES.items():
        report_step(name, step, 1.25, starts=2, calls=30 if name.startswith("MLP 301") else 3)

    if not alone(int8_agrees_with_numpy):
        raise SystemExit("The int8 kernels choose other tokens than NumPy does.")
    ours = partial(counted, partial(fast, our_int8))
    for name, peer, goal in [
        ("float32", decode.transformers, 1 / 4),
        ("int8", pytorchs_int8, None),
    ]:
        sides = ours, partial(counted, peer)
        print(compare(f"Decode, int8, against {name}", *sides, goal, starts=2, calls=1), flush=True)

    short, long = (alone(attention_mb, length) for length in (1024, 4096))
    print(
        f"Attention and its backward, 4,096 tokens against 1,024: {long / short:.2f}x; "
        f"{long:.0f} MB against {short:.0f} MB{verdict(long / short, 5)}"
    )
    with tempfile.TemporaryDirectory() as cache:
        seconds = alone(first_steps, cache, *STEPS)
        print(f"First use of all three models: {seconds:.1f} s{verdict(seconds, 60)}")
        for name in STEPS:
            seconds = sorted(alone(first_steps, cache, name) for _ in range(5))[2]
            print(f"A later start of the {name}: {seconds:.2f} s{verdict(seconds, 2)}")


if __name__ == "__main__":
    main()
