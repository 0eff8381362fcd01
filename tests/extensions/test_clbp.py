import pytest
from numpy.testing import assert_allclose, assert_array_equal

import textonlib as tl
from tests.samples import make_edge_case_images, make_smooth_image
from tests.textons.cases import IMAGE_KINDS
from textonlib import reference
from textonlib.extensions.clbp import get_clbp_feature_names


@pytest.mark.parametrize("kind", IMAGE_KINDS)
@pytest.mark.parametrize(("points", "radius"), [(8, 1), (24, 3), (70, 4.5)])
def test_clbp_matches_reference(points, radius, kind):
    image = make_edge_case_images((14, 270))[kind]
    circle = {"points": points, "radius": radius}
    assert_array_equal(tl.clbp(image, codes=True, **circle), reference.clbp_codes(image, **circle))
    assert_allclose(tl.clbp(image, **circle), reference.clbp(image, **circle))
    assert len(get_clbp_feature_names(**circle)) == 2 * (points + 2) ** 2


def test_clbp_concatenates_circles():
    image = make_smooth_image((30, 30))
    assert_array_equal(tl.clbp(image, points=8, radius=(1, 2))[200:], reference.clbp(image, 8, 2))
