"""The chi-square distance between histograms (Guo et al., Eq. 14)."""

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.chi_square import compute_pairwise_chi_square
from textonlib._utils.arrays import Array


def _check_histograms(values: ArrayLike, name: str) -> Array:
    """Return the parameter `name` as a matrix of finite, non-negative numbers."""
    matrix = np.asarray(values)
    if matrix.ndim != 2 or matrix.size == 0 or matrix.dtype.kind not in "buif":
        raise ValueError(
            f"{name} must be a non-empty 2-D array of numbers, one histogram per row; "
            f"got shape {matrix.shape} and dtype {matrix.dtype}"
        )
    if not (matrix.min() >= 0 and np.isfinite(matrix.max())):
        raise ValueError(
            f"{name} must hold histograms, with no negative, NaN or infinite values; "
            f"got values from {matrix.min()} to {matrix.max()}"
        )
    return matrix


def chi2_distances(X: ArrayLike, Y: ArrayLike | None = None) -> Array:
    """Return the sum over bins of (x - y)² / (x + y), for each row x of `X` and y of `Y`.

    Bins that are empty in both rows contribute 0. The terms are float32, so a distance is accurate
    to about six digits. The result is the same on every processor.

    Parameters
    ----------
    X : (n, bins) array_like of non-negative numbers
        One histogram per row.
    Y : (m, bins) array_like of non-negative numbers, optional
        The histograms to compare with; by default `X`.

    Returns
    -------
    (n, m) float64 array
        The distance between each pair of rows.

    See Also
    --------
    textonlib.reference.chi2_distances : The reference implementation.

    References
    ----------
    .. [1] Guo, Zhang, Li, Li and You, "Texture Classification by Texton: Statistical versus
       Binary", PLOS ONE 9, 2014, Eq. 14.

    Examples
    --------
    >>> chi2_distances([[1, 0, 0], [0.5, 0.5, 0]]).round(4)
    array([[0.    , 0.6667],
           [0.6667, 0.    ]])
    """
    X = _check_histograms(X, "X")
    if Y is not None:
        Y = _check_histograms(Y, "Y")
        if X.shape[1] != Y.shape[1]:
            raise ValueError(
                f"X and Y must have the same number of bins; got {X.shape[1]} and {Y.shape[1]}"
            )
    return compute_pairwise_chi_square(X, Y)
