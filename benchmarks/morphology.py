"""Time the sieves and baselines against other libraries: ``python -m benchmarks.morphology``.

Each ``prepare_*`` function takes an image and returns the peer's call to time, or None if the peer
cannot process that image. Set-up that does not depend on the pixel values is not timed.
"""

import argparse
import io
import subprocess
import tracemalloc
import warnings
from functools import partial

import cv2
import diplib
import mmcfilters
import numba
import numpy as np
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern
from threadpoolctl import threadpool_limits

import textonlib as tl
from benchmarks.harness import (
    IMAGE_KINDS,
    SIZES,
    format_milliseconds,
    make_image,
    measure_best_seconds,
    print_header,
    print_row,
)
from benchmarks.images import print_speedups
from textonlib._kernels.separable import transpose_planes
from textonlib.baselines.dtcwt import split_band
from textonlib.baselines.neighbours import cooccurrence, lbp_256
from textonlib.morphology.features import ANGLES
from textonlib.morphology.granulometry import disc, granulometry, line, square
from textonlib.morphology.scales import SCALES
from textonlib.morphology.sieve_1d import rasterise_line

#: Every structuring element of GDS, GDV and GLA.
ELEMENTS = [*map(disc, (1, 2, 3)), *map(square, (2, 4, 5))]
ELEMENTS += [line(scale + 1, angle) for angle in ANGLES for scale in SCALES]
SPECTRUM_SCALES = np.arange(1, 1001)
SIGNAL_SCALES = (1, 10, 100, 1000)
#: The second volume has ten times the voxels of the first.
VOLUME_SIDES = (64, 138)


def run_oc_sieves(pixels, connectivity=1):
    return [tl.sieve(pixels, SCALES, kind, connectivity) for kind in ("open", "close")]


def run_1d_sieves(pixels):
    return [tl.sieve_1d(pixels, SCALES, angle) for angle in ANGLES]


def run_signal_sieve(pixels):
    return tl.sieve_1d(pixels.ravel(), SIGNAL_SCALES)


def prepare_mmcfilters_sieve(pixels, radius=1.0):
    if pixels.dtype != np.uint8 or (pixels.size > 1e5 and pixels.std() > 70):
        return None  # It accepts only 8-bit images, and takes minutes for a large noise image.
    return lambda: mmcfilters.CasfComponentTrees(pixels, radius=radius).filter(list(range(1, 31)))


def prepare_diplib_area_filters(
    pixels, connectivity=1, filters=(diplib.AreaOpening, diplib.AreaClosing)
):
    return lambda: [
        area_filter(pixels, None, scale + 1, connectivity)
        for area_filter in filters
        for scale in SCALES
    ]


def prepare_mmcfilters_spectrum(pixels):
    """Sum the volumes of the nodes of a max-tree, which also takes one pass."""

    def run_peer():
        tree = mmcfilters.MorphologicalTreeFactory.create_max_tree(pixels, 1.0)
        areas = mmcfilters.Attribute.compute(tree, mmcfilters.Attribute.AREA)
        areas = tree.project_node_values_to_exported_higra(areas, mmcfilters.Attribute.AREA)
        parents, levels = map(np.asarray, tree.export_higra_hierarchy())
        nodes = slice(pixels.size, None)
        areas = areas.ravel()[nodes].astype(int)
        volumes = areas * (levels[nodes] - levels[parents[nodes]])
        return np.bincount(areas, volumes, len(SPECTRUM_SCALES) + 1)[SPECTRUM_SCALES]

    return run_peer if pixels.dtype == np.uint8 else None


@numba.njit
def _sieve_scalar_lines(pixels, order, starts, scales, out):
    for line_index in range(len(starts) - 1):
        indices = order[starts[line_index] : starts[line_index + 1]]
        x = pixels[indices]
        stage = 0
        for scale in range(1, scales[-1] + 1):
            previous = x[0]
            for i in range(1, len(x)):
                current = x[i]
                ahead = x[min(i + scale, len(x) - 1)]
                x[i] = previous = min(max(previous, min(current, ahead)), max(current, ahead))
            if scale == scales[stage]:
                for i in range(len(x)):
                    out[stage, indices[i]] = x[i]
                stage += 1


def prepare_scalar_1d_sieves(pixels):
    plans = []
    y, x = np.indices(pixels.shape).reshape(2, -1)
    for angle in ANGLES:
        is_steep, is_reversed, offsets = rasterise_line(angle, max(pixels.shape))
        along, across = (y, x) if is_steep else (x, y)
        lines = across - offsets[along]
        starts = np.cumsum([0, *np.unique(lines, return_counts=True)[1]])
        plans.append((np.lexsort((-along if is_reversed else along, lines)), starts))

    def run_peer():
        stacks = [np.empty((len(SCALES), pixels.size), pixels.dtype) for _ in plans]
        for plan, out in zip(plans, stacks, strict=True):
            _sieve_scalar_lines(pixels.ravel(), *plan, np.array(SCALES), out)
        return stacks

    return run_peer


