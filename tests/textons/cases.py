"""Inputs and assertions that the tests of the texton descriptors share."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from tests.samples import make_edge_case_images
from textonlib import reference

IMAGE_KINDS = list(make_edge_case_images((2, 2)))


def assert_matches_reference(describe, encode_reference, bin_counts, image):
    """Compare a descriptor's code maps and histograms with the reference implementation."""
    expected_maps = encode_reference(image)
    for actual, expected in zip(describe(image, codes=True), expected_maps, strict=True):
        assert_array_equal(actual, expected)
    assert_allclose(describe(image), reference.histograms(expected_maps, bin_counts), atol=1e-12)


def make_irregular_mask(shape):
    """Return a mask with diagonal edges and a hole of one pixel."""
    y, x = np.indices(shape)
    valid_mask = (x + y > 20) & (x - y < 0.7 * shape[1] - 20)
    valid_mask[shape[0] - 4, 30] = False
    return valid_mask
