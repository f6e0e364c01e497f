"""Between tensors and Python, NumPy and other dtypes."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from tinytorch._support.base import arguments, hooks, replays, storage, type_info
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.layouts import require_dense
from tinytorch._support.base.op import Node, Op
from tinytorch._support.base.precision import widened
from tinytorch._support.base.type_info import FLOATS
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

CAST = Op(
    "cast",
    lambda x, dtype: x.astype(dtype, order="C"),
    gradient=lambda grad, out, x, dtype: grad,  # the engine converts it back
    result=lambda x, dtype: (x.shape, np.dtype(dtype)),
    scalar="{type}({0})",
    onnx=lambda graph, x, dtype: graph.cast(x, dtype),
)

# NumPy's functions for Python's operators, with the methods for a Tensor on the left and right
OPERATORS = {
    np.add: ("__add__", "__radd__"),
    np.subtract: ("__sub__", "__rsub__"),
    np.multiply: ("__mul__", "__rmul__"),
    np.true_divide: ("__truediv__", "__rtruediv__"),
    np.floor_divide: ("__floordiv__", "__rfloordiv__"),
    np.remainder: ("__mod__", "__rmod__"),
    np.power: ("__pow__", "__rpow__"),
    np.matmul: ("__matmul__", "__rmatmul__"),
    np.equal: ("__eq__", "__eq__"),
    np.not_equal: ("__ne__", "__ne__"),
    np.less: ("__lt__", "__gt__"),
    np.less_equal: ("__le__", "__ge__"),
    np.greater: ("__gt__", "__lt__"),
    np.greater_equal: ("__ge__", "__le__"),
    np.bitwise_and: ("__and__", "__rand__"),
    np.bitwise_or: ("__or__", "__ror__"),
    np.bitwise_xor: ("__xor__", "__rxor__"),
}
REDUCTIONS = {np.sum, np.prod, np.mean, np.std, np.var, np.max, np.min, np.amax, np.amin}
_print_options: dict[str, Any] = {"precision": 4}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Say how tensors print: how many digits, and above how many elements only their edges.

    The `profile` is "default", "short" or "full". `sci_mode=False` shows tiny numbers as 0.
    """
    profiles = {"default": {}, "short": {"precision": 2}, "full": {"threshold": np.inf}}
    if profile is not None:
        if profile not in profiles:
            raise ValueError(f"profile is one of {', '.join(profiles)}, not {profile!r}")
        _print_options.clear()
        _print_options.update({"precision": 4} | profiles[profile])  # type: ignore[operator]
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems}
    given |= {"max_line_width": linewidth, "suppress_small": sci_mode is False or None}
    _print_options.update({name: value for name, value in given.items() if value is not None})


