"""Hash local patches of each image, and match the hashes to propose overlapping pairs."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct

from textonlib._utils.arrays import Array

#: An image has one keypoint in each cell of a grid with this many rows and columns.
_GRID_SIZE = 10
KEYPOINT_COUNT = _GRID_SIZE**2
#: `transform` maps the patch to its canonical orientation: (transpose, flip rows, flip columns).
#: A `hash` of 0 marks an unused keypoint.
KEYPOINT_DTYPE = np.dtype([("hash", "u8"), ("position", "i4", 2), ("transform", "?", 3)])

_PATCH_RADIUS = 7
_PATCH_SIZE = 2 * _PATCH_RADIUS + 1
_DCT_BASIS = dct(np.eye(_PATCH_SIZE), axis=0, norm="ortho")[:9]
_FREQUENCIES = np.arange(len(_DCT_BASIS))
#: The flat indices of the 64 hashed DCT coefficients: the lowest frequencies after the first six,
#: shuffled so that every run of bits is equally robust.
_HASHED_INDICES = np.random.default_rng(0).permutation(
    np.argsort(np.add.outer(_FREQUENCIES**2, _FREQUENCIES**2), axis=None, kind="stable")[6:70]
)
_MAX_HAMMING_DISTANCE = 12
_MIN_VOTES = 2
#: The minimum overlap of a pair, as a fraction of the smaller image's area.
_MIN_OVERLAP = 0.15


def detect_keypoints(grey: Array) -> Array:
    """Return the strongest blob in each grid cell, with a perceptual hash of its patch.

    The hash is invariant to translation, flips, right-angle rotations, gain and offset.

    Parameters
    ----------
    grey : ndarray of shape (height, width)

    Returns
    -------
    ndarray of shape (KEYPOINT_COUNT,), dtype KEYPOINT_DTYPE
    """
    keypoints = np.zeros(KEYPOINT_COUNT, KEYPOINT_DTYPE)
    if min(grey.shape) < 2 * _PATCH_RADIUS + _GRID_SIZE:
        return keypoints
    corners = _locate_patches(grey)
    windows = sliding_window_view(grey, (_PATCH_SIZE, _PATCH_SIZE))
    patches = windows[corners[:, 0], corners[:, 1]].astype(float)
    patches -= patches[:, :1, :1].copy()  # A constant patch must have a spectrum of exactly 0.
    spectra = _DCT_BASIS @ patches @ _DCT_BASIS.T

    is_transposed = np.abs(spectra[:, 1, 0]) < np.abs(spectra[:, 0, 1])
    spectra[is_transposed] = spectra[is_transposed].swapaxes(1, 2)
    flips_rows = spectra[:, 1, 0] < 0
    flips_columns = spectra[:, 0, 1] < 0
    spectra[flips_rows, 1::2] *= -1
    spectra[flips_columns, :, 1::2] *= -1

    bits = spectra.reshape(KEYPOINT_COUNT, -1)[:, _HASHED_INDICES] > 0
    hashes = np.packbits(bits).view("<u8")
    # A patch that repeats within the image, as in a periodic pattern, determines no offset.
    distances = np.bitwise_count(hashes[:, None] ^ hashes)
    is_unique = np.count_nonzero(distances <= _MAX_HAMMING_DISTANCE, axis=1) == 1
    keypoints["hash"] = hashes * is_unique
    keypoints["position"] = corners + _PATCH_RADIUS
    keypoints["transform"] = np.column_stack([is_transposed, flips_rows, flips_columns])
    return keypoints


def _locate_patches(grey: Array) -> Array:
    """Return the top-left corner of the patch at each cell's largest band-pass response."""
    # The two filters consume 3 pixels on each side; the rest of the patch radius is cut here.
    margin = _PATCH_RADIUS - 3
    fine = _smooth_binomial(grey[margin:-margin, margin:-margin].astype(np.float32), step=1)
    response = np.abs(16 * fine[2:-2, 2:-2] - _smooth_binomial(fine, step=2))
    cell_height, cell_width = np.floor_divide(response.shape, _GRID_SIZE)
    origin = np.remainder(response.shape, _GRID_SIZE) // 2
    cells = sliding_window_view(response[origin[0] :, origin[1] :], (cell_height, cell_width))
    cells = cells[::cell_height, ::cell_width][:_GRID_SIZE, :_GRID_SIZE]
    peak_rows, peak_columns = np.divmod(cells.reshape(KEYPOINT_COUNT, -1).argmax(1), cell_width)
    cell_rows, cell_columns = np.divmod(np.arange(KEYPOINT_COUNT), _GRID_SIZE)
    rows = cell_rows * cell_height + peak_rows
    columns = cell_columns * cell_width + peak_columns
    return np.asarray(origin + np.column_stack([rows, columns]))


