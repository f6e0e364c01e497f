"""Naming a device. Any can be named and compared, but only the CPU can be used."""

import re
from typing import Any, Self

KINDS = "cpu", "cuda", "mps", "xpu", "meta", "xla"


class device(str):  # in lower case, as PyTorch has it
    """The name of a place for tensors. Here they all live on "cpu", and using another raises.

    >>> torch.device("cuda" if torch.cuda.is_available() else "cpu")
    'cpu'
    """

    type: str
    """The kind of device, such as "cpu"."""

    def __new__(cls, type: Any, index: int | None = None) -> Self:
        name = str(type) if index is None else f"{type}:{index}"
        found = re.fullmatch(rf"({'|'.join(KINDS)})(?::(\d+))?", name)
        if not found:
            raise ValueError(f"{name!r} names no device: the one that works here is 'cpu'")
        self = super().__new__(cls, "cpu" if name == "cpu:0" else name)
        vars(self).update(type=found[1], index=found[2] and int(found[2]))
        return self

    def __enter__(self) -> Self:
        require_cpu(self)
        return self

    def __exit__(self, *exception: object) -> None:
        pass


CPU = device("cpu")


def require_cpu(name: object) -> device:
    """The CPU, if that is what `name` says, or if it is None."""
    if name is not None and str(name) not in ("cpu", "cpu:0"):
        raise ValueError(
            f"tinytorch runs on the CPU, so the device is 'cpu', not {name!r}: name 'cpu' in its "
            "place, and leave out any .cuda()"
        )
    return CPU
