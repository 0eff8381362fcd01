"""Time each interface to a descriptor: ``python -m benchmarks.interfaces``."""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image
from scipy import ndimage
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
from textonlib.applications.classification.feature_blocks import compute_features
from textonlib.applications.evaluation.duplicates.grouping import label_duplicates
from textonlib.applications.evaluation.duplicates.signatures import compute_signature
from textonlib.applications.studies.mosaics import draw_scribbles, fill_regions, make_regions
from textonlib.cli import main
from textonlib.io import as_image_sequence
from textonlib.morphology.scales import SCALES

SHAPES = {name: shape for name, shape in SIZES.items() if name != "128"}
METHODS = ("lbp", "binary_mr8", "binary_joint", "multiscale", "sieve_oc", "dtcwt")
PIXELS_PER_SET = 12_000_000

TEXTONLIB_JOB = """
import sys, textonlib as tl
print(tl.benchmark("lbp", tl.load_database("kth_tips", sys.argv[1]), jobs=1).iloc[0, 0])
"""
#: The same job: Guo's three circles, the distances once, and 1,000 splits for each L.
SCIKIT_JOB = """
import pathlib, sys, numpy as np
from PIL import Image
from skimage.feature import local_binary_pattern
from sklearn.metrics.pairwise import additive_chi2_kernel

def iterate_counts(path):
    image = np.asarray(Image.open(path).convert("L"))
    for points, radius in (8, 1), (16, 3), (24, 5):
        codes = local_binary_pattern(image, points, radius, "uniform")[5:-5, 5:-5].astype(int)
        yield np.bincount(codes.ravel(), minlength=points + 2) / codes.size

paths = sorted(pathlib.Path(sys.argv[1], "KTH_TIPS").glob("*/*.png"))
distances = -additive_chi2_kernel([np.concatenate(list(iterate_counts(path))) for path in paths])
labels = np.arange(810) // 81
rng = np.random.default_rng(0)
scores = []
for size in np.repeat([40, 20, 10, 5], 1000):
    train = np.tile(rng.permutation(81) < size, 10)
    nearest = distances[train].argmin(axis=0)
    scores.append(np.mean((labels[train][nearest] == labels)[~train]))
print(100 * np.mean(scores[:1000]))
"""


def make_uncached_images(image_count, shape):
    """Return distinct crops that are in no cache, cycling through the kinds of image."""
    height, width = shape
    sources = [make_image(kind, (height + 200, width + 200)) for kind in IMAGE_KINDS]
    offsets = np.random.default_rng().choice(200**2, image_count, replace=False)
    crops = []
    for index, offset in enumerate(offsets):
        y, x = divmod(offset, 200)
        crops.append(sources[index % len(sources)][y : y + height, x : x + width].copy())
    return crops


def make_corner_mask(size):
    return np.hypot(*(np.indices((size, size)) - size / 2)) > size / 2


def add_transparent_corners(pixels):
    return np.dstack([pixels, np.uint8(255) * ~make_corner_mask(len(pixels))])


def write_dataset(root, images, class_count=2):
    for index, pixels in enumerate(images):
        directory = root / f"class{index % class_count}"
        directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / f"{index}.png", compress_level=1)
    return root


def time_call(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def time_python(*arguments, **options):
    """Return the seconds that a new process takes, and its output."""
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, *arguments], text=True, **options)
    return time.perf_counter() - start, output


def run_command(*arguments):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        assert main(list(map(str, arguments))) == 0


def read_and_apply(function, directory):
    for path in directory.glob("*/*.png"):
        function(tl.read_image(path))


