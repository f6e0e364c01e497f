"""A 1 x 1 convolution with no stride or padding: each image, as it lies, is already its columns."""

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import fused
from tinytorch._support.fast.copying import as_rows, copy_into, dense, new
from tinytorch._support.fast.dry_runs import fixed
from tinytorch._support.fast.launching import launch, pieces, threads
from tinytorch._support.fast.multiplying import WIDTH, ZERO, multiply
from tinytorch._support.fast.runs import SIDE, part, set_run
from tinytorch._support.fast.sums import added_up
from tinytorch._support.nn.windows import Window
from tinytorch.core.tensor import Shape


def suits(filters: Shape, window: Window, groups: int, outputs: Shape) -> bool:
    """Each image goes through all the filters, so it must not be small beside them."""
    least = max(SIDE, min(filters[:2]) // 4)
    return window == Window((1, 1)) and groups == 1 and outputs[2] * outputs[3] >= least


def _transposed(matrix: Array) -> Array:
    return copy_into(new(*matrix.T.shape), matrix.T)


def _lines(images: Array) -> Array:
    return dense(images).reshape(*images.shape[:2], -1)


def _bands(lines: Array, work: int, each: int) -> tuple[int, int, int]:
    """Blocks, the bands in each, and a band's pixels. An image is cut up only if there are few."""
    images, _, pixels = lines.shape
    width = -(-pixels // (-(-threads.get() // images) * WIDTH)) * WIDTH
    return *pieces(images * -(-pixels // width), width * work // 16, each), width


@fused
def _mix_block(
    block: int, size: int, width: int, filters: Array, x: Array, bias: Array, out: Array
) -> None:
    (images, channels, pixels), bands = x.shape, -(-x.shape[2] // width)
    for number in range(block * size, min((block + 1) * size, images * bands)):
        n, left = number // bands, number % bands * width
        wide = min(width, pixels - left)
        columns = part((x, n, 0, left), channels, wide)
        multiply(filters, columns, bias, part((out, n, 0, left), len(filters), wide))


def _mixed(x: Array, filters: Array, bias: Array | None = None) -> Array:
    lines, out = _lines(x), new(len(x), len(filters), *x.shape[2:])
    start = fixed(ZERO) if bias is None else as_rows(bias, 1)
    launch(_mix_block, *_bands(lines, filters.size, 4), filters, lines, start, _lines(out))
    return out


def convolved(
    x: Array, weight: Array, bias: Array | None, window: Window, groups: int, size: Shape
) -> Array:
    return _mixed(x, as_rows(weight, x.shape[1]), bias)


def input_gradient(grad: Array, weight: Array, window: Window, groups: int, size: Shape) -> Array:
    return _mixed(grad, _transposed(weight[:, :, 0, 0]))


@fused
def _pair_block(block: int, size: int, width: int, a: Array, b: Array, parts: Array) -> None:
    """parts[block] is the sum of a @ b.T over these bands."""
    (images, rows, pixels), bands, total = a.shape, -(-a.shape[2] // width), parts[block]
    set_run((total, 0, 0), 0.0, total.size)
    for number in range(block * size, min((block + 1) * size, images * bands)):
        n, left = number // bands, number % bands * width
        wide = min(width, pixels - left)
        others = part((b, n, 0, left), b.shape[1], wide)
        multiply(part((a, n, 0, left), rows, wide), others.T, total, total)


def filter_gradient(grad: Array, x: Array, shape: Shape, window: Window, groups: int) -> Array:
    swapped = shape[1] > shape[0]  # the product transposes b, so that is the smaller
    a, b = map(_lines, (x, grad) if swapped else (grad, x))
    blocks, *bands = _bands(a, shape[0] * shape[1], 1)
    parts = new(blocks, a.shape[1], b.shape[1])
    launch(_pair_block, blocks, *bands, a, b, parts)
    total = added_up(parts)
    return (_transposed(total) if swapped else total).reshape(shape)