def prepare_scalar_signal_sieve(pixels):
    def run_peer():
        out = np.empty((len(SIGNAL_SCALES), pixels.size), pixels.dtype)
        _sieve_scalar_lines(
            pixels.ravel(), order, np.array([0, pixels.size]), np.array(SIGNAL_SCALES), out
        )
        return out

    order = np.arange(pixels.size)
    return run_peer


def _make_footprint(element):
    points = np.array(element) - np.min(element, axis=0)
    footprint = np.zeros(points.max(axis=0) + 1, np.uint8)
    footprint[tuple(points.T)] = 1
    return footprint


def prepare_opencv_openings(pixels):
    footprints = [_make_footprint(element) for element in ELEMENTS]
    return lambda: [cv2.morphologyEx(pixels, cv2.MORPH_OPEN, footprint) for footprint in footprints]


def prepare_skimage_lbp_256(pixels):
    return lambda: local_binary_pattern(pixels, 8, 1)


def prepare_skimage_cooccurrence(pixels):
    levels = (pixels >> 8 * (pixels.itemsize - 1)).astype(np.uint8)

    def run_peer():
        matrices = graycomatrix(levels, [1], np.radians([0, 90, 135]), 256, True, True)
        return [graycoprops(matrices, name) for name in ("ASM", "contrast", "homogeneity")]

    return run_peer


CASES = [
    ("M-sieve", "mmcfilters", 3, partial(tl.sieve, scales=SCALES), prepare_mmcfilters_sieve),
    (
        "M-sieve, 8 neighbours",
        "mmcfilters",
        3,
        partial(tl.sieve, scales=SCALES, connectivity=2),
        partial(prepare_mmcfilters_sieve, radius=1.5),
    ),
    ("oc-sieves", "DIPlib", 4, run_oc_sieves, prepare_diplib_area_filters),
    (
        "oc-sieves, 8 neighbours",
        "DIPlib",
        4,
        partial(run_oc_sieves, connectivity=2),
        partial(prepare_diplib_area_filters, connectivity=2),
    ),
    (
        "pattern spectrum, scales 1 to 1000",
        "mmcfilters",
        1,
        partial(tl.pattern_spectrum, scales=SPECTRUM_SCALES),
        prepare_mmcfilters_spectrum,
    ),
    ("1D sieve", "a scalar Numba loop", 5, run_1d_sieves, prepare_scalar_1d_sieves),
    (
        "1D sieve of one signal, to scale 1000",
        "a scalar Numba loop",
        5,
        run_signal_sieve,
        prepare_scalar_signal_sieve,
    ),
    (
        "granulometries",
        "OpenCV",
        2,
        partial(granulometry, elements=ELEMENTS),
        prepare_opencv_openings,
    ),
    ("lbp_256", "scikit-image", 2, lbp_256, prepare_skimage_lbp_256),
    ("cooccurrence", "scikit-image", 2, cooccurrence, prepare_skimage_cooccurrence),
]
_DTCWT_SCRIPT = """
import io, sys, timeit, dtcwt, numpy as np
image = np.load(io.BytesIO(sys.stdin.buffer.read()))
transform = dtcwt.Transform2d().forward
repeats = 2 if image.size > 1e6 else 9
best = min(timeit.repeat(lambda: transform(image, 3), number=1, repeat=repeats))
file = io.BytesIO()
np.savez(file, best=best, bands=transform(image, 3).highpasses[2])
sys.stdout.buffer.write(file.getvalue())
"""


@numba.njit
def _combine_trees(subbands, out):
    """Write three subbands as six complex orientations, in order of angle."""
    scale = np.float32(0.5**0.5)
    for y in range(len(out)):
        for band, (first, second) in enumerate(((0, 5), (2, 3), (1, 4))):
            upper = subbands[band, 2 * y]
            lower = subbands[band, 2 * y + 1]
            for x in range(out.shape[1]):
                a = upper[2 * x] * scale
                b = upper[2 * x + 1] * scale
                c = lower[2 * x] * scale
                d = lower[2 * x + 1] * scale
                out[y, x, np.uintp(first)] = complex(a - d, b + c)
                out[y, x, np.uintp(second)] = complex(a + d, b - c)


def compute_dtcwt(pixels):
    """Compute the peer's transform with our filters: only the low-pass band is split again."""
    low_pass = pixels.astype(np.float32)
    levels = []
    for level in range(3):
        subbands = transpose_planes(split_band(low_pass, level))
        low_pass = subbands[0]
        levels.append(np.empty((*np.floor_divide(low_pass.shape, 2), 6), np.complex64))
        _combine_trees(subbands[1:], levels[-1])
    return levels


