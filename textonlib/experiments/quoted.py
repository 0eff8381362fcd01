"""The three rows of Table 5 that Guo et al. quote from Varma's papers.

Another implementation produced these rows, so they have their own settings. We inferred the
settings from the quoted values, and use them only for these rows.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from textonlib._utils.arrays import Array
from textonlib.filters import ISOTROPIC_SIGMA, KERNEL_SIZE, compute_maximum_responses
from textonlib.textons.statistical import (
    PixelFeatures,
    make_fractal_features,
    make_mr8_features,
)

#: The eight maximum responses are three edges, three bars, the Gaussian and the LoG.
_EDGE_COUNT = 3
ORIENTED_COUNT = 6
_GAUSSIAN_INDEX = 6


def _compute_responses(image: Array, unsigned_count: int) -> Array:
    """Return (H', W', 8) maximum responses, with a true blur for the zero-mean Gaussian."""
    responses = compute_maximum_responses(image, absolute_row_count=unsigned_count)
    radius = KERNEL_SIZE // 2
    blurred = ndimage.gaussian_filter(image, ISOTROPIC_SIGMA, radius=radius)
    responses[_GAUSSIAN_INDEX] = blurred[radius:-radius, radius:-radius]
    return np.moveaxis(responses, 0, 2)


_MR8_PARAMETERS: dict[str, Any] = {
    "pixel_features": PixelFeatures(
        KERNEL_SIZE, partial(_compute_responses, unsigned_count=ORIENTED_COUNT)
    )
}
# A rotation by 180° negates an edge filter and does not change a bar filter, so this measure is the
# positive part of the maximum response over 360°.
_FRACTAL_PARAMETERS: dict[str, Any] = {
    "pixel_features": PixelFeatures(
        KERNEL_SIZE, partial(_compute_responses, unsigned_count=_EDGE_COUNT)
    ),
    "measure": "positive_part",
    "max_radius": 8,
}
#: The arguments of `textonlib.descriptor` for each quoted row.
QUOTED_PARAMETERS = {
    "Statistical_MR8": _MR8_PARAMETERS,
    "Statistical_Fractal_D": _FRACTAL_PARAMETERS,
    "Statistical_Fractal_L": _FRACTAL_PARAMETERS,
}
#: The per-pixel features of each quoted row.
VARMA = {
    "Statistical_MR8": make_mr8_features(**_MR8_PARAMETERS),
    "Statistical_Fractal_D": make_fractal_features("D", **_FRACTAL_PARAMETERS),
    "Statistical_Fractal_L": make_fractal_features("L", **_FRACTAL_PARAMETERS),
}
