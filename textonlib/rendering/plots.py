"""Plots of results, in the style that the notebooks and the reports share."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D

from textonlib._utils.arrays import Array

#: Paul Tol's "muted" palette, which is safe for colour-blind readers.
COLOURS = [
    *("#332288", "#CC6677", "#117733", "#DDCC77", "#88CCEE"),
    *("#882255", "#44AA99", "#999933", "#AA4499", "#777777"),
]
STYLE: Any = {
    "axes.prop_cycle": plt.cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "figure.dpi": 90,
    "figure.figsize": (8, 4),
    "figure.titlesize": 11,
    "font.size": 10,
    "image.cmap": "gray",
    "legend.frameon": False,
    "text.parse_math": False,  # A class name may contain dollar signs.
}
#: The colour and marker of each agreement category.
_MARKERS = {"matches": (COLOURS[2], "o"), "close": (COLOURS[0], "s"), "differs": (COLOURS[1], "X")}
#: A confusion matrix shows class names for up to this many classes, as in CUReT.
_MAX_NAMED_CLASSES = 61
_MAX_NAME_LENGTH = 20


def encode_figure(figure: Figure, file_format: str, dpi: int) -> bytes:
    """Return `figure` as a file. SVG text stays text, so the viewer's fonts draw any script."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(), plt.rc_context({"svg.fonttype": "none"}):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(buffer, format=file_format, dpi=dpi)
    return buffer.getvalue()


