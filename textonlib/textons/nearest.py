"""Assign each vector to its nearest texton."""

from numpy.typing import ArrayLike

from textonlib._kernels.texton_index import TextonIndex, check_vectors, get_cached_index
from textonlib._utils.arrays import Array


def nearest_texton(vectors: ArrayLike, textons: ArrayLike) -> Array:
    """Return the index of the texton nearest to each vector, by exact Euclidean distance.

    Parameters
    ----------
    vectors : (n, d) array_like of real numbers
        The queries. The search is fastest if consecutive vectors come from neighbouring pixels.
    textons : (k, d) array_like of real numbers
        The dictionary.

    Returns
    -------
    (n,) intp array
        Row indices into `textons`. Ties go to the lowest index.

    See Also
    --------
    textonlib.reference.nearest_texton : The reference implementation.

    References
    ----------
    .. [1] Guo, Zhang, Li, Li and You, "Texture Classification by Texton: Statistical versus
       Binary", PLOS ONE 9, 2014.

    Examples
    --------
    >>> nearest_texton([[0, 1], [5, 4], [2, 2]], [[0, 0], [4, 4]])
    array([0, 1, 0])
    """
    textons = check_vectors(textons, "textons")
    vectors = check_vectors(vectors, "vectors")
    if vectors.shape[1] != textons.shape[1]:
        raise ValueError(
            "vectors and textons must have the same number of dimensions; "
            f"got {vectors.shape[1]} and {textons.shape[1]}"
        )
    index: TextonIndex = get_cached_index(textons)
    return index.search(vectors)