class Conversion:
    _array: Array
    _base: Tensor | None
    grad_fn: Node | None
    device = arguments.device("cpu")
    """Where the tensor's memory is. Here that is always the CPU.

    >>> Tensor([1, 2]).device
    'cpu'
    """

    @property
    def data(self: Tensor) -> Any:
        """The same memory, outside the computational graph, as `detach()` gives it.

        It is a Tensor: for a NumPy array, use `numpy()`. Assigning a tensor or an array to `.data`
        makes that this tensor's memory.

        >>> w = Tensor([1, 2], requires_grad=True)
        >>> w.data
        Tensor([1., 2.])
        """
        return self.detach()

    @data.setter
    def data(self: Tensor, values: Any) -> None:
        if not isinstance(values, Conversion):
            array = np.require(np.asarray(values), requirements="W")  # a read-only one is copied
        elif (array := values._array) is self._array:
            return  # the end of `p.data -= step`, which has written already
        if arguments.as_dtype(array.dtype).char not in FLOATS and self.requires_grad:
            raise TypeError(f"a tensor that requires a gradient holds floats, not {array.dtype}")
        if self.grad_fn is not None:  # its rule may need the values that it had
            former = self.detach()
            former.requires_grad, former.grad_fn = True, self.grad_fn
            self.grad_fn = CAST.node((former,), {"dtype": array.dtype})
        self._array, self._base, self._data_version = array, None, storage.next_version()
        vars(self).pop("_could_be_size", None)

    def numpy(self: Tensor, *, force: bool = False) -> Array:
        """The NumPy array that holds the tensor's numbers. It is no copy, so a change to one shows
        in the other.

        While the tensor requires a gradient the array is read-only, where PyTorch would raise an
        error. `detach().numpy()` can be written to. `to_numpy` is the same method.

        >>> Tensor([1, 2]).numpy()
        array([1., 2.], dtype=float32)
        """
        array = hooks.read(self._array)
        base = self if self._base is None else self._base  # of a view made under no_grad()
        if self.requires_grad or base.requires_grad:
            return _read_only(array)
        if storage.kept:
            storage.Kept.before_write([array])
        return array

    to_numpy = numpy  # the name by which matplotlib asks

    def tolist(self) -> Any:
        """A copy of the numbers as nested Python lists. A tensor of shape () gives a plain number.

        >>> Tensor([[1, 2], [3, 4]]).tolist()
        [[1.0, 2.0], [3.0, 4.0]]
        """
        return hooks.read(self._array).tolist()

    def item(self) -> Any:
        """The tensor's only element, as a plain Python number. It raises if there is not exactly
        one.

        The number has no graph behind it, so this is the way to print or store a loss.

        >>> Tensor([1, 2]).sum().item()
        3.0
        """
        if self._array.size != 1:
            raise ValueError(
                f"a tensor of shape {self._array.shape} is not a single value: "
                "index it, or reduce it with sum(), mean(), any() or all()"
            )
        return hooks.read(self._array).item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.is_floating_point() or self._array.size != 1:
            raise TypeError("only a tensor of one integer can be used as a Python integer")
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or not self._array.ndim else repr(self)

    def __repr__(self: Tensor) -> str:
        name = type(self).__name__
        values = widened(self.numpy()) if self.dtype.char == "E" else self.numpy()
        parts = [np.array2string(values, separator=", ", prefix=f"{name}(", **_print_options)]
        if self.dtype != np.float32:
            parts.append(f"dtype={self.dtype}")
        if self.requires_grad:
            parts.append(f"grad_fn={self.grad_fn}" if self.grad_fn else "requires_grad=True")
        return f"{name}({', '.join(parts)})"

    def __array__(self: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __array_function__(self: Tensor, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Left to itself, `np.std(tensor)` would call the tensor's `std`, which is PyTorch's."""
        if function in REDUCTIONS and is_recorded(self):
            raise _gradient_lost(function)
        if function not in (np.shape, np.ndim):  # which need no values
            args = tuple(map(_for_numpy, args))
            kwargs = {name: _for_numpy(value) for name, value in kwargs.items()}
        return np.empty(0).__array_function__(function, (np.ndarray,), args, kwargs)

    def __array_ufunc__(self: Tensor, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        """`array * tensor` is a Tensor; `array -= tensor` and `np.exp(tensor)` are NumPy's."""
        if ufunc in OPERATORS and method == "__call__" and not kwargs:
            (left, right), (forward, reflected) = inputs, OPERATORS[ufunc]
            return getattr(self, forward)(right) if left is self else getattr(self, reflected)(left)
        tensors = [value for value in inputs if isinstance(value, Conversion)]
        if is_recorded(*tensors):
            raise _gradient_lost(ufunc)
        if any(isinstance(target, Conversion) for target in kwargs.get("out", ())):
            raise TypeError("NumPy's out= takes an array: pass tensor.detach().numpy()")
        kwargs = {name: _for_numpy(value) for name, value in kwargs.items()}
        return getattr(ufunc, method)(*map(_for_numpy, inputs), **kwargs)

    def detach(self: Tensor) -> Tensor:
        """A tensor on the same memory that is outside the computational graph.

        No gradient flows back through it. It is no copy: for that, use `detach().clone()`.

        >>> y = Tensor([1, 2], requires_grad=True) * 3
        >>> y.requires_grad, y.detach().requires_grad
        (True, False)
        """
        return core.Tensor.wrap(self._array)

    def clone(self: Tensor, *, memory_format: Any = None) -> Tensor:
        """A contiguous copy, with memory of its own. Gradients still flow back to the original.

        >>> x = Tensor([1, 2])
        >>> y = x.clone()
        >>> y[0] = 9
        >>> x, y
        (Tensor([1., 2.]), Tensor([9., 2.]))
        """
        if memory_format is not None:
            require_dense(None, memory_format)
        return CAST(self, dtype=self.dtype)

    def __deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
        if self.grad_fn is not None:
            raise RuntimeError("a recorded result cannot be deep-copied: detach() or clone() it")
        if recorder := replays.recorder.get():  # no op makes the copy, so a replay would not
            recorder.refuse("it makes a deep copy of a tensor: use clone(), or copy_() in place")
        twin = memo[id(self)] = object.__new__(type(self))
        state = self.__getstate__()
        if self._is_parameter:
            state["_array"] = self._array.view()  # so that it is not the copy of a `.data` too
        elif self.grad is not None:
            state["grad"] = self.grad
        vars(twin).update(copy.deepcopy(state, memo))
        return twin

    def to(
        self: Tensor,
        *where: Any,
        dtype: DTypeLike | None = None,
        device: Any = None,
        non_blocking: bool = False,
        copy: bool = False,
        memory_format: Any = None,
    ) -> Tensor:
        """The same numbers in another dtype: a copy, or this very tensor if it has that dtype
        already and `copy` is not asked for.

        Give a dtype, or a tensor whose dtype to take. Floats that become integers lose their
        fractions. `to("cpu")` changes nothing, and any other device raises an error.

        >>> Tensor([1.7, -1.7]).to(torch.int64)
        Tensor([ 1, -1], dtype=int64)
        """
        if len(where) == 1 and where[0] is self.dtype and not copy and device is None:
            return self
        dtype = target_dtype(where, dtype, device)
        if memory_format is not None:
            require_dense(None, memory_format)
        if dtype is not None and self.dtype != dtype:
            return CAST(self, dtype=dtype)
        # By position, two bools are `non_blocking` and `copy`.
        is_copied = copy or (len(where) > 2 and type(where[-2]) is bool and where[-1])
        return self.clone() if is_copied else self

    def type_as(self: Tensor, other: Tensor) -> Tensor:
        """This tensor in the dtype of `other`. It is copied only if the two dtypes differ.

        >>> torch.tensor([1, 2]).type_as(Tensor([0.5]))
        Tensor([1., 2.])
        """
        return self.to(other.dtype)

    def is_floating_point(self) -> bool:
        """Whether the dtype is one of floats, such as float32. Only those can have gradients.

        >>> torch.tensor([1.0]).is_floating_point(), torch.tensor([1]).is_floating_point()
        (True, False)
        """
        return self._array.dtype.char in FLOATS

    def _floating(self: Tensor) -> Tensor:
        return self if self._array.dtype.char in FLOATS else self.to(type_info.default)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


def _for_numpy(value: Any) -> Any:
    """Read-only, because a write by one of NumPy's functions would not move the version."""
    return _read_only(hooks.read(value._array)) if isinstance(value, Conversion) else value


def _gradient_lost(function: Any) -> TypeError:
    return TypeError(
        f"np.{function.__name__} would drop the graph of a tensor that requires a gradient: "
        "use the tensor's own method, or pass tensor.detach() if that is what you mean"
    )


class _OnlyOnArrays:
    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, tensor: object, owner: type) -> NoReturn:
        raise AttributeError(
            f"a Tensor has no attribute {self.name!r}, but its NumPy array has: "
            f"use .numpy().{self.name}"
        )


class ArrayAttributes:
    """The last of a Tensor's bases. A `__getattr__` would slow down every other attribute."""

    vars().update({name: _OnlyOnArrays() for name in dir(np.ndarray) if name[0] != "_"})

    def __dir__(self) -> list[str]:
        names = super().__dir__()
        return [name for name in names if name in vars(self) or hasattr(type(self), name)]


def target_dtype(where: tuple[Any, ...], dtype: Any, device: Any) -> np.dtype[Any] | None:
    """The dtype, if any, among the arguments of a `to` method."""
    arguments.device(device)
    for target in where:
        if isinstance(target, str) and target not in map(str, arguments.DTYPES):
            arguments.device(target)
        elif type(target) is not bool:
            dtype = target._array.dtype if isinstance(target, Conversion) else target
    return None if dtype is None else arguments.as_dtype(dtype)
