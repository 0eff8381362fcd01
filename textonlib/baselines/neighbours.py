"""Statistics of neighbouring pixels: 3 × 3 local binary patterns, and co-occurrence matrices."""

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.adjacent_pixels import (
    compute_cooccurrence_statistics,
    count_pairs,
    encode_neighbour_signs,
)
from textonlib._kernels.standardisation import quantise_grey_levels
from textonlib._utils.arrays import Array, check_masked_image
from textonlib.textons.histograms import describe_by_tiles

#: The (row, column) offset for each angle in degrees.
COOCCURRENCE_OFFSETS = {0: (0, 1), 90: (-1, 0), 45: (-1, 1)}
COOCCURRENCE_STATISTICS = ("energy", "inertia", "entropy", "homogeneity")
_PATCH_SIZE = 3
_BIN_COUNTS = [256]
_TILE_SIZE = 1024


def lbp_256(image: ArrayLike, *, mask: ArrayLike | None = None, codes: bool = False) -> Array:
    """Return the histogram of 3 × 3 local binary patterns.

    A pattern has one bit per neighbour, set if the neighbour is at least the centre. The reference
    implementation is `textonlib.reference.lbp_256`.

    Parameters
    ----------
    image : (H, W) array
        Grey levels of any real dtype; at least 3 × 3.
    mask : (H, W) array, optional
        Non-zero at valid pixels. Only patches of valid pixels are counted.
    codes : bool
        Return the pattern of each patch instead of the histogram.

    Returns
    -------
    (256,) float array, or (1, H - 2, W - 2) integer array
        The normalised histogram, or the patterns.

    References
    ----------
    .. [1] P. Southam and R. Harvey, "Texture granularities", 2005, section 5.

    Examples
    --------
    >>> int(lbp_256(np.eye(3)).argmax()) == 0b10000001
    True
    """
    pixels, valid_mask = check_masked_image(image, mask, _PATCH_SIZE)
    return describe_by_tiles(
        pixels, _PATCH_SIZE, encode_neighbour_signs, _BIN_COUNTS, codes, _TILE_SIZE, valid_mask
    )


def cooccurrence(image: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
    """Return the energy, inertia, entropy and homogeneity of neighbours at 0°, 90° and 45°.

    The image is quantised to 256 levels with mean 128 and standard deviation 20, and the matrices
    are symmetric. For probabilities p(i, j), the statistics are the sums of p², (i - j)² p, -p ln p
    and p / (1 + (i - j)²). The reference implementation is `textonlib.reference.cooccurrence`.

    Parameters
    ----------
    image : (H, W) array
        Grey levels of any real dtype; at least 2 × 2.
    mask : (H, W) array, optional
        Non-zero at valid pixels. Only pairs of valid pixels are counted.

    Returns
    -------
    (12,) float64 array
        The four statistics for each angle.

    References
    ----------
    .. [1] P. Southam and R. Harvey, "Texture granularities", 2005, section 5.

    Examples
    --------
    >>> cooccurrence(np.ones((2, 2)))[:4]
    array([1., 0., 0., 1.])
    """
    pixels, valid_mask = check_masked_image(image, mask, min_size=2)
    levels = quantise_grey_levels(pixels, valid_mask)
    levels -= levels.min()
    level_count = int(levels.max()) + 1
    features = []
    for angle, (dy, dx) in COOCCURRENCE_OFFSETS.items():
        counts = np.zeros((level_count, level_count), np.int32)
        pair_count = count_pairs(levels, valid_mask, dy, dx, counts)
        if pair_count == 0:
            raise ValueError(f"mask (or NaN) leaves no two neighbouring pixels at {angle}°")
        features += compute_cooccurrence_statistics(counts, pair_count)
    return np.array(features)
