import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import textonlib as tl
from tests.samples import make_smooth_image
from textonlib import reference
from textonlib.descriptors import STATISTICAL_FEATURES
from textonlib.extraction import Extractor
from textonlib.io import as_image_sequence
from textonlib.model_selection.cross_validation import extract_fixed_features
from textonlib.morphology.features import CASCADES, cascade_moments, make_cascades
from textonlib.morphology.granulometry import disc, line, square

IMAGES = [make_smooth_image((72, 80), seed, 1 + seed % 2) for seed in range(4)]
LABELS = np.arange(4) % 2
IMAGE = IMAGES[0]
SCALES = (3, 4, 11)


def compute_gradients(image):
    return np.dstack([np.diff(image, axis=0)[:, 1:], np.diff(image, axis=1)[1:]])


def fit_textons(name, **parameters):
    return tl.descriptor(name, textons_per_class=4, **parameters).fit(IMAGES, LABELS)


BUILTIN_CHANGES = [
    ("binary_joint", {"patch_size": np.int64(5)}),
    ("binary_fractal_d", {"max_radius": 3}),
    ("binary_fractal", {"measure": "magnitude"}),
    ("statistical_joint", {"patch_size": 5}),
    ("statistical_fractal_d", {"max_radius": 3}),
    ("statistical_fractal_l", {"measure": "offset"}),
    ("sieve_2d", {"reading": "signed"}),
    *[(name, {"scales": np.array(SCALES)}) for name in CASCADES],
]
USER_FUNCTIONS = [
    ("binary_fractal_d", {"measure": np.square}),
    ("statistical_fractal_d", {"measure": np.square}),
    ("statistical_mr8", {"pixel_features": compute_gradients}),
    ("statistical_fractal_l", {"pixel_features": tl.PixelFeatures(2, compute_gradients)}),
]


def make_descriptor(name, parameters):
    size = {"textons_per_class": 4} if name in STATISTICAL_FEATURES else {}
    return tl.descriptor(name, **size, **parameters)


@pytest.mark.parametrize(("name", "parameters"), BUILTIN_CHANGES + USER_FUNCTIONS)
def test_parameter_survives_clone_and_bypasses_default_cache_entry(name, parameters, tmp_path):
    images = as_image_sequence(IMAGES)
    extractor = Extractor(tmp_path, 1)

    def extract_cached(step):
        if name in STATISTICAL_FEATURES:
            step = step.fit_cached(images, LABELS, extractor)
        return extractor.extract(step, images)

    default_features = extract_cached(make_descriptor(name, {}))
    step = make_descriptor(name, parameters)
    features = extract_cached(clone(step))
    assert_array_equal(features, step.fit_transform(IMAGES, LABELS))
    assert not np.array_equal(features, default_features)
    assert len(set(step.get_feature_names_out())) == features.shape[1]


@pytest.mark.parametrize(("name", "parameters"), USER_FUNCTIONS)
def test_user_function_is_neither_cached_nor_pickled(name, parameters, tmp_path):
    step = make_descriptor(name, parameters)
    if name in STATISTICAL_FEATURES:
        step = step.fit_cached(as_image_sequence(IMAGES), LABELS, Extractor(tmp_path, 1))
    assert step.get_task().cache_key is None
    assert not step.get_task().is_picklable
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_binary_descriptors_pass_parameters_to_functions():
    (features,) = tl.descriptor("binary_joint", patch_size=5).transform([IMAGE])
    assert_array_equal(features, tl.binary_joint(IMAGE, patch_size=5))
    options = {"max_radius": 3, "measure": "offset"}
    (features,) = tl.descriptor("binary_fractal", **options).transform([IMAGE])
    assert_array_equal(features, np.concatenate(tl.binary_fractal(IMAGE, **options)))


@pytest.mark.parametrize(
    ("name", "parameters", "size"),
    [
        ("binary_joint", {"patch_size": 3}, 3),
        ("statistical_joint", {"patch_size": 9}, 9),
        ("binary_fractal_l", {"max_radius": 2}, 53),
        ("statistical_fractal_d", {"max_radius": 8}, 65),
    ],
)
def test_minimum_image_size_follows_parameters(name, parameters, size):
    step = make_descriptor(name, parameters).fit(IMAGES, LABELS)
    step.transform([IMAGE[:size, :size]])
    with pytest.raises(ValueError, match=f"at least {size}×{size}"):
        step.transform([IMAGE[: size - 1, :size]])


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("lbp", {"patch_size": 5}, "lbp takes no patch_size"),
        ("binary_mr8", {"pixel_features": compute_gradients}, "takes no pixel_features"),
        ("statistical_mr8", {"scales": SCALES}, "takes no scales"),
        ("statistical_mr8", {"max_radius": 5}, "takes no max_radius"),
        ("statistical_joint", {"pixel_features": compute_gradients}, "takes no pixel_features"),
        ("dtcwt", {"reading": "signed"}, "takes no reading"),
        (np.ptp, {"scales": SCALES}, "a function takes no scales"),
        ("binary_joint", {"patch_size": 4}, "patch_size must"),
        ("binary_fractal", {"max_radius": 1}, "max_radius must"),
        ("binary_fractal", {"measure": "abs"}, "unknown measure"),
        ("gla", {"reading": "abs"}, "unknown reading"),
        ("gla", {"scales": [10**6]}, "scales of gla"),
        *[("sieve_2d", {"scales": x}, "scales") for x in ([], [0, 1], [2, 1], [2, 2], [1.5], "a")],
    ],
)
def test_fit_rejects_invalid_or_inapplicable_parameter(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        make_descriptor(name, parameters).fit(IMAGES, LABELS)


def test_transform_rejects_patch_size_changed_after_fit():
    with pytest.raises(ValueError, match="49 values per pixel, as in fit; got 25"):
        fit_textons("statistical_joint").set_params(patch_size=5).transform(IMAGES)


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("statistical_joint", {"statisticaltextons__patch_size": np.array([3, 5])}),
        ("binary_joint", {"descriptor__patch_size": np.array([3, 5])}),
    ],
)
def test_grid_search_sets_patch_size(name, grid):
    model = make_pipeline(make_descriptor(name, {}), tl.ChiSquareNN())
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(IMAGES, LABELS)
    assert search.best_estimator_[0].patch_size in (3, 5)


