"""Rotation-invariant binary textons over four octaves: the features of `TextureClassifier`.

Two kinds of code are computed from a Gaussian scale space. *Ring* codes are completed local binary
patterns (Guo, Zhang and Zhang). *Shape* codes combine the basic image features (Crosier and
Griffin) of two adjacent scales with the angles between their orientations.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.mirror import get_bounding_box, reflect_across_mask
from textonlib._kernels.rings import get_ring
from textonlib._kernels.separable import combine_rows, transpose_planes
from textonlib._kernels.shapes import encode_shape_pairs
from textonlib._kernels.standardisation import standardise_image
from textonlib._utils.arrays import Array, check_masked_image, encode_by_tiles
from textonlib.textons.histograms import apply_mask, compute_histograms

#: The first ring samples the image, and the others sample the first three scales.
RADII = (1, 2, 4, 8)
SIGMAS = (0.7, 1.4, 2.8, 5.6)
RING_BIN_COUNT = 10 * 10 * 2
SHAPE_BIN_COUNT = 4 * 4 * 6 * 6
BIN_COUNTS = [RING_BIN_COUNT] * len(RADII) + [SHAPE_BIN_COUNT] * (len(SIGMAS) - 1)
#: A pixel's codes depend only on pixels within this distance along each axis. With a mask the
#: distance is up to four times larger, because invalid pixels are filled by reflection.
HALO = 31
_RING_POINTS = 8
_MIN_SIZE = 8
_PADDING = RADII[-1]


def multiscale(image: ArrayLike, *, mask: ArrayLike | None = None, codes: bool = False) -> Array:
    """Describe a texture by the binary textons of four rings and three pairs of scales.

    A ring's code is 20 S + 2 M + C, as in `clbp` with 8 points. The code of a pair of scales is
    144 G + 36 H + 6 a + b. G and H quantise the angles between their gradients and between their
    principal curvatures, and a and b are their shapes (slope, blob, line or saddle). The image is
    reflected at its borders.

    Parameters
    ----------
    image : (H, W) array_like of real numbers
        A grey image, at least 8 × 8.
    mask : (H, W) array_like, optional
        Non-zero at the pixels to describe. Every such pixel is counted, and the image is
        reflected at the boundary of the mask.
    codes : bool, default False
        Whether to return the code of each pixel instead of the histograms.

    Returns
    -------
    (2528,) float64 array
        Four histograms of 200 bins and three of 576, each summing to 1. With `codes`, (7, H, W)
        uint16.

    See Also
    --------
    textonlib.reference.multiscale : The reference implementation.

    References
    ----------
    .. [1] Guo, Zhang and Zhang, "A Completed Modeling of Local Binary Pattern Operator for Texture
       Classification", IEEE Transactions on Image Processing 19(6), 2010.
    .. [2] Crosier and Griffin, "Using Basic Image Features for Texture Classification", IJCV 88,
       2010.

    Examples
    --------
    >>> round(float(multiscale(np.eye(8)).sum()))
    7
    """
    pixels, valid_mask = check_masked_image(image, mask, _MIN_SIZE)
    box = np.s_[:, :] if valid_mask is None else get_bounding_box(valid_mask)
    box_mask = None if valid_mask is None else valid_mask[box]
    code_maps = iterate_code_maps(standardise_image(pixels[box], np.float32, box_mask), box_mask)
    if codes:
        out = np.zeros((len(BIN_COUNTS), *pixels.shape), np.uint16)
        for index, code_map in code_maps:
            out[index][box] = code_map
        return apply_mask(out, valid_mask)
    histograms = {
        index: compute_histograms([code_map], 1, BIN_COUNTS[index], box_mask)[0]
        for index, code_map in code_maps
    }
    return np.concatenate([histograms[index] for index in range(len(BIN_COUNTS))])


def get_multiscale_feature_names() -> list[str]:
    """Return the name of each bin of `multiscale`."""
    rings = product(RADII, range(RING_BIN_COUNT))
    shapes = product(SIGMAS[:-1], range(SHAPE_BIN_COUNT))
    ring_names = [f"ring{radius}_{code}" for radius, code in rings]
    return ring_names + [f"shape{sigma}_{code}" for sigma, code in shapes]


def iterate_code_maps(
    image: Array,
    valid_mask: Array | None = None,
    get_threshold: Callable[[int, Array], float] | None = None,
) -> Iterator[tuple[int, Array]]:
    """Yield the index into `BIN_COUNTS` and the (H, W) codes of each map, in arbitrary order.

    `image` is standardised float32. A ring's magnitude threshold is the mean of |sample - centre|
    over `valid_mask`, unless a callback is given: that receives the octave and the (H, W) sums of
    |sample - centre|, and returns the threshold.
    """
    if valid_mask is not None:
        image = reflect_across_mask(image, valid_mask)
    fine = np.pad(image, _PADDING, "symmetric")
    for octave, radius in enumerate(RADII):
        ring = get_ring(_RING_POINTS, radius, np.float32)
        padded = np.ascontiguousarray(_crop_padding(fine, radius))
        if get_threshold is None:
            threshold = ring.compute_mean_magnitude(padded, valid_mask)
        else:
            threshold = get_threshold(octave, ring.sum_magnitudes(padded))
        encode = partial(ring.encode_clbp, threshold=threshold)
        yield octave, encode_by_tiles(padded, ring.window_size, encode)[0]
        coarse = _blur_plane(fine, octave)
        if octave:
            codes = encode_shape_pairs(fine, coarse, SIGMAS[octave - 1])
            yield len(RADII) + octave - 1, _crop_padding(codes, 0)
        fine = coarse


def _crop_padding(plane: Array, margin: int) -> Array:
    """Reduce the padding of `plane` to `margin` pixels."""
    start = _PADDING - margin
    return plane[start : plane.shape[0] - start, start : plane.shape[1] - start]


def _blur_plane(plane: Array, octave: int) -> Array:
    """Blur a padded `plane` from the previous scale to ``SIGMAS[octave]``."""
    for _ in range(2):
        rows, weights = _make_gaussian_taps(octave, len(plane) - 2 * _PADDING)
        blurred = np.empty((1, *plane.shape), np.float32)
        combine_rows(plane[None], rows, weights, blurred)
        plane = transpose_planes(blurred[0])
    return plane


@lru_cache(256)
def _make_gaussian_taps(octave: int, length: int) -> tuple[Array, Array]:
    """Return the `rows` and `weights` of `combine_rows`, for an unpadded axis of `length`."""
    sigma = SIGMAS[octave] * (0.75**0.5 if octave else 1)  # Variances add.
    radius = int(np.ceil(3 * sigma))
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    reflected = np.pad(np.arange(length), _PADDING + radius, "symmetric") + _PADDING
    rows = reflected[np.add.outer(np.arange(length + 2 * _PADDING), np.arange(len(weights)))]
    return rows, (weights / weights.sum()).round(7).astype(np.float32)[None]
