"""Test images, timing and Markdown tables for the benchmarks."""

import time

import numpy as np
import skimage.data
from scipy import ndimage

SIZES = {"64": (64, 64), "128": (128, 128), "200": (200, 200), "640×480": (480, 640)}
SIZES["2272×1704"] = (1704, 2272)
IMAGE_KINDS = ("photograph", "smooth", "noisy", "16-bit")
#: A faster call is repeated within each round, to measure it with warm CPU caches.
SLOW_CALL_SECONDS = 0.01
MIN_ROUNDS = 3


def make_image(kind, shape):
    rng = np.random.default_rng(0)
    if kind == "noisy":
        return rng.integers(0, 256, shape).astype(np.uint8)
    if kind == "photograph":
        mirrored = np.pad(skimage.data.gravel(), ((0, 2000), (0, 2000)), "symmetric")
        return mirrored[: shape[0], : shape[1]].copy()
    field = ndimage.gaussian_filter(rng.standard_normal(shape), 4 if kind == "smooth" else 1.5)
    dtype = np.uint8 if kind == "smooth" else np.uint16
    return np.interp(field, (field.min(), field.max()), (0, np.iinfo(dtype).max)).astype(dtype)


def measure_best_seconds(*functions, budget=0.3):
    """Return each function's minimum time. Calls are interleaved, so all see the same load.

    Rounds continue for `budget` seconds, or for up to one second to reach `MIN_ROUNDS`.
    """
    best_times = [np.inf] * len(functions)
    round_count = 0
    start = time.perf_counter()
    while time.perf_counter() - start < max(budget, 1 if round_count < MIN_ROUNDS else 0):
        for index, function in enumerate(functions):
            for _ in range(1 if best_times[index] > SLOW_CALL_SECONDS else 3):
                call_start = time.perf_counter()
                function()
                best_times[index] = min(best_times[index], time.perf_counter() - call_start)
        round_count += 1
    return best_times


def format_milliseconds(value):
    return f"{1000 * value:,.0f}" if value >= 0.1 else f"{1000 * value:.{2 + (value > 0.01)}g}"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