def compute_reference_stacks(name, image):
    def filter_by(elements, kinds=("open", "close")):
        return [reference.granulometry(image, elements, kind) for kind in kinds]

    def make_lines(angle):
        return [line(scale + 1, angle) for scale in SCALES]

    if name == "sieve_1d":
        return [reference.sieve_1d(image, SCALES, angle) for angle in reference.ANGLES]
    if name == "gla":
        return [filter_by(make_lines(angle), ["open"])[0] for angle in reference.ANGLES]
    if name in ("sieve_2d", "sieve_oc"):
        kinds = ["m"] if name == "sieve_2d" else ["open", "close"]
        return [reference.sieve(image, SCALES, kind) for kind in kinds]
    elements = make_lines(90) if name == "gdv" else [square(2), square(3)]
    return filter_by([disc(1), disc(2)]) + filter_by(elements)


@pytest.mark.parametrize("name", CASCADES)
def test_scales_match_reference(name):
    image = IMAGE[:20, :24]
    expected = reference.cascade_moments(image, compute_reference_stacks(name, image))
    assert_allclose(tl.descriptor(name, scales=SCALES).transform([image])[0], expected, atol=1e-9)


@pytest.mark.parametrize("name", CASCADES)
def test_scales_and_reading_apply_to_masked_image(name):
    masked = np.ma.array(IMAGE, mask=np.indices(IMAGE.shape)[1] >= 30)
    step = tl.descriptor(name, scales=SCALES, reading="signed")
    assert_allclose(*step.transform([masked, IMAGE[:, :30]]), atol=1e-12)


@pytest.mark.parametrize("name", CASCADES)
def test_scales_and_reading_apply_to_regions(name):
    scenes = tl.load_database("scenes", demo=True)
    step = tl.descriptor(name, scales=SCALES, reading="signed")
    features = extract_fixed_features(step, scenes, Extractor(None, 1))
    cascades = make_cascades(name, SCALES)
    image = scenes.images[0]
    expected = cascade_moments(image, scenes.regions[0], cascades=cascades, reading="signed")
    assert_array_equal(features[: len(expected)], expected)


@pytest.mark.parametrize(
    ("name", "parameters"), [(name, {}) for name in STATISTICAL_FEATURES] + USER_FUNCTIONS[2:]
)
def test_label_map_equals_codes_in_interior(name, parameters):
    step = fit_textons(name, **parameters)
    image = make_smooth_image((70, 300))
    labels = step.compute_label_map(image)
    (codes,) = step.codes(image)
    offset = (len(image) - len(codes) + 1) // 2
    assert type(labels) is np.ndarray
    assert (labels.shape, labels.dtype) == (image.shape, np.int32)
    assert_array_equal(labels[offset:, offset:][: codes.shape[0], : codes.shape[1]], codes)


def test_label_map_border_matches_reflected_convolution():
    def filter_image(image, mode="constant"):
        return np.dstack([ndimage.sobel(image, axis, mode=mode) for axis in (0, 1)])

    step = fit_textons("statistical_mr8", pixel_features=tl.PixelFeatures(3, filter_image))
    responses = filter_image((IMAGE - IMAGE.mean()) / IMAGE.std(), "reflect")
    norms = np.linalg.norm(responses, axis=2, keepdims=True) + 1e-30
    vectors = responses * np.log1p(norms / 0.03) / norms
    expected = np.linalg.norm(vectors[:, :, None] - step.textons_, axis=3).argmin(axis=2)
    assert np.mean(step.compute_label_map(IMAGE) != expected) < 0.002


def test_label_map_of_masked_image_equals_that_of_crop():
    step = fit_textons("statistical_joint")
    invalid_mask = np.indices(IMAGE.shape)[1] < 30
    labels = step.compute_label_map(np.where(invalid_mask, np.nan, IMAGE))
    assert_array_equal(labels.mask, invalid_mask)
    assert_array_equal(labels[:, 30:], step.compute_label_map(IMAGE[:, 30:]))


def test_label_map_ignores_values_under_mask():
    step = fit_textons("statistical_joint")
    invalid_mask = np.hypot(*(np.indices(IMAGE.shape) - 30)) < 12
    images = [np.ma.array(np.where(invalid_mask, x, IMAGE), mask=invalid_mask) for x in (0, 255)]
    first, second = map(step.compute_label_map, images)
    assert_array_equal(first.mask, invalid_mask)
    assert_array_equal(first.data, second.data)


def test_label_map_has_one_plane_per_band():
    colour = np.dstack(IMAGES[:3])
    step = tl.descriptor("statistical_joint", textons_per_class=4, channel="all").fit([colour])
    labels = step.compute_label_map(colour)
    assert_array_equal(labels[3:-3, 3:-3], np.dstack([codes[0] for codes in step.codes(colour)]))


def test_label_map_requires_fit():
    with pytest.raises(NotFittedError):
        tl.descriptor("statistical_joint").compute_label_map(IMAGE)
