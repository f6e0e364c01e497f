"""What OpMetrics adds to a GPT step, and how much of the step its ops account for."""

import statistics

from harness import seconds, verdict
from workloads import gpt_step

from tinytorch.profiling.profiler import OpMetrics

PAIRS = 100


def main() -> None:
    step, metrics, ratios = gpt_step("tinytorch"), OpMetrics(), []

    def watched() -> None:
        with metrics:
            step()

    step()
    # In one process and in turns, since the difference is smaller than that between two processes.
    for pair in range(PAIRS):
        times = {work: seconds(work) for work in [step, watched][:: 1 if pair % 2 else -1]}
        ratios.append(times[watched] / times[step])
    low, ratio, high = statistics.quantiles(ratios, n=4)
    print(f"with OpMetrics: {ratio:.3f}x (quartiles {low:.3f} to {high:.3f}){verdict(ratio, 1.05)}")
    outside = 1 - sum(metrics.ops.values()) / metrics.total_ms
    print(f"share of the total outside any op: {outside:.3f}{verdict(outside, 0.15)}")


if __name__ == "__main__":
    main()
