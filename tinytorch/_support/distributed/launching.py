"""Running a function, even one from a notebook, on several ranks of a real MPI job."""

import os
import pickle
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tinytorch._support.base.arguments import at_least
from tinytorch._support.distributed.world import NO_MPI, world
from tinytorch._support.kernels.matrices import usable_cores

MAX_RANKS = 64
THREAD_SETTINGS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def mpiexec(
    ranks: int, arguments: Sequence[Any], **options: Any
) -> subprocess.CompletedProcess[Any]:
    """Run Python with these arguments on this machine, on this tinytorch. Ranks share the cores."""
    if at_least(1, ranks, "ranks") > MAX_RANKS:
        raise ValueError(f"one machine gets at most {MAX_RANKS} ranks, not {ranks}")
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    if (program := shutil.which("mpiexec", path=folders)) is None:
        raise FileNotFoundError(f"there is no mpiexec: {NO_MPI}")
    threads = dict.fromkeys(THREAD_SETTINGS, str(max(usable_cores() // ranks, 1)))
    root = str(Path(__file__).parents[3])
    root = os.path.relpath(root) if os.pathsep in root else root  # or PYTHONPATH would split it
    path = [root, *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = threads | dict(os.environ) | {"PYTHONPATH": os.pathsep.join(path)}
    if seconds := options.pop("timeout", None):
        environment["MPIEXEC_TIMEOUT"] = str(seconds)  # so that mpiexec itself ends the ranks
    command = [program, "-n", str(ranks), sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, **options)


def on_ranks(ranks: int, function: Callable[..., Any], *args: Any, timeout: int = 300) -> list[Any]:
    """What `function(comm, *args)` returns on each rank. What they print is printed here."""
    import cloudpickle

    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job")  # which lasts only as long as this call
        job.write_bytes(cloudpickle.dumps((function, args)))
        how = {"capture_output": True, "encoding": "utf-8", "errors": "replace"}
        done = mpiexec(ranks, ["-m", __name__, job], timeout=timeout, **how)
        if done.returncode:
            raise RuntimeError(f"the job failed:\n{(done.stdout + done.stderr)[-4000:]}")
        print(done.stdout, end="")
        return [pickle.loads(job.with_name(str(rank)).read_bytes()) for rank in range(ranks)]


if __name__ == "__main__":
    comm, job = world(), Path(sys.argv[1])
    function, args = pickle.loads(job.read_bytes())
    job.with_name(str(comm.rank)).write_bytes(pickle.dumps(function(comm, *args)))
