"""Statistical textons: a vector at each pixel, a k-means dictionary, and a histogram of labels."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.convolution import standardise_for_filtering
from textonlib._kernels.patches import compute_squared_patch_norms, gather_patches
from textonlib._kernels.search import sum_by_label
from textonlib._kernels.separable import transpose_planes
from textonlib._kernels.standardisation import standardise_image
from textonlib._kernels.texton_index import PrincipalAxes, TextonIndex
from textonlib._kernels.weber import compute_weber_factors
from textonlib._utils.arrays import (
    Array,
    check_choice,
    check_masked_image,
    find_valid_windows,
    iterate_tiles,
)
from textonlib.filters import KERNEL_SIZE, compute_maximum_responses
from textonlib.textons.histograms import describe_by_tiles
from textonlib.textons.joint import PATCH_SIZE
from textonlib.textons.parameters import check_integer, check_real_output
from textonlib.textons.power_law import (
    MAX_RADIUS,
    Measure,
    check_max_radius,
    fit_power_law,
    resolve_measure,
)

ITERATION_COUNT = 25
#: Contrast normalisation rescales a vector to the norm log(1 + norm / WEBER_CONSTANT).
WEBER_CONSTANT = 0.03
_TILE_SIZE = 256


class PixelFeatures(NamedTuple):
    """A function that describes each pixel by a vector, and the size of its support.

    Parameters
    ----------
    window : int
        The width of the square that one vector depends on.
    compute : callable
        From a standardised (H, W) image to (H', W', d) float32 vectors.
    is_tiled : bool, default True
        If False, `compute` gets the whole image, and `window` is only a lower bound.
    """

    window: int
    compute: Callable[..., Array]
    is_tiled: bool = True


#: A user's filter bank: from a standardised image to (H', W', d) responses.
FilterBank = PixelFeatures | Callable[[Array], ArrayLike]


def normalise_contrast(responses: Array) -> Array:
    """Convert (d, H, W) `responses` to (H, W, d) vectors, rescaled by Weber's law."""
    squared_norms = np.einsum("kij,kij->ij", responses, responses, dtype=np.float64)
    scaled = responses * compute_weber_factors(squared_norms, WEBER_CONSTANT)
    return transpose_planes(scaled.reshape(len(scaled), -1)).reshape(*squared_norms.shape, -1)


def extract_patches(image: Array, patch_size: int = PATCH_SIZE, *, scaled: bool = True) -> Array:
    """Return each patch as a row-major vector, rescaled by Weber's law if `scaled`."""
    pixels = image.astype(np.float32)
    factors = compute_weber_factors(compute_squared_patch_norms(pixels, patch_size), WEBER_CONSTANT)
    return gather_patches(pixels, patch_size, factors if scaled else np.ones_like(factors))


def fit_power_laws(measures: Array, part: str, max_radius: int = MAX_RADIUS) -> Array:
    """Convert (d, H, W) `measures` to (H', W', d) fractal dimensions "D" or lengths "L" (Eq. 1)."""
    fits = [fit_power_law(measure, max_radius)["DL".index(part)] for measure in measures]
    return np.stack(fits, axis=2)


