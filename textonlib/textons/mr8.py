"""Binary_MR8: binary textons of the 38 filter responses (Guo et al., Eqs. 2–5).

1. Eq. 3: convolve the standardised image with each filter of the MR8 bank.
2. Eq. 2: keep one bit per filter, which is 1 if the response is at least 0.
3. Eqs. 4 and 5: reduce the six bits of each oriented row of the bank to a sub-texton.
4. Fig. 6: combine the rows in two groups, and compute a histogram of each group's codes.
"""

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.convolution import standardise_for_filtering
from textonlib._kernels.patterns import combine_labels
from textonlib._utils.arrays import Array, check_masked_image
from textonlib.filters import KERNEL_SIZE, ORIENTATION_COUNT, compute_response_signs
from textonlib.textons.histograms import describe_by_tiles

#: The rows of the bank in each histogram: edges with the LoG, bars with the Gaussian (Fig. 6).
GROUPS = ((0, 1, 2, 7), (3, 4, 5, 6))
#: The weights of a group's three sub-textons in its code. The isotropic bit has weight 1.
SUB_TEXTON_WEIGHTS = (128, 16, 2)
BIN_COUNT = 8 * 8 * 8 * 2


def _tabulate_sub_textons() -> Array:
    """Return the rotation-invariant sub-texton, from 0 to 7, of each of the 64 six-bit patterns."""
    bits = np.arange(2**ORIENTATION_COUNT)[:, None] >> np.arange(ORIENTATION_COUNT) & 1
    transition_counts = np.abs(bits - np.roll(bits, 1, axis=1)).sum(axis=1)  # Eq. 5
    sub_textons = np.where(transition_counts <= 2, bits.sum(axis=1), ORIENTATION_COUNT + 1)  # Eq. 4
    return sub_textons.astype(np.uint8)


SUB_TEXTONS = _tabulate_sub_textons()


def binary_mr8(image: ArrayLike, *, mask: ArrayLike | None = None, codes: bool = False) -> Array:
    """Describe a texture by the signs of its 38 filter responses; zero counts as positive.

    The six signs of each oriented row of the bank give a sub-texton from 0 to 7. Three sub-textons
    a, b, c and one isotropic sign d give the code 128 a + 16 b + 2 c + d. One code combines the
    edge rows with the LoG, and the other the bar rows with the Gaussian.

    Parameters
    ----------
    image : (H, W) array_like of real numbers
        A grey image, at least 49 × 49.
    mask : (H, W) array_like, optional
        Non-zero at the pixels to describe. Only windows entirely inside the mask are counted.
    codes : bool, default False
        Whether to return the code of each pixel instead of the histograms.

    Returns
    -------
    (2048,) float64 array
        Two histograms of 1024 bins, each summing to 1. With `codes`, (2, H - 48, W - 48) int32.

    See Also
    --------
    textonlib.reference.binary_mr8 : The reference implementation.

    References
    ----------
    .. [1] Guo, Zhang, Li, Li and You, "Texture Classification by Texton: Statistical versus
       Binary", PLOS ONE 9, 2014, Eqs. 2–5.

    Examples
    --------
    >>> binary_mr8(np.zeros((49, 49))).nonzero()
    (array([ 877, 1901]),)
    """
    pixels, valid_mask = check_masked_image(image, mask, KERNEL_SIZE)
    standardised = standardise_for_filtering(pixels, valid_mask)
    bin_counts = [BIN_COUNT] * len(GROUPS)
    return describe_by_tiles(
        standardised, KERNEL_SIZE, _encode_tile, bin_counts, codes, valid_mask=valid_mask
    )


def _encode_tile(tile: Array) -> Array:
    patterns = compute_response_signs(tile)  # Eqs. 2 and 3
    return encode_patterns(patterns)


def encode_patterns(patterns: Array) -> Array:
    """Convert (8, ...) uint8 patterns, one per row of the bank, to (2, ...) uint16 codes."""
    groups = [[patterns[row] for row in rows] for rows in GROUPS]
    return np.array([combine_labels(group, SUB_TEXTONS, SUB_TEXTON_WEIGHTS) for group in groups])