def draw_image(axes: Axes, image: Array, title: str = "", **options: Any) -> AxesImage:
    """Draw an image without ticks or spines; `options` are passed to ``imshow``."""
    axes.set(title=title, xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    return axes.imshow(image, **options)


def plot_gallery(
    images: Sequence[Array],
    titles: Sequence[str] = (),
    columns: int = 6,
    panel_width: float = 1.5,
    title: str | None = None,
    **options: Any,
) -> Figure:
    """Plot images in a grid, each `panel_width` inches wide; `options` go to ``imshow``."""
    column_count = min(columns, len(images))
    row_count = math.ceil(len(images) / column_count)
    height, width = images[0].shape[:2]
    row_height = panel_width * height / width + (0.25 if titles else 0)
    figsize = (column_count * panel_width, row_count * row_height + 0.3)
    figure, grid = plt.subplots(row_count, column_count, figsize=figsize, squeeze=False)
    for index, image in enumerate(images):
        draw_image(grid.flat[index], image, titles[index] if titles else "", **options)
    for axes in grid.flat[len(images) :]:
        axes.set_axis_off()
    if title:
        figure.suptitle(title)
    return figure


def plot_learning_curves(results: pd.DataFrame) -> Figure:
    """Plot each method's measured and published accuracy against the training set size."""
    methods = results.groupby("row", sort=False)
    row_count = math.ceil(len(methods) / 3)
    figsize = (9, 2.1 * row_count + 0.8)
    figure, grid = plt.subplots(row_count, 3, figsize=figsize, sharex=True, sharey=True)
    for axes, (name, rows) in zip(grid.flat, methods, strict=False):
        curve = rows[::-1]
        sizes = curve["column"].to_numpy()
        mean = curve["published"]
        std = curve["published_sd"]
        axes.fill_between(sizes, mean - std, mean + std, color="0.88", label="paper ± 1 sd")
        axes.plot(sizes, mean, color="0.5", linestyle="--", label="paper")
        axes.plot(sizes, curve["measured"], "o-", markersize=4, label="ours")
        axes.set_title(name)
    grid.flat[0].legend(loc="lower right", fontsize=8)
    figure.suptitle(", ".join(results["database"].unique()))
    figure.supxlabel("training images per class", fontsize=10)
    figure.supylabel("accuracy (%)", fontsize=10)
    return figure


def plot_measurements(results: pd.DataFrame, x_label: str) -> Figure:
    """Plot measured values as dots and published values as rings, one colour per table column."""
    row_names = list(results["row"].unique())
    figure, axes = plt.subplots(figsize=(8, 0.32 * len(row_names) + 1.3))
    for name, column in results.groupby("column", sort=False):
        y = column["row"].map(row_names.index)
        (line,) = axes.plot(column["measured"], y, "o", label=name)
        axes.plot(column["published"], y, "o", ms=10, mfc="none", color=line.get_color())
    handles = axes.get_legend_handles_labels()[0]
    if results["published"].notna().any():
        handles.append(Line2D([], [], marker="o", ms=10, mfc="none", c="0.3", ls="", label="paper"))
    axes.set(xlabel=x_label, ylim=(len(row_names) - 0.5, -0.5))
    axes.set_yticks(range(len(row_names)), row_names)
    axes.grid(axis="y", color="0.92")
    axes.set_title(", ".join(results["database"].unique()), wrap=True)
    figure.legend(handles=handles, loc="outside right center")
    return figure


def plot_agreement(results: pd.DataFrame) -> Figure:
    """Plot measured minus published mean accuracy, with one line per method."""
    results = results[results["verdict"].isin(list(_MARKERS))]
    guo = results.query("paper == 'guo'")
    panels = {
        "Guo, Tables 5–7": guo.assign(row=guo["row"].str.split().str[0]),
        "Southam, Table 1": results.query("paper == 'southam' and column == 'mean'"),
    }
    figure, grid = plt.subplots(1, 2, figsize=(9, 3.5), width_ratios=(3, 1))
    for axes, (title, panel) in zip(grid, panels.items(), strict=True):
        y, row_names = pd.factorize(panel["row"])
        if axes is grid[0]:  # Vertical jitter separates the many results of one method.
            y = y + (panel.groupby("row").cumcount().to_numpy() % 4 - 1.5) / 8
        differences = panel["gap"] * np.where(panel["unit"] == "fraction", 100, 1)
        axes.axvspan(-1.5, 1.5, color="0.94")
        axes.axvspan(-0.5, 0.5, color="0.86")
        for category, (colour, marker) in _MARKERS.items():
            mask = (panel["verdict"] == category).to_numpy()
            axes.plot(differences[mask], y[mask], marker, color=colour, ms=5, mew=0, label=category)
        axes.set_yticks(range(len(row_names)), row_names)
        axes.set(title=title, xlabel="ours − paper's (points)", ylim=(len(row_names) - 0.5, -0.5))
    grid[0].legend(loc="upper right")
    return figure


def plot_trade_offs(times: pd.DataFrame, accuracies: pd.DataFrame) -> Figure:
    """Plot accuracy against time, joining each statistical method to its binary counterpart.

    Both are rows of ``results.csv``, indexed by database, family and "Statistical" or "Binary".
    """
    databases = accuracies.index.unique(0)
    sources = {"published": "the paper", "measured": "ours"}
    figure, grid = plt.subplots(2, len(databases), figsize=(9, 5.6), sharex="row", sharey="col")
    for (column, source), row in zip(sources.items(), grid, strict=True):
        for database, axes in zip(databases, row, strict=True):
            for family, colour in zip(accuracies.index.unique(1), COLOURS, strict=False):
                keys = [(database, family, "Statistical"), (database, family, "Binary")]
                x = 1000 * times.loc[keys, column].to_numpy()
                y = accuracies.loc[keys, column].to_numpy()
                axes.plot(x, y, "o-", color=colour, mfc="white", ms=8, label=family)
                axes.plot(x[1], y[1], "o", color=colour, ms=8)
            axes.set(title=f"{database}: {source}", xscale="log", xlabel="milliseconds an image")
            axes.xaxis.set_major_formatter("{x:,g}")
        row[0].set_ylabel("accuracy (%)")
    handles = [Line2D([], [], c=line.get_c(), label=line.get_label()) for line in axes.lines[::2]]
    for label, face_colour in ("statistical", "white"), ("binary", "0.3"):
        handles.append(
            Line2D([], [], marker="o", ms=8, c="0.3", mfc=face_colour, ls="", label=label)
        )
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))
    return figure


def plot_confusion_matrix(counts: Array, classes: Sequence[str], title: str = "") -> Figure:
    """Plot the off-diagonal entries of a confusion matrix, as percentages of the true class."""
    rates = 100 * counts / counts.sum(axis=1, keepdims=True)
    np.fill_diagonal(rates, np.nan)
    height = 3.6 + 0.13 * min(len(classes), _MAX_NAMED_CLASSES)
    figure, axes = plt.subplots(figsize=(height + 1.2, height))
    artist = axes.imshow(rates, "Purples", vmin=0, vmax=max(np.nanmax(rates), 1))
    figure.colorbar(artist, label="mistakes, % of true class")
    if len(classes) <= _MAX_NAMED_CLASSES:
        limit = _MAX_NAME_LENGTH
        names = [name if len(name) <= limit else name[: limit - 1] + "…" for name in classes]
        names = ["".join(filter(str.isprintable, name)) for name in names]  # As XML requires.
        axes.set_xticks(range(len(classes)), names, rotation=90, fontsize=8)
        axes.set_yticks(range(len(classes)), names, fontsize=8)
    axes.set(xlabel="taken for", ylabel="true class", title=title)
    return figure
