"""Plots of a texton dictionary."""

import math

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from textonlib._utils.arrays import Array
from textonlib.filters import FILTER_ROWS, KERNEL_SIZE, filter_bank, get_filter_coordinates
from textonlib.rendering.diagrams import tile_images
from textonlib.rendering.plots import draw_image
from textonlib.transformers import StatisticalTextons

_FIGURE_WIDTH = 9
#: The most textons that each get a label, and the most ticks on an axis.
_MAX_LABEL_COUNT = 100
_MAX_TICK_COUNT = 24
_FRACTAL_LABELS = {
    "statistical_fractal_d": "fractal dimension D",
    "statistical_fractal_l": "fractal length L",
}


def plot_textons(
    textons: StatisticalTextons, indices: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the dictionary of a fitted statistical descriptor.

    A texton of "statistical_joint" is drawn as its patch. One of "statistical_mr8" is drawn as a
    combination of the eight filters at 0°: the patch of least norm that gives the texton as its
    responses. Each patch is divided by its largest magnitude, and mid-grey is 0. Fractal and
    user-defined features determine no patch, and are drawn as a heat map with a column per texton.

    Parameters
    ----------
    textons : StatisticalTextons
        A fitted transformer, such as ``descriptor("statistical_mr8").fit(images, labels)``.
    indices : (n,) array_like of int, optional
        The textons to draw, in order, as `compute_label_map` numbers them. By default, all.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes, whose ``figure`` can be saved.
    """
    if not isinstance(textons, StatisticalTextons):
        raise ValueError(
            'textons must be a fitted statistical descriptor, such as descriptor("statistical_mr8")'
            f".fit(images); got {type(textons).__name__}"
        )
    check_is_fitted(textons, "textons_")
    indices = _check_indices(indices, len(textons.textons_))
    vectors = textons.textons_[indices]
    is_builtin = isinstance(textons.method, str) and textons.pixel_features is None
    if textons.method == "statistical_joint":
        patch_size = math.isqrt(vectors.shape[1])
        return _draw_patches(ax, vectors.reshape(-1, patch_size, patch_size), indices)
    if textons.method == "statistical_mr8" and is_builtin:
        return _draw_patches(ax, _reconstruct_patches(vectors), indices)
    ax = ax or _create_axes(3.2)
    artist = ax.imshow(vectors.T, "viridis", aspect="auto", interpolation="nearest")
    ax.figure.colorbar(artist, ax=ax, label=_FRACTAL_LABELS.get(str(textons.method), "value"))
    ax.set(xlabel="texton", ylabel="" if is_builtin else "feature")
    ax.set_xticks(*_select_ticks(np.arange(len(indices)), indices), fontsize=8)
    features = np.arange(vectors.shape[1])
    ax.set_yticks(*_select_ticks(features, np.array(FILTER_ROWS) if is_builtin else features))
    return ax


def _check_indices(indices: ArrayLike | None, texton_count: int) -> Array:
    values = np.arange(texton_count) if indices is None else np.asarray(indices)
    is_vector = values.ndim == 1 and values.size > 0 and values.dtype.kind in "iu"
    if not is_vector or values.min() < 0 or values.max() >= texton_count:
        raise ValueError(
            f"indices must be a non-empty sequence of integers from 0 to {texton_count - 1}; "
            f"got {indices!r}"
        )
    return values


def _reconstruct_patches(vectors: Array) -> Array:
    """Return the (n, 49, 49) least-norm patches with the (n, 8) responses to the filters at 0°."""
    bank = filter_bank()
    is_selected = [get_filter_coordinates(index)[1] == 0 for index in range(len(bank))]
    weights = bank[is_selected, ::-1, ::-1].reshape(len(FILTER_ROWS), -1)
    return (vectors @ np.linalg.pinv(weights).T).reshape(-1, KERNEL_SIZE, KERNEL_SIZE)


def _create_axes(height: float) -> Axes:
    return plt.subplots(figsize=(_FIGURE_WIDTH, height), layout="constrained")[1]


def _select_ticks(coordinates: Array, labels: Array) -> tuple[Array, Array]:
    step = math.ceil(len(labels) / _MAX_TICK_COUNT)
    return coordinates[::step], labels[::step]


def _draw_patches(ax: Axes | None, patches: Array, indices: Array) -> Axes:
    """Draw a montage, with the index of each patch or, if there are many, of each row's first."""
    column_count = min(len(patches), 10 * math.ceil(math.sqrt(len(patches)) / 10))
    row_count = math.ceil(len(patches) / column_count)
    peaks = np.abs(patches).max(axis=(1, 2), keepdims=True)
    montage = tile_images(list(patches / np.where(peaks > 0, peaks, 1)), column_count)
    ax = ax or _create_axes(_FIGURE_WIDTH * row_count / max(column_count, 5) + 0.2)
    extent = (0, column_count, row_count, 0)  # One unit per patch.
    norm = CenteredNorm(halfrange=1.2)  # No patch is as white as the gaps between patches.
    draw_image(ax, montage, ax.get_title(), cmap="gray", norm=norm, extent=extent)
    if len(patches) > _MAX_LABEL_COUNT:
        ticks = _select_ticks(np.arange(row_count) + 0.5, indices[::column_count])
        ax.set_yticks(*ticks, fontsize=8)
        ax.set_ylabel("first texton of the row")
        return ax
    box = {"facecolor": "white", "linewidth": 0, "pad": 1}
    for patch_index, texton_index in enumerate(indices):
        row, column = divmod(patch_index, column_count)
        ax.text(column, row, str(texton_index), va="top", color="black", fontsize=8, bbox=box)
    return ax
