"""`Variable`, which older PyTorch programs put around their tensors."""

from typing import Any

from tinytorch._support.tensor.functions import is_tensor


class _AnyTensor(type):
    def __instancecheck__(cls, value: object) -> bool:
        return is_tensor(value)


class Variable(metaclass=_AnyTensor):
    """`data.detach().requires_grad_(requires_grad)`. Every Tensor counts as a Variable.

    `volatile` has no effect, as in PyTorch today: use `no_grad`.
    """

    def __new__(cls, data: Any, requires_grad: bool = False, volatile: bool = False) -> Any:
        if not is_tensor(data):
            raise TypeError(f"a Variable is made from a Tensor, not {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)