def _smooth_binomial(image: Array, step: int) -> Array:
    """Return the valid convolution with [1, 2, 1] on both axes, dilated by `step`."""
    for _ in range(2):  # Slices are several times faster than ndimage's separable filters.
        image = image[step:] + image[:-step]
        image = image[:, step:] + image[:, :-step]
    return image


def propose_overlaps(keypoints: Array, shapes: Array) -> Array:
    """Return the image pairs whose matching keypoints agree on one alignment.

    Parameters
    ----------
    keypoints : ndarray of shape (n_images, KEYPOINT_COUNT), dtype KEYPOINT_DTYPE
    shapes : ndarray of shape (n_images, 2), integer
        The height and width of each image.

    Returns
    -------
    ndarray of shape (n_pairs, 7), integer
        In descending order of votes: the indices of the two images; the transform of the second
        (transpose, flip rows, flip columns); and the row and column, in the first image, of the
        transformed second image's top-left corner.
    """
    matches = _match_hashes(keypoints["hash"].ravel())
    first_images, first_cells = np.divmod(matches[0], KEYPOINT_COUNT)
    second_images, second_cells = np.divmod(matches[1], KEYPOINT_COUNT)
    first = keypoints[first_images, first_cells]
    second = keypoints[second_images, second_cells]

    # Compose the second keypoint's transform with the inverse of the first's.
    transforms = first["transform"] ^ second["transform"]
    flips = np.where(first["transform"][:, :1], transforms[:, :0:-1], transforms[:, 1:])
    is_transposed = transforms[:, :1]
    positions = second["position"]
    mirrored = shapes[second_images] - 1 - positions
    positions = np.where(is_transposed, positions[:, ::-1], positions)
    mirrored = np.where(is_transposed, mirrored[:, ::-1], mirrored)
    offsets = first["position"] - np.where(flips, mirrored, positions)

    alignments = np.column_stack([first_images, second_images, is_transposed, flips, offsets])
    first_shapes = shapes[first_images]
    second_shapes = np.where(is_transposed, shapes[second_images, ::-1], shapes[second_images])
    overlap_shapes = np.minimum(first_shapes, offsets + second_shapes) - np.maximum(offsets, 0)
    smaller_areas = np.minimum(first_shapes.prod(axis=1), second_shapes.prod(axis=1))
    alignments = alignments[overlap_shapes.prod(axis=1) >= _MIN_OVERLAP * smaller_areas]
    votes = pd.DataFrame(alignments).value_counts(sort=False)
    votes = votes[votes >= _MIN_VOTES].sort_values(ascending=False, kind="stable")
    return np.asarray(votes.index.to_frame().drop_duplicates([0, 1]))


def _match_hashes(hashes: Array) -> tuple[Array, Array]:
    """Return the index pairs of similar hashes in different images, the lower index first.

    Each hash is compared with its neighbours in sorted order under eight bit rotations, so the
    number of comparisons is linear in ``len(hashes)`` however many hashes are equal.
    """
    indices = np.flatnonzero(hashes)
    rotated = hashes[indices]
    pair_keys = np.empty(0, np.int64)
    for _ in range(8):
        rotated = rotated << 8 | rotated >> 56
        order = np.argsort(rotated, kind="stable")
        rotated = rotated[order]
        indices = indices[order]
        is_similar = np.bitwise_count(rotated[1:] ^ rotated[:-1]) <= _MAX_HAMMING_DISTANCE
        lower, upper = np.sort([indices[:-1][is_similar], indices[1:][is_similar]], axis=0)
        is_across_images = lower // KEYPOINT_COUNT != upper // KEYPOINT_COUNT
        new_keys = (lower * len(hashes) + upper)[is_across_images]
        pair_keys = pd.unique(np.concatenate([pair_keys, new_keys]))
    return np.divmod(pair_keys, len(hashes))
