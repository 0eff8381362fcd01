"""The 38 filters of Varma and Zisserman's MR8 bank, and their responses (Guo et al., Fig. 1)."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.convolution import BankConvolver, standardise_for_filtering
from textonlib._utils.arrays import (
    Array,
    check_choice,
    check_masked_image,
    find_valid_windows,
)

KERNEL_SIZE = 49
#: The standard deviations across and along the oriented filters.
SCALES = ((1, 3), (2, 6), (4, 12))
ORIENTATION_COUNT = 6
ISOTROPIC_SIGMA = 10
#: The rows of Fig. 1. Filter 6 r + k is row r at k × 30°; filters 36 and 37 are the last two rows.
FILTER_ROWS = (
    *(f"{kind} σ={sigma}" for kind in ("edge", "bar") for sigma, _ in SCALES),
    "Gaussian",
    "LoG",
)
_EDGE_COUNT = len(SCALES) * ORIENTATION_COUNT
_ORIENTED_COUNT = 2 * _EDGE_COUNT
#: SciPy's boundary modes, and their names in `numpy.pad`.
_PAD_MODES: dict[str, Any] = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}


def get_filter_coordinates(index: int) -> tuple[int, int]:
    """Return the row and column of filter `index` in Fig. 1."""
    row, column = divmod(index, ORIENTATION_COUNT)
    return (row, column) if index < _ORIENTED_COUNT else (row + column, 0)


@cache
def filter_bank() -> Array:
    """Return the MR8 filter bank.

    Returns
    -------
    (38, 49, 49) read-only float64 array
        18 edge filters (three scales of six orientations), 18 bar filters, a Gaussian and a
        Laplacian of Gaussian. Each has zero mean and unit L1 norm.

    Examples
    --------
    >>> filter_bank().shape
    (38, 49, 49)
    """
    rows, x = np.mgrid[:KERNEL_SIZE, :KERNEL_SIZE] - KERNEL_SIZE // 2
    y = -rows
    edges = []
    bars = []
    for sigma_across, sigma_along in SCALES:
        for angle in np.arange(ORIENTATION_COUNT) * np.pi / ORIENTATION_COUNT:
            along = (np.cos(angle) * x - np.sin(angle) * y) / sigma_along
            across = (np.sin(angle) * x + np.cos(angle) * y) / sigma_across
            envelope = np.exp(-(along**2 + across**2) / 2)
            edges.append(-across * envelope)
            bars.append((across**2 - 1) * envelope)
    squared_radius = (x**2 + y**2) / ISOTROPIC_SIGMA**2
    gaussian = np.exp(-squared_radius / 2)
    bank = np.array([*edges, *bars, gaussian, (squared_radius - 2) * gaussian])
    bank -= bank.mean(axis=(1, 2), keepdims=True)
    bank /= np.abs(bank).sum(axis=(1, 2), keepdims=True)
    bank.flags.writeable = False
    return bank


def apply_filter_bank(
    image: ArrayLike, mode: str = "valid", *, mask: ArrayLike | None = None
) -> Array:
    """Convolve the standardised image with each of the 38 filters (Guo et al., Eq. 3).

    The image first gets mean 0 and standard deviation 1. There is no contrast normalisation. Every
    filter has zero mean, including the Gaussian, unlike Varma and Zisserman's.

    Parameters
    ----------
    image : (H, W) array_like of real numbers
        A grey image; at least 49 × 49 if `mode` is "valid".
    mode : {"valid", "reflect", "mirror", "nearest", "wrap", "constant"}, default "valid"
        "valid" keeps the complete 49 × 49 windows, as the paper does. The others keep the image's
        size, and extend it as in `scipy.ndimage.convolve`; the constant is the image's mean.
    mask : (H, W) array_like, optional
        Non-zero at valid pixels. Other pixels, and NaN, have no effect on the result.

    Returns
    -------
    (38, H', W') float32 array
        In the order of `filter_bank`. (H', W') is (H - 48, W - 48) if `mode` is "valid", and
        otherwise (H, W). If any pixel is invalid, a masked array that masks each response whose
        window contains one.

    See Also
    --------
    textonlib.reference.filter_responses : The reference implementation.

    Examples
    --------
    >>> apply_filter_bank(np.eye(60)).shape
    (38, 12, 12)
    """
    return _filter_image(image, mode, mask, range(len(filter_bank())))


def compute_mr8_responses(
    image: ArrayLike, mode: str = "valid", *, mask: ArrayLike | None = None
) -> Array:
    """Compute the maximum of `apply_filter_bank` over the orientations of each filter.

    The maximum is of signed responses, and precedes contrast normalisation. The Gaussian has zero
    mean, unlike Varma and Zisserman's.

    Parameters
    ----------
    image : (H, W) array_like of real numbers
        A grey image; at least 49 × 49 if `mode` is "valid".
    mode : str, default "valid"
        As in `apply_filter_bank`: "reflect", for example, keeps the image's size.
    mask : (H, W) array_like, optional
        As in `apply_filter_bank`.

    Returns
    -------
    (8, H', W') float32 array
        Edges at three scales, bars at three scales, the Gaussian and the Laplacian of Gaussian.
        The size and the mask are those of `apply_filter_bank`.

    References
    ----------
    .. [1] Varma and Zisserman, "A Statistical Approach to Texture Classification from Single
       Images", IJCV 62, 2005.

    Examples
    --------
    >>> compute_mr8_responses(np.eye(60), mode="reflect").shape
    (8, 60, 60)
    """
    rows = [get_filter_coordinates(index)[0] for index in range(len(filter_bank()))]
    return _filter_image(image, mode, mask, rows)


def _filter_image(
    image: ArrayLike, mode: str, mask: ArrayLike | None, planes: Sequence[int]
) -> Array:
    """Return planes that each hold the maximum response of the filters that `planes` maps to it."""
    check_choice("mode", mode, ("valid", *_PAD_MODES))
    pixels, valid_mask = check_masked_image(image, mask, KERNEL_SIZE if mode == "valid" else 1)
    standardised = standardise_for_filtering(pixels, valid_mask)
    if mode != "valid":
        pad = partial(np.pad, pad_width=KERNEL_SIZE // 2, mode=_PAD_MODES[mode])
        standardised = pad(standardised)
        valid_mask = None if valid_mask is None else ~pad(~valid_mask)
    valid_windows = find_valid_windows(valid_mask, KERNEL_SIZE)
    responses = _get_convolver().compute_responses(standardised, planes)
    if valid_windows is None:
        return responses
    np.copyto(responses, np.nan, where=~valid_windows)  # For callers that discard the mask.
    return np.ma.MaskedArray(responses, np.isnan(responses), fill_value=np.nan)


@cache
def _get_convolver() -> BankConvolver:
    # Each bar filter (even) shares a transform with an edge filter (odd); -1 means no partner.
    pairs = [(_EDGE_COUNT + edge, edge) for edge in range(_EDGE_COUNT)]
    pairs += [(_ORIENTED_COUNT, -1), (_ORIENTED_COUNT + 1, -1)]
    coordinates = [get_filter_coordinates(index) for index in range(len(filter_bank()))]
    return BankConvolver(filter_bank(), np.array(pairs), np.array(coordinates))


def iterate_filter_responses(
    image: Array, lower_bound: float = -np.inf
) -> Iterator[tuple[int, Array]]:
    """Yield each filter's index and (H - 48, W - 48) float32 response (Eq. 3), in arbitrary order.

    `image` is standardised float64. A response has the sign that float64 arithmetic gives, is 0 if
    within `ZERO_TOLERANCE` of 0, and is clipped at `lower_bound`. The arrays are reused, so copy a
    response to keep it.
    """
    return _get_convolver().iterate_responses(image, lower_bound)


def compute_maximum_responses(
    image: Array,
    *,
    absolute_row_count: int = 0,
    apply_measure: Callable[[Array], Array] | None = None,
) -> Array:
    """Return the (8, H - 48, W - 48) float32 maximum response over each row of the filter bank.

    `image` is standardised float64. The first `absolute_row_count` rows use the absolute response.
    `apply_measure` precedes the maximum.
    """
    height, width = np.subtract(image.shape, KERNEL_SIZE - 1)
    maxima = np.full((len(FILTER_ROWS), height, width), -np.inf, np.float32)
    for index, response in iterate_filter_responses(image):
        row, _ = get_filter_coordinates(index)
        if row < absolute_row_count:
            np.abs(response, out=response)
        if apply_measure is not None:
            response = apply_measure(response)
        np.maximum(maxima[row], response, out=maxima[row])
    return maxima


def compute_response_signs(tile: Array) -> Array:
    """Return (8, H - 48, W - 48) uint8 patterns for a standardised tile of at most 256 × 256.

    Bit k of plane r is set where the filter in row r and column k has a response of at least 0.
    """
    return _get_convolver().compute_signs(tile)
