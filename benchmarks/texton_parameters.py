"""The cost of the texton methods' parameters: ``python -m benchmarks.texton_parameters``."""

from functools import partial

import numpy as np
from scipy import ndimage
from threadpoolctl import threadpool_limits

import textonlib as tl
from benchmarks.harness import (
    format_milliseconds,
    make_image,
    measure_best_seconds,
    print_header,
    print_row,
)
from textonlib.textons import statistical
from textonlib.textons.nearest import TextonIndex

#: The papers' usual size, and ten times as many pixels.
SHAPES = ((200, 200), (632, 632))
TEXTON_COUNT = 400


def compute_laplacians(image):
    return np.dstack([ndimage.gaussian_laplace(image, sigma, radius=8) for sigma in (1, 2)])


def print_times(method, setting, describe):
    calls = [partial(describe, make_image("photograph", shape)) for shape in SHAPES]
    calls[0]()
    print_row(method, setting, *map(format_milliseconds, measure_best_seconds(*calls)))


def print_statistical_times(method, setting, features):
    rng = np.random.default_rng(0)
    vectors = statistical.sample_vectors(make_image("photograph", SHAPES[0]), features, 8000, rng)
    dictionary = TextonIndex(statistical.k_means(vectors, TEXTON_COUNT, rng))
    describe = partial(
        statistical.compute_texton_histogram, pixel_features=features, dictionary=dictionary
    )
    print_times(method, setting, describe)


def main():
    print_header("method", "setting", *(f"{height} × {width}, ms" for height, width in SHAPES))
    for patch_size in (3, 7, 11):
        setting = f"patch_size={patch_size}"
        print_times("binary_joint", setting, partial(tl.binary_joint, patch_size=patch_size))
        features = statistical.make_patch_features(patch_size)
        print_statistical_times("statistical_joint", setting, features)
    for max_radius, measure in (
        (5, "positive_part"),
        (5, "magnitude"),
        (5, np.square),
        (8, "magnitude"),
    ):
        setting = f"max_radius={max_radius}, {getattr(measure, '__name__', measure)}"
        describe = partial(tl.binary_fractal, max_radius=max_radius, measure=measure)
        print_times("binary_fractal", setting, describe)
        features = statistical.make_fractal_features("D", max_radius, measure)
        print_statistical_times("statistical_fractal_d", setting, features)
    banks = {
        "MR8 bank": None,
        "two SciPy filters, whole image": compute_laplacians,
        "two SciPy filters, tiles": statistical.PixelFeatures(17, compute_laplacians),
    }
    for setting, bank in banks.items():
        print_statistical_times("statistical_mr8", setting, statistical.make_mr8_features(bank))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
