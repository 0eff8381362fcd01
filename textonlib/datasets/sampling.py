"""Random splits of labelled images into training and test images."""

import numpy as np
from numpy.typing import ArrayLike

from textonlib._utils.arrays import Array


def draw_random_splits(
    labels: ArrayLike,
    train_size: int,
    n_splits: int = 1000,
    *,
    seed: int = 0,
    shared: bool = True,
) -> Array:
    """Return (count, n_images) training masks, each with `train_size` images per class.

    If `shared`, all classes use the same within-class indices, as in Guo et al., so they must have
    equal sizes. The first splits do not depend on `n_splits`.
    """
    members = [np.flatnonzero(np.asarray(labels) == label) for label in np.unique(labels)]
    sizes = {len(indices) for indices in members}
    if not 0 < train_size < min(sizes):
        raise ValueError(
            f"cannot train on {train_size} images per class: the smallest class has {min(sizes)}"
        )
    if shared and len(sizes) > 1:
        raise ValueError(f"the paper's splits need classes of equal size; got {sorted(sizes)}")
    masks = np.zeros((n_splits, sum(map(len, members))), bool)
    for class_index, indices in enumerate(members):
        rng = np.random.default_rng([seed, train_size, 0 if shared else class_index + 1])
        selected = rng.random((n_splits, len(indices))).argsort(axis=1)[:, :train_size]
        np.put_along_axis(masks, indices[selected], True, axis=1)
    return masks
