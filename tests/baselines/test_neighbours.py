import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops

from tests.morphology.cases import generate_masked_inputs, make_masks
from tests.samples import make_smooth_image
from textonlib._kernels.standardisation import quantise_grey_levels
from textonlib.baselines.neighbours import cooccurrence, lbp_256


def test_lbp_256_compares_the_eight_neighbours():
    image = make_smooth_image((9, 40)) // 16
    ring = [image[y : y + 7, x : x + 38] for y, x in np.ndindex(3, 3) if (y, x) != (1, 1)]
    expected = sum((neighbour >= image[1:-1, 1:-1]) * 2**bit for bit, neighbour in enumerate(ring))
    assert_array_equal(lbp_256(image, codes=True)[0], expected)


def test_lbp_256_counts_only_valid_patches():
    image = make_smooth_image((30, 40))
    valid_mask = make_masks(image.shape)["blobs"]
    codes = lbp_256(image, codes=True)[0][ndimage.minimum_filter(valid_mask, 3)[1:-1, 1:-1]]
    for pixels, options in generate_masked_inputs(image, valid_mask):
        assert_allclose(lbp_256(pixels, **options), np.bincount(codes, minlength=256) / len(codes))


def test_cooccurrence_matches_skimage():
    image = make_smooth_image((40, 50))
    matrices = graycomatrix(
        quantise_grey_levels(image), [1], np.radians([0, 90, 135]), 256, True, True
    )
    names = ("ASM", "contrast", "entropy", "homogeneity")
    expected = np.transpose([graycoprops(matrices, name)[0] for name in names])
    assert_allclose(cooccurrence(image), expected.ravel(), rtol=1e-6)


def test_cooccurrence_counts_only_valid_pairs():
    image = make_smooth_image((40, 50))
    valid_mask = make_masks(image.shape)["blobs"]
    levels = np.where(valid_mask, quantise_grey_levels(image, valid_mask).astype(int), 256)
    matrices = graycomatrix(levels, [1], np.radians([0, 90, 135]), 257, True)[:256, :256]
    names = ("ASM", "contrast", "entropy", "homogeneity")
    expected = np.transpose([graycoprops(matrices, name)[0] for name in names]).ravel()
    for pixels, options in generate_masked_inputs(image, valid_mask):
        assert_allclose(cooccurrence(pixels, **options), expected, rtol=1e-6)


def test_cooccurrence_rejects_mask_without_valid_pairs():
    with pytest.raises(ValueError, match="no two neighbouring"):
        cooccurrence(make_smooth_image((9, 9)), mask=np.eye(9))
