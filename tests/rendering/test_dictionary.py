import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from sklearn.exceptions import NotFittedError

import textonlib as tl
from tests.samples import make_smooth_image
from textonlib.filters import FILTER_ROWS


@pytest.fixture
def axes():
    return Figure().subplots()


def fit_textons(name, texton_count=3, **parameters):
    transformer = tl.descriptor(f"statistical_{name}", textons_per_class=texton_count, **parameters)
    return transformer.fit([make_smooth_image((80, 80))])


def compute_gradients(image):
    return np.dstack(np.gradient(image))


def get_texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("patch_size", [3, 7])
def test_joint_texton_is_drawn_as_its_patch(axes, patch_size):
    textons = fit_textons("joint", patch_size=patch_size)
    montage = tl.plot_textons(textons, [2, 0], ax=axes).images[0].get_array()
    expected = textons.textons_[2].reshape(patch_size, patch_size)
    assert_allclose(montage[:patch_size, :patch_size], expected / np.abs(expected).max())
    assert get_texts(axes.texts) == ["2", "0"]


def test_mr8_texton_is_drawn_as_patch_with_its_responses(axes):
    textons = fit_textons("mr8")
    patch = tl.plot_textons(textons, ax=axes).images[0].get_array()[:49, :49]
    kernels = tl.filter_bank()[[0, 6, 12, 18, 24, 30, 36, 37]]
    responses = np.array([signal.convolve(patch, kernel, "valid").item() for kernel in kernels])
    expected = textons.textons_[0]
    assert_allclose(responses / np.linalg.norm(responses), expected / np.linalg.norm(expected))


@pytest.mark.parametrize(
    ("name", "pixel_features", "expected_labels"),
    [
        ("fractal_d", None, list(FILTER_ROWS)),
        ("fractal_l", compute_gradients, ["0", "1"]),
        ("mr8", compute_gradients, ["0", "1"]),
    ],
)
def test_other_features_are_drawn_as_heat_map(axes, name, pixel_features, expected_labels):
    textons = fit_textons(name, pixel_features=pixel_features)
    tl.plot_textons(textons, ax=axes)
    assert_array_equal(axes.images[0].get_array(), textons.textons_.T)
    assert get_texts(axes.get_yticklabels()) == expected_labels


def test_large_dictionary_has_one_label_per_row(axes):
    tl.plot_textons(fit_textons("joint", 205), ax=axes)
    assert axes.images[0].get_array().count() == 205 * 49
    assert get_texts(axes.get_yticklabels()) == [str(index) for index in range(0, 205, 20)]


def test_zero_texton_is_drawn_in_new_figure():
    textons = tl.descriptor("statistical_joint", textons_per_class=1).fit([np.ones((9, 9))])
    axes = tl.plot_textons(textons)
    plt.close(axes.figure)
    assert_array_equal(axes.images[0].get_array().compressed(), np.zeros(49))


@pytest.mark.parametrize("indices", [[], [3], [-1], [0.5], 1, [True, False, True]])
def test_plot_textons_rejects_invalid_indices(indices):
    with pytest.raises(ValueError, match=r"indices must be .* from 0 to 2"):
        tl.plot_textons(fit_textons("joint"), indices)


@pytest.mark.parametrize("textons", [np.ones((4, 49)), tl.descriptor("lbp")])
def test_plot_textons_rejects_other_types(textons):
    with pytest.raises(ValueError, match="fitted statistical descriptor"):
        tl.plot_textons(textons)


def test_plot_textons_rejects_unfitted_transformer():
    with pytest.raises(NotFittedError):
        tl.plot_textons(tl.descriptor("statistical_mr8"))
