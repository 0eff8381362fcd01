import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from textonlib.io.loading import apply_mask

IMAGE = np.ones((32, 48), np.uint8)
REGION = np.zeros(IMAGE.shape, np.uint8)
REGION[8:24, 8:32] = 1
IS_BORDER = np.indices(IMAGE.shape)[1] >= 44


def make_palette_image(indices, *colours):
    image = Image.fromarray(indices)
    image.putpalette(np.uint8(colours).tobytes())
    return image


def make_layer(colours, alpha):
    return np.dstack([colours, alpha]).astype(np.uint8)


@pytest.mark.parametrize(
    "mask",
    [
        REGION > 0,
        REGION * 0.25,
        REGION * np.arange(1, 49),
        REGION[..., None] * np.uint8([0, 0, 1]),
        np.where(REGION, 1, -1),
        np.where(REGION, 0.5, np.nan),
        np.where(IS_BORDER, 255, REGION),
        np.ma.array(REGION | IS_BORDER, mask=IS_BORDER),
        make_layer(np.zeros((32, 48, 3)), 255 * REGION),
        Image.fromarray(make_layer(255 * (REGION | IS_BORDER), 255 * ~IS_BORDER)),
        make_palette_image(REGION, [255, 255, 255], [200, 0, 0]),
        make_palette_image(REGION, [0, 0, 0], [0, 0, 0]),
        make_palette_image(REGION + 1, [9, 9, 9], [0, 0, 0], [200, 0, 0]),
    ],
)
def test_apply_mask_decodes_encoding(mask):
    assert_array_equal(apply_mask(IMAGE, mask).mask, REGION == 0)


@pytest.mark.parametrize("name", ["mask.jpg", "mask.jpe", "mask.pjpeg", "mask.png"])
def test_jpeg_mask_is_thresholded_whatever_its_extension(tmp_path, name):
    region = np.roll(REGION, (3, 3), (0, 1))
    Image.fromarray(255 * region).save(tmp_path / name, "JPEG")
    assert_array_equal(apply_mask(IMAGE, tmp_path / name).mask, region == 0)


def test_lossless_webp_mask_is_not_thresholded(tmp_path):
    path = tmp_path / "mask.webp"
    Image.fromarray(REGION * np.arange(1, 49, dtype=np.uint8)).save(path, lossless=True)
    assert_array_equal(apply_mask(IMAGE, path).mask, REGION == 0)


def test_faint_edge_does_not_make_255_void():
    mask = 255 * REGION
    mask[7, 8:32] = 3
    assert_array_equal(apply_mask(IMAGE, mask).mask, mask == 0)


def test_constant_mask_masks_nothing():
    assert apply_mask(IMAGE, IMAGE) is IMAGE


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (REGION + 1, "masks nothing"),
        (np.where(REGION, 255, 1), "masks nothing"),
        (REGION + IS_BORDER * 2 + 1, "masks nothing"),
        (np.uint8([[255, 255, 255], [255, 0, 0]])[REGION], "masks nothing"),
        (make_palette_image(REGION, [255, 255, 255], [0, 0, 0]), "either may be the background"),
        (make_layer(REGION[..., None] * [255, 0, 0], 255 * ~IS_BORDER), "paint or background"),
        (REGION.T, "48×32 pixels, and the image 32×48"),
        (0 * REGION, r"is empty.*exclude="),
    ],
)
def test_invalid_mask_is_rejected(mask, message):
    with pytest.raises(ValueError, match=message):
        apply_mask(IMAGE, mask)
