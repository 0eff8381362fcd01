"""Synthetic images of two classes."""

import numpy as np
from scipy import ndimage

HALVES = np.repeat([[1, 2]], 64, axis=1).repeat(128, axis=0).astype(np.uint8)
SCRIBBLES = HALVES * (np.abs(np.indices(HALVES.shape) % 64 - 32).max(axis=0) < 10)


def make_two_class_image(feature_group, seed):
    """Return a noise image whose halves differ in one feature group only."""
    noise = np.random.default_rng(seed).normal(size=HALVES.shape)
    if feature_group == "direction":
        noise = 3 * ndimage.gaussian_filter(noise, (0.5, 2))
        return (128 + 20 * np.where(HALVES == 1, noise, noise.T)).astype(np.uint8)
    means = {"colour": [[150, 110, 110], [110, 130, 110]], "tone": [[80] * 3, [170] * 3]}
    return (np.array(means[feature_group])[HALVES - 1] + 15 * noise[..., None]).astype(np.uint8)
