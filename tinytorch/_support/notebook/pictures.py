"""Diagrams for the lessons, where the drawing code would only be in the way."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from tinytorch._support.base.arrays import Array, strides_of

COLOURS = plt.get_cmap("Set3")


def _grid(axes: Axes, values: Array, colours: Array, title: str, ghosts: Any = False) -> None:
    ghosts = np.broadcast_to(ghosts, values.shape)
    for (row, column), value in np.ndenumerate(values):
        ghost = ghosts[row, column]
        colour = COLOURS(int(colours[row, column]) % COLOURS.N, alpha=0.3 if ghost else 1)
        line = ":" if ghost else "-"
        axes.add_patch(Rectangle((column, row), 1, 1, fc=colour, ec="0.3", ls=line))
        ink = "0.55" if ghost else "black"
        axes.text(column + 0.5, row + 0.5, f"{value:g}", ha="center", va="center", color=ink)
    axes.set(xlim=(-0.1, values.shape[1] + 0.1), ylim=(len(values) + 0.1, -0.1), aspect="equal")
    axes.set_title(title, fontsize=10)
    axes.set_anchor("N")
    axes.axis("off")


def draw_views(memory: Array, views: dict[str, Array]) -> None:
    """A row of memory holding 0, 1, 2, ..., and matrices that read it, in matching colours."""
    widths = [view.shape[1] + 1 for view in views.values()]
    figure, panels = plt.subplot_mosaic(
        [["memory"] * len(views), list(views)],
        figsize=(8, 3.6),
        height_ratios=[1, max(map(len, views.values()))],
        width_ratios=widths,
        layout="constrained",
    )
    _grid(panels["memory"], memory[None], memory[None], "memory")
    for name, view in views.items():
        _grid(panels[name], view, view, f"{name}\nshape {view.shape}, strides {strides_of(view)}")
        panels[name].set(
            xlim=(-0.6, view.shape[1] + 0.6), ylim=(max(map(len, views.values())) + 0.1, -0.1)
        )
    plt.show()


def draw_broadcast(a: Array, b: Array) -> None:
    """Two expanded matrices and their sum. Elements that take no memory are drawn faintly."""
    figure, panels = plt.subplots(1, 3, figsize=(8, 2.4), layout="constrained")
    rows, columns = np.indices(a.shape)
    for axes, x, name, colour in zip(panels, (a, b), "ab", (0, 5)):
        down, across = strides_of(x)
        ghosts = ((down == 0) & (rows > 0)) | ((across == 0) & (columns > 0))
        _grid(axes, x, np.full(x.shape, colour), f"{name}, strides {strides_of(x)}", ghosts)
    _grid(panels[2], a + b, np.full(a.shape, 6), f"a + b, shape {a.shape}")
    plt.show()


def draw_images(
    images: Any, titles: Sequence[object], heading: str = "", signed: bool = False
) -> None:
    """Small images in a row. With `signed`, red is above zero and blue is below."""
    stack = np.asarray(images)
    limit = float(np.abs(stack).max()) or 1.0
    scale: dict[str, Any] = (
        {"cmap": "RdBu_r", "vmin": -limit} if signed else {"cmap": "gray_r", "vmin": 0}
    )
    size = (0.85 * len(stack), 1.45 if heading else 1.2)
    figure, panels = plt.subplots(1, len(stack), figsize=size, squeeze=False, layout="constrained")
    for axes, image, title in zip(panels[0], stack, titles):
        axes.imshow(image, vmax=limit, **scale)
        axes.set_title(str(title), fontsize=9)
        axes.set(xticks=[], yticks=[])
    if heading:
        figure.suptitle(heading, fontsize=10)
    plt.show()


def draw_paths(loss: Callable[[Any, Any], Any], paths: dict[str, list[Array]]) -> None:
    """Paths over the contour lines of a loss of two parameters, whose lowest point is (0, 0)."""
    x, y = np.meshgrid(np.linspace(-10, 2, 200), np.linspace(-3, 3, 200))
    rows = -(-len(paths) // 2) if len(paths) > 3 else 1
    size = (9, 2.5 * rows)
    figure, panels = plt.subplots(
        rows, -(-len(paths) // rows), figsize=size, sharex=True, sharey=True, layout="constrained"
    )
    for number, (axes, (name, path)) in enumerate(zip(np.ravel(panels), paths.items())):
        axes.contour(x, y, np.sqrt(loss(x, y)), levels=10, colors="0.8", linewidths=0.8)
        axes.plot(*np.transpose(path), "o-", color=f"C{number}", markersize=3, linewidth=1)
        axes.plot(0, 0, "k*", markersize=10)
        axes.set(xlim=(-10, 2), ylim=(-3, 3), xlabel="x", ylabel="y")
        axes.set_title(f"{name}: ends at a loss of {loss(*path[-1]):.2g}", fontsize=10)
        axes.label_outer()
    plt.show()


def draw_photographs(original: Array, filtered: dict[str, Array]) -> None:
    """A grey picture, and what filters made of it, with red above zero and blue below."""
    size = (2.4 * (1 + len(filtered)), 3)
    figure, panels = plt.subplots(1, 1 + len(filtered), figsize=size, layout="constrained")
    panels[0].imshow(original, cmap="gray")
    for axes, (title, picture) in zip(panels[1:], filtered.items()):
        limit = np.abs(picture).max() / 2
        axes.imshow(picture, cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes.set_title(title, fontsize=10)
    for axes in panels:
        axes.set(xticks=[], yticks=[])
    plt.show()


def draw_attention(maps: dict[str, Any], tokens: Sequence[object]) -> None:
    """Heat maps side by side: a row for each query, and a column for each key."""
    size = (2.7 * len(maps) + 0.9, 3.2)
    figure, panels = plt.subplots(1, len(maps), figsize=size, squeeze=False, layout="constrained")
    for axes, (title, weights) in zip(panels[0], maps.items()):
        shown = axes.imshow(np.asarray(weights), cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(tokens)), map(str, tokens))
        axes.set_yticks(range(len(tokens)), map(str, tokens))
        axes.set(xlabel="key: is looked at")
        axes.set_title(title, fontsize=10)
    panels[0, 0].set_ylabel("query: looks")
    figure.colorbar(shown, ax=panels[0, -1], shrink=0.7, label="weight")
    plt.show()
