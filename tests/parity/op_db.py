"""Runs ops of PyTorch's `op_db` on the library, and prints each one's first failure.

    python -m tests.parity.op_db cumsum 'nn.functional.*pool*'   # with no name, all of them
    python -m tests.parity.op_db --save                          # and list those that pass whole

PyTorch's samples and answers are kept in the user's cache, so only the first run imports it.
"""

import argparse
import hashlib
import pickle
from collections import defaultdict
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

import tinytorch
from tests.parity.op_db_replay import ABSENT, WHOLE, function_for, judge

HERE = Path(__file__).parent
PASSING = HERE / "op_db_whole.txt"


def cached_entries():
    """Each op without its samples, and the folder that has a file for each with them."""
    recorder = hashlib.sha256((HERE / "op_db_record.py").read_bytes()).hexdigest()[:8]
    folder = user_cache_path("tinytorch-op-db") / f"{version('torch')}-{recorder}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "index").exists():
            from tests.parity.op_db_record import OPS, entry_for, record

            for name in OPS:
                (folder / f"{name}.pickle").write_bytes(pickle.dumps(record(name, precise=True)))
            (folder / "index").write_bytes(pickle.dumps([entry_for(name) for name in OPS]))
    return pickle.loads((folder / "index").read_bytes()), folder


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", help="names of ops, in which * matches anything")
    parser.add_argument("--save", action="store_true", help=f"write {PASSING.name}")
    options = parser.parse_args()
    if options.save and options.patterns:
        parser.error("--save runs every op, so name none")
    entries, folder = cached_entries()
    chosen = {}
    for pattern in options.patterns or ["*"]:
        found = [x for x in entries if fnmatchcase(x.full_name, pattern) or x.name == pattern]
        chosen |= {entry.full_name: entry for entry in found}
        if not found:
            print(f"no op is called {pattern}")
    verdicts = defaultdict(list)
    for name, entry in sorted(chosen.items()):
        verdict, failure = ABSENT, ""
        if function_for(tinytorch, entry):
            verdict, failure = judge(pickle.loads((folder / f"{name}.pickle").read_bytes()))
        verdicts[verdict].append(name)
        if failure:
            print(f"{verdict} {name}: {failure}")
    if verdicts[ABSENT]:
        print("absent:", *verdicts[ABSENT])
    print(", ".join(f"{len(names)} {verdict}" for verdict, names in verdicts.items()))
    if options.save:
        PASSING.write_text("".join(f"{name}\n" for name in verdicts[WHOLE]))


if __name__ == "__main__":
    main()
