"""im2col and col2im for a band of one image, small enough to stay in the cache."""

from typing import Any

import numpy as np
from numba.extending import overload

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import all_float32, helper, inlined, inner
from tinytorch._support.fast.runs import SIDE, add_to_run, every_other, keep, part, run, set_run
from tinytorch._support.nn.windows import Window
from tinytorch.core.spatial import im2col

Geometry = tuple[int, int, int, int, int, int, int, int]
MISFIT = "unfold needs one image (C, H, W), and columns (C·kh·kw, whole rows of the output)"


def geometry_of(window: Window) -> Geometry:
    """The kernel, stride, padding and dilation in one tuple, each down and then across."""
    return (*window.kernel, *window.stride, *window.padding, *window.dilation)


@helper
def inside(count: int, stride: int, offset: int, length: int) -> tuple[int, int]:
    """The range of those n below `count` for which n * stride + offset is from 0 up to `length`."""
    first = min(max(-(offset // stride), 0), count)
    return first, max(min(-((offset - length) // stride), count), first)


@inlined
def _gather(target: Array, source: Array, step: int) -> None:
    count = len(target)
    if step == 2 and count >= SIDE:
        for n in range(0, count, SIDE):
            at = min(n, count - SIDE)  # the last ones overlap
            every_other((target, at), (source, 2 * at))
    else:
        for n in range(count):
            target[n] = source[np.uintp(n * step)]  # unsigned, so with no test for a negative


@inner
def move_band(
    image: Array,
    geometry: Geometry,
    top: int,
    rows: int,
    across: int,
    columns: Array,
    backward: Any,
) -> None:
    """Between an image (C, H, W) and the columns (C·kh·kw, rows·across) of some output rows.

    It fills the columns; or with `backward`, it adds them to the image.
    """
    kh, kw, down_step, step, above, left, down_gap, gap = geometry
    channels, height, width = image.shape
    for i in range(kh):
        y = top * down_step + i * down_gap - above
        first_row, last_row = inside(rows, down_step, y, height)
        for j in range(kw):
            first, last = inside(across, step, j * gap - left, width)
            x, count = first * step + j * gap - left, last - first
            for c in range(channels):
                k = (c * kh + i) * kw + j
                if not backward and count * (last_row - first_row) < rows * across:
                    set_run((columns, k, 0), 0.0, rows * across)
                for row in range(first_row, last_row):
                    line, at = y + row * down_step, row * across + first
                    pixels, mine = run((image, c, line, x), width), run((columns, k, at), count)
                    if step == 1 and backward:
                        add_to_run((pixels, 0), (mine, 0), count)
                    elif step == 1:
                        set_run((mine, 0), (pixels, 0), count)
                    elif backward:
                        for n in range(count):
                            pixels[np.uintp(n * step)] += mine[n]
                    else:
                        _gather(mine, pixels, step)


def unfold(image: Array, geometry: Geometry, top: int, across: int, columns: Array) -> None:
    """Fill `columns` (C·kh·kw, rows·across) with the windows of the output rows from `top` on.

    This is how it runs in plain Python. Compiled code gets `move_band`.
    """
    if np.ndim(image) != 3 or np.ndim(columns) != 2 or not _fits(image, geometry, across, columns):
        raise ValueError(f"{MISFIT}, not {np.shape(image)} and {np.shape(columns)}")
    window = Window(*zip(geometry[::2], geometry[1::2]))
    band = im2col(image[None], window)[..., top : top + columns.shape[1] // across, :across]
    if band.size != columns.size:
        raise ValueError(f"unfold was asked for rows past the last, from {top} on")
    columns[...] = band.reshape(columns.shape)


@helper
def _fits(image: Array, geometry: Geometry, across: int, columns: Array) -> bool:
    return len(columns) == len(image) * geometry[0] * geometry[1] and not columns.shape[1] % across


@overload(unfold, strict=False)
def _in_compiled_code(image: Any, geometry: Any, top: Any, across: Any, columns: Any) -> Any:
    def checked(image: Array, geometry: Geometry, top: int, across: int, columns: Array) -> None:
        if not _fits(image, geometry, across, columns):
            raise ValueError(MISFIT)
        view = part((columns, 0, 0), *columns.shape)
        move_band(image, geometry, top, columns.shape[1] // across, across, view, np.bool_(False))
        keep(columns)

    return checked if all_float32(image, columns) else None
