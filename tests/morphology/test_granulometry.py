import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import morphology

from tests.morphology.cases import generate_images, generate_masked_inputs, make_masks
from tests.samples import make_smooth_image
from textonlib import reference
from textonlib.morphology.granulometry import disc, granulometry, line, square


@pytest.mark.parametrize(
    "element",
    [disc(1), disc(3), square(1), square(2), square(4), line(6, 30), line(31, -60), line(14, 90)],
)
def test_granulometry_matches_reference(element):
    for image in [
        *generate_images([(1, 1), (3, 40), (37, 150)]),
        make_smooth_image((300, 140)).astype(float),
    ]:
        opened = granulometry(image, [element], "open")[0]
        closed = granulometry(image, [element], "close")[0]
        assert_array_equal([opened], reference.granulometry(image, [element], "open"))
        assert_array_equal([closed], reference.granulometry(image, [element], "close"))
        assert_array_equal(granulometry(opened, [element])[0], opened)
        assert (opened <= image).all()
        assert (image <= closed).all()


def test_granulometry_lets_element_extend_beyond_mask():
    image = make_smooth_image((30, 40))
    elements = [disc(2), line(14, 30)]
    valid_mask = make_masks(image.shape)["blobs"]
    for kind, pad_value in ("open", 255), ("close", 0):
        expected = reference.granulometry(np.where(valid_mask, image, pad_value), elements, kind)
        for pixels, options in generate_masked_inputs(image, valid_mask):
            assert_array_equal(
                granulometry(pixels, elements, kind, **options).data, expected * valid_mask
            )


def test_granulometry_rejects_empty_element():
    with pytest.raises(ValueError, match="at least one pixel"):
        granulometry(np.eye(3), [square(0)])


@pytest.mark.parametrize(
    "footprint",
    [
        morphology.disk(3),
        morphology.footprint_rectangle((4, 2)),
        np.ones((3, 2), int),
        np.array([[1, 0, 0, 0], [1, 1, 0, 1]], bool),
        np.array([[0.0, 0, 0], [0, 0, 1], [1, 0, 1]]),
        morphology.disk(5, decomposition="sequence"),
        morphology.ellipse(4, 2, decomposition="crosses"),
        morphology.diamond(3, decomposition="sequence"),
        morphology.footprint_rectangle((4, 6), decomposition="separable"),
        [(np.array([[1, 1], [0, 1]], bool), np.int64(2))],
    ],
)
@pytest.mark.parametrize(
    ("kind", "function", "pad_value"),
    [("open", morphology.opening, 255), ("close", morphology.closing, 0)],
)
def test_granulometry_of_footprint_matches_skimage(footprint, kind, function, pad_value):
    image = make_smooth_image((30, 40), sigma=0.8)
    expected = function(np.pad(image, 20, constant_values=pad_value), footprint)[20:-20, 20:-20]
    assert_array_equal(granulometry(image, [footprint], kind)[0], expected)


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ([np.zeros((3, 3))], "at least one pixel"),
        ([np.array(disc(1))], "footprints of 0 and 1"),
        ([morphology.ball(1)], "2-D footprints"),
        (morphology.disk(1), "2-D footprints"),
        ([np.array(square(2))], "unambiguous"),
        ([((1, 1), (1, 1))], "repeat an offset"),
        ([[[0, 1], [1, 1]]], "got the element"),
        ([((0, 1, 0), (1, 1, 1))], "got the element"),
        ([((0, 0), (0.5, 1))], "got the element"),
        (disc(1), "got the element"),
        (morphology.diamond(3, decomposition="sequence"), "got the element"),
        ([[(morphology.disk(1), -1)]], "repetition counts"),
    ],
)
def test_granulometry_rejects_invalid_or_ambiguous_element(elements, message):
    with pytest.raises(ValueError, match=message):
        granulometry(np.eye(5), elements)
