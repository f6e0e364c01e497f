"""Teach a chat model to turn orders into JSON, with your LoRA; or teach it your own conversations.

The model is SmolLM2 (270 MB, downloaded once). Add --fast if you have done lesson 21. If the run
is stopped, the same command goes on from where it was.
"""

import itertools
import json
import sys
import time
import zlib
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from helpers.common import OR_YOUR_CODE, backend, finish, options, positive, printable, refuse
from helpers.orders import QUESTIONS, exchange, orders
from helpers.training_loop import draw_losses
from matplotlib.figure import Figure

import tinytorch as torch
from tinytorch._support.llama import TINY_LLAMA
from tinytorch._support.training.reporting import progress_bar
from tinytorch._support.tuning.conversations import Conversation
from tinytorch.models.llama import ChatFormat, Llama
from tinytorch.tuning import finetune

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHECKPOINT, FORMAT, SAVE_EVERY = "checkpoint.safetensors", 1, 10
MEASURES = "held-out exact match", "held-out loss", "loss on other questions"
Data = list[Conversation]


def read_data(chosen: Namespace, layout: ChatFormat, context: int) -> tuple[Data, Data]:
    """Of a file's different prompts, a tenth are held out, and at most 100."""
    if chosen.data is None:
        return orders(layout.tokenizer.vocab, chosen.seed)
    every = finetune.read_conversations(chosen.data, layout, min(chosen.max_tokens, context))
    by_prompt = {json.dumps(each[:-1]): each for each in every}
    if len(by_prompt) < 2:
        raise ValueError(f"{chosen.data} needs two different prompts, so that one can be held out")
    # A prompt that a longer conversation starts with is trained on there, so it cannot be a test.
    earlier = {json.dumps(each[:n]) for each in every for n in range(1, len(each) - 1)}
    prompts = [prompt for prompt in by_prompt if prompt not in earlier]
    count = min(max(len(by_prompt) // 10, 1), 100)
    picked = np.random.default_rng(chosen.seed).permutation(len(prompts))[:count]
    held_out = {prompts[n]: by_prompt[prompts[n]] for n in picked}
    return [each for each in every if json.dumps(each[:-1]) not in held_out], [*held_out.values()]


def measure(model: Llama, layout: ChatFormat, held_out: Data, when: str) -> list[float]:
    print(f"\nTesting it {when} training", flush=True)
    others = [exchange(*pair) for pair in QUESTIONS.items()]
    for *before, _ in [*held_out[:2], others[0]]:
        reply = "".join(finetune.greedy_reply(model, layout, before, 32))
        print(printable(f"  you> {before[-1]['content']:.200}\nmodel> {reply}"), flush=True)

    def watched() -> Iterator[Conversation]:
        with progress_bar(len(held_out), 0, wanted=True) as bar:
            bar.unit = "case"
            for each in held_out:
                yield each
                bar.update()

    losses = [finetune.mean_loss(model, layout, each) for each in (held_out[:20], others)]
    return [finetune.exact_match(model, layout, watched()), *losses]


def resumed(path: Path, run: dict[str, Any]) -> dict[str, Any]:
    """What a run with these settings saved, or nothing if there was none."""
    if not path.exists():
        return {}
    advice = f"To start afresh, give --out another folder, or delete {path}."
    try:
        saved = torch.load(path)
    except (OSError, ValueError) as error:
        refuse(str(error), advice)
    if not isinstance(saved, dict) or saved.get("finetune_format") != FORMAT:
        refuse(f"{path} is not a checkpoint that this version can resume", advice)
    if other := [name for name in run if saved["run"][name] != run[name]]:
        refuse(f"{path} is from an unfinished run with another --{other[0]}", advice)
    return saved


def tune(
    model: Llama, layout: ChatFormat, data: tuple[Data, Data], chosen: Namespace, path: Path
) -> tuple[list[float], list[float]]:
    """The measurements from before training, and each step's loss."""
    run = {name: getattr(chosen, name) for name in ("model", "seed", "steps", "rank", "lr")}
    run |= {"batch-size": chosen.batch_size, "data": zlib.crc32(json.dumps(data).encode())}
    saved = resumed(path, run)
    before, losses = saved.get("before"), saved.get("losses", [])
    before = before or measure(model, layout, data[1], "before")
    full = sum(finetune.training_bytes(model).values())
    finetune.add_lora(model, chosen.rank, 2 * chosen.rank)
    adapter = {name: x for name, x in model.named_parameters() if x.requires_grad}
    print(
        f"\nLoRA trains {sum(x.numel() for x in adapter.values()):,} numbers. Weights, gradients "
        f"and Adam take {sum(finetune.training_bytes(model).values()) / 2**20:,.1f} MB, "
        f"against {full / 2**20:,.1f} MB for full fine-tuning."
    )
    optimizer = torch.optim.Adam(list(adapter.values()), chosen.lr)
    if saved:
        model.load_state_dict(saved["adapter"], strict=False)
        optimizer.load_state_dict(saved["optimizer"])
        print(f"Resuming after step {len(losses)}, from {path}")
    how = {"seed": chosen.seed, "optimizer": optimizer, "start": len(losses)}
    steps = finetune.fine_tune(
        model, layout, data[0], chosen.steps, chosen.lr, chosen.batch_size, **how
    )
    with progress_bar(chosen.steps, len(losses), wanted=True) as bar:
        for loss in steps:
            if not np.isfinite(loss):
                path.unlink(missing_ok=True)
                refuse(
                    f"the loss is {loss} at step {len(losses) + 1}", f"Lower --lr. {OR_YOUR_CODE}"
                )
            losses.append(loss)
            bar.set_description(f"loss {np.mean(losses[-SAVE_EVERY:]):.3f}", refresh=False)
            bar.update()
            if len(losses) % SAVE_EVERY == 0 or len(losses) == chosen.steps:
                state = {"adapter": adapter, "optimizer": optimizer.state_dict(), "losses": losses}
                torch.save({"finetune_format": FORMAT, "run": run, "before": before, **state}, path)
                if bar.disable:
                    recent = np.mean(losses[-SAVE_EVERY:])
                    print(f"step {len(losses)} of {chosen.steps}: loss {recent:.3f}", flush=True)
    return before, losses


def draw(losses: list[float], before: list[float], after: list[float]) -> Figure:
    figure = Figure(figsize=(10, 3), layout="constrained")
    curve, *panels = figure.subplots(1, 4, width_ratios=[2, 1, 1, 1])
    draw_losses(curve, losses)
    curve.set_title("loss on the training replies", size=10)
    for axes, name, *pair in zip(panels, MEASURES, before, after):
        axes.bar_label(axes.bar(["before", "after"], pair, color=["0.6", "C0"]), fmt="%.2f")
        axes.set_title(name, size=10)
        axes.set_ylim(0, 1.15 * max(*pair, 1))
    return figure


def is_taken(folder: Path) -> bool:
    """Whether a run would write over results, other than those of the run that it resumes."""
    results = any((folder / name).exists() for name in ("adapter", "model"))
    return results and not (folder / CHECKPOINT).exists()


def parse(arguments: list[str] | None = None) -> Namespace:
    parser = options("finetune", __doc__)
    add = parser.add_argument
    add(
        "--data", type=Path, metavar="FILE.jsonl", help='a line of "messages" for each conversation'
    )
    add("--model", default=SMOLLM2, help="a name on the hub, a folder, or `tiny`")
    add("--out", type=Path, metavar="FOLDER", help="by default, tuned/ and the data's name")
    add("--merge", action="store_true", help="also save the whole model, with the adapter merged")
    add("--steps", type=positive, default=150, help="(150)")
    add("--batch-size", type=positive, default=4, help="(4)")
    add("--rank", type=positive, default=8, help="(8)")
    add("--lr", type=float, default=1e-3, help="the highest learning rate (0.001)")
    add("--max-tokens", type=positive, default=512, help="in a conversation (512)")
    chosen = parser.parse_args(arguments)
    if not 0 < chosen.lr <= 1:
        parser.error(f"--lr must be above 0 and at most 1, not {chosen.lr}")
    if chosen.out is None:
        name = chosen.data.stem if chosen.data else "orders"
        folders = (Path("tuned", name if n == 1 else f"{name}-{n}") for n in itertools.count(1))
        chosen.out = next(folder for folder in folders if not is_taken(folder))
    elif is_taken(chosen.out):
        parser.error(f"{chosen.out} has an adapter or a model already: give --out another folder")
    return chosen


def teach(chosen: Namespace) -> None:
    started, checkpoint = time.perf_counter(), chosen.out / CHECKPOINT
    print(f"Loading {chosen.model}", flush=True)
    try:
        source = TINY_LLAMA if chosen.model == "tiny" else chosen.model
        model, layout = Llama.from_pretrained(source), ChatFormat(source)
        layout.require_fit(model.vocab_size)
        training, held_out = data = read_data(chosen, layout, model.max_seq_len)
        chosen.out.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError, ImportError) as error:
        refuse(
            printable(str(error)), f"Check --data, --max-tokens, --model and --out. {OR_YOUR_CODE}"
        )
    print(f"{len(training):,} conversations to learn from, and {len(held_out)} held out")
    if (seen := chosen.steps * chosen.batch_size) < len(training) and chosen.data:
        print(f"{chosen.steps} steps will use {seen:,} of them: see --steps")
    torch.manual_seed(chosen.seed)
    with backend(chosen):
        before, losses = tune(model, layout, data, chosen, checkpoint)
        finetune.save_adapter(model, chosen.out / "adapter")
        after = measure(finetune.merge_lora(model), layout, held_out, "after")
    print(f"\n{'':24}{'before':>8}{'after':>8}")
    for name, old, new, form in zip(MEASURES, before, after, ("8.0%", "8.3f", "8.3f")):
        print(f"{name:24}{old:{form}}{new:{form}}")
    print(
        f"\nThis run took {time.perf_counter() - started:.0f} s. Adapter: {chosen.out / 'adapter'}"
    )
    if chosen.merge:
        model.save_pretrained(folder := chosen.out / "model")
        layout.save_pretrained(folder)
        print(f'To talk to it: tito milestone run chat{" --fast" * chosen.fast} --data "{folder}"')
    checkpoint.unlink()
    met, target = after[1] < before[1], "a lower loss on the held-out replies"
    if chosen.data is None and chosen.model == SMOLLM2:
        met, target = before[0] < 0.1 and after[0] >= 0.85, "from under 10% to 85%, on unseen words"
    finish(draw(losses, before, after), chosen.plot, met, target)


def main(chosen: Namespace) -> None:
    try:
        teach(chosen)
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from the last step that was saved.")
        sys.exit(130)
    except (OSError, ValueError) as error:
        refuse(printable(str(error)), f"The same command goes on from here. {OR_YOUR_CODE}")


if __name__ == "__main__":
    main(parse())
