"""Your tools shrink a trained CNN: profile it, prune its filters, distil, and quantize.

By default it uses the 1,797 digits that come with the course (E. Alpaydin and C. Kaynak, UCI
Machine Learning Repository, CC BY 4.0).
"""

import copy
from typing import NamedTuple

import numpy as np
from helpers.common import backend, finish, options
from helpers.image_training import Data, fit, logits_of, new_cnn, parse_with_images
from matplotlib.figure import Figure

from tinytorch import Tensor, nn
from tinytorch._support.datasets import Examples
from tinytorch.optimization.compression import KnowledgeDistillation, structured_prune
from tinytorch.optimization.quantization import quantize_model
from tinytorch.profiling.profiler import OpMetrics, Profiler, model_bytes

PRUNE_RATIO = 0.625
TIMES_SMALLER, POINTS_LOST = 10, 2
LEAST_ACCURACY = 0.5  # or a model that had learned nothing would have nothing to lose


class Stage(NamedTuple):
    parameters: int
    kilobytes: float
    megaflops: float  # for one image
    milliseconds: float  # for a batch
    accuracy: float


def measured(model: nn.Module, test: Examples) -> Stage:
    profiler, batch = Profiler(), test[0][:256]
    return Stage(
        profiler.count_parameters(model),
        model_bytes(model) / 1024,
        profiler.count_flops(model, batch[:1]) / 1e6,
        profiler.measure_latency(model, batch),
        100 * float(np.mean(logits_of(model, test[0]).argmax(1) == test[1])),
    )


def run(seed: int, data: Data | None = None, epochs: int | None = None) -> tuple[bool, Figure]:
    teacher, (images, labels), test = new_cnn(seed, data)
    fit(teacher, (images, labels), epochs, nn.CrossEntropyLoss())
    with OpMetrics() as metrics:
        taught = Tensor(logits_of(teacher, images))
    print(f"\nWhere the original's time goes, as it predicts:\n{metrics.table(top=4)}\n")

    stages = {"original": measured(teacher, test)}
    student = structured_prune(copy.deepcopy(teacher), PRUNE_RATIO)
    stages["pruned"] = measured(student, test)
    distillation = KnowledgeDistillation(teacher, student)

    # A batch's targets are its row numbers, so that the teacher has to run only once.
    def loss(logits: Tensor, rows: Tensor) -> Tensor:
        return distillation.distillation_loss(logits, taught[rows], labels[rows.numpy()])

    fit(student, (images, np.arange(len(images))), epochs, loss, rate=0.01, reads_values=True)
    stages["distilled"] = measured(student, test)
    stages["quantized"] = measured(quantize_model(student), test)

    print(f"\n{'':10} {'parameters':>10} {'kB':>7} {'MFLOP':>7} {'ms':>7} {'right':>7}")
    for name, stage in stages.items():
        print("{:10} {:10,} {:7.1f} {:7.2f} {:7.1f} {:6.1f}%".format(name, *stage))
    before, after = stages["original"], stages["quantized"]
    smaller, lost = before.kilobytes / after.kilobytes, before.accuracy - after.accuracy
    print(f"MFLOP are for one image, and ms for a batch of {len(test[0][:256])}.")
    print(f"{smaller:.1f} times smaller, for a change of {-lost:+.1f} points.")

    figure = Figure(figsize=(10, 2.6), layout="constrained")
    titles = {
        "kilobytes": "size, kB",
        "milliseconds": "a batch, ms",
        "accuracy": "% right, held out",
    }
    for axes, (field, title) in zip(figure.subplots(1, 3, sharey=True), titles.items()):
        bars = axes.barh(list(stages), [getattr(stage, field) for stage in stages.values()])
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set(title=title, ylim=(3.6, -0.6))
        axes.margins(x=0.18)
    met = (
        smaller >= TIMES_SMALLER and lost <= POINTS_LOST and after.accuracy >= 100 * LEAST_ACCURACY
    )
    return met, figure


if __name__ == "__main__":
    chosen, data = parse_with_images(options("compress", __doc__))
    with backend(chosen):
        met, figure = run(chosen.seed, data, chosen.epochs)
    target = (
        f"a trained model {TIMES_SMALLER} times smaller, that loses at most {POINTS_LOST} points"
    )
    finish(
        figure, chosen.plot, met, target, "harder images may lose more. Otherwise, " if data else ""
    )
