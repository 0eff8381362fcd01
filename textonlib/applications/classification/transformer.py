"""The feature blocks as a scikit-learn transformer."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Self

import numpy as np
from sklearn.utils import Tags

from textonlib._utils.arrays import Array
from textonlib._utils.cache import Cache, compute_code_hash
from textonlib._utils.paths import get_cache_directory
from textonlib.applications.classification.feature_blocks import DTYPE_SCALE, compute_features
from textonlib.applications.common.intensity import IntensityScale
from textonlib.io import Channel, compute_digest
from textonlib.transformers import ImageTransformer


class BlockFeatureTransformer(ImageTransformer):
    """Applies `compute_features` to each image. It learns nothing.

    The `cached_blocks` are stored in the disk cache for each image, even those not in `blocks`.
    They must not include a tone block if `intensity_scale` is measured.
    """

    method = "feature_blocks"
    dtype = np.int16

    def __init__(
        self,
        blocks: tuple[str, ...],
        intensity_scale: IntensityScale | None,
        channel: Channel | None = None,
        n_jobs: int | None = None,
        cached_blocks: tuple[str, ...] = (),
    ) -> None:
        self.blocks = blocks
        self.intensity_scale = intensity_scale
        self.channel = channel
        self.n_jobs = n_jobs
        self.cached_blocks = cached_blocks

    def get_function(self) -> Callable[[Array], Array]:
        """Return the function from one image to its feature vector."""
        if self.cached_blocks:
            return partial(self._compute_with_cache, Cache(get_cache_directory()))
        return partial(compute_features, blocks=self.blocks, intensity_scale=self.intensity_scale)

    def _compute_with_cache(self, cache: Cache, image: Array) -> Array:
        scale = self.intensity_scale
        if scale is not None and scale.is_measured:
            scale = DTYPE_SCALE  # It differs between splits, and no cached block depends on it.
        key = f"{compute_code_hash(__name__)} {self.cached_blocks} {scale} {compute_digest(image)}"
        features = cache.get_or_compute(
            key, partial(compute_features, image, self.cached_blocks, scale)
        )
        other_blocks = [name for name in self.blocks if name not in self.cached_blocks]
        if other_blocks:
            other_features = compute_features(image, other_blocks, self.intensity_scale)
            return np.where(other_features != 0, other_features, features)
        return features

    def fit(self, X: Iterable[object], y: object = None) -> Self:
        """Return the transformer unchanged."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
