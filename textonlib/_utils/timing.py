"""Measure the time that a function takes per image."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from textonlib._utils.arrays import Array
from textonlib._utils.parallel import limit_to_one_thread

_MAX_SAMPLE_IMAGES = 20
_MIN_SAMPLE_PIXELS = 30_000
_MAX_SAMPLE_PIXELS = 6_500_000
_WARM_UP_SIZE = 400


def sample_images(images: Sequence[Array], fraction: float = 1) -> list[Array]:
    """Return up to 20 evenly spaced images. Large images are limited to `fraction` of all."""
    first_image = images[0]
    min_count = _MIN_SAMPLE_PIXELS // first_image.size
    max_count = min(_MAX_SAMPLE_IMAGES, len(images), _MAX_SAMPLE_PIXELS // first_image.size)
    sample_size = min(max_count, max(min_count, int(fraction * len(images))))
    indices = np.linspace(0, len(images) - 1, sample_size).astype(int)
    return [first_image, *(images[index] for index in indices[1:])]


def measure_seconds_per_image(function: Callable[[Array], object], images: list[Array]) -> float:
    """Time `function` on one thread, after a warm-up call on a crop that compiles it."""
    with limit_to_one_thread():
        try:
            function(images[0][:_WARM_UP_SIZE, :_WARM_UP_SIZE])
        except Exception:  # A user's function, or a mask, may need the whole image.
            function(images[0])
        start = time.perf_counter()
        for image in images:
            function(image)
        return (time.perf_counter() - start) / len(images)
