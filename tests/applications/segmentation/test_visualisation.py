import io

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from textonlib.applications.segmentation.visualisation import Legend

LEGEND = Legend(np.array(["oak", "W" * 40]), ["#ff0000", "#0000ff"])
CLASS_NUMBERS = np.uint8([0, 1, 2]).repeat(150)[None].repeat(20, axis=0)
#: Black above and white below.
IMAGE = np.indices(CLASS_NUMBERS.shape)[0] // 10 * 1e-9


def test_render_overlay_blends_regions_and_keeps_boundaries_opaque():
    image = IMAGE.copy()
    image[19, 0] = np.nan
    overlay = LEGEND.render_overlay(image, CLASS_NUMBERS)
    assert_allclose(overlay[0, ::200], [[0, 0, 0], [127, 0, 0], [0, 0, 127]], atol=1)
    assert_allclose(overlay[18, ::200], [[255] * 3, [255, 127, 127], [127, 127, 255]], atol=1)
    assert overlay[18, 299:301].tolist() == [[255, 0, 0], [0, 0, 255]]
    assert not overlay[19, 0].any()


def test_encode_overlay_contains_image_and_unclipped_legend():
    overlay = np.asarray(Image.open(io.BytesIO(LEGEND.encode_overlay(IMAGE, CLASS_NUMBERS))))
    assert_array_equal(overlay[:20, :450], LEGEND.render_overlay(IMAGE, CLASS_NUMBERS))
    assert overlay[:, 450:].min() == 0
    assert overlay[:, -3:].min() == 255
