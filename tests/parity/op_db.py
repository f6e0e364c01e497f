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


def cached(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def filled_cache():
    """A folder with an index of all the ops, and the samples of each that the library has."""
    recorder = b"".join((HERE / f"op_db_{x}.py").read_bytes() for x in ("record", "replay"))
    key = f"{version('torch')}-{hashlib.sha256(recorder).hexdigest()[:8]}"
    folder = user_cache_path("tinytorch-op-db", ensure_exists=True) / key

    def keep(name, value):
        (folder / "partial").write_bytes(pickle.dumps(value))
        (folder / "partial").replace(folder / f"{name}.pickle")

    with FileLock(folder.parent / "lock"):
        folder.mkdir(exist_ok=True)
        if not (folder / "ops.pickle").exists():
            from tests.parity.op_db_record import OPS, entry_for

            keep("ops", [entry_for(name) for name in OPS])
        for entry in cached(folder, "ops"):
            name = entry.full_name
            if function_for(tinytorch, entry) and not (folder / f"{name}.pickle").exists():
                from tests.parity.op_db_record import record

                keep(name, record(name, precise=True))
    return folder


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", help="names of ops, in which * matches anything")
    parser.add_argument("--save", action="store_true", help=f"write {PASSING.name}")
    options = parser.parse_args()
    if options.save and options.patterns:
        parser.error("--save runs every op, so name none")
    folder, chosen = filled_cache(), {}
    entries = cached(folder, "ops")
    for pattern in options.patterns or ["*"]:
        found = [x for x in entries if fnmatchcase(x.full_name, pattern) or x.name == pattern]
        chosen |= {entry.full_name: entry for entry in found}
        if not found:
            print(f"no op is called {pattern}")
    verdicts = defaultdict(list)
    for name, entry in sorted(chosen.items()):
        verdict, failure = ABSENT, ""
        if function_for(tinytorch, entry):
            verdict, failure = judge(cached(folder, name))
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
