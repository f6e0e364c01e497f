"""Names that programs import or mention, for things that this library cannot do."""

from typing import Any, NoReturn

NO_GPU = "tensors live on the CPU here. Choose the device by `torch.cuda.is_available()`"


def unavailable(name: str, reason: str) -> Any:
    """A class that serves in annotations and `isinstance`, and raises when it is called."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"tinytorch cannot do {name}: {reason}")

    return type(name.rpartition(".")[2], (), {"__new__": refuse, "__module__": __name__})
