"""Binary_Fractal: binary textons of local fractal dimension and length (Guo et al., Eqs. 6–7)."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.convolution import standardise_for_filtering
from textonlib._kernels.discs import PowerLawFitter
from textonlib._kernels.median import mark_upper_half
from textonlib._utils.arrays import Array, check_choice, check_masked_image, find_valid_windows
from textonlib.filters import (
    FILTER_ROWS,
    KERNEL_SIZE,
    get_filter_coordinates,
    iterate_filter_responses,
)
from textonlib.textons.histograms import apply_mask, compute_histograms
from textonlib.textons.mr8 import BIN_COUNT, GROUPS, encode_patterns
from textonlib.textons.power_law import MAX_RADIUS, Measure, check_max_radius, resolve_measure

FRACTAL_WINDOW_SIZE = KERNEL_SIZE + 2 * MAX_RADIUS


def binary_fractal(
    image: ArrayLike,
    *,
    max_radius: int = MAX_RADIUS,
    measure: str | Measure = "positive_part",
    mask: ArrayLike | None = None,
    codes: bool = False,
    parts: str = "DL",
) -> tuple[Array, ...]:
    """Describe a texture by thresholding each filter's local fractal features at their median.

    For each of the 38 filters, a measure of the response is summed over discs of increasing radius,
    and a line is fitted to log sum against log radius: its slope is the dimension D and its
    intercept the length L. The 38 bits of each are encoded as in `binary_mr8`.

    Parameters
    ----------
    image : (H, W) array_like of real numbers
        A grey image, at least 49 + 2 `max_radius` pixels high and wide: by default, 59.
    max_radius : int, default 5
        The discs have radius 1 to `max_radius`, which is from 2 to 32.
    measure : {"positive_part", "magnitude", "offset"} or callable, default "positive_part"
        How a response r of the standardised image is made non-negative: max(r, 0), abs(r),
        max(r + 6.4, 0), or an elementwise function of a float32 array, such as `numpy.square`.
    mask : (H, W) array_like, optional
        Non-zero at the pixels to describe. Only windows entirely inside the mask are counted,
        in the histograms and in the medians.
    codes : bool, default False
        Whether to return the code of each pixel instead of the histograms.
    parts : {"DL", "D", "L"}, default "DL"
        Whether to compute the dimension, the length or both.

    Returns
    -------
    tuple of (2048,) float64 arrays
        For each of `parts`, two histograms of 1024 bins. With `codes`, (2, H', W') uint16,
        where H' = H - 48 - 2 `max_radius`, and likewise W'.

    See Also
    --------
    textonlib.reference.binary_fractal : The reference implementation.

    References
    ----------
    .. [1] Guo, Zhang, Li, Li and You, "Texture Classification by Texton: Statistical versus
       Binary", PLOS ONE 9, 2014, Eqs. 1, 6 and 7.

    Examples
    --------
    >>> [histogram.shape for histogram in binary_fractal(np.eye(64))]
    [(2048,), (2048,)]
    """
    check_choice("parts", parts, ("DL", "D", "L"))
    max_radius = check_max_radius(max_radius)
    apply_measure = resolve_measure(measure)
    window_size = KERNEL_SIZE + 2 * max_radius
    pixels, valid_mask = check_masked_image(image, mask, window_size)
    valid_windows = find_valid_windows(valid_mask, window_size)
    standardised = standardise_for_filtering(pixels, valid_mask)
    if measure == "positive_part":  # The convolution clips its output without another pass.
        measures = iterate_filter_responses(standardised, lower_bound=0)  # Eq. 3
    else:
        responses = iterate_filter_responses(standardised)
        measures = ((index, apply_measure(response)) for index, response in responses)
    code_maps = encode_by_median(measures, parts, max_radius, valid_windows)
    if codes:
        return tuple(apply_mask(maps, valid_windows) for maps in code_maps)
    return tuple(
        compute_histograms([maps], len(GROUPS), BIN_COUNT, valid_windows).ravel()
        for maps in code_maps
    )


def encode_by_median(
    measures: Iterator[tuple[int, Array]],
    parts: str,
    max_radius: int = MAX_RADIUS,
    valid_windows: Array | None = None,
) -> list[Array]:
    """Return (2, H', W') uint16 codes for each of `parts`, from each filter's index and measure.

    Pixels outside `valid_windows` are excluded from the medians, and their code is 0.
    """
    first = next(measures)
    fitter = PowerLawFitter(first[1].shape, max_radius)
    codes = np.zeros((len(parts), len(GROUPS), math.prod(fitter.output_shape)), np.uint16)
    selection = slice(None) if valid_windows is None else valid_windows.ravel()
    patterns = np.zeros((len(parts), len(FILTER_ROWS), codes[0, 0][selection].size), np.uint8)
    for index, measure in chain([first], measures):
        row, column = get_filter_coordinates(index)
        fits = fitter.fit(measure).reshape(2, -1)  # Eq. 1
        for i, part in enumerate(parts):
            values = fits["DL".index(part)][selection]
            mark_upper_half(values, patterns[i, row], 1 << column)  # Eqs. 6 and 7
    for i in range(len(parts)):
        for group, group_codes in enumerate(encode_patterns(patterns[i])):  # Eqs. 4 and 5
            codes[i, group][selection] = group_codes
    return list(codes.reshape(len(parts), len(GROUPS), *fitter.output_shape))
