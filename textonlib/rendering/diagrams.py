"""Diagrams that illustrate the steps of the methods."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch, Rectangle

from textonlib._utils.arrays import Array
from textonlib.datasets import Database
from textonlib.rendering.plots import COLOURS, draw_image

#: The colours of sky, tree, grass, road and building.
_SCENE_COLOURS = [COLOURS[i] for i in (4, 2, 3, 0, 1)]


def draw_outline(axes: Axes, top: int, left: int, height: int, width: int) -> None:
    """Draw a rectangle around a block of pixels."""
    corner = (left - 0.5, top - 0.5)
    axes.add_patch(Rectangle(corner, width, height, fill=False, ec="#E03030", lw=2, clip_on=False))


def draw_values(
    axes: Axes, values: Array, title: str = "", value_format: str = "{:.0f}", **options: Any
) -> None:
    """Draw a small 2-D array with each value printed in its pixel."""
    artist = draw_image(axes, values, title, **options)
    for (y, x), value in np.ndenumerate(values):
        colour = "black" if np.greater(artist.norm(value), 0.5) else "white"
        text = "" if np.isnan(value) else value_format.format(value)
        axes.text(x, y, text, ha="center", va="center", color=colour, fontsize=8)
    axes.spines[:].set_visible(True)


def tile_images(images: Sequence[Array], column_count: int) -> Array:
    """Return a montage of float images of one shape, separated by NaN."""
    gap = 1 + len(images[0]) // 24
    padded = [np.pad(image, (0, gap), constant_values=np.nan) for image in images]
    padded += [np.full_like(padded[0], np.nan)] * (-len(images) % column_count)
    return np.block([padded[i : i + column_count] for i in range(0, len(padded), column_count)])


def draw_code_map(axes: Axes, codes: Array, title: str = "") -> None:
    """Draw a code map with an arbitrary colour per code. Masked pixels are transparent."""
    palette = plt.get_cmap("tab20")(np.arange(20))
    colours = palette[np.ma.filled((codes * 7 + codes // 20) % 20, 0)]
    colours[np.ma.getmaskarray(codes)] = 0
    draw_image(axes, colours, title, interpolation="nearest")


def draw_histogram(axes: Axes, histogram: Array, title: str = "") -> None:
    """Draw one vertical line per bin."""
    line_width = min(2, max(0.6, 100 / len(histogram)))
    axes.vlines(np.arange(len(histogram)), 0, histogram, linewidth=line_width)
    axes.set(title=title, yticks=[])
    axes.spines["left"].set_visible(False)


def draw_arrows(row: Sequence[Any]) -> None:
    """Draw an arrow from each subplot in `row` to the next."""
    for left, right in pairwise(row):
        patch = ConnectionPatch(
            (1.02, 0.5), (-0.02, 0.5), left.transAxes, right.transAxes, arrowstyle="->", color="0.3"
        )
        left.figure.add_artist(patch).set_in_layout(False)
    row[0].figure.get_layout_engine().set(wspace=0.12)


def _blend_region_colours(image: Array, regions: Array, labels: Array) -> Array:
    """Return a grey `image` as RGB, with region i blended with the colour of ``labels[i]``."""
    grey = np.dstack([(image - image.min()) / max(np.ptp(image), 1)] * 3)
    colours = to_rgba_array(_SCENE_COLOURS)[:, :3]
    return np.where(regions[..., None] >= 0, 0.4 * grey + 0.6 * colours[labels][regions], grey)


def plot_labelled_scenes(
    scenes: Database, image_count: int, predicted: Array | None = None
) -> Figure:
    """Plot photographs above their region labels and, if given, the `predicted` labels."""
    assert scenes.regions is not None
    offsets = np.cumsum([0] + [regions.max() + 1 for regions in scenes.regions])
    label_rows = {"labels": scenes.labels} | ({} if predicted is None else {"predicted": predicted})
    row_count = len(label_rows) + 1
    figsize = (9, 6.6 / image_count * row_count + 0.7)
    figure, grid = plt.subplots(row_count, image_count, figsize=figsize)
    image_indices = np.linspace(0, len(scenes.regions) - 1, image_count).astype(int)
    for column, i in zip(grid.T, image_indices, strict=True):
        image = scenes.images[i]
        draw_image(column[0], image)
        for axes, labels in zip(column[1:], label_rows.values(), strict=True):
            draw_image(axes, _blend_region_colours(image, scenes.regions[i], labels[offsets[i] :]))
    for axes, name in zip(grid[:, 0], ["photograph", *label_rows], strict=True):
        axes.set_ylabel(name)
    handles = [Rectangle((0, 0), 1, 1, color=colour) for colour in _SCENE_COLOURS]
    figure.legend(handles, scenes.classes, loc="outside lower center", ncols=len(handles))
    figure.suptitle(scenes.description)
    return figure
