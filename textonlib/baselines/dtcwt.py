"""The packet form of Kingsbury's dual-tree complex wavelet transform.

The four real trees are interleaved in one array: each 2 × 2 block holds one sample of each tree.
Level 0 uses the (5, 7)-tap near-symmetric filters without decimation, and later levels use the
10-tap quarter-shift filters. Borders are extended symmetrically.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.mirror import get_bounding_box
from textonlib._kernels.separable import transpose_planes
from textonlib._kernels.standardisation import standardise_image
from textonlib._kernels.wavelets import compute_magnitude_statistics, filter_columns, inpaint_image
from textonlib._utils.arrays import Array, check_masked_image

_LEVEL_COUNT = 3
_MIN_SIZE = 2**_LEVEL_COUNT
#: A coefficient's weight is the valid fraction of its pixels, raised to this power.
_WEIGHT_EXPONENT = 8
#: The low-pass and the high-pass filter.
_NEAR_SYMMETRIC = (
    np.array([0, -1, 5, 12, 5, -1, 0]) / 20,
    np.array([3, -15, -73, 170, -73, -15, 3]) / 280,
)
_QUARTER_SHIFT = np.array([
    0.051130405283831656, -0.013975370246888838, -0.10983605166597087, 0.26383956105893763,
    0.7666284677930372, 0.5636557101270515, 0.0008736226952170968, -0.1002312195074762,
    -0.0016896812725281543, -0.006181881892116438,
])  # fmt: skip


def dtcwt_packets(image: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
    """Return the mean and standard deviation of the magnitudes of 8 + 32 + 128 complex bands.

    Every band is split again at every level, which gives Southam and Harvey's 336 features. The
    reference implementation is `textonlib.reference.dtcwt`.

    Parameters
    ----------
    image : (H, W) array
        Grey levels of any real dtype; at least 8 × 8.
    mask : (H, W) array, optional
        Non-zero at valid pixels. Invalid, masked and NaN pixels have no effect: they are inpainted
        from the valid pixels, and coefficients that cover them get a small weight.

    Returns
    -------
    (336,) float64 array
        The features, in standard deviations of the image.

    References
    ----------
    .. [1] P. Southam and R. Harvey, "Texture granularities", 2005, sections 4 and 5.

    Examples
    --------
    >>> dtcwt_packets(np.eye(16)).shape
    (336,)
    """
    pixels, valid_mask = check_masked_image(image, mask, _MIN_SIZE)
    pixels = standardise_image(pixels, np.float32, valid_mask)
    weights = None
    if valid_mask is not None:
        box = get_bounding_box(valid_mask)
        if min(valid_mask[box].shape) < _MIN_SIZE:
            raise ValueError(
                f"mask (or NaN) must leave a bounding box of at least {_MIN_SIZE}×{_MIN_SIZE} "
                f"pixels; got shape {valid_mask[box].shape}"
            )
        pixels = inpaint_image(pixels[box], valid_mask[box])
        weights = _compute_weights(valid_mask[box])
    statistics: list[list[Array]] = [[] for _ in range(_LEVEL_COUNT)]
    _collect_statistics(pixels, 0, weights, statistics)
    return np.concatenate([np.ravel(level_statistics) for level_statistics in statistics])


def _collect_statistics(
    band: Array, level: int, weights: list[Array] | None, statistics: list[list[Array]]
) -> None:
    """Append the statistics of a band's descendants to `statistics`; depth first saves memory."""
    subbands = split_band(band, level)
    level_weights = weights[level] if weights else None
    statistics[level].append(compute_magnitude_statistics(subbands, level_weights))
    if level + 1 < _LEVEL_COUNT:
        for subband in subbands:
            _collect_statistics(subband, level + 1, weights, statistics)


def split_band(band: Array, level: int) -> Array:
    """Split an (H, W) float32 band into (4, W', H') subbands, left transposed to save a pass."""
    height, width = band.shape
    halves = filter_columns(band[None], _build_filters(height, level == 0))
    return filter_columns(transpose_planes(halves), _build_filters(width, level == 0))


def _pad_indices(length: int, is_first_level: bool) -> Array:
    """Return row indices, edge-padded to a multiple of 2 (at the first level) or of 4."""
    padding = (0, length % 2) if is_first_level else length % 4 // 2
    return np.pad(np.arange(length), padding, "edge")


@lru_cache(256)
def _build_filters(length: int, is_first_level: bool) -> list[tuple[Array, Array]]:
    """Return the low-pass and the high-pass filter for an axis, as (source rows, weights).

    Output row y is the sum of ``source_rows[y]`` weighted by ``weights[y % 2]``.
    """
    rows = _pad_indices(length, is_first_level)
    margin = len(_QUARTER_SHIFT)
    filters = []
    for is_high_pass in False, True:
        if is_first_level:
            taps = _NEAR_SYMMETRIC[is_high_pass]
            indices = np.arange(len(rows))[:, None] + np.arange(len(taps)) - len(taps) // 2
            weights = np.array([taps, taps])
        else:  # Each tree reads every second row, and four input rows give one output per tree.
            tap_indices = np.arange(len(_QUARTER_SHIFT))
            trees = np.array([1, 0] if is_high_pass else [0, 1])
            starts = np.arange(0, len(rows), 4)[:, None] + trees
            indices = starts.reshape(-1, 1) + 2 * tap_indices + 2 - len(_QUARTER_SHIFT)
            taps = _QUARTER_SHIFT * (-1) ** (tap_indices + 1) if is_high_pass else _QUARTER_SHIFT
            weights = np.array([taps, taps[::-1]])
        source_rows = np.pad(rows, margin, "symmetric")[indices + margin]
        filters.append((source_rows, weights.astype(np.float32)))
    return filters


def _compute_weights(valid_mask: Array) -> list[Array]:
    """Return the weights of each level's coefficients, transposed like that level's bands."""

    def average_blocks(array: Array) -> Array:
        return (array[::2, ::2] + array[1::2, ::2] + array[::2, 1::2] + array[1::2, 1::2]) / 4

    weights = []
    fractions = valid_mask.astype(np.float32)
    for level in range(_LEVEL_COUNT):
        rows, columns = (_pad_indices(length, level == 0) for length in fractions.shape)
        fractions = fractions[np.ix_(rows, columns)].T
        if level > 0:
            fractions = average_blocks(fractions)
        block_fractions = np.ascontiguousarray(average_blocks(fractions), np.float64)
        weights.append(block_fractions**_WEIGHT_EXPONENT)
    return weights
