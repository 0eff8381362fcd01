"""Summarise an image in a fixed-size record, and propose near-duplicates from the records."""

import zlib
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.fft import dctn

from textonlib._utils.arrays import Array
from textonlib.applications.evaluation.duplicates.alignment import (
    TRANSFORMS,
    apply_transform,
    convert_to_grey,
    resize_area,
)
from textonlib.applications.evaluation.duplicates.keypoints import (
    KEYPOINT_COUNT,
    KEYPOINT_DTYPE,
    detect_keypoints,
)

_THUMBNAIL_SIZE = 16
_SIGNATURE_DTYPE = np.dtype(
    [
        ("thumbnail", "f4", (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE)),
        ("keypoints", KEYPOINT_DTYPE, KEYPOINT_COUNT),
        ("shape", "i4", 2),
        ("dtype_number", "i4"),
        ("checksum", "u4"),
    ]
)
_TABLE_COUNT = 32
#: In each hash table, an image is paired with at most this many successors that have its key.
_NEIGHBOUR_COUNT = 3
_MIN_CORRELATION = 0.75
_PAIRS_PER_CHUNK = 4096


def compute_signature(image: Array) -> Array:
    """Return the record from which the likely duplicates of `image` are found.

    Parameters
    ----------
    image : ndarray of shape (height, width) or (height, width, n_bands)

    Returns
    -------
    ndarray of shape (), structured dtype
        The fields are thumbnail, keypoints, shape, dtype_number and checksum.
    """
    grey = convert_to_grey(image)
    record = np.empty((), _SIGNATURE_DTYPE)
    record["thumbnail"] = resize_area(grey, _THUMBNAIL_SIZE, _THUMBNAIL_SIZE)
    record["keypoints"] = detect_keypoints(grey)
    record["shape"] = grey.shape
    record["dtype_number"] = image.dtype.num
    record["checksum"] = zlib.crc32(np.ascontiguousarray(np.ma.filled(image, 0)).data)
    return record


def propose_near_duplicates(signatures: Array) -> Array:
    """Return the image pairs whose thumbnails match under a flip or right-angle rotation.

    Parameters
    ----------
    signatures : ndarray of shape (n_images,), structured dtype

    Returns
    -------
    ndarray of shape (n_pairs, 5), integer
        In descending order of correlation: the indices of the two images, and the transform of
        the second (transpose, flip rows, flip columns).
    """
    thumbnails = signatures["thumbnail"]
    dtype_numbers = signatures["dtype_number"]
    spectra = _compute_whitened_spectra(thumbnails)
    block_size = _THUMBNAIL_SIZE // 4
    blocks = thumbnails.reshape(-1, 4, block_size, 4, block_size).mean(axis=(2, 4))
    transformed_blocks = np.stack([apply_transform(blocks, transform) for transform in TRANSFORMS])
    is_uint8 = dtype_numbers == np.dtype(np.uint8).num
    level_steps = np.where(is_uint8, 1, np.abs(blocks).max(axis=(1, 2)) / 255)

    pair_chunks = []
    correlation_chunks = []
    for first, second in _generate_candidates(spectra, thumbnails.mean(axis=(1, 2), dtype=float)):
        correlations = _correlate_spectra(spectra[first], spectra[second])
        transform_indices = correlations.argmax(axis=1)
        correlations = correlations.max(axis=1)
        differences = np.abs(blocks[first] - transformed_blocks[transform_indices, second])
        has_same_levels = differences.mean(axis=(1, 2)) <= 2 * level_steps[first]
        has_other_dtype = dtype_numbers[first] != dtype_numbers[second]
        is_selected = (correlations > _MIN_CORRELATION) & (has_same_levels | has_other_dtype)
        transforms = np.array(TRANSFORMS)[transform_indices]
        pair_chunks.append(np.column_stack([first, second, transforms])[is_selected])
        correlation_chunks.append(correlations[is_selected])
    pairs, indices = np.unique(np.concatenate(pair_chunks), axis=0, return_index=True)
    return pairs[np.argsort(-np.concatenate(correlation_chunks)[indices], kind="stable")]


def _compute_whitened_spectra(thumbnails: Array) -> Array:
    """Return unit-norm DCT spectra, weighted by frequency and without the lowest frequencies."""
    frequency = np.hypot(*np.indices(thumbnails.shape[1:], np.float32))
    centred = thumbnails - thumbnails.mean(axis=(1, 2), keepdims=True)
    spectra = dctn(centred, axes=(1, 2), norm="ortho", overwrite_x=True)
    spectra *= np.where(frequency < 2.9, 0, np.minimum(frequency, 8))
    spectra /= np.maximum(np.abs(spectra).max(axis=(1, 2), keepdims=True), 1e-30)
    norms = np.sqrt(np.einsum("nij,nij->n", spectra, spectra))
    spectra /= np.maximum(norms, 1e-30)[:, None, None]
    return np.asarray(spectra)


def _generate_candidates(spectra: Array, means: Array) -> Iterator[tuple[Array, Array]]:
    """Yield chunks of index pairs that collide under locality-sensitive hashing of DCT signs.

    A flip changes known signs, so a key is the minimum over the eight transforms. Keys lengthen
    with the number of images. Within a bucket, images are ordered at random or by mean.
    """
    rng = np.random.default_rng(0)
    image_count = len(spectra)
    frequencies = [(u, v) for u in range(12) for v in range(u) if 3 <= np.hypot(u, v) < 12]
    signs = np.ascontiguousarray((spectra > 0).transpose(1, 2, 0))
    half_bit_count = max(image_count.bit_length() // 2 + 2, 6)
    bit_values = 1 << np.arange(half_bit_count)
    mean_ranks = np.argsort(np.argsort(means, kind="stable"))
    for table_index in range(_TABLE_COUNT):
        u, v = rng.choice(frequencies, half_bit_count, replace=False).T
        half_keys = [bit_values @ signs[u, v], bit_values @ signs[v, u]]
        keys = np.full(image_count, np.iinfo(np.int64).max)
        for transposes, flips_rows, flips_columns in TRANSFORMS:
            high = half_keys[transposes] ^ bit_values @ ((u * flips_rows + v * flips_columns) % 2)
            low = half_keys[not transposes] ^ bit_values @ (
                (v * flips_rows + u * flips_columns) % 2
            )
            np.minimum(keys, high << half_bit_count | low, out=keys)
        ranks = rng.permutation(image_count) if table_index % 2 else mean_ranks
        order = np.argsort(keys * image_count + ranks)
        steps = range(1, _NEIGHBOUR_COUNT + 1)
        pairs = np.hstack([[order[step:], order[:-step]] for step in steps])
        pairs = np.sort(pairs[:, keys[pairs[0]] == keys[pairs[1]]], axis=0)
        for chunk in np.array_split(pairs, pairs.shape[1] // _PAIRS_PER_CHUNK + 1, axis=1):
            yield chunk[0], chunk[1]


def _correlate_spectra(first: Array, second: Array) -> Array:
    """Return the (n_pairs, 8) correlations of `first` with `second` under each of `TRANSFORMS`."""
    # A flip negates the odd frequencies of its axis.
    axis_signs = [np.ones(_THUMBNAIL_SIZE), (-1) ** np.arange(_THUMBNAIL_SIZE)]
    flip_signs = np.array([np.outer(*signs) for signs in product(axis_signs, repeat=2)], np.float32)
    products = [first * second, first * second.swapaxes(1, 2)]
    return np.hstack([np.tensordot(terms, flip_signs, ((1, 2), (1, 2))) for terms in products])
