import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from PIL import Image

import textonlib as tl
from tests.samples import make_smooth_image
from tests.textons.cases import make_irregular_mask
from textonlib._utils.arrays import (
    check_masked_image,
    encode_by_tiles,
    find_valid_windows,
)


def test_check_masked_image_combines_mask_nan_and_masked_array():
    image = np.ma.array([[np.nan, 9, 1], [5, 6, 7]], mask=[[0, 1, 0], [0, 0, 0]])
    pixels, valid_mask = check_masked_image(image, [[1, 1, np.nan], [255, -1, 0.5]])
    assert_array_equal(valid_mask, [[0, 0, 0], [1, 1, 1]])
    assert_array_equal(pixels, [[5, 5, 5], [5, 6, 7]])
    assert type(pixels) is np.ndarray
    assert image.data[0, 1] == 9


def test_check_masked_image_returns_none_if_all_pixels_are_valid():
    assert check_masked_image(np.ma.array(np.eye(3)), np.ones((3, 3)))[1] is None


@pytest.mark.parametrize(
    ("image", "mask", "message"),
    [
        (np.eye(4), np.ones((4, 5)), r"shape, \(4, 4\)"),
        (np.eye(4), "mask.png", "mask must be an array"),
        (np.eye(4), np.eye(4), "leaves 4 pixels"),
        (np.full((4, 4), np.nan), None, "leaves 0 pixels"),
        (np.full((4, 4), np.inf), None, "infinity"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), None, "limit is 250,000,000"),
    ],
    ids=["mask shape", "mask dtype", "small mask", "all NaN", "infinity", "too large"],
)
def test_check_masked_image_rejects_invalid_input(image, mask, message):
    with pytest.raises(ValueError, match=message):
        check_masked_image(image, mask, 3)


@pytest.mark.parametrize("window", [1, 2, 7, 11, 16])
def test_find_valid_windows_equals_erosion(window):
    valid_mask = make_irregular_mask((40, 70))
    expected = sliding_window_view(valid_mask, (window, window)).all(axis=(2, 3))
    assert_array_equal(find_valid_windows(valid_mask, window), expected)


def test_encode_by_tiles_covers_every_window_once():
    image = make_smooth_image((50, 70))
    assert_array_equal(
        encode_by_tiles(image, 5, lambda tile: tile[None, 4:, :-4], 16)[0], image[4:, :-4]
    )


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "CMYK"])
def test_pillow_image_is_read_like_its_file(tmp_path, mode):
    rgba = np.dstack(
        [
            *(make_smooth_image((40, 70), seed) for seed in range(3)),
            make_irregular_mask((40, 70)) * 255,
        ]
    )
    image = Image.fromarray(rgba.astype(np.uint8)).convert(mode)
    path = tmp_path / ("image.tif" if mode == "CMYK" else "image.png")
    image.getexif()[274] = 6
    image.save(path, exif=image.getexif())
    with Image.open(path) as opened:
        np.testing.assert_equal(check_masked_image(opened), check_masked_image(tl.read_image(path)))


def test_pillow_mask_is_read_like_a_mask_file():
    valid_mask = make_irregular_mask((40, 70))
    mask = Image.fromarray(valid_mask).convert("RGB")
    assert_array_equal(check_masked_image(make_smooth_image((40, 70)), mask)[1], valid_mask)