def compare_with_dtcwt(python, pixels):
    """Time the dtcwt package in the interpreter `python`, and check that its bands equal ours."""
    file = io.BytesIO()
    np.save(file, pixels.astype(np.float32))
    process = subprocess.run(
        [python, "-c", _DTCWT_SCRIPT], input=file.getvalue(), capture_output=True, check=True
    )
    peer_result = np.load(io.BytesIO(process.stdout))
    np.testing.assert_allclose(
        compute_dtcwt(pixels)[2], peer_result["bands"], atol=1e-5 * pixels.max()
    )
    return *measure_best_seconds(partial(compute_dtcwt, pixels)), peer_result["best"]


def time_with_peer(function, prepare_peer, pixels):
    """Return both times. If the peer cannot process the image, its time is infinite."""
    run_peer = prepare_peer(pixels)
    if run_peer is None:
        return *measure_best_seconds(partial(function, pixels), budget=0), np.inf
    return measure_best_seconds(partial(function, pixels), run_peer)


def check_peers():
    """Check that the peers which use our definitions give our results."""
    pixels = make_image("photograph", (70, 90))
    for connectivity, radius in (1, 1.0), (2, 1.5):
        np.testing.assert_equal(
            prepare_mmcfilters_sieve(pixels, radius)(), tl.sieve(pixels, [30], "m", connectivity)[0]
        )
        filtered = [
            np.asarray(result) for result in prepare_diplib_area_filters(pixels, connectivity)()
        ]
        np.testing.assert_equal(
            np.array(filtered), np.concatenate(run_oc_sieves(pixels, connectivity))
        )
    np.testing.assert_equal(
        prepare_mmcfilters_spectrum(pixels)(), tl.pattern_spectrum(pixels, SPECTRUM_SCALES)
    )
    np.testing.assert_equal(
        np.ravel(prepare_scalar_1d_sieves(pixels)()), np.ravel(run_1d_sieves(pixels))
    )
    np.testing.assert_equal(prepare_scalar_signal_sieve(pixels)(), run_signal_sieve(pixels))


def measure_peak_bytes(function):
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def compare_volume_sieves(kind, side, connectivity):
    """Return the speed-up of the opening sieve over DIPlib, our time and our bytes per voxel."""
    volume = make_image(kind, (side,) * 3)
    run_sieve = partial(tl.sieve, volume, SCALES, "open", connectivity)
    run_peer = prepare_diplib_area_filters(volume, connectivity, [diplib.AreaOpening])
    sieved = run_sieve()  # Compile.
    if side == VOLUME_SIDES[0]:
        np.testing.assert_array_equal(sieved, run_peer())
    seconds, peer_seconds = measure_best_seconds(run_sieve, run_peer)
    bytes_per_voxel = measure_peak_bytes(run_sieve) / volume.size
    return f"**{peer_seconds / seconds:.1f}** {format_milliseconds(seconds)}, {bytes_per_voxel:.0f}"


def print_volume_speedups(connectivity):
    print("Opening sieve at five scales: speed-up over DIPlib, our milliseconds, bytes per voxel.")
    print_header("volume", "connectivity", "target", *(f"{side}³" for side in VOLUME_SIDES))
    for kind in IMAGE_KINDS[1:]:
        entries = [compare_volume_sieves(kind, side, connectivity) for side in VOLUME_SIDES]
        print_row(kind, connectivity, 4, *entries)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the rows to run; default: all")
    default_sizes = list(SIZES)[:-1]  # The peers take minutes at the largest size.
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=default_sizes)
    parser.add_argument("--dtcwt", metavar="PYTHON", help="an interpreter with NumPy 1 and dtcwt")
    parser.add_argument("--volumes", type=int, metavar="CONNECTIVITY", help="time volumes only")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cv2.setNumThreads(1)
    diplib.SetNumberOfThreads(1)
    if options.volumes:
        print_volume_speedups(options.volumes)
        return

    check_peers()
    print("Speed-up on a photograph (the minimum over all four images), and our milliseconds.")
    print_header("ours", "peer", "target", *options.sizes)
    for name, peer, target, function, prepare_peer in CASES:
        if name in options.names or not options.names:
            for kind in IMAGE_KINDS[::3]:  # Compile both implementations.
                time_with_peer(function, prepare_peer, make_image(kind, (64, 64)))
            print_speedups(
                name, peer, target, partial(time_with_peer, function, prepare_peer), options.sizes
            )
    if options.dtcwt:
        print_speedups(
            "DT-CWT", "dtcwt", 3, partial(compare_with_dtcwt, options.dtcwt), options.sizes
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
