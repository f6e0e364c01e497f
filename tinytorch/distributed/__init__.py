"""Training on several processes, or several machines.

That is done by `distributed.parallel`, over MPI. PyTorch's process groups can only be imported.
"""

from enum import Enum

from tinytorch._support.base.unavailable import unavailable

_REASON = "it has no process groups. For several processes, see tinytorch.distributed.parallel"
NEED_A_GROUP = {
    "ProcessGroup", "all_gather", "all_gather_object", "all_reduce", "barrier", "broadcast",
    "destroy_process_group", "gather", "get_rank", "get_world_size", "init_process_group",
    "new_group", "recv", "reduce", "scatter", "send",
}  # fmt: skip
vars().update({name: unavailable(f"distributed.{name}", _REASON) for name in NEED_A_GROUP})


class ReduceOp(Enum):
    """The ways in which PyTorch's `all_reduce` combines tensors."""

    SUM, AVG, PRODUCT, MIN, MAX = range(5)


def is_available() -> bool:
    """Whether there are process groups: False."""
    return False


is_initialized = is_nccl_available = is_gloo_available = is_available
