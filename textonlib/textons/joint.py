"""Binary_Joint: binary textons of 7 × 7 patches (Guo et al., Eqs. 8–13).

1. Eqs. 8 and 9: compare each pixel of a patch with the centre, and the centre with the image mean.
2. Fig. 8: take six overlapping blocks of three columns or three rows from the 49 bits.
3. Eqs. 10 and 11: ST_c is the label in Table 1 of the block's middle line.
4. Eqs. 12 and 13: ST_l and ST_r are 0, 1 or 2 if the adjacent line has fewer, as many or more ones.
5. Compute a histogram of 9 ST_c + 3 ST_l + ST_r for each block.
"""

from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.patches import encode_patch_blocks, sum_pixels
from textonlib._kernels.standardisation import standardise_image
from textonlib._utils.arrays import ZERO_TOLERANCE, Array, check_masked_image
from textonlib.textons.histograms import describe_by_tiles
from textonlib.textons.parameters import check_integer

PATCH_SIZE = 7
#: Above 11, the kernel's codes would overflow uint16.
_PATCH_SIZES = range(3, 12, 2)


def _count_bins(patch_size: int) -> int:
    return 9 * (patch_size * (patch_size - 1) + 3)


BIN_COUNT = _count_bins(PATCH_SIZE)


def get_joint_feature_names(patch_size: int = PATCH_SIZE) -> list[str]:
    """Return the name of each feature of `binary_joint`, such as "block1_0"."""
    patch_size = check_integer("patch_size", patch_size, _PATCH_SIZES)
    codes = range(_count_bins(patch_size))
    return [f"block{block}_{code}" for block in range(1, patch_size) for code in codes]


@cache
def get_sub_texton_labels(patch_size: int = PATCH_SIZE) -> Array:
    """Return ST_c for each pattern of `patch_size` bits (Eq. 11 and Table 1)."""
    arc_count = patch_size * (patch_size - 1)
    labels = np.full(2**patch_size, arc_count + 2)  # Non-uniform patterns.
    for run_length in range(1, patch_size):
        for rotation in range(patch_size):
            shifted = (2**run_length - 1) << rotation
            pattern = (shifted | shifted >> patch_size) % len(labels)
            labels[pattern] = patch_size * (run_length - 1) + rotation
    labels[0] = arc_count
    labels[-1] = arc_count + 1
    return labels


@cache
def _tabulate_bins(patch_size: int) -> Array:
    """Map the kernel's code, 9 × pattern + 3 ST_l + ST_r, to 9 ST_c + 3 ST_l + ST_r."""
    return (9 * get_sub_texton_labels(patch_size)[:, None] + np.arange(9)).ravel().astype(np.int32)


def binary_joint(
    image: ArrayLike,
    *,
    patch_size: int = PATCH_SIZE,
    mask: ArrayLike | None = None,
    codes: bool = False,
) -> Array:
    """Describe a texture by the binary textons of its patches, by default 7 × 7.

    Each pixel of a patch is compared with the centre, and the centre with the image's mean. Three
    7 × 3 and three 3 × 7 blocks of those bits each get the code 9 ST_c + 3 ST_l + ST_r: the label
    of the block's middle line, and whether each adjacent line has fewer, as many or more ones.

    Parameters
    ----------
    image : (H, W) array_like of real numbers
        A grey image, at least as large as a patch.
    patch_size : {3, 5, 7, 9, 11}, default 7
        The width P of a patch. The paper defines only P = 7. For other sizes, likewise, each odd
        column and row (from 0) is the middle of a block, and Table 1 has P (P - 1) + 3 labels.
    mask : (H, W) array_like, optional
        Non-zero at the pixels to describe. Only windows entirely inside the mask are counted.
    codes : bool, default False
        Whether to return the code of each pixel instead of the histograms.

    Returns
    -------
    (n_features,) float64 array
        P - 1 histograms of 9 (P² - P + 3) bins, each summing to 1: by default, 6 × 405. With
        `codes`, (P - 1, H - P + 1, W - P + 1) int32.

    See Also
    --------
    textonlib.reference.binary_joint : The reference implementation.

    References
    ----------
    .. [1] Guo, Zhang, Li, Li and You, "Texture Classification by Texton: Statistical versus
       Binary", PLOS ONE 9, 2014, Eqs. 8–13.

    Examples
    --------
    >>> divmod(int(binary_joint(np.ones((7, 7))).argmax()), 9)
    (43, 4)
    """
    patch_size = check_integer("patch_size", patch_size, _PATCH_SIZES)
    pixels, valid_mask = check_masked_image(image, mask, patch_size)
    if pixels.dtype in (np.uint8, np.uint16):  # Integers are compared exactly, and faster.
        values = pixels.ravel() if valid_mask is None else pixels[valid_mask]
        mean = pixels.dtype.type(-(-sum_pixels(values) // len(values)))  # Rounded up.
    else:
        pixels = standardise_image(pixels, valid_mask=valid_mask)
        mean = np.float64(-ZERO_TOLERANCE)
    return describe_by_tiles(
        pixels,
        patch_size,
        partial(encode_patch_blocks, mean=mean, patch_size=patch_size),
        [_count_bins(patch_size)] * (patch_size - 1),
        codes,
        valid_mask=valid_mask,
        code_to_bin=_tabulate_bins(patch_size),
    )
