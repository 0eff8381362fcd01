"""The texton descriptors against their peers: ``python -m benchmarks.images``."""

import argparse
import warnings
from functools import partial
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

import textonlib as tl
from benchmarks import peers
from benchmarks.harness import (
    IMAGE_KINDS,
    SIZES,
    format_milliseconds,
    make_image,
    measure_best_seconds,
    print_header,
    print_row,
)
from textonlib.filters import get_filter_coordinates
from textonlib.textons.lbp import METHODS


def make_lbp_case(points, radius, method):
    """Return a case in which both implementations compute code maps."""
    describe = partial(tl.lbp, points=points, radius=radius, method=method, codes=True)
    peer = partial(peers.prepare_skimage_lbp, circles=[(points, radius)], method=method)
    return f"lbp ({points}, {radius}) {method}", "scikit-image", 15, describe, peer


CASES = [
    ("binary_joint", "vectorised NumPy", 12, tl.binary_joint, peers.prepare_numpy_joint),
    ("lbp", "scikit-image", 15, tl.lbp, peers.prepare_skimage_lbp),
    ("binary_mr8", "SciPy's FFT, float32", 3, tl.binary_mr8, peers.prepare_scipy_convolutions),
    (
        "binary_mr8",
        "SciPy's FFT, float64",
        3,
        tl.binary_mr8,
        partial(peers.prepare_scipy_convolutions, dtype=float),
    ),
    (
        "binary_fractal",
        "SciPy and OpenCV",
        4,
        tl.binary_fractal,
        peers.prepare_scipy_opencv_fractal,
    ),
    *(make_lbp_case(8, 1, method) for method in METHODS),
    make_lbp_case(24, 2.5, "uniform"),
    ("clbp", "OpenCV and NumPy", 1, tl.clbp, peers.prepare_opencv_clbp),
    ("multiscale", "OpenCV and NumPy", 1, tl.multiscale, peers.prepare_opencv_multiscale),
]
#: Each filter function, and the output plane of each of the 38 filters.
FILTER_PLANES = {
    tl.apply_filter_bank: range(38),
    tl.compute_mr8_responses: [get_filter_coordinates(index)[0] for index in range(38)],
}
#: The usual size, and ten times its pixels.
FILTER_SIZES = {"200": (200, 200), "632": (632, 632)}
MASKED_DESCRIPTORS = (
    tl.lbp,
    tl.clbp,
    tl.binary_joint,
    tl.binary_mr8,
    tl.binary_fractal,
    tl.multiscale,
)


def time_pair(describe, peer, pixels):
    return measure_best_seconds(partial(describe, pixels), peer(pixels))


def print_speedups(name, peer, target, measure, sizes):
    entries = []
    for size in sizes:
        times, baseline_times = np.transpose(
            [measure(make_image(kind, (SIZES | FILTER_SIZES)[size])) for kind in IMAGE_KINDS]
        )
        speedups = baseline_times / times
        entries.append(
            f"**{speedups[0]:.1f}** ({speedups.min():.1f}) {format_milliseconds(times[0])}"
        )
    print_row(name, peer, target, *entries)


def print_filter_speedups():
    print_header("ours", "peer", "target", *FILTER_SIZES)
    for (function, planes), mode in product(FILTER_PLANES.items(), ("valid", "reflect")):
        compute = partial(function, mode=mode)
        peer = partial(peers.prepare_scipy_filter_bank, mode=mode, planes=planes)
        for kind in IMAGE_KINDS[::3]:  # This also compiles the kernels.
            image = make_image(kind, (70, 90))
            np.testing.assert_allclose(compute(image), peer(image)(), atol=1e-5)
        name = f"{function.__name__}, {mode}"
        measure = partial(time_pair, compute, peer)
        print_speedups(name, "SciPy's FFT, float32", 3, measure, FILTER_SIZES)


def measure_mask_overhead(function, shape):
    """Return the time with one corner masked diagonally, divided by the time without a mask."""
    pixels = make_image("photograph", shape)
    valid_mask = np.indices(shape).sum(axis=0) > min(shape) / 3
    function(pixels, mask=valid_mask)  # Compile both paths.
    function(pixels)
    masked, unmasked = measure_best_seconds(
        partial(function, pixels, mask=valid_mask), partial(function, pixels)
    )
    return f"{masked / unmasked:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the rows to run, filters or masks; default: all")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    small = make_image("photograph", (70, 90))
    np.testing.assert_allclose(peers.prepare_numpy_joint(small)(), tl.binary_joint(small))
    for describe, peer in (
        (tl.clbp, peers.prepare_opencv_clbp),
        (tl.multiscale, peers.prepare_opencv_multiscale),
    ):
        tie_free = small + np.random.default_rng(0).random(small.shape)
        assert np.abs(peer(tie_free)() - describe(tie_free)).sum() < 0.02
    print("Speed-up on a photograph (the minimum over all four images), and our milliseconds.")
    if options.names != ["filters"]:
        print_header("ours", "peer", "target", *options.sizes)
    for name, peer, target, describe, baseline in CASES:
        if name.split()[0] in options.names or not options.names:
            for kind in IMAGE_KINDS[::3]:  # Compile both implementations.
                time_pair(describe, baseline, make_image(kind, (64, 64)))
            print_speedups(
                name, peer, target, partial(time_pair, describe, baseline), options.sizes
            )
    if "filters" in options.names or not options.names:
        print_filter_speedups()
    if "masks" in options.names or not options.names:
        sizes = [size for size in options.sizes if size != "64"]
        print_header("time with a mask ÷ without", *sizes)
        for function in MASKED_DESCRIPTORS:
            print_row(
                function.__name__, *(measure_mask_overhead(function, SIZES[size]) for size in sizes)
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
