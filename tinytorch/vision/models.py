"""torchvision's `models`. Programs often import one without using it, so only using one raises."""

from typing import Any, NoReturn


class _Absent:
    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"tinytorch has torchvision's data sets and transforms, but not models.{self._name}. "
            "Write the model with nn's layers, and load its weights with load_state_dict: "
            "the milestone `resnet` does so for ResNet-18"
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Absent(f"{self._name}.{name}")


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return _Absent(name)
