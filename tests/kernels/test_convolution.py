import pytest
from numpy.testing import assert_allclose

from tests.samples import make_smooth_image
from textonlib import reference
from textonlib._kernels.standardisation import standardise_image
from textonlib.filters import iterate_filter_responses


@pytest.mark.parametrize("shape", [(49, 49), (50, 79), (127, 60), (52, 150), (199, 51), (55, 300)])
def test_filter_responses_match_reference(shape):
    image = make_smooth_image(shape)
    expected = reference.filter_responses(image)
    actual = {
        index: response.copy()
        for index, response in iterate_filter_responses(standardise_image(image))
    }
    assert_allclose([actual[index] for index in range(38)], expected, atol=3e-6)
