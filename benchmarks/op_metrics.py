"""What OpMetrics adds to a GPT step, and how much of the step its ops account for."""

from harness import seconds
from results import quartiles, record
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
    share = round(100 * sum(metrics.ops.values()) / metrics.total_ms)
    record("op_metrics", "GPT", {"Ratio": quartiles(ratios), "Time inside ops (%)": share})


if __name__ == "__main__":
    main()
