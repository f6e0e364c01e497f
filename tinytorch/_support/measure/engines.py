"""One set of operators, on any library that has PyTorch's names."""

import gc
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any

import numpy as np
import psutil

import tinytorch
from tinytorch._support.base.arguments import at_least
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.hooks import is_accelerated as is_accelerated
from tinytorch._support.base.installing import install_command
from tinytorch._support.nn.windows import Size

DTYPES = ("float16", "float32", "float64")


def dtype_name(dtype: Any) -> str:
    """From a name, or from NumPy's, tinytorch's or PyTorch's dtype."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.").lower()
    if name not in DTYPES:
        raise ValueError(f"dtype is one of {', '.join(DTYPES)}, not {dtype!r}")
    return name


def time_with_events(engine: "Engine", work: Callable[[], object], repeats: int) -> float:
    """Like lesson 22's `measure`, by the GPU's clock."""

    def batch(calls: int) -> float:
        start, end = engine.new_event(), engine.new_event()
        start.record()
        for _ in range(calls):
            work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1000

    work()
    calls = 1
    while batch(calls) < 0.002 and calls < 2**16:
        calls *= 2
    return statistics.median(batch(calls) for _ in range(at_least(1, repeats, "repeats"))) / calls


class Convolution:
    """A layer, with its `parameters`: the weight and the bias."""

    def __init__(self, engine: "Engine", function: Any, parameters: list[Any], **how: Any) -> None:
        self.engine, self.function, self.parameters, self.how = engine, function, parameters, how

    def __call__(self, x: Any) -> Any:
        return self.engine.run(self.function, x, *self.parameters, **self.how)


class Engine:
    """A library on a device. Engines that have just been made or reset draw the same numbers."""

    name = "engine"

    def __init__(self, library: Any = tinytorch, device: str = "cpu") -> None:
        self.library, self.functional = library, library.nn.functional
        self.device = str(device)
        self.require_device(self.device)
        self._random = np.random.default_rng(0)

    def require_device(self, device: str) -> None:
        """Raise unless this engine can run on `device`."""
        if device != "cpu":
            raise ValueError(f"the {self.name} engine has no device {device!r}: it has only 'cpu'")

    @contextmanager
    def session(self) -> Iterator[None]:
        """Hold this engine's set-up, so that the operators inside do not each pay for it."""
        yield

    def run(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call `function` inside this engine's `session`. Every operator goes through here."""
        with self.session():
            return function(*args, **kwargs)

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Several operators as one piece of work, for an engine that can make use of that."""
        return function

    def synchronize(self) -> None:
        """Wait for the work that has been asked for. On a CPU it is done already."""

    def new_event(self) -> Any:
        """On a GPU, a marker that notes the device's own clock when the queue reaches it."""
        return None

    def reset(self) -> None:
        """Start the random numbers again, and give back memory that is no longer used."""
        self._random = np.random.default_rng(0)
        gc.collect(1)

    def rand(
        self, shape: Sequence[int], dtype: Any = "float32", requires_grad: bool = False
    ) -> Any:
        """A tensor of random numbers, spread evenly from -1 to 1, on this engine's device."""
        return self._uniform(shape, 1, dtype).requires_grad_(requires_grad)

    def _uniform(self, shape: Sequence[int], bound: float, dtype: Any) -> Any:
        sizes = [at_least(1, size, "each size") for size in shape]
        if 12 * np.prod(sizes, dtype=float) > psutil.virtual_memory().total:
            raise MemoryError(f"a tensor of shape {tuple(sizes)} is too large for this machine")
        values = self._random.random(sizes, np.float32)
        values -= 0.5
        values *= 2 * bound
        return self.to_device(self.library.from_numpy(values.astype(dtype_name(dtype), copy=False)))

    def nchw_rand(self, n: int, c: int, h: int, w: int, **options: Any) -> Any:
        """A batch of random images, (n, c, h, w). It has the options of `rand`."""
        return self.rand((n, c, h, w), **options)

    def to_device(self, x: Any, device: str | None = None) -> Any:
        """A tensor on `device`, which by default is this engine's own."""
        self.require_device(device or self.device)
        return x.to(device or self.device)

    def to_numpy(self, x: Any) -> Array:
        """A tensor of this engine's as a NumPy array, on the CPU."""
        return np.asarray(x.detach().cpu().numpy())

    def add(self, a: Any, b: Any) -> Any:
        """`a + b`, computed by this engine."""
        return self.run(self.library.add, a, b)

    def mul(self, a: Any, b: Any) -> Any:
        """`a * b`, element by element, computed by this engine."""
        return self.run(self.library.mul, a, b)

    def sum(self, x: Any, dim: int | Sequence[int] | None = None) -> Any:
        """The sum along `dim`, or of all elements, computed by this engine."""
        return self.run(x.sum, dim)

    def softmax(self, x: Any, dim: int = -1) -> Any:
        """Scores as probabilities along `dim`, computed by this engine."""
        return self.run(x.softmax, dim)

    def matmul(self, a: Any, b: Any) -> Any:
        """The matrix product `a @ b`, computed by this engine."""
        return self.run(self.library.matmul, a, b)

    def batch_norm(self, x: Any) -> Any:
        """Standardise each channel with the batch's own statistics, as in training."""
        return self.run(self.functional.batch_norm, x, None, None, training=True)

    def instance_norm(self, x: Any) -> Any:
        """Standardise each channel of each image of (N, C, H, W) by itself."""
        return self.run(self.functional.instance_norm, x)

    def layer_norm(self, x: Any, shape: Sequence[int] | None = None) -> Any:
        """Standardise over the last dimensions, `shape`: by default, over the very last."""
        return self.run(self.functional.layer_norm, x, shape or tuple(x.shape[-1:]))

    def max_pool2d(self, x: Any, kernel_size: Size = 2, stride: Size | None = None) -> Any:
        """The largest value in each window of (N, C, H, W), computed by this engine."""
        return self.run(self.functional.max_pool2d, x, kernel_size, stride)

    def avg_pool2d(self, x: Any, kernel_size: Size = 2, stride: Size | None = None) -> Any:
        """The mean of each window of (N, C, H, W), computed by this engine."""
        return self.run(self.functional.avg_pool2d, x, kernel_size, stride)

    def conv2d_layer(
        self,
        channels: int,
        filters: int,
        kernel_size: Size,
        *,
        transposed: bool = False,
        dtype: Any = "float32",
        requires_grad: bool = False,
        **how: Any,
    ) -> Convolution:
        """A convolution with random weights, to call on images.

        `how` is any of stride, padding, dilation, groups and, if transposed, output_padding.
        """
        kind = tinytorch.nn.ConvTranspose2d if transposed else tinytorch.nn.Conv2d
        shape = kind(channels, filters, kernel_size, **how).weight.shape  # which checks them all
        bound = float(np.prod(shape[1:])) ** -0.5
        parameters = [self._uniform(each, bound, dtype) for each in (shape, (filters,))]
        function = self.functional.conv_transpose2d if transposed else self.functional.conv2d
        return Convolution(
            self, function, [p.requires_grad_(requires_grad) for p in parameters], **how
        )

    def backward(self, output: Any, gradient: Any, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """The gradients for `inputs`, given the upstream one. Nothing is added to `.grad`."""
        return tuple(self.run(self.library.autograd.grad, output, inputs, gradient))


class NumpyEngine(Engine):
    """The engine that runs tinytorch's operators as they are, on NumPy."""

    name = "numpy"

    def __init__(self, device: str = "cpu") -> None:
        super().__init__(tinytorch, device)

    @contextmanager
    def session(self) -> Iterator[None]:
        """It needs no set-up, but raises inside `accelerate()`, where other kernels would run."""
        if is_accelerated():
            raise RuntimeError("inside accelerate(), the numpy engine would not run on NumPy")
        yield


class TorchEngine(Engine):
    """The engine that runs PyTorch's operators, for comparison. PyTorch must be installed."""

    name = "torch"

    def __init__(self, device: str = "cpu") -> None:
        try:
            library = import_module("torch")
        except ModuleNotFoundError:
            raise ModuleNotFoundError(
                f"the torch engine needs PyTorch: {install_command('torch')}"
            ) from None
        super().__init__(library, device)

    def require_device(self, device: str) -> None:
        """Raise unless PyTorch finds `device` on this machine."""
        gpus = self.library.cuda.device_count()
        present = ["cpu", *["cuda"] * bool(gpus), *(f"cuda:{n}" for n in range(gpus))]
        if device not in present:
            raise ValueError(
                f"PyTorch finds no device {device!r} here: it has {', '.join(present)}"
            )

    @contextmanager
    def session(self) -> Iterator[None]:
        """A block inside which a GPU's convolutions keep all of float32's precision."""
        cudnn = self.library.backends.cudnn
        # By default cuDNN may round float32 to 19 bits, which would not be the same work.
        is_set = self.device == "cpu" or not cudnn.allow_tf32
        with nullcontext() if is_set else cudnn.flags(True, allow_tf32=False):
            yield

    def new_event(self) -> Any:
        """A marker that notes the GPU's own clock; None on the CPU."""
        return None if self.device == "cpu" else self.library.cuda.Event(enable_timing=True)

    def synchronize(self) -> None:
        """Wait until the GPU, if one is used, has done the work that was asked for."""
        if self.device != "cpu":
            self.library.cuda.synchronize(self.device)

    def reset(self) -> None:
        """Start the random numbers again, and give back the GPU memory that is no longer used."""
        super().reset()
        if self.device != "cpu":
            self.library.cuda.empty_cache()
