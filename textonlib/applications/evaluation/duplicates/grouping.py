"""Group the images that are near-duplicates or overlapping crops of one another.

Signatures propose pairs in linear time, and a comparison of the pixels verifies each pair.
"""

import hashlib
from collections import Counter
from collections.abc import Callable

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from textonlib._utils.arrays import Array
from textonlib._utils.graph import find_first_members, label_components
from textonlib.applications.evaluation.duplicates.keypoints import propose_overlaps
from textonlib.applications.evaluation.duplicates.signatures import (
    propose_near_duplicates,
)
from textonlib.applications.evaluation.duplicates.verification import (
    is_near_duplicate,
    is_overlapping_crop,
)
from textonlib.io import ImageSequence

#: Each search skips an image after this many failed verifications, which bounds the reads.
_MAX_FAILURES = 2


def label_duplicates(signatures: Array, images: ImageSequence) -> Array:
    """Label the connected components of near-duplicates and overlapping crops.

    Parameters
    ----------
    signatures : ndarray of shape (n_images,), structured dtype
        The result of `compute_signature` for each image.
    images : ImageSequence
        Only the images of proposed pairs are read.

    Returns
    -------
    ndarray of shape (n_images,), integer
        Component labels, from 0 in order of first occurrence.

    Examples
    --------
    >>> from textonlib.applications.evaluation.duplicates.signatures import compute_signature
    >>> first, second = np.random.default_rng(0).random((2, 60, 60))
    >>> images = ImageSequence([first, second, np.rot90(first), second[10:, 5:]])
    >>> label_duplicates(np.array([compute_signature(image) for image in images]), images)
    array([0, 1, 0, 1])
    """
    # Identical images are searched once.
    digests = [hashlib.sha256(record.tobytes()).hexdigest() for record in signatures]
    first_identical = find_first_members(np.array(digests))
    unique_indices = np.unique(first_identical)
    if len(unique_indices) < len(signatures):
        signatures = signatures[unique_indices]
    # The components grow incrementally, so that a pair that is already connected is not read.
    components = DisjointSet(unique_indices.tolist())

    def merge_verified_pairs(pairs: Array, verify: Callable[[Array, Array, Array], bool]) -> None:
        failure_counts = Counter[int]()
        for pair in pairs:
            first, second = unique_indices[pair[:2]].tolist()
            failure_count = max(failure_counts[first], failure_counts[second])
            if failure_count >= _MAX_FAILURES or components.connected(first, second):
                continue
            if verify(images[first], images[second], pair[2:]):
                components.merge(first, second)
            else:
                failure_counts.update((first, second))

    merge_verified_pairs(propose_near_duplicates(signatures), is_near_duplicate)
    overlaps = propose_overlaps(signatures["keypoints"], signatures["shape"])
    merge_verified_pairs(overlaps, is_overlapping_crop)
    roots = np.array([components[index] for index in first_identical.tolist()])
    return label_components(len(roots), np.arange(len(roots)), roots).astype(int)
