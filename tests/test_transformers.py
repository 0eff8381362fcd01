import os
import pickle
from contextlib import ExitStack
from copy import copy
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import textonlib as tl
from tests.samples import make_edge_case_images, make_smooth_image, save_image
from textonlib.descriptors import NAMES, SOUTHAM_ROWS, STATISTICAL_FEATURES

IMAGES = [
    make_smooth_image((64 + 5 * seed, 90 - 3 * seed), seed, 1 + seed % 2) for seed in range(8)
]
LABELS = np.arange(8) % 2


@pytest.fixture(params=NAMES, scope="module")
def step(request):
    options = {"textons_per_class": 5} if request.param in STATISTICAL_FEATURES else {}
    return tl.descriptor(request.param, **options).fit(IMAGES, LABELS)


def test_features_ignore_dtype_range_and_memory_layout(step):
    for image in (
        make_smooth_image((66, 81)),
        make_edge_case_images((66, 81))["ties"],
        make_edge_case_images((66, 81))["saturated"],
    ):
        read_only = image.copy()
        read_only.flags.writeable = False
        variants = [
            image.astype(np.uint16) * 257,
            (image.astype(np.uint16) * 257).astype(">u2"),
            image / 255,
            (image / 255).astype(np.float32),
            image * 3.0 + 1000,
            read_only,
            np.asfortranarray(image),
            image.repeat(2, axis=1)[:, ::2],
            np.dstack([image] * 3),
        ]
        expected = step.transform([image] * len(variants))
        assert_allclose(step.transform(variants), expected, rtol=1e-5, atol=1e-6)


def test_constant_image_gives_finite_features(step):
    assert np.isfinite(step.transform([np.zeros((64, 64)), np.full((64, 64), 9, np.uint8)])).all()


def test_error_names_invalid_image(step):
    for image, message in [
        (np.full((64, 64), np.inf), "infinity"),
        (np.empty((0, 0)), "non-empty"),
        (np.zeros(64), "2-D"),
        (np.broadcast_to(np.uint8(0), (20000, 20000)), "limit"),
    ]:
        with pytest.raises(ValueError, match=f"image 1: .*{message}"):
            step.transform([IMAGES[0], image])


def test_features_are_equal_after_clone_pickle_and_n_jobs(step):
    features = step.transform(IMAGES)
    assert len(set(step.get_feature_names_out())) == features.shape[1]
    assert_array_equal(pickle.loads(pickle.dumps(step)).transform(IMAGES), features)
    assert_array_equal(clone(step).set_params(n_jobs=2).fit_transform(IMAGES, LABELS), features)


def test_channel_all_describes_and_names_every_band(step):
    colour = np.dstack([make_smooth_image((64, 70), seed) for seed in range(3)])
    by_band = copy(step).set_params(channel="all")
    expected = step.transform([colour[..., band] for band in range(3)])
    assert_array_equal(by_band.transform([colour]), expected.reshape(1, -1))
    assert_array_equal(copy(step).set_params(channel="green").transform([colour]), expected[1:2])
    names = clone(by_band).fit([colour, colour], [0, 1]).get_feature_names_out()
    assert len(set(names)) == expected.size
    assert "_band2_" in names[-1]


def test_masked_pixels_do_not_affect_features(step):
    image = make_smooth_image((80, 80))
    invalid_mask = np.indices((80, 80)).sum(axis=0) > 140
    dark = np.ma.MaskedArray(np.where(invalid_mask, 0, image), invalid_mask)
    bright = np.ma.MaskedArray(np.where(invalid_mask, 255, image), invalid_mask)
    features = step.transform([dark, bright, image])
    assert_array_equal(features[0], features[1])
    assert (features[0] != features[2]).any()


def test_feature_counts_match_southam_table():
    counts = [tl.descriptor(name).transform(IMAGES[:1]).shape[1] for name in SOUTHAM_ROWS.values()]
    assert counts == [90, 90, 15, 42, 48, 30, 336, 256, 12]


def test_grid_search_sets_textons_per_class():
    model = make_pipeline(tl.descriptor("statistical_joint"), tl.ChiSquareNN())
    search = GridSearchCV(model, {"statisticaltextons__textons_per_class": [4, 8]}, cv=2)
    assert search.fit(IMAGES, LABELS).best_score_ == 1


def test_cross_val_score_accepts_image_list():
    model = make_pipeline(tl.descriptor("lbp"), tl.ChiSquareNN())
    assert cross_val_score(model, IMAGES, LABELS, cv=2).mean() == 1


def test_user_function_cannot_modify_input():
    def overwrite_image(image):
        image[:] = 0
        return [1, 2]

    image = make_smooth_image((9, 9))
    step = tl.descriptor(overwrite_image).fit([image])
    assert step.get_feature_names_out().tolist() == ["overwrite_image_0", "overwrite_image_1"]
    assert image.any()


