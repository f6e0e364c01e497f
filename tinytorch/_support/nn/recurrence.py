"""What recurrent layers share: their weights, their checks, and stacks that run in two directions.

The step functions, and the loop over time, are the recurrent lesson's. Inside `accelerate()`, an
LSTM or a GRU runs that loop as one op, which has a fast kernel.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tinytorch._support.base import hooks
from tinytorch._support.base.arguments import at_least
from tinytorch._support.nn.packed import PackedSequence, reordered, stretches
from tinytorch._support.ops.recurrent import GATED_LAYER, lesson
from tinytorch._support.tensor.functions import cat, stack
from tinytorch.core.layers import Layer, dropout, initial_weights, linear
from tinytorch.core.tensor import Shape, Tensor

Parts = tuple[Tensor, ...]  # of a state: (h,), or an LSTM's (h, c)

BLOCKS = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}  # of rows in each weight
DEFAULTS = {
    "proj_size": 0, "num_layers": 1, "bias": True, "batch_first": False, "dropout": 0,
    "bidirectional": False, "nonlinearity": "tanh",
}  # fmt: skip


def plain_mode(nonlinearity: str) -> str:
    """PyTorch's name for a recurrent layer that has this activation, and no gates."""
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity is 'tanh' or 'relu', not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class Recurrent(Layer):
    """What a cell and a stack of layers share."""

    mode: str  # a key of BLOCKS
    _step: Callable[..., Any]  # (from_input, state, weight_hh, bias_hh) -> the next state

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        self.bias = bias
        self.input_size = at_least(1, input_size, "input_size")
        self.hidden_size = at_least(1, hidden_size, "hidden_size")

    def _add_weights(self, suffix: str, inputs: int, projected: int = 0) -> list[str]:
        rows = BLOCKS[self.mode] * self.hidden_size
        shapes: dict[str, Shape] = {"weight_ih": (rows, inputs)}
        shapes["weight_hh"] = rows, projected or self.hidden_size
        if self.bias:
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
        if projected:
            shapes["weight_hr"] = projected, self.hidden_size
        for name, shape in shapes.items():
            setattr(self, name + suffix, initial_weights(shape, self.hidden_size))
        return [name + suffix for name in shapes]

    def reset_parameters(self) -> None:
        """Draw every weight and bias again, as for a new layer."""
        for parameter in self.parameters():
            parameter.detach().copy_(initial_weights(parameter.shape, self.hidden_size).detach())

    def _require_input(self, x: Tensor, *layouts: str) -> None:
        name, ranks = type(self).__name__, map(len, layouts)
        if not isinstance(x, Tensor):
            raise TypeError(f"{name} takes a Tensor, not {type(x).__name__}: use Tensor(x)")
        if x.ndim not in ranks or x.shape[-1] != self.input_size:
            shapes = " or ".join(f"({', '.join(letters)})" for letters in layouts)
            raise ValueError(
                f"{name} takes {shapes} with input_size D = {self.input_size}, not shape {x.shape}"
            )

    def _first_state(self, given: Any, x: Tensor, sizes: Shape, projected: int = 0) -> Parts:
        """The state that was given, once it is checked; or zeros."""
        shapes = {"h": (*sizes, projected or self.hidden_size)}
        if self.mode == "LSTM":
            shapes["c"] = (*sizes, self.hidden_size)
        if given is None:
            return tuple(x.new_zeros(shape) for shape in shapes.values())
        parts = tuple(given) if isinstance(given, tuple | list) else (given,)
        if len(parts) != len(shapes) or not all(isinstance(part, Tensor) for part in parts):
            wanted = "a pair of Tensors, (h, c)" if self.mode == "LSTM" else "one Tensor"
            found = ", ".join(type(part).__name__ for part in parts)
            raise TypeError(f"the state of {type(self).__name__} is {wanted}, not ({found})")
        for part, (name, shape) in zip(parts, shapes.items()):
            if part.shape != shape:
                raise ValueError(
                    f"for an input of shape {x.shape}, the state {name} of {self!r} "
                    f"needs shape {shape}, not {part.shape}"
                )
            if part.dtype != x.dtype:
                raise TypeError(f"the input is {x.dtype}, but the state {name} is {part.dtype}")
        return parts

    def _advance(self, from_input: Tensor, parts: Parts, weight: Tensor, bias: Any) -> Parts:
        state = self._step(from_input, _as_state(parts), weight, bias)
        return tuple(state) if self.mode == "LSTM" else (state,)

    def extra_repr(self) -> str:
        """The two sizes, and each setting that is not the default."""
        unusual = [f"{n}={vars(self)[n]}" for n, x in DEFAULTS.items() if vars(self).get(n, x) != x]
        return ", ".join([str(self.input_size), str(self.hidden_size), *unusual])


