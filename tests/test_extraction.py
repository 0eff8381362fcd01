import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import textonlib as tl
from tests.samples import make_smooth_image, save_image
from textonlib import extraction
from textonlib.extraction import Extractor, Task, make_descriptor_task
from textonlib.io import ImageSequence, compute_digest

IMAGES = ImageSequence([make_smooth_image((20, 20), seed) for seed in range(12)])
COLOUR = [
    np.dstack([make_smooth_image((20, 20), 3 * seed + band) for band in range(3)])
    for seed in range(4)
]
CACHED_STEP = tl.descriptor("multiscale")
CHEAP_STEP = tl.descriptor("lbp")


@pytest.fixture
def computed_names(monkeypatch):
    """Record the names of the images whose features are computed instead of read from a cache."""
    names = []
    run_task = extraction._run_task

    def record_names(task, images):
        features = run_task(task, images)
        names.extend(images.names)
        return features

    monkeypatch.setattr(extraction, "_run_task", record_names)
    return names


def test_failed_run_resumes_from_cache(tmp_path, computed_names):
    with pytest.raises(ValueError, match="image 9"):
        Extractor(tmp_path).extract(CACHED_STEP, ImageSequence([*IMAGES[:9], np.eye(2)]))
    computed_names.clear()
    features = Extractor(tmp_path).extract(CACHED_STEP, IMAGES)
    assert computed_names == ["image 9", "image 10", "image 11"]
    assert_array_equal(features, CACHED_STEP.transform(IMAGES))


def test_name_and_transformer_share_cache_entries(tmp_path, computed_names):
    Extractor(tmp_path).extract(make_descriptor_task("multiscale"), IMAGES)
    Extractor(tmp_path).extract(CACHED_STEP, IMAGES)
    assert len(computed_names) == len(IMAGES)


def test_cache_key_includes_options(tmp_path):
    for radius in 1, 2:
        step = tl.descriptor("clbp", points=8, radius=radius)
        assert_array_equal(Extractor(tmp_path).extract(step, IMAGES), step.transform(IMAGES))


def test_cache_key_includes_pixels_parameters_and_dictionary(tmp_path):
    extractor = Extractor(tmp_path)
    alternating = np.arange(12) % 2
    cases = [(0, alternating), (1, alternating), (0, np.sort(alternating)), (0, alternating)]
    for images in IMAGES, ImageSequence([image.T for image in IMAGES]):
        for seed, labels in cases:
            step = tl.descriptor("statistical_joint", textons_per_class=3, random_state=seed)
            features = extractor.extract(step.fit_cached(images, labels, extractor), images)
            assert_array_equal(features, step.fit_transform(images, labels))


def test_cache_key_includes_mask_and_channel(tmp_path):
    results = set()
    for row_count in 0, 2, 4:
        invalid_mask = np.broadcast_to(np.arange(20)[:, None, None] < row_count, COLOUR[0].shape)
        images = ImageSequence([np.ma.MaskedArray(COLOUR[0], invalid_mask)], channel="all")
        for channel in "grey", "red", "all":
            step = tl.descriptor("multiscale", channel=channel)
            features = Extractor(tmp_path).extract(step, images)
            assert_array_equal(features, step.transform(images))
            results.add(features.tobytes())
    assert len(results) == 9


def test_cache_key_includes_code_hash(tmp_path, monkeypatch, computed_names):
    for code_hash, expected_count in ("a", 12), ("a", 12), ("b", 24):
        monkeypatch.setattr(extraction, "compute_code_hash", lambda _, value=code_hash: value)
        Extractor(tmp_path).extract(CACHED_STEP, IMAGES)
        assert len(computed_names) == expected_count


def test_concurrent_runs_share_cache_directory(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(Extractor(tmp_path).extract, CACHED_STEP, IMAGES) for _ in range(4)]
    for future in futures:
        assert_array_equal(future.result(), CACHED_STEP.transform(IMAGES))


@pytest.mark.parametrize("method", [np.ptp, "lbp"])
def test_user_function_and_cheap_descriptor_are_not_cached(tmp_path, method):
    Extractor(tmp_path).extract(tl.descriptor(method), IMAGES)
    assert not list(tmp_path.iterdir())


def test_cache_is_trimmed_to_limit(tmp_path, monkeypatch):
    Extractor(tmp_path).extract(CACHED_STEP, IMAGES)
    assert list(tmp_path.glob("features/*"))
    monkeypatch.setenv("TEXTONLIB_CACHE_MB", "0")
    Extractor(tmp_path).extract(CACHED_STEP, IMAGES)
    assert not list(tmp_path.glob("features/*"))


def test_extract_all_reads_images_once(tmp_path):
    read_indices = []

    def read_image(index):
        read_indices.append(index)
        return COLOUR[index]

    images = ImageSequence(range(4), read_image, channel="all")
    steps = [
        CACHED_STEP,
        tl.descriptor("lbp", channel="red"),
        tl.descriptor(np.shape, channel="grey"),
    ]
    tasks = [step.get_task() for step in steps] + [Task(compute_digest, dtype=None)]
    *matrices, digests = Extractor(tmp_path).extract_all(tasks, images)
    assert read_indices == [0, 1, 2, 3]
    assert digests.tolist() == images.compute_digests()
    for step, features in zip(steps, matrices, strict=True):
        assert_array_equal(features, step.transform(images))


def test_task_channel_overrides_grey_sequence():
    step = tl.descriptor("lbp", channel="all")
    features = Extractor(None).extract(step, ImageSequence(COLOUR))
    assert_array_equal(features, step.transform(COLOUR))


def test_batches_preserve_image_order():
    images = ImageSequence([np.full((1, 1), index) for index in range(203)])
    sums = Extractor(None, 2).extract(Task(np.sum, None, is_picklable=False), images)
    assert sums.tolist() == list(range(203))


@pytest.mark.parametrize(
    ("size", "options", "expected"),
    [
        (64, {"is_cheap": True}, "caller"),
        (64, {"is_cheap": False}, "threads"),
        (200, {"is_cheap": True}, "threads"),
        (200, {"is_cheap": False}, "processes"),
        (200, {"is_picklable": False}, "threads"),
    ],
)
def test_pixel_count_selects_workers(monkeypatch, size, options, expected):
    monkeypatch.setattr(extraction, "_MIN_TOTAL_COST_FOR_PROCESSES", 10_000_000)
    caller_pid = os.getpid()
    caller_thread = threading.get_ident()

    def get_worker_kind(image):
        if os.getpid() != caller_pid:
            return "processes"
        return "caller" if threading.get_ident() == caller_thread else "threads"

    images = ImageSequence([np.zeros((size, size), np.uint8)] * 32)
    worker_kinds = Extractor(None, 2).extract(Task(get_worker_kind, None, **options), images)
    assert set(worker_kinds) == {expected}


def test_processes_resolve_paths_in_current_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(extraction, "_MIN_TOTAL_COST_FOR_PROCESSES", 0)
    for index in range(2):
        path = save_image(IMAGES[index], tmp_path / str(index) / "same.png")
        monkeypatch.chdir(path.parent)
        features = tl.descriptor("lbp", n_jobs=2).transform(["same.png"] * 32)
        assert_array_equal(features, CHEAP_STEP.transform([IMAGES[index]] * 32))
