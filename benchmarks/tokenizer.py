"""Learning 1,000 BPE merges from a text, and encoding it; and whether both are linear.

python benchmarks/tokenizer.py [FILE]    # by default, Tiny Shakespeare is downloaded
"""

import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import seconds
from results import record

sys.path.append(str(Path(__file__).parents[1] / "milestones"))
from helpers.text_data import read_text

from tinytorch.text.tokenization import BPETokenizer


def report(name: str, work: Callable[[str], object], text: str) -> None:
    # In turns, so that both sizes see the same drift in the machine's speed.
    rounds = [
        [seconds(partial(work, part)) for part in (text[: len(text) // 4], text)] for _ in range(5)
    ]
    full = statistics.median(whole for _, whole in rounds)
    growth = statistics.median(whole / quarter for quarter, whole in rounds)
    record("tokenizer", name, {"Time (s)": full, "Against a quarter": growth}, digits=2)


def main() -> None:
    text = read_text(sys.argv[1] if sys.argv[1:] else "shakespeare")
    one_word, tokenizer = "".join(filter(str.isalpha, text)), BPETokenizer(256 + 1000)
    report("learning 1,000 merges from one word", tokenizer.train, one_word)
    report("learning 1,000 merges", tokenizer.train, text)
    report("encoding", tokenizer.encode, text)
    report("encoding one word", tokenizer.encode, one_word)


if __name__ == "__main__":
    main()
