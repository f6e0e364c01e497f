"""PyTorch's settings for a whole process."""

from typing import Any

from tinytorch._support.base.arguments import at_least
from tinytorch._support.base.devices import CPU, device, require_cpu

_asked: dict[str, Any] = {"deterministic": False, "precision": "highest"}


def get_default_device() -> device:
    """Where new tensors are made, which is always the CPU."""
    return CPU


def set_default_device(device: object) -> None:
    """Accept the CPU, and raise for any other device."""
    require_cpu(device)


def get_num_threads() -> int:
    """How many threads NumPy's matrix products use."""
    from threadpoolctl import threadpool_info

    return max((x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"), default=1)


def set_num_threads(count: int) -> None:
    """Limit the threads of NumPy's matrix products. `accelerate` has its own `threads`."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(at_least(1, count, "the number of threads"), "blas")


def set_num_interop_threads(count: int) -> None:
    """Accepted, and without effect: ops run one after another."""
    at_least(1, count, "the number of threads")


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Note the wish. Every op here gives the same result on each run anyway."""
    _asked["deterministic"] = bool(mode)


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last given."""
    return _asked["deterministic"]


def set_float32_matmul_precision(precision: str) -> None:
    """Note how much a product may be rounded. Here each is computed in full float32."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"the precision is 'highest', 'high' or 'medium', not {precision!r}")
    _asked["precision"] = precision


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given."""
    return _asked["precision"]