def _as_state(parts: Parts) -> Any:
    return parts if len(parts) > 1 else parts[0]


def _as_one_op(weight: Tensor, bias: Any, inputs: Tensor, first: Parts) -> tuple[Tensor, Parts]:
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    states, steps = GATED_LAYER(inputs, weight, bias, *first), len(inputs)
    return states[:steps], tuple(states[steps - 1 + n] for n in range(len(first)))


class RNNCellBase(Recurrent):
    """One time step: an input (B, input_size) and a state -> the next state. B may be left out."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Any = None
    bias_hh: Any = None

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size)
        self.to(device=device, dtype=dtype)

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        self._require_input(input, "BD", "D")
        parts = self._first_state(hx, input, input.shape[:-1])
        if input.ndim == 1:
            batch = self._next(input.unsqueeze(0), tuple(part.unsqueeze(0) for part in parts))
            return _as_state(tuple(part.squeeze(0) for part in batch))
        return _as_state(self._next(input, parts))

    def _next(self, x: Tensor, parts: Parts) -> Parts:
        from_input = linear(x, self.weight_ih, self.bias_ih)
        return self._advance(from_input, parts, self.weight_hh, self.bias_hh)


class RNNBase(Recurrent):
    """Recurrent layers, one above another: inputs and a first state -> (outputs, the last state).

    The inputs are (T, B, input_size); or (B, T, input_size), with `batch_first`; or one sequence,
    (T, input_size); or a `PackedSequence`. The outputs are the top layer's, in the same form.
    A state is (layers · directions, B, hidden_size) even with `batch_first`, and zeros by default.

    `dropout` acts between layers. `bidirectional` gives each layer a twin that reads backwards,
    and puts their outputs side by side. In an LSTM, `proj_size` shortens h with one more weight.
    """

    weight_ih_l0: Tensor  # and so on, for each layer
    weight_hh_l0: Tensor
    bias_ih_l0: Tensor
    bias_hh_l0: Tensor
    _unroll: Callable[..., tuple[Tensor, Any]]  # (step, inputs, state) -> (outputs, state)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"dropout is a probability, from 0 to 1, not {dropout}")
        if dropout and num_layers == 1:
            warnings.warn("dropout acts between layers, so one layer has none", stacklevel=2)
        if proj_size and (self.mode != "LSTM" or not 0 < proj_size < hidden_size):
            raise ValueError(
                f"proj_size={proj_size} is for an LSTM, and must be below hidden_size={hidden_size}"
            )
        self.num_layers, self.batch_first = at_least(1, num_layers, "num_layers"), batch_first
        self.dropout, self.bidirectional, self.proj_size = float(dropout), bidirectional, proj_size
        directions = ["", "_reverse"] if bidirectional else [""]
        between = len(directions) * (proj_size or hidden_size)
        self._all_weights = [
            self._add_weights(f"_l{layer}{direction}", between if layer else input_size, proj_size)
            for layer in range(num_layers)
            for direction in directions
        ]
        self.to(device=device, dtype=dtype)

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """A list of the parameters for each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def flatten_parameters(self) -> None:
        """Nothing: in PyTorch this moves the weights into the layout that a GPU's kernels need."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            return self._run_packed(input, hx)
        self._require_input(input, "BTD" if self.batch_first else "TBD", "TD")
        is_batch = input.ndim == 3
        x = input.transpose(0, 1) if is_batch and self.batch_first else input
        if not len(x):
            raise ValueError(f"a sequence needs at least one step, but the shape is {input.shape}")
        sizes = (len(self._all_weights), *x.shape[1:-1])
        parts = self._first_state(hx, input, sizes, self.proj_size)
        if not is_batch:
            x, parts = x.unsqueeze(1), tuple(part.unsqueeze(1) for part in parts)
        x, parts = self._run_layers(x, parts, None)
        if not is_batch:
            return x.squeeze(1), _as_state(tuple(part.squeeze(1) for part in parts))
        return x.transpose(0, 1) if self.batch_first else x, _as_state(parts)

    def _run_packed(self, packed: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        self._require_input(packed.data, "ND")
        sizes = (len(self._all_weights), int(packed.batch_sizes[0]))
        parts = self._first_state(hx, packed.data, sizes, self.proj_size)
        parts = tuple(reordered(part, packed.sorted_indices, 1) for part in parts)
        data, parts = self._run_layers(packed.data, parts, packed.batch_sizes)
        parts = tuple(reordered(part, packed.unsorted_indices, 1) for part in parts)
        return packed._replace(data=data), _as_state(parts)

    def _run_layers(self, x: Tensor, first: Parts, sizes: Tensor | None) -> tuple[Tensor, Parts]:
        """`x` is (T, B, D); or, if it has batch `sizes`, packed rows."""
        starts, ends = zip(*first), []
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, self.training) if layer else x
            sides = []
            for direction in ["", "_reverse"] if self.bidirectional else [""]:
                outputs, end = self._run_layer(x, next(starts), sizes, f"_l{layer}{direction}")
                sides.append(outputs)
                ends.append(end)
            x = cat(sides, -1) if self.bidirectional else sides[0]
        return x, tuple(stack(parts) for parts in zip(*ends))

    def _can_be_one_op(self) -> bool:
        if not hooks.is_accelerated():
            return False
        active, kind = hooks.active(), type(self)
        usual = getattr(lesson, self.mode, None)  # LSTM or GRU
        is_usual = usual and (kind._step, kind._unroll) == (usual._step, usual._unroll)
        return bool(is_usual) and not any(hook.needs_each_op for hook in active)

    def _run_layer(
        self, x: Tensor, state: Parts, sizes: Tensor | None, suffix: str
    ) -> tuple[Tensor, Parts]:
        names = ["weight_ih", "bias_ih", "weight_hh", "bias_hh", "weight_hr"]
        found: list[Any] = [getattr(self, name + suffix, None) for name in names]
        weight_ih, bias_ih, weight_hh, bias_hh, weight_hr = found
        backwards = suffix.endswith("_reverse")

        def step(from_input: Tensor, parts: Parts) -> tuple[Tensor, Parts]:
            h, *rest = self._advance(from_input, parts, weight_hh, bias_hh)
            h = h if weight_hr is None else linear(h, weight_hr)
            return h, (h, *rest)

        run: Any = partial(self._unroll, step)
        if weight_hr is None and x.dtype == np.float32 and self._can_be_one_op():
            run = partial(_as_one_op, weight_hh, bias_hh)

        def read(block: Tensor, parts: Parts) -> tuple[Tensor, Parts]:
            outputs, parts = run(block.flip(0) if backwards else block, parts)
            return outputs.flip(0) if backwards else outputs, parts

        from_inputs = linear(x, weight_ih, bias_ih)  # one product, for all the steps
        if sizes is None:
            return read(from_inputs, state)
        order, rows = -1 if backwards else 1, []
        for block in stretches(from_inputs, sizes)[::order]:
            # The other sequences have ended, or backwards have not begun, so their states wait.
            running = block.shape[1]
            outputs, moved = read(block, tuple(part[:running] for part in state))
            state = tuple(cat([new, old[running:]]) for new, old in zip(moved, state))
            rows.append(outputs.flatten(0, 1))
        return cat(rows[::order]), state