@pytest.mark.parametrize("shape", [(2, 2), (2, 2, 3)])
def test_user_function_gets_mask_without_masked_values(shape):
    pixels = np.full(shape, 5)
    pixels[0, 0] = 99
    masked = np.ma.masked_equal(pixels, 99)
    unmasked = np.full(shape, 5)
    channel = "all" if len(shape) == 3 else "grey"
    for function, expected in [
        (lambda image: [np.asarray(image).max(), np.ma.is_masked(image)], [[5, 1], [5, 0]]),
        (
            lambda image, mask: [image.max(), mask.sum(), image.ndim - len(shape)],
            [[5, 3, 0], [5, 4, 0]],
        ),
        (lambda image, mask=None: [image.max(), mask is None], [[5, 0], [5, 1]]),
    ]:
        step = tl.descriptor(function, channel=channel)
        assert step.transform([masked, unmasked]).tolist() == expected


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lbp", {"points": 8, "radius": 2, "method": "nri_uniform"}),
        ("lbp", {"method": "ror"}),
        ("lbp", {"points": 12}),
        ("clbp", {"points": 8, "radius": [1, 2]}),
    ],
)
def test_options_determine_features_and_names(name, options):
    step = clone(tl.descriptor(name, **options))
    expected = getattr(tl, name)(IMAGES[0], **options)
    assert_array_equal(step.transform(IMAGES[:1])[0], expected)
    assert len(set(step.get_feature_names_out())) == len(expected)


def test_grid_search_sets_radius_and_method():
    model = make_pipeline(tl.descriptor("lbp"), tl.ChiSquareNN())
    grid = [
        {"descriptor__method": ["uniform", "ror"], "descriptor__radius": [1, 2]},
        {"descriptor__method": ["binary_joint"]},
    ]
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(IMAGES, LABELS)
    assert len(search.cv_results_["params"]) == 5
    assert search.best_score_ == 1


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("clbp", {"method": "ror"}, 'only "lbp"'),
        ("lbp", {"method": "unifrom"}, "did you mean 'uniform'"),
        ("lbp", {"radius": -1}, "radius must be"),
        ("binary_joint", {"radius": 2}, "takes no radius"),
        ("lbp", {"channel": "gray"}, "did you mean 'grey'"),
    ],
)
def test_invalid_parameter_is_rejected(name, options, message):
    with pytest.raises(ValueError, match=message):
        tl.descriptor(name, **options).fit(IMAGES)


@pytest.mark.parametrize("make_rng", [np.random.RandomState, np.random.default_rng])
def test_random_state_accepts_generator(make_rng):
    first, repeated, other = (
        tl.descriptor(
            "statistical_joint", textons_per_class=3, random_state=make_rng(seed), n_jobs=2
        )
        .fit(IMAGES, LABELS)
        .textons_
        for seed in (0, 0, 1)
    )
    assert (first == repeated).all()
    assert (first != other).any()


def test_fit_transform_accepts_iterator_of_paths(tmp_path):
    paths = [save_image(image, tmp_path / f"{index}.png") for index, image in enumerate(IMAGES)]
    expected = tl.descriptor("lbp").transform(IMAGES)
    assert_array_equal(tl.descriptor("lbp").fit_transform(iter(paths)), expected)


def test_column_transformer_accepts_data_frame_of_paths(tmp_path):
    paths = [save_image(image, tmp_path / f"{index}.png") for index, image in enumerate(IMAGES)]
    expected = tl.descriptor("lbp").transform(IMAGES)
    frame = pd.DataFrame({"file": paths, "other": 0}, index=range(10, 18))
    columns = make_column_transformer((tl.descriptor("lbp"), ["file"]))
    features = columns.set_output(transform="pandas").fit_transform(frame)
    assert_array_equal(features, expected)
    assert features.index[0] == 10


def test_transform_rejects_single_colour_image():
    with pytest.raises(ValueError, match="in a list"):
        tl.descriptor("sieve_2d").transform(np.zeros((30, 30, 3)))


def test_transform_rejects_varying_feature_count():
    with pytest.raises(ValueError, match="features, but"):
        tl.descriptor(lambda image: image[0]).transform(IMAGES)


def test_misspelt_method_gets_suggestion():
    with pytest.raises(ValueError, match="did you mean 'binary_mr8'"):
        tl.descriptor("binary_mr")


@pytest.fixture(params=["multiprocessing", "dask"])
def configure_backend(request):
    with ExitStack() as stack:
        if request.param == "dask":
            local = {"host": "127.0.0.1", "dashboard_address": None}
            stack.enter_context(Client(n_workers=2, threads_per_worker=1, processes=True, **local))
        yield partial(joblib.parallel_config, backend=request.param, n_jobs=2)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_configured_backend_gives_equal_features(configure_backend):
    steps = [tl.descriptor("lbp"), tl.descriptor("statistical_joint", textons_per_class=5)]
    expected = [step.fit_transform(IMAGES, LABELS) for step in steps]
    with configure_backend():
        for step, features in zip(steps, expected, strict=True):
            assert_array_equal(step.fit_transform(IMAGES, LABELS), features)
        assert os.getpid() not in tl.descriptor(lambda image: os.getpid()).transform(IMAGES)


def test_user_function_supports_pandas_output():
    transformer = tl.descriptor(np.ptp).set_output(transform="pandas")
    features = transformer.fit_transform([np.eye(4), 3 * np.eye(4)])
    assert features.to_dict("list") == {"ptp_0": [1, 3]}