def time_descriptors(scratch):
    print("Milliseconds per image: function / transformer / evaluate (× decoding and function).")
    print_header("method", *SHAPES)
    image_sets = {}
    for name, shape in SHAPES.items():
        image_count = np.clip(PIXELS_PER_SET // np.prod(shape), 10, 400)
        image_sets[name] = make_uncached_images(image_count, shape)
        write_dataset(scratch / name, image_sets[name])
    warm_up_directory = write_dataset(scratch / "warm_up", make_uncached_images(40, SHAPES["64"]))
    for method in METHODS:
        tl.evaluate(warm_up_directory, method, jobs=1)  # Compile.
        step = tl.descriptor(method)
        entries = []
        for name, images in image_sets.items():
            times = [
                time_call(list, map(step.get_function(), images)),
                time_call(step.transform, images),
                time_call(tl.evaluate, scratch / name, method, splits=1, jobs=1),
            ]
            baseline = time_call(read_and_apply, step.get_function(), scratch / name)
            text = " / ".join(format_milliseconds(duration / len(images)) for duration in times)
            entries.append(f"{text} ({times[2] / baseline:.1f}×)")
        print_row(method, *entries)


def time_whole_job(scratch, data_directory):
    title = "KTH-TIPS" if data_directory else "810 synthetic images"
    if data_directory is None:
        data_directory = scratch / "data"
        images = [pixels.astype(np.uint8) for pixels in make_uncached_images(810, SHAPES["200"])]
        write_dataset(data_directory / "KTH_TIPS", images, 10)
    print_header(
        f"LBP on {title}, files to table, in a fresh process", "seconds", "accuracy at L=40"
    )
    time_python("-c", TEXTONLIB_JOB, data_directory)  # Compile.
    times = []
    for name, code in ("textonlib", TEXTONLIB_JOB), ("scikit-image and scikit-learn", SCIKIT_JOB):
        duration, output = time_python("-c", code, data_directory)
        print_row(name, f"{duration:.2f}", f"{float(output):.1f}")
        times.append(duration)
    print_row("speed-up (target 8)", f"{times[1] / times[0]:.1f}", "")


def time_masks_and_bands(scratch):
    print("\nMilliseconds per image and band: function / transformer / features command.")
    print_header("method", "200 × 200", "632 × 632, ten times the pixels")
    for method, kind in product(("lbp", "sieve_oc"), ("plain", "masked", "three bands")):
        channel = "all" if kind == "three bands" else "grey"
        entries = []
        for size in 200, 632:
            crops = make_uncached_images(2_400_000 // size**2, (size, size))
            images = [pixels.astype(np.uint8) for pixels in crops]
            if channel == "all":
                images = [np.dstack([pixels] * 3) for pixels in images]
            file_images = images
            if kind == "masked":
                file_images = list(map(add_transparent_corners, images))
                images = [np.ma.MaskedArray(pixels, make_corner_mask(size)) for pixels in images]
            directory = write_dataset(Path(tempfile.mkdtemp(dir=scratch)), file_images)
            step = tl.descriptor(method, channel=channel)
            step.transform(images[:1])  # Compile.
            options = ["--method", method, "--jobs", 1, "--channel", channel]
            times = [
                time_call(list, map(step.get_function(), images)),
                time_call(step.transform, images),
                time_call(run_command, "features", directory, directory / "out.npz", *options),
            ]
            band_count = np.size(images) / size**2
            entries.append(
                " / ".join(format_milliseconds(duration / band_count) for duration in times)
            )
        print_row(f"{method}, {kind}", *entries)


def time_classifier(scratch):
    print("\nMilliseconds per image: features / fit / train; predict / the predict command.")
    print_header("classifier", "200 × 200", "632 × 632, ten times the pixels")
    rng = np.random.default_rng(0)
    photograph = np.pad(
        skimage.data.immunohistochemistry(), ((0, 512), (0, 512), (0, 0)), "symmetric"
    )
    for kind in "grey", "colour", "colour, masked":
        entries = []
        for size in 200, 632:
            corners = rng.integers(0, 1024 - size, (8_000_000 // size**2, 2))
            crops = [photograph[y : y + size, x : x + size].copy() for y, x in corners]
            crops[::2] = [pixels[..., ::-1].copy() for pixels in crops[::2]]  # A second class.
            if kind == "grey":
                crops = list(map(tl.to_grey, crops))
            if "masked" in kind:
                crops = list(map(add_transparent_corners, crops))
            directory = write_dataset(Path(tempfile.mkdtemp(dir=scratch)), crops)
            images = list(as_image_sequence(crops, "all"))
            labels = np.arange(len(images)) % 2
            model_path = directory.with_suffix(".model")
            model = tl.TextureClassifier().fit(images[:4], labels[:4])  # Compile.
            times = [
                time_call(list, map(compute_features, images)),
                time_call(model.fit, images, labels),
                time_call(run_command, "train", directory, model_path, "--jobs", 1),
                time_call(model.predict, images),
                time_call(run_command, "predict", model_path, directory, "--jobs", 1),
            ]
            texts = [format_milliseconds(duration / len(images)) for duration in times]
            entries.append("{} / {} / {}; {} / {}".format(*texts))
        print_row(kind, *entries)


def time_mapper(scratch):
    print("\nMilliseconds: fit / predict / the map command with a saved model, overlay included.")
    print_header("mapper", "480 × 480", "1518 × 1518, ten times the pixels")
    for kind in "grey", "colour":
        rng = np.random.default_rng(0)
        entries = []
        for size in 480, 480, 1518:  # The first run compiles.
            regions = make_regions(3, rng, size)
            pixels = fill_regions(
                [make_image(name, (size, size)) for name in IMAGE_KINDS[:3]], regions
            )
            if kind == "colour":
                pixels = np.dstack([pixels, pixels // regions, pixels[::-1]])
            directory = Path(tempfile.mkdtemp(dir=scratch))
            image_path = directory / "mosaic.png"
            model_path = directory / "mapper"
            Image.fromarray(pixels).save(image_path)
            mapper = tl.TextureMapper()
            fit_time = time_call(mapper.fit, [pixels], [draw_scribbles(regions, rng)])
            mapper.save(model_path)
            times = [
                fit_time,
                time_call(mapper.predict, pixels),
                time_call(
                    run_command, "map", image_path, "--model", model_path, "--out", directory
                ),
            ]
            entries.append(" / ".join(map(format_milliseconds, times)))
        print_row(kind, *entries[1:])


def time_duplicate_search():
    print_header(
        "duplicates, 64 × 64, a tenth flipped", "ms per image: signature", "search", "found"
    )
    rng = np.random.default_rng(0)
    for image_count in 100, 2000, 20_000:  # The first run compiles.
        noise = rng.standard_normal((image_count, 64, 64), np.float32)
        images = (128 + 200 * ndimage.gaussian_filter(noise, (0, 1.5, 1.5))).clip(0, 255)
        images = images.astype(np.uint8)
        images[::10] = images[1::10, ::-1]
        start = time.perf_counter()
        signatures = np.array(list(map(compute_signature, images)))
        search_start = time.perf_counter()
        duplicate_sets = label_duplicates(signatures, as_image_sequence(images))
        times = search_start - start, time.perf_counter() - search_start
        if image_count > 100:
            texts = [format_milliseconds(duration / image_count) for duration in times]
            print_row(
                f"{image_count:,} images", *texts, f"{image_count - len(set(duplicate_sets)):,}"
            )


def measure_speed_up(run, repeat_count):
    """Return the best time of ``run(1)`` over that of ``run(2)``, which take turns."""
    times = [[time_call(run, 1), time_call(run, 2)] for _ in range(repeat_count)]
    serial_time, parallel_time = np.min(times, axis=0)
    return f"{serial_time / parallel_time:.1f}"


def transform_images(method, images, jobs):
    tl.descriptor(method, n_jobs=jobs).transform(images)


def compute_distances(matrices, jobs):
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(tl.chi2_distances, matrices))


def time_workers():
    print_header("two workers against one, 200 × 200", "a job of 1 s", "a job of 10 s")
    for method in "lbp", "binary_mr8", "sieve_oc":
        images = make_uncached_images(8, SHAPES["200"])
        transform_images(method, images, 1)  # Compile.
        (duration,) = measure_best_seconds(partial(transform_images, method, images, 1))
        entries = []
        for job_seconds, repeat_count in (1, 3), (10, 1):
            run = partial(transform_images, method, images * int(job_seconds / duration + 1))
            entries.append(measure_speed_up(run, repeat_count))
        print_row(method, *entries)
    matrices = np.random.default_rng(0).random((2, 2000, 2048))
    speed_up = measure_speed_up(partial(compute_distances, matrices), 3)
    print_row("the machine's limit: two calls of one long kernel", speed_up, "")


def time_sieve_growth():
    print_header("M-sieve", "ns per pixel, to scale 30", "to 25,000", "ratio")
    tl.sieve(make_image("noisy", (64, 64)), [200])  # Compile.
    for name, kind in product(("200", "640×480", "2272×1704"), IMAGE_KINDS[::3]):
        pixels = make_image(kind, SIZES[name])
        times = measure_best_seconds(
            partial(tl.sieve, pixels, SCALES),
            partial(tl.sieve, pixels, (15, 251, 2500, 8500, 25000)),
        )
        texts = [f"{1e9 * duration / pixels.size:.0f}" for duration in times]
        print_row(f"{name}, {kind}", *texts, f"{times[1] / times[0]:.1f}")


def time_parameters():
    images = [make_image("photograph", shape) for shape in ((200, 200), (632, 632))]
    print_header("ms per image", "200 × 200", "632 × 632")

    def print_times(title, function):
        function(images[0])  # Compile.
        times = measure_best_seconds(*[partial(function, image) for image in images])
        print_row(title, *map(format_milliseconds, times))

    for name in ("sieve_1d", "sieve_2d", "sieve_oc", "gla", "gds", "gdv"):
        for scales in (SCALES, (1, 4, 17, 72, 300)):
            step = tl.descriptor(name, scales=scales)
            print_times(f"{name}, scales up to {scales[-1]}", step.get_function())
    for name in ("statistical_mr8", "statistical_joint"):
        textons = tl.descriptor(name, textons_per_class=400, samples_per_texton=20).fit(images[:1])
        print_times(f"{name}, codes", textons.codes)
        print_times(f"{name}, compute_label_map", textons.compute_label_map)


def time_commands(scratch):
    print_header("command", "seconds")
    directory = write_dataset(scratch / "dataset", make_uncached_images(200, SHAPES["200"]))
    empty_cache = os.environ | {"TEXTONLIB_CACHE": str(scratch / "empty_cache")}
    lbp_code = "import numpy, textonlib; textonlib.lbp(numpy.eye(99))"
    for title, arguments, environment in [
        ("import textonlib", ["-c", "import textonlib"], None),
        ("textonlib --help", ["-m", "textonlib", "--help"], None),
        ("a first lbp, compiling", ["-c", lbp_code], empty_cache),
        ("a first lbp, compiled before", ["-c", lbp_code], empty_cache),
        ("evaluate, 200 images of 200 × 200", ["-m", "textonlib", "evaluate", directory], None),
    ]:
        duration, _ = time_python(*arguments, cwd=scratch, env=environment)
        print_row(title, f"{duration:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the tables to run, such as mapper; default: all")
    parser.add_argument("--data", type=Path, help="a directory with KTH-TIPS; default: synthetic")
    options = parser.parse_args()
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    with tempfile.TemporaryDirectory() as temporary, threadpool_limits(1):
        scratch = Path(temporary)
        tables = {
            "descriptors": partial(time_descriptors, scratch),
            "whole_job": partial(time_whole_job, scratch, options.data),
            "masks_and_bands": partial(time_masks_and_bands, scratch),
            "classifier": partial(time_classifier, scratch),
            "mapper": partial(time_mapper, scratch),
            "duplicate_search": time_duplicate_search,
            "workers": time_workers,
            "sieve_growth": time_sieve_growth,
            "parameters": time_parameters,
            "commands": partial(time_commands, scratch),
        }
        for name in options.names or tables:
            tables[name]()