def _compute_user_responses(
    bank: PixelFeatures, image: Array, apply_measure: Measure | None = None
) -> Array:
    """Return the validated output of a user's filter bank as (d, H', W') float32."""
    vectors = check_real_output("pixel_features", bank.compute(image.copy()))
    margin = bank.window - 1
    if vectors.ndim == 3 and not bank.is_tiled:
        margin = len(image) - len(vectors)
    elif vectors.shape[:-1] == image.shape:  # Keep the complete windows of a same-size map.
        vectors = vectors[bank.window // 2 :, bank.window // 2 :]
        vectors = vectors[: image.shape[0] - margin, : image.shape[1] - margin]
    expected_shape = tuple(size - margin for size in image.shape)
    if vectors.shape[:-1] != expected_shape or vectors.size == 0 or margin < 0:
        window = f"= {bank.window}" if bank.is_tiled else "is the width of the filters"
        raise ValueError(
            "pixel_features must return shape (H, W, d) or (H - window + 1, W - window + 1, d), "
            f"where window {window}; got {vectors.shape} for (H, W) = {image.shape}"
        )
    if margin and not bank.is_tiled:  # A subsampled map would be mistaken for a wide filter.
        shape = np.shape(bank.compute(image[: margin + 1, : margin + 1].copy()))
        if shape[:2] != (1, 1):
            raise ValueError(
                "pixel_features must return one vector per complete window, without subsampling; "
                f"got {vectors.shape} for {image.shape}, but {shape} for {(margin + 1,) * 2}"
            )
    responses = np.moveaxis(vectors, 2, 0).copy()
    return responses if apply_measure is None else np.array(list(map(apply_measure, responses)))


def _resolve_filter_bank(pixel_features: FilterBank | None) -> PixelFeatures:
    """Return the filter bank, whose `compute` gives (d, H', W') and accepts `apply_measure`."""
    if pixel_features is None:
        return PixelFeatures(KERNEL_SIZE, compute_maximum_responses)
    bank: Any = pixel_features
    if not isinstance(bank, PixelFeatures):
        bank = PixelFeatures(1, bank, is_tiled=False)
    if not callable(bank.compute):
        raise ValueError(
            "pixel_features must be a function, a PixelFeatures(window, function) or None; "
            f"got {pixel_features!r}"
        )
    bank = bank._replace(window=check_integer("pixel_features.window", bank.window, range(1, 1025)))
    return PixelFeatures(bank.window, partial(_compute_user_responses, bank), bank.is_tiled)


def _compute_mr8_vectors(compute_responses: Callable[..., Array], image: Array) -> Array:
    return normalise_contrast(compute_responses(image))


def _compute_fractal_vectors(
    compute_measures: Callable[..., Array], part: str, max_radius: int, image: Array
) -> Array:
    measures = compute_measures(image)
    if min(measures.shape[1:]) <= 2 * max_radius:
        raise ValueError(
            f"pixel_features must return at least {2 * max_radius + 1} rows and columns for "
            f"max_radius={max_radius}; got {measures.shape[1:]} for an image of shape {image.shape}"
        )
    return fit_power_laws(measures, part, max_radius)


def make_mr8_features(pixel_features: FilterBank | None = None) -> PixelFeatures:
    """Return the features of Statistical_MR8: filter responses, rescaled by Weber's law.

    Parameters
    ----------
    pixel_features : callable or PixelFeatures, optional
        Replaces the eight maximum responses. It maps the standardised (H, W) float64 image to a
        real (H', W', d) array: either one vector per complete square window, or one per pixel. A
        function gets the whole image; a `PixelFeatures` declares its window, and gets tiles.

    Returns
    -------
    PixelFeatures
        Computes (H', W', d) float32 vectors; by default, (H - 48, W - 48, 8).
    """
    bank = _resolve_filter_bank(pixel_features)
    return bank._replace(compute=partial(_compute_mr8_vectors, bank.compute))


def make_patch_features(patch_size: int = PATCH_SIZE) -> PixelFeatures:
    """Return the features of Statistical_Joint: patches, rescaled by Weber's law.

    Parameters
    ----------
    patch_size : int, default 7
        The width P of a patch: odd, from 3 to 31.

    Returns
    -------
    PixelFeatures
        Computes (H - P + 1, W - P + 1, P²) float32 vectors.
    """
    patch_size = check_integer("patch_size", patch_size, range(3, 32, 2))
    return PixelFeatures(patch_size, partial(extract_patches, patch_size=patch_size))


def make_fractal_features(
    part: str,
    max_radius: int = MAX_RADIUS,
    measure: str | Measure = "magnitude",
    pixel_features: FilterBank | None = None,
) -> PixelFeatures:
    """Return the features of Statistical_Fractal: the power law (Eq. 1) of each response.

    Parameters
    ----------
    part : {"D", "L"}
        The fractal dimension or the fractal length.
    max_radius : int, default 5
        As in `textonlib.binary_fractal`.
    measure : {"positive_part", "magnitude", "offset"} or callable, default "magnitude"
        As in `textonlib.binary_fractal`. It precedes the maximum over orientations.
    pixel_features : callable or PixelFeatures, optional
        As in `make_mr8_features`. The measure is applied to each of its d responses.

    Returns
    -------
    PixelFeatures
        Computes (H', W', d) float32 vectors; by default, (H - 58, W - 58, 8).
    """
    check_choice("part", part, ("D", "L"))
    max_radius = check_max_radius(max_radius)
    bank = _resolve_filter_bank(pixel_features)
    compute_measures = partial(bank.compute, apply_measure=resolve_measure(measure))
    compute = partial(_compute_fractal_vectors, compute_measures, part, max_radius)
    return PixelFeatures(bank.window + 2 * max_radius, compute, bank.is_tiled)


MR8 = make_mr8_features()
JOINT = make_patch_features()
FRACTAL_D = make_fractal_features("D")
FRACTAL_L = make_fractal_features("L")


def _prepare_image(
    image: ArrayLike, mask: ArrayLike | None, pixel_features: PixelFeatures
) -> tuple[Array, Array | None, PixelFeatures, int]:
    """Return the standardised image, its valid mask, features with an exact window, a tile size."""
    pixels, valid_mask = check_masked_image(image, mask, pixel_features.window)
    if pixel_features.is_tiled and pixel_features.window >= KERNEL_SIZE:
        standardised = standardise_for_filtering(pixels, valid_mask)
    else:
        standardised = standardise_image(pixels, valid_mask=valid_mask)
    if pixel_features.is_tiled:
        return standardised, valid_mask, pixel_features, _TILE_SIZE
    # The whole image is one tile, and the shape of its vectors gives the window.
    vectors = pixel_features.compute(standardised)
    precomputed = PixelFeatures(len(pixels) - len(vectors) + 1, lambda _: vectors)
    return standardised, valid_mask, precomputed, max(pixels.shape)


def sample_vectors(
    image: ArrayLike, pixel_features: PixelFeatures, sample_size: int, rng: np.random.Generator
) -> Array:
    """Draw about `sample_size` vectors from an image's valid windows, without replacement."""
    standardised, valid_mask, pixel_features, tile_size = _prepare_image(
        image, None, pixel_features
    )
    window_size = pixel_features.window
    valid_windows = find_valid_windows(valid_mask, window_size)
    if valid_windows is None:
        window_count = np.prod(np.subtract(standardised.shape, window_size - 1))
    else:
        window_count = valid_windows.sum()
    fraction = min(1, sample_size / window_count)
    samples = []
    for region, tile in iterate_tiles(standardised, window_size, tile_size):
        vectors = pixel_features.compute(tile)
        if valid_windows is not None:
            vectors = vectors[valid_windows[region]]
        vectors = vectors.reshape(-1, vectors.shape[-1])
        indices = rng.choice(len(vectors), int(np.ceil(fraction * len(vectors))), replace=False)
        samples.append(vectors[np.sort(indices)])
    return np.concatenate(samples)


def k_means(
    vectors: Array, texton_count: int, rng: np.random.Generator, max_iter: int = ITERATION_COUNT
) -> Array:
    """Return (texton_count, d) float64 centres, by Lloyd's algorithm from random `vectors`.

    Assignments are exact and sums are sequential in float64, so the centres do not depend on the
    processor or the number of threads. The centre of an empty cluster does not move. The reference
    implementation is `textonlib.reference.k_means`.
    """
    if len(vectors) < texton_count:
        raise ValueError(
            f"learning {texton_count} textons needs at least as many vectors; "
            f"got {len(vectors)}. Use larger images or fewer textons"
        )
    vectors = np.ascontiguousarray(vectors)
    centres = vectors[rng.choice(len(vectors), texton_count, replace=False)].astype(np.float64)
    axes = PrincipalAxes(vectors)
    rotated_chunks = list(axes.rotate_chunks(vectors))
    labels = None
    for _ in range(max_iter):
        labels = TextonIndex(centres, axes).search(vectors, labels, rotated_chunks)
        cluster_sizes = np.bincount(labels, minlength=texton_count)[:, None]
        sums = np.zeros_like(centres)
        sum_by_label(vectors, labels, sums)
        np.divide(sums, cluster_sizes, out=centres, where=cluster_sizes > 0)
    return centres


def compute_texton_histogram(
    image: ArrayLike,
    pixel_features: PixelFeatures,
    dictionary: TextonIndex,
    *,
    mask: ArrayLike | None = None,
    codes: bool = False,
) -> Array:
    """Return the fraction of pixels nearest to each texton or, with `codes`, each pixel's label.

    Only windows entirely inside `mask` are counted.

    See Also
    --------
    textonlib.reference.texton_histogram : The reference implementation.

    References
    ----------
    .. [1] Guo, Zhang, Li, Li and You, "Texture Classification by Texton: Statistical versus
       Binary", PLOS ONE 9, 2014.
    .. [2] Varma and Zisserman, "A Statistical Approach to Texture Classification from Single
       Images", IJCV 62, 2005.
    """
    standardised, valid_mask, pixel_features, tile_size = _prepare_image(
        image, mask, pixel_features
    )

    def label_tile(tile: Array) -> Array:
        vectors = pixel_features.compute(tile)
        height, width, size = vectors.shape
        if size != dictionary.textons.shape[1]:
            raise ValueError(
                f"pixel_features must return {dictionary.textons.shape[1]} values per pixel, "
                f"like the textons; got {size}"
            )
        labels = dictionary.search(vectors.reshape(-1, size))
        return labels.astype(np.uint32).reshape(1, height, width)

    bin_counts = [len(dictionary.textons)]
    return describe_by_tiles(
        standardised, pixel_features.window, label_tile, bin_counts, codes, tile_size, valid_mask
    )
