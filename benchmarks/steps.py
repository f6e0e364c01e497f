"""Steps, captured and not, against PyTorch in eager mode."""

from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial

from harness import Work, alone, chosen, compare, fast, first_calls
from results import record
from workloads import cnn_step, gpt_step, lstm_step, mlp_step, mobile_step, resnet_eval, resnet_step

CHECKED = 5  # calls, of which the last two are replays
STEPS: dict[str, Callable[[str], Work]] = {
    "MLP": mlp_step,
    "CNN": cnn_step,
    "GPT": gpt_step,
    "LSTM": lstm_step,
    "MobileNet": mobile_step,
    "ResNet-18": resnet_step,
    "ResNet-18 in eval mode": resnet_eval,
}
OTHER_SIZES: dict[str, Callable[[str], Work]] = {
    "MLP of 301, 123 and 10; batch 37": partial(mlp_step, batch=37, inputs=301, hidden=123),
    "MLP of 1024, 2048 and 10; batch 512": partial(mlp_step, batch=512, inputs=1024, hidden=2048),
    "CNN of 3, 21 and 45 channels; 19 of 45 x 45": partial(
        cnn_step, batch=19, side=45, channels=(3, 21, 45)
    ),
    "GPT of 3 blocks, 3 heads, width 99; 5 x 77": partial(
        gpt_step, batch=5, length=77, width=99, heads=3, layers=3, vocabulary=101
    ),
    "GPT of 2 blocks, 6 heads, width 384; 2 x 512": partial(
        gpt_step, batch=2, length=512, width=384, heads=6, layers=2, vocabulary=1000
    ),
    "LSTM of 1 layer of 100; 7 x 150": partial(lstm_step, batch=7, length=150, width=100, layers=1),
    "MobileNet, 5/8 as wide; 6 of 75 x 75": partial(mobile_step, batch=6, side=75, width=5),
    "ResNet-18, 3/8 as wide; 10 of 50 x 50": partial(resnet_step, batch=10, side=50, width=24),
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=3, help="with 0, only compile")
    other = parser.add_mutually_exclusive_group()
    other.add_argument("--torch-compile", action="store_true", help="against torch.compile")
    other.add_argument("--numpy", action="store_true", help="ours on NumPy alone")
    options = chosen(parser, STEPS | OTHER_SIZES)
    for name in options.rows:
        step = (STEPS | OTHER_SIZES)[name]
        plain = partial(step, "tinytorch")
        ours, peer = partial(fast, partial(step, "tinytorch.capture")), partial(step, "torch")
        table, also = "steps", {"Ratio, not captured": partial(fast, plain)}
        if options.numpy:
            table, ours, also = "numpy_steps", plain, {}
        elif options.torch_compile:
            table, peer, also = "torch_compile", partial(step, "torch.compile"), {}
        elif name in OTHER_SIZES:
            table = "other_sizes"
        # Compile first, so that no compiler's memory is in a peak.
        for side in [ours, *also.values(), *[peer] * options.torch_compile]:
            alone(first_calls, side, CHECKED)
        if starts := options.starts:
            figures = compare(ours, peer, also=also, starts=starts, rounds=4, checked_calls=CHECKED)
            record(table, name, figures)


if __name__ == "__main__":
    main()
