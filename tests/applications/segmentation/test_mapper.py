import pickle

import numpy as np
import pytest
from sklearn.base import clone

import textonlib as tl
from tests.applications.segmentation.images import HALVES, SCRIBBLES, make_two_class_image
from textonlib.applications.segmentation import cell_grid, pixel_codes, scribbles
from textonlib.applications.segmentation import mapper as mapper_module
from textonlib.applications.segmentation.training_set import StratifiedReservoir
from textonlib.applications.studies import mosaics
from textonlib.datasets import demo

TEXTURES = [demo.load_demo_texture(name) for name in demo.CLASSES[:5]]


@pytest.fixture(scope="module")
def mosaic_pair():
    return mosaics.make_mosaic_pair(TEXTURES, np.random.default_rng(0))


@pytest.fixture(scope="module")
def mapper(mosaic_pair):
    return tl.TextureMapper().fit([mosaic_pair.train], [mosaic_pair.scribbles])


@pytest.fixture(scope="module")
def colour_mapper():
    return tl.TextureMapper().fit([make_two_class_image("colour", 0)], [HALVES])


def test_predict_after_training_on_scribbles(mosaic_pair, mapper):
    predicted = mapper.predict(mosaic_pair.test)
    assert type(predicted) is np.ndarray
    assert (predicted == mosaic_pair.truth).mean() > 0.92


def test_class_scores_agree_with_predict(mosaic_pair, mapper):
    scores = mapper.class_scores(mosaic_pair.test)
    assert np.array_equal(mapper.classes_[scores.argmax(axis=2)], mapper.predict(mosaic_pair.test))
    assert 0.7 < scores[mosaic_pair.truth == 1, 0].mean() < 1.1
    assert scores[mosaic_pair.truth > 1, 0].mean() < 0.1


def test_fit_combines_image_labels_and_label_images(mosaic_pair):
    single_class_images = [
        mosaics.fill_regions([image], np.ones((200, 200), int)) for image in TEXTURES[3:]
    ]
    labels = np.where(mosaic_pair.scribbles < 4, mosaic_pair.scribbles, 0)
    names = dict(enumerate(demo.CLASSES[:3], 1))
    fitted = tl.TextureMapper().fit(
        [mosaic_pair.train, *single_class_images], [labels, *demo.CLASSES[3:5]], names=names
    )
    assert (
        fitted.predict(mosaic_pair.test) == np.array(demo.CLASSES)[mosaic_pair.truth - 1]
    ).mean() > 0.85


@pytest.mark.parametrize("group", ["colour", "tone", "direction"])
def test_fit_selects_only_discriminative_feature_group(group):
    fitted = tl.TextureMapper().fit([make_two_class_image(group, 0)], [SCRIBBLES])
    assert group in fitted.cues_
    assert (
        fitted.predict(make_two_class_image(group, 1)[:, ::-1]) == HALVES[:, ::-1]
    ).mean() > 0.93


@pytest.mark.parametrize("group", ["colour", "tone", "direction"])
def test_ignore_excludes_feature_group(group):
    assert (
        group
        not in tl.TextureMapper(ignore=group)
        .fit([make_two_class_image(group, 0)], [SCRIBBLES])
        .cues_
    )


def test_fit_selects_sufficient_colour_despite_perfect_pattern():
    stripes = np.tile([0, 0, 1, 1], (128, 32))
    dots = np.tile(np.diag([1, 0, 0, 0]), (32, 32))
    grey = np.dstack([np.where(HALVES == 1, stripes, dots) * 60 + 90] * 3).astype(np.uint8)
    tinted = grey + np.uint8([[40, 0, 0], [0, 40, 0]])[HALVES - 1]
    assert tl.TextureMapper().fit([grey], [SCRIBBLES]).cues_ == ("pattern",)
    assert tl.TextureMapper().fit([tinted], [SCRIBBLES]).cues_ == ("pattern", "colour")


