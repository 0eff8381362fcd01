import pytest

import textonlib as tl
from tests.samples import make_edge_case_images
from tests.textons.cases import IMAGE_KINDS, assert_matches_reference
from textonlib import reference


@pytest.mark.parametrize("kind", IMAGE_KINDS)
@pytest.mark.parametrize("shape", [(49, 49), (97, 130), (180, 50), (270, 53)])
def test_binary_mr8_matches_reference(shape, kind):
    assert_matches_reference(
        tl.binary_mr8, reference.mr8_codes, [1024] * 2, make_edge_case_images(shape)[kind]
    )
