import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from tests.samples import make_smooth_image
from textonlib.io import (
    LUMA,
    MaskedSource,
    compute_digest,
    load_image,
    resize_image,
    to_grey,
)

GREY = make_smooth_image((23, 31))
COLOUR = np.dstack([make_smooth_image((23, 31), seed, 3) for seed in range(3)])
INVALID_MASK = np.indices(GREY.shape).sum(axis=0) < 15


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i4", "f4", "f8"])
def test_to_grey_matches_luma_formula(dtype):
    colour = np.random.default_rng(0).integers(0, 256, (200, 200, 3)).astype(dtype)[::-1]
    red, green, blue = np.moveaxis(colour, 2, 0).astype(float)
    luma = green + LUMA[0] * (red - green) + LUMA[2] * (blue - green)
    expected = luma if "f" in dtype else np.floor(luma + 0.5)
    assert_array_equal(to_grey(colour), expected.astype(dtype))


def test_8_bit_luma_is_never_near_rounding_tie():
    differences = np.arange(-255, 256)
    offsets = np.add.outer(LUMA[0] * differences, LUMA[2] * differences)
    assert np.abs(offsets % 1 - 0.5).min() > 4e-6


@pytest.mark.parametrize(
    "mode", ["L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "CMYK", "HSV", "I", "F"]
)
def test_load_image_converts_pillow_mode(mode):
    image = Image.fromarray(GREY).convert("RGB" if mode == "HSV" else "L").convert(mode)
    if mode in ("P", "PA"):
        image = Image.fromarray(255 - GREY).convert(mode)
        image.putpalette(np.arange(255, -1, -1).repeat(3).tolist())
    assert_array_equal(load_image(image), GREY)


def iterate_masked_forms(fill):
    colour = np.where(INVALID_MASK[..., None], fill, COLOUR).astype(np.uint8)
    alpha = np.dstack([colour, 255 * ~INVALID_MASK]).astype(np.uint8)
    yield Image.fromarray(alpha)
    yield MaskedSource(colour, ~INVALID_MASK)
    yield np.ma.array(colour, mask=np.dstack([INVALID_MASK, INVALID_MASK, INVALID_MASK]))


@pytest.mark.parametrize("channel", ["grey", "red", 2, "all"])
def test_masked_forms_load_identically(channel):
    images = [load_image(form, channel) for fill in (0, 200) for form in iterate_masked_forms(fill)]
    assert len({compute_digest(image) for image in images}) == 1
    assert compute_digest(images[0]) != compute_digest(images[0].filled(0))
    assert_array_equal(np.atleast_3d(images[0].mask)[..., -1], INVALID_MASK)
    assert_array_equal(
        load_image(np.where(INVALID_MASK[..., None], np.nan, COLOUR), channel).mask, images[0].mask
    )


def test_image_without_masked_pixels_is_plain_array():
    for image in (
        np.ma.array(GREY, mask=False),
        Image.fromarray(np.dstack([GREY, 0 * GREY])),
        MaskedSource(GREY, np.ones_like(GREY)),
    ):
        assert type(load_image(image)) is np.ndarray


def test_infinite_value_is_rejected():
    with pytest.raises(ValueError, match="infinity"):
        load_image(np.where(INVALID_MASK, np.inf, GREY))


def test_resize_image_ignores_masked_values():
    first, second = (
        resize_image(load_image(next(iterate_masked_forms(fill)), "all"), 12, 16)
        for fill in (0, 200)
    )
    assert compute_digest(first) == compute_digest(second) and first.shape == (12, 16, 3)
    assert first.mask[:3, :3].all() and not first.mask[9:].any()
