"""Completed local binary patterns (Guo, Zhang and Zhang)."""

from functools import partial
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.standardisation import standardise_image
from textonlib._utils.arrays import Array, check_masked_image, find_valid_windows
from textonlib.textons.histograms import describe_by_tiles
from textonlib.textons.lbp import PointCounts, Radii, merge_ring_results, resolve_rings


@overload
def clbp(
    image: ArrayLike,
    *,
    points: PointCounts = ...,
    radius: Radii = ...,
    mask: ArrayLike | None = ...,
    codes: Literal[False] = ...,
) -> Array: ...
@overload
def clbp(
    image: ArrayLike,
    *,
    points: PointCounts = ...,
    radius: Radii = ...,
    mask: ArrayLike | None = ...,
    codes: bool,
) -> Array | list[Array]: ...
def clbp(
    image: ArrayLike,
    *,
    points: PointCounts = 24,
    radius: Radii = 3,
    mask: ArrayLike | None = None,
    codes: bool = False,
) -> Array | list[Array]:
    """Describe a texture by completed local binary patterns: the joint histogram CLBP_S/M/C.

    For P points, a pixel's code is 2 (P + 2) S + 2 M + C. S is its "uniform" `lbp` code. M is the
    same label for the bits that tell whether |sample - centre| is at least its mean over the image.
    C is 1 if the centre is at least the image's mean.

    Parameters
    ----------
    image : (H, W) array_like of real numbers
        A grey image, large enough for the largest circle.
    points : int or sequence of int, default 24
        The number of samples on each circle.
    radius : float or sequence of float, default 3
        The radius of each circle in pixels.
    mask : (H, W) array_like, optional
        Non-zero at the pixels to describe. Only windows entirely inside the mask are counted.
    codes : bool, default False
        Whether to return the code of each pixel instead of the histograms.

    Returns
    -------
    (bins,) float64 array, or code maps
        A histogram of 2 (P + 2)² bins for each circle. With `codes`, int32 maps as in `lbp`.

    See Also
    --------
    textonlib.reference.clbp : The reference implementation.

    References
    ----------
    .. [1] Guo, Zhang and Zhang, "A Completed Modeling of Local Binary Pattern Operator for Texture
       Classification", IEEE Transactions on Image Processing 19(6), 2010.

    Examples
    --------
    >>> clbp(np.eye(9), points=8, radius=1).shape
    (200,)
    """
    rings = resolve_rings(points, radius, "uniform")
    pixels, valid_mask = check_masked_image(image, mask, max(ring.window_size for ring in rings))
    standardised = standardise_image(pixels, valid_mask=valid_mask)
    results = []
    for ring in rings:
        valid_windows = find_valid_windows(valid_mask, ring.window_size)
        threshold = ring.compute_mean_magnitude(standardised, valid_windows)
        encode = partial(ring.encode_clbp, threshold=threshold)
        bin_counts = [2 * (ring.points + 2) ** 2]
        result = describe_by_tiles(
            standardised, ring.window_size, encode, bin_counts, codes, valid_mask=valid_mask
        )
        results.append(result)
    return merge_ring_results(results, codes)


def get_clbp_feature_names(points: PointCounts = 24, radius: Radii = 3) -> list[str]:
    """Return the name of each bin of `clbp`."""
    return [
        f"p{ring.points}_r{ring.radius:g}_s{sign}_m{magnitude}_c{centre}"
        for ring in resolve_rings(points, radius, "uniform")
        for sign, magnitude, centre in np.ndindex(ring.points + 2, ring.points + 2, 2)
    ]
