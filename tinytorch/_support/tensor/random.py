"""Random tensors. Each draw from the library's generator is an op, so hooks see it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import DTypeLike

from tinytorch._support.base import empty_init, replays, type_info
from tinytorch._support.base.arguments import also_spelled, fitting
from tinytorch._support.base.arrays import Array, DType, Shape
from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.op import Op
from tinytorch._support.base.precision import widened
from tinytorch._support.base.type_info import NARROW, finfo, iinfo
from tinytorch._support.tensor.creation import Options, Sizes, dtype_in, finished, like, shape_in
from tinytorch._support.tensor.generator import Generator, default_generator, draws_of
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.operands import as_tensor, operands

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

Source = Generator | None


class DrawOptions(Options, total=False):
    generator: Source


def _drawn_as(dtype: DType) -> Any:
    if dtype.kind != "f":
        raise TypeError(f"rand and randn draw floats, not {dtype}: use randint")
    return np.float64 if dtype.itemsize == 8 else np.float32


def _rand(shape: Shape, dtype: DType, generator: Source = None) -> Array:
    values = draws_of(generator).random(shape, dtype=_drawn_as(dtype))
    if dtype.char in NARROW:  # rounding to it could reach 1
        step = finfo(dtype).eps / 2
        values = np.floor(values / step) * step
    return np.asarray(values, dtype)


def _randn(shape: Shape, dtype: DType, generator: Source = None) -> Array:
    return np.asarray(draws_of(generator).standard_normal(shape, dtype=_drawn_as(dtype)), dtype)


def _randint(
    low: int, high: int | None, shape: Shape, dtype: DType, generator: Source = None
) -> Array:
    return np.asarray(draws_of(generator).integers(low, high, shape), dtype)


def _randperm(n: int, dtype: DType, generator: Source = None) -> Array:
    return np.asarray(draws_of(generator).permutation(n), dtype)


def _normal(mean: float, std: float, shape: Shape, dtype: DType, generator: Source = None) -> Array:
    return np.asarray(draws_of(generator).normal(mean, std, shape), dtype)


def _uniform(
    low: float, high: float, shape: Shape, dtype: DType, generator: Source = None
) -> Array:
    if empty_init.building.get():  # converting the generator's zeros would give them memory
        return np.zeros(shape, dtype)
    return np.asarray(draws_of(generator).uniform(low, high, shape), dtype)


def _multinomial(
    weights: Array, num_samples: int, replacement: bool, generator: Source = None
) -> Array:
    rows = np.atleast_2d(weights).astype(np.float64)
    needed = 1 if replacement else num_samples
    if not np.isfinite(rows).all() or (rows < 0).any() or ((rows > 0).sum(axis=1) < needed).any():
        raise ValueError(
            f"weights must be finite and not negative, with {needed} above 0 in each row"
        )
    draws = [
        draws_of(generator).choice(len(row), num_samples, replacement, row / row.sum())
        for row in rows
    ]
    return np.asarray(draws, np.int64).reshape(*weights.shape[:-1], num_samples)


def _standard_gamma(concentration: Array) -> Array:
    return np.asarray(core.generator.standard_gamma(concentration), concentration.dtype)


def _poisson(rates: Array, generator: Source) -> Array:
    if not (rates >= 0).all():
        raise ValueError(f"a rate must be 0 or more, not {rates.min()}")
    return np.asarray(draws_of(generator).poisson(widened(rates)), rates.dtype)


RAND = Op("rand", _rand, is_random=True)
RANDN = Op("randn", _randn, is_random=True)
RANDINT = Op("randint", _randint, is_random=True)
RANDPERM = Op("randperm", _randperm, is_random=True)
NORMAL = Op("normal", _normal, is_random=True)
UNIFORM = Op("uniform", _uniform, is_random=True)
STANDARD_GAMMA = Op("standard_gamma", _standard_gamma, is_random=True)
POISSON = Op("poisson", _poisson, is_random=True)
MULTINOMIAL = Op("multinomial", _multinomial, is_random=True)


def _draw(op: Op, attrs: dict[str, Any], default: DTypeLike | None, options: Any) -> Tensor:
    made = op(**attrs, dtype=dtype_in(options, default), generator=options.pop("generator", None))
    return finished(made, **options)


def rand(*size: Sizes, **options: Unpack[DrawOptions]) -> Tensor:
    """A new tensor of this shape, with random numbers spread evenly from 0 up to but not 1.

    The options are `dtype` (float32 unless given), `requires_grad` and `device`. `manual_seed`
    makes the draws repeatable, but they are not the numbers that PyTorch draws.

    >>> x = torch.rand(2, 3)
    >>> x.shape, bool(((0 <= x) & (x < 1)).all())
    (tinytorch.Size([2, 3]), True)
    """
    return _draw(RAND, {"shape": shape_in(size, options)}, None, options)


def randn(*size: Sizes, **options: Unpack[DrawOptions]) -> Tensor:
    """A new tensor of this shape, with random numbers from the standard normal distribution: the
    bell curve with mean 0 and standard deviation 1.

    The options are `dtype` (float32 unless given), `requires_grad` and `device`. `manual_seed`
    makes the draws repeatable, but they are not the numbers that PyTorch draws.

    >>> torch.randn(2, 3).shape
    tinytorch.Size([2, 3])
    >>> round(torch.randn(10_000).std().item(), 1)
    1.0
    """
    return _draw(RANDN, {"shape": shape_in(size, options)}, None, options)


def randint(
    low: Any = None,
    high: Any = None,
    size: Sequence[int] | None = None,
    **options: Unpack[DrawOptions],
) -> Tensor:
    """A new tensor of random integers from `low` up to but not including `high`.

    Call it as `randint(high, size)`, which starts at 0, or as `randint(low, high, size)`. `size` is
    a tuple. The options are `dtype` (int64 unless given), `requires_grad` and `device`.

    >>> dice = torch.randint(1, 7, (1000,))
    >>> dice.min().item(), dice.max().item()
    (1, 6)
    """
    if size is None:
        high, size = None, high
    if not isinstance(size, tuple | list):
        raise TypeError("randint needs a size, as in randint(10, (2, 3))")
    if low is None or high is None:
        low, high = 0, high if low is None else low
    if not low < high:
        raise ValueError(f"randint needs low < high, not {low} and {high}")
    if (dtype := dtype_in(options, np.int64)).kind in "iu":
        for bound in (low, high - 1):
            fitting(int(bound), dtype)
    return _draw(
        RANDINT, {"low": int(low), "high": int(high), "shape": tuple(size)}, np.int64, options
    )


def randperm(n: int, **options: Unpack[DrawOptions]) -> Tensor:
    """The integers from 0 to `n - 1`, each once, in random order. `x[randperm(len(x))]` shuffles
    rows.

    >>> sorted(torch.randperm(4).tolist())
    [0, 1, 2, 3]
    """
    return _draw(RANDPERM, {"n": n}, np.int64, options)


def uniform(
    low: float, high: float, shape: Shape, dtype: DTypeLike | None = None, generator: Source = None
) -> Tensor:
    """Numbers that are spread evenly from `low` to `high`."""
    dtype = np.dtype(type_info.default if dtype is None else dtype)
    return UNIFORM(low=float(low), high=float(high), shape=shape, dtype=dtype, generator=generator)


def rand_like(input: Tensor, **options: Unpack[DrawOptions]) -> Tensor:
    """Random numbers from 0 up to but not 1, as from `rand`, with the shape and dtype of `input`.

    >>> torch.rand_like(torch.zeros(2, 3)).shape
    tinytorch.Size([2, 3])
    """
    return rand(input.shape, **like(input, options))


def randn_like(input: Tensor, **options: Unpack[DrawOptions]) -> Tensor:
    """Standard normal random numbers, as from `randn`, with the shape and dtype of `input`.

    >>> torch.randn_like(torch.zeros(2, 3)).shape
    tinytorch.Size([2, 3])
    """
    return randn(input.shape, **like(input, options))


def randint_like(
    input: Tensor, low: int | None = None, high: int | None = None, **options: Unpack[DrawOptions]
) -> Tensor:
    """Random whole numbers from `low` up to but not `high`, with the shape and dtype of `input`.

    Given one bound, they are from 0 up to that.

    >>> torch.randint_like(torch.zeros(2, 3), 10).shape
    tinytorch.Size([2, 3])
    """
    return randint(low, high, input.shape, **like(input, options))


def normal(mean: Any, std: Any = 1.0, size: Any = None, **options: Unpack[DrawOptions]) -> Tensor:
    """Draws from normal distributions. `mean` and `std` are tensors that broadcast, or numbers.

    Two numbers need a `size`. No gradient flows through the draws: for that, write
    `mean + std * randn_like(std)`.

    >>> torch.normal(0, 1, size=(2, 3)).shape
    tinytorch.Size([2, 3])
    """
    if size is None and not (isinstance(mean, core.Tensor) or isinstance(std, core.Tensor)):
        raise TypeError("normal needs a size, or a tensor as its mean or its std")
    if not np.all(np.asarray(std) >= 0):
        raise ValueError(f"std must be 0 or more, not {np.asarray(std).min()}")
    if size is not None:
        attrs = {"mean": float(mean), "std": float(std), "shape": tuple(size)}
        return _draw(NORMAL, attrs, None, options)
    centre, spread = operands(mean, std, floating=True)
    shape = core.broadcast_shape(centre.shape, spread.shape)
    noise = randn(shape, dtype=centre.dtype, generator=options.pop("generator", None))
    drawn = centre.detach() + spread.detach() * noise
    return finished(_with_zero_gradient(drawn, centre, spread), **options)


def _with_zero_gradient(drawn: Tensor, *parameters: Tensor) -> Tensor:
    """As in PyTorch, a draw stays in the graph, so that `backward` through it is no error."""
    for x in filter(is_recorded, parameters):
        drawn = drawn.where(True, x)
    return drawn


def poisson(input: Tensor, generator: Source = None) -> Tensor:
    """For each element, a count of random events, whose mean is that element."""
    return _with_zero_gradient(POISSON(input.detach(), generator=generator), input)


def _shape_to_fill(tensor: Tensor) -> Shape:
    if (size := getattr(tensor, "_could_be_size", None)) is not None:
        raise ValueError(f"Tensor({size}) is one number: for {size} elements, fill zeros({size})")
    return tensor.shape


def _floats_to_fill(tensor: Tensor) -> dict[str, Any]:
    if not tensor.is_floating_point():
        raise TypeError(f"this draws floats, not {tensor.dtype}: use random_ or randint")
    return {"shape": _shape_to_fill(tensor), "dtype": tensor.dtype}


def _fine_noise(tensor: Tensor, generator: Source) -> Tensor:
    """From 0 up to 1, in float64, so that a tail has its right chance."""
    return rand(_shape_to_fill(tensor), dtype=np.float64, generator=generator)


class Sampling:
    def bernoulli(self: Tensor, p: float | None = None, *, generator: Source = None) -> Tensor:
        """For each element, 1 with that probability (or with `p`), and otherwise 0.

        >>> torch.bernoulli(Tensor([0, 1, 1]))
        Tensor([0., 1., 1.])
        """
        drawn = self.new_zeros(self.shape).bernoulli_(self if p is None else p, generator=generator)
        return _with_zero_gradient(drawn, self)

    def multinomial(
        self: Tensor, num_samples: int, replacement: bool = False, *, generator: Source = None
    ) -> Tensor:
        """Draw `num_samples` indices from each row, each with a chance in proportion to its weight.

        The weights are (classes,) or (N, classes), and need not add up to 1. Without `replacement`,
        no index is drawn twice from one row.

        >>> torch.multinomial(Tensor([[0, 0, 5], [1, 0, 0]]), num_samples=1)
        Tensor([[2],
                [0]], dtype=int64)
        """
        if self.ndim not in (1, 2) or num_samples < 1:
            raise ValueError(
                f"cannot draw {num_samples} samples from weights of shape {self.shape}"
            )
        attrs = {"num_samples": num_samples, "replacement": replacement}
        return MULTINOMIAL(self, **attrs, generator=generator)


class RandomFills:
    def normal_(
        self: Tensor, mean: float = 0, std: float = 1, *, generator: Source = None
    ) -> Tensor:
        """Fill this tensor in place with draws from a normal distribution, and return it.

        >>> round(torch.zeros(10_000).normal_(mean=3, std=0.5).mean().item(), 1)
        3.0
        """
        attrs = {"mean": float(mean), "std": float(std), **_floats_to_fill(self)}
        return self.copy_(NORMAL(**attrs, generator=generator))

    @also_spelled(to="high", **{"from": "low"})
    def uniform_(
        self: Tensor, low: float = 0, high: float = 1, *, generator: Source = None
    ) -> Tensor:
        """Fill this tensor in place with draws spread evenly from `low` to `high`, and return it.

        >>> round(torch.zeros(10_000).uniform_(2, 4).mean().item(), 1)
        3.0
        """
        return self.copy_(uniform(low, high, **_floats_to_fill(self), generator=generator))

    @also_spelled(**{"from": "low"})
    def random_(
        self: Tensor, low: int | None = None, to: int | None = None, *, generator: Source = None
    ) -> Tensor:
        """Fill this tensor with whole numbers from `low` up to but not `to`, and return it.

        Given one bound, they start at 0. Given none, they go as high as the dtype can count.
        """
        if self.is_floating_point():
            largest = int(2 / finfo(self.dtype).eps)
        else:
            largest = 1 if self.dtype == np.bool_ else iinfo(self.dtype).max
        low, to = (0, low) if to is None else (low or 0, to)
        high = largest + 1 if to is None else to
        shape = _shape_to_fill(self)
        return self.copy_(randint(low, high, shape, dtype=self.dtype, generator=generator))

    def bernoulli_(self: Tensor, p: Any = 0.5, *, generator: Source = None) -> Tensor:
        """Fill this tensor with 1 at probability `p`, a number or a tensor, and otherwise 0."""
        chances = as_tensor(p, np.dtype(np.float64)).detach()
        replays.require(
            (chances >= 0) & (chances <= 1), chances, "a probability is from 0 to 1, not"
        )
        return self.copy_(_fine_noise(self, generator) < chances)

    def exponential_(self: Tensor, lambd: float = 1, *, generator: Source = None) -> Tensor:
        """Fill this tensor with waiting times whose mean is `1 / lambd`, and return it."""
        if not lambd > 0:
            raise ValueError(f"lambd must be above 0, not {lambd}")
        times = (-_fine_noise(self, generator)).log1p() / -lambd
        return self.copy_(times.clamp(min=finfo(self.dtype).tiny))  # so that its log is finite

    def geometric_(self: Tensor, p: float, *, generator: Source = None) -> Tensor:
        """Fill this tensor with counts of tries until one succeeds, at probability `p` each."""
        if not 0 < p < 1:
            raise ValueError(f"p must be between 0 and 1, not {p}")
        return self.copy_(((-_fine_noise(self, generator)).log1p() / math.log1p(-p)).floor() + 1)

    def log_normal_(
        self: Tensor, mean: float = 1, std: float = 2, *, generator: Source = None
    ) -> Tensor:
        """Fill this tensor with numbers whose logarithms have this `mean` and `std`."""
        return self.normal_(mean, std, generator=generator).exp_()

    def cauchy_(
        self: Tensor, median: float = 0, sigma: float = 1, *, generator: Source = None
    ) -> Tensor:
        """Fill this tensor from a Cauchy distribution, whose tails are too long for a mean."""
        _floats_to_fill(self)
        return self.copy_(median + sigma * (math.pi * (_fine_noise(self, generator) - 0.5)).tan())


def new_seed(generator: Generator | None = None) -> int:
    """A seed drawn from the library's generator, so that `manual_seed` decides it, or from this."""
    return int(randint(2**63, (), generator=generator))


def get_rng_state() -> dict[str, Any]:
    """The random generator's state, for `set_rng_state`.

    It is a dict of plain values that JSON can hold, where PyTorch's is a tensor.
    """
    return default_generator.get_state()


def set_rng_state(state: dict[str, Any]) -> None:
    """Put the random generator back where `get_rng_state` found it, so the same draws come again.

    >>> state = torch.get_rng_state()
    >>> first = torch.rand(3)
    >>> torch.set_rng_state(state)
    >>> torch.equal(torch.rand(3), first)
    True
    """
    default_generator.set_state(state)
