"""The options that say how a language model chooses each token."""

import argparse
from typing import Any

from helpers.common import positive, refuse
from tinytorch._support.pretrained.decoding import require_sampling


def parse_with_sampling(
    parser: argparse.ArgumentParser,
) -> tuple[argparse.Namespace, dict[str, Any]]:
    parser.add_argument("--temperature", type=float, help="0 is greedy, and is the default")
    parser.add_argument("--top-k", type=positive, help="sample from the likeliest K")
    parser.add_argument("--top-p", type=float, help="sample from the likeliest that add up to P")
    chosen = parser.parse_args()
    if chosen.temperature is None:
        chosen.temperature = 0 if chosen.top_k is None and chosen.top_p is None else 1
    sampling = {name: getattr(chosen, name) for name in ("temperature", "top_k", "top_p")}
    try:
        require_sampling(**sampling)
    except ValueError as error:
        refuse(str(error), f"`{parser.prog} -- --help` lists the options.")
    return chosen, sampling
