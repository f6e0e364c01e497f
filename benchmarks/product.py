"""Whether `Benchmark` tells models apart rightly, and what the TinyGPT pipeline costs.

Give it a text of a million characters or so. By default it downloads Tiny Shakespeare.
"""

import copy
import statistics
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from harness import seconds, verdict

sys.path.append(str(Path(__file__).parents[1] / "milestones"))
from helpers.text_data import read_text

import tinytorch as torch
from tinytorch._support.measure.tasks import mlp
from tinytorch.applications.tinygpt import CompleteTinyGPTPipeline, TinyGPTTrainer
from tinytorch.benchmarking.benchmark import Benchmark
from tinytorch.core.spatial import SimpleCNN
from tinytorch.nn.utils import clip_grad_norm_
from tinytorch.utils.profiler import trace_memory

RUNS, STEPS = 100, 20


def verdicts(name: str, model: Any, x: torch.Tensor) -> None:
    models = {
        "model": model.eval(),
        "itself": copy.deepcopy(model),
        "twice": lambda x: (model(x), model(x))[1],
    }
    counts: Counter[tuple[str, str]] = Counter()
    for _ in range(RUNS):
        benchmark = Benchmark(models)
        rows = benchmark.compare_models("latency", benchmark.run_latency_benchmark(x))
        counts.update((row["model"], row["verdict"]) for row in rows)
    false, missed = RUNS - counts["itself", "not told apart"], RUNS - counts["twice", "higher"]
    print(f"{name}: told from its copy in {false} of {RUNS} runs{verdict(false, RUNS / 10)}")
    print(f"{name}: twice the work was missed in {missed} of {RUNS} runs{verdict(missed, 0)}")


def training_overhead(text: str) -> None:
    """Against the loop that one would write by hand, on batches that are ready made."""
    pipeline = CompleteTinyGPTPipeline()
    loader = pipeline.prepare_training_data(text)
    model, batches = copy.deepcopy(pipeline.model), list(loader)[:STEPS]
    optimizer = TinyGPTTrainer(model, pipeline.tokenizer).optimizer

    def bare() -> None:
        for inputs, targets in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(
                model(inputs).flatten(0, 1), targets.flatten()
            ).backward()
            clip_grad_norm_(optimizer.params, 1.0)
            optimizer.step()

    def ours() -> None:
        pipeline.train(
            loader, 1, max_steps=STEPS + (pipeline.trainer.step if pipeline.trainer else 0)
        )

    ratios = []
    for number in range(min(len(loader) // STEPS, 16)):
        times = {work: seconds(work) for work in ((ours, bare) if number % 2 else (bare, ours))}
        ratios.append(times[ours] / times[bare])
    low, ratio, high = statistics.quantiles(ratios, n=4)
    print(
        f"The pipeline against the bare loop: {ratio:.2f}x "
        f"(quartiles {low:.2f} to {high:.2f}){verdict(ratio, 1.1)}"
    )


def preparing(text: str) -> None:
    def costs(part: str) -> tuple[float, float]:
        def prepare() -> None:
            CompleteTinyGPTPipeline().prepare_training_data(part)

        return statistics.median(seconds(prepare) for _ in range(5)), trace_memory(prepare)[0]

    for unit, tenth, whole in zip(("s", "MB"), costs(text[: len(text) // 10]), costs(text)):
        ratio = whole / tenth
        print(
            f"Preparing ten times the text: {ratio:.1f}x; "
            f"{whole:.2f} against {tenth:.2f} {unit}{verdict(ratio, 10)}"
        )


if __name__ == "__main__":
    verdicts("MLP", mlp(64, 256, 10), torch.randn(16, 64))
    verdicts("CNN", SimpleCNN(10, 1), torch.randn(8, 1, 8, 8))
    corpus = read_text(sys.argv[1] if sys.argv[1:] else "shakespeare")
    training_overhead(corpus)
    preparing(corpus)