def test_class_scores_do_not_depend_on_dtype(colour_mapper):
    image = make_two_class_image("colour", 0)
    expected = colour_mapper.class_scores(image)
    for copy in image / 255, image * np.uint16(257):
        assert np.allclose(colour_mapper.class_scores(copy), expected, atol=0.01)


def test_colour_mapper_rejects_grey_image(colour_mapper):
    with pytest.raises(ValueError, match="is grey"):
        colour_mapper.predict(make_two_class_image("colour", 0)[..., 0])


def test_predict_is_invariant_to_brightness_and_contrast(mosaic_pair, mapper):
    assert (
        mapper.predict(1e6 + mosaic_pair.test * 0.3) == mapper.predict(mosaic_pair.test)
    ).mean() > 0.995


@pytest.mark.parametrize("window", [8, 32])
def test_results_do_not_depend_on_tile_size(mosaic_pair, monkeypatch, window):
    def to_colour(grey):
        return np.dstack([grey, grey[::-1], grey // 2])

    def select_all_features(regression, parameters):
        gram = regression.compute_gram(parameters.get_column_mask(parameters.groups))
        scores = regression.predict_held_out(gram, np.arange(len(gram)) % 3)
        return list(parameters.groups), gram, scores

    # Select every feature group, so that the halo is tested for each.
    for module in mapper_module, scribbles:
        monkeypatch.setattr(module, "select_features", select_all_features)
    fitted = tl.TextureMapper(window=window).fit(
        [to_colour(mosaic_pair.train)], [mosaic_pair.scribbles]
    )
    assert len(fitted.cues_) == 4
    strip = np.ma.masked_array(to_colour(np.tile(mosaic_pair.test[:61], 4)[:, :-3]))
    strip[20:30, 700:900] = np.ma.masked
    for image in strip, strip.swapaxes(0, 1):
        results = []
        for tile_size in 4096, 320:
            monkeypatch.setattr(mapper_module, "MAX_TILE_PIXELS", tile_size)
            monkeypatch.setattr(mapper_module, "MAX_TILE_CELLS", tile_size)
            results += [fitted.class_scores(image), fitted.label_image(image, familiar_only=True)]
        assert np.array_equal(results[0], results[2])
        assert np.array_equal(results[1], results[3])
    assert len(cell_grid.make_tiles(strip.shape, 320, pixel_codes.HALO + 50 * window // 4)) > 1


def test_fit_on_image_larger_than_one_tile(mosaic_pair):
    padding = ((0, 0), (1000, 0))
    image = np.pad(mosaic_pair.train, padding)
    fitted = tl.TextureMapper().fit([image], [np.pad(mosaic_pair.scribbles, padding)])
    assert (fitted.predict(mosaic_pair.test) == mosaic_pair.truth).mean() > 0.85


def test_reservoir_is_bounded_and_uniform():
    reservoir = StratifiedReservoir(50)
    for image_index in range(40):
        indices = reservoir.select_candidates(np.append(np.zeros(100, int), 1))
        reservoir.add_items(indices[:, None], indices, image_index, indices)
    samples = reservoir.get_samples()
    assert np.bincount(samples.class_indices).tolist() == [50, 40]
    assert np.array_equal(samples.pixel_counts == 100, samples.class_indices == 1)
    assert 14 < samples.image_indices[samples.class_indices == 0].mean() < 25


def test_masked_pixels_have_no_effect_and_no_class(mosaic_pair, mapper):
    invalid_mask = np.hypot(*(np.indices(mosaic_pair.test.shape) - 200)) < 90
    first = mapper.predict(np.where(invalid_mask, np.nan, mosaic_pair.test))
    second = mapper.predict(np.ma.masked_array(mosaic_pair.test * 1.0, invalid_mask))
    assert np.array_equal(first.mask, invalid_mask)
    assert np.array_equal(first.data, second.data)
    assert (first == mosaic_pair.truth).mean() > 0.88


def test_familiar_only_leaves_novel_texture_unassigned(mosaic_pair, mapper):
    image = mosaic_pair.test.copy()
    image[:160, :160] = np.tile([60, 60, 200, 200], (160, 40))
    image[-160:, -160:] = 128
    unassigned = mapper.predict(image, familiar_only=True).mask
    assert unassigned[:140, :140].mean() > 0.9
    assert unassigned[-120:, -120:].mean() > 0.9


def test_familiar_only_assigns_training_textures(mosaic_pair, mapper):
    assert mapper.predict(mosaic_pair.test, familiar_only=True).mask.mean() < 0.1


def make_defect_image(seed):
    rng = np.random.default_rng(seed)
    y, x = np.indices((160, 160)) - rng.integers(-12, 12, (2, 1, 1))
    defect_mask = np.hypot(y % 80 - 40, x % 80 - 40) < 6
    return (150 - 80 * defect_mask + rng.normal(0, 10, defect_mask.shape)).astype(
        np.uint8
    ), defect_mask


def test_small_defect_masks_make_zero_a_class_and_select_small_window():
    images, masks = zip(*map(make_defect_image, range(4)), strict=True)
    fitted = tl.TextureMapper().fit(images[1:], [mask * np.uint8(255) for mask in masks[1:]])
    assert fitted.classes_.tolist() == [0, 255]
    assert fitted.window_ == 8
    predicted = fitted.predict(images[0]) > 0
    assert (predicted & masks[0]).sum() / (predicted | masks[0]).sum() > 0.7


def test_scribbles_on_small_defects_detect_other_defects():
    image, defect_mask = make_defect_image(0)
    labels = np.zeros(defect_mask.shape, int)
    labels[:80][defect_mask[:80]] = 2
    labels[76:84, 10:150] = 1
    predicted = tl.TextureMapper().fit([image], [labels]).predict(image) == 2
    assert (predicted & defect_mask).sum() / (predicted | defect_mask).sum() > 0.6


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (33, 9)])
def test_predict_accepts_tiny_constant_image(mapper, shape):
    assert mapper.predict(np.zeros(shape), familiar_only=True).shape == shape
    assert np.isfinite(mapper.class_scores(np.full(shape, 7))).all()


@pytest.fixture
def model_path(mapper, tmp_path):
    path = tmp_path / "mapper.npz"
    mapper.save(path)
    return path


def test_loaded_pickled_and_refitted_mappers_give_same_results(mosaic_pair, mapper, model_path):
    refitted = clone(mapper).fit([mosaic_pair.train], [mosaic_pair.scribbles])
    image = mosaic_pair.test[:200]
    expected_scores = mapper.class_scores(image)
    expected_labels = mapper.label_image(image, familiar_only=True)
    for copy in tl.TextureMapper.load(model_path), pickle.loads(pickle.dumps(mapper)), refitted:
        assert np.array_equal(copy.class_scores(image), expected_scores)
        assert np.array_equal(copy.label_image(image, familiar_only=True), expected_labels)


def test_classifier_load_rejects_mapper_file(model_path):
    with pytest.raises(ValueError, match="holds a texture mapper"):
        tl.TextureClassifier.load(model_path)


def test_load_rejects_inconsistent_weights(model_path):
    arrays = dict(np.load(model_path))
    np.savez(model_path, **arrays | {"weights": arrays["weights"][1:]})
    with pytest.raises(ValueError, match="corrupt"):
        tl.TextureMapper.load(model_path)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (SCRIBBLES, {}, "one label per image"),
        ([SCRIBBLES[1:]], {}, "of image 0: it has 127×128"),
        ([SCRIBBLES * 0], {"unlabeled": 0}, "classes"),
        (["oak"], {}, "classes; got 1"),
        ([SCRIBBLES], {"window": 20}, "window"),
        ([SCRIBBLES], {"ignore": ["color"]}, "colour"),
    ],
)
def test_fit_rejects_invalid_input(labels, options, message):
    with pytest.raises(ValueError, match=message):
        tl.TextureMapper(**options).fit([make_two_class_image("tone", 0)], labels)
