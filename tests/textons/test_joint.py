from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import textonlib as tl
from tests.samples import make_edge_case_images, make_smooth_image
from tests.textons.cases import IMAGE_KINDS, assert_matches_reference
from textonlib import reference
from textonlib.textons.joint import get_joint_feature_names


@pytest.mark.parametrize("kind", IMAGE_KINDS)
@pytest.mark.parametrize("shape", [(7, 7), (19, 45), (8, 420)])
def test_binary_joint_matches_reference(shape, kind):
    assert_matches_reference(
        tl.binary_joint, reference.joint_codes, [405] * 6, make_edge_case_images(shape)[kind]
    )


@pytest.mark.parametrize("dtype", ["u2", "i4", "f4", "f8"])
def test_binary_joint_is_invariant_to_dtype_gain_and_offset(dtype):
    image = make_smooth_image((30, 41))
    assert_array_equal(tl.binary_joint(image.astype(dtype) * 3 + 7), tl.binary_joint(image))


@pytest.mark.parametrize("kind", IMAGE_KINDS)
@pytest.mark.parametrize(("patch_size", "bin_count"), [(3, 81), (5, 207), (9, 675), (11, 1017)])
def test_binary_joint_patch_size_matches_reference(patch_size, bin_count, kind):
    assert_matches_reference(
        partial(tl.binary_joint, patch_size=np.uint8(patch_size)),
        partial(reference.joint_codes, patch_size=patch_size),
        [bin_count] * (patch_size - 1),
        make_edge_case_images((patch_size + 2, 23))[kind],
    )


@pytest.mark.parametrize("shape", [(5, 5), (14, 420)], ids=["one_patch", "tiles_and_chunks"])
def test_binary_joint_patch_size_has_one_name_per_feature(shape):
    image = make_smooth_image(shape)
    features = tl.binary_joint(image, patch_size=5)
    assert_array_equal(features, reference.binary_joint(image, patch_size=5))
    assert len(set(get_joint_feature_names(5))) == len(features)


@pytest.mark.parametrize("patch_size", [1, 4, 13, 7.0, "7", None])
def test_binary_joint_rejects_invalid_patch_size(patch_size):
    with pytest.raises(ValueError, match="patch_size must be an odd integer from 3 to 11; got"):
        tl.binary_joint(np.eye(20), patch_size=patch_size)
