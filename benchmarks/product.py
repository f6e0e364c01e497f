"""Whether `Benchmark` tells models apart rightly, and what the TinyGPT pipeline costs.

Give it a text of a million characters or so. By default it downloads Tiny Shakespeare.
"""

import copy
import statistics
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from harness import seconds
from results import quartiles, record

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


def verdicts(model: Any, x: torch.Tensor) -> Counter[tuple[str, str]]:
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
    return counts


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
    record("pipeline", "training, against a bare loop", {"Ratio": quartiles(ratios)})


def preparing(text: str) -> None:
    def costs(part: str) -> tuple[float, float]:
        def prepare() -> None:
            CompleteTinyGPTPipeline().prepare_training_data(part)

        return statistics.median(seconds(prepare) for _ in range(5)), trace_memory(prepare)[0]

    for unit, tenth, whole in zip(("time", "memory"), costs(text[: len(text) // 10]), costs(text)):
        record("pipeline", f"preparing the text, against a tenth: {unit}", {"Ratio": whole / tenth})


if __name__ == "__main__":
    for name, network, shape in [
        ("MLP", mlp(64, 256, 10), (16, 64)),
        ("CNN", SimpleCNN(10, 1), (8, 1, 8, 8)),
    ]:
        counts = verdicts(network, torch.randn(*shape))
        figures = {"From its copy": RUNS - counts["itself", "not told apart"]}
        record("verdicts", name, figures | {"From twice the work": counts["twice", "higher"]})
    corpus = read_text(sys.argv[1] if sys.argv[1:] else "shakespeare")
    training_overhead(corpus)
    preparing(corpus)
