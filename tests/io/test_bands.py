"""Alpha, data bands, axis order and no-data."""

import logging

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import textonlib as tl
from tests.samples import make_smooth_image
from textonlib.io import ImageSequence, compute_digest, load_image

SHAPE = (23, 31)
BANDS = np.dstack([make_smooth_image(SHAPE, seed) for seed in range(6)])
RGB = BANDS[..., :3]
INVALID_MASK = np.indices(SHAPE).sum(axis=0) < 15
BINARY_ALPHA = ~INVALID_MASK * np.uint8(255)
SOFT_EDGE_ALPHA = np.clip(80 * (np.indices(SHAPE).sum(axis=0) - 14), 0, 255).astype(np.uint8)
SPARSE_BAND = np.clip(6 * (BANDS[..., 3].astype(int) - 150), 0, 255).astype(np.uint8)
INFRARED_BAND = BANDS[..., 3] * ~INVALID_MASK


def save_rgba(path, alpha):
    Image.fromarray(np.dstack([RGB, alpha])).save(path, lossless=True, exact=True)
    return path


def save_nodata_tiff(path, pixels, nodata, **options):
    tifffile.imwrite(path, pixels, extratags=[(42113, "s", 0, nodata)], **options)
    return path


@pytest.mark.parametrize("alpha", [BINARY_ALPHA, SOFT_EDGE_ALPHA, BINARY_ALPHA // 2])
@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_declared_alpha_becomes_mask(tmp_path, suffix, alpha):
    image = tl.read_image(save_rgba(tmp_path / f"image.{suffix}", alpha), channel="all")
    assert_array_equal(image.data, RGB)
    assert_array_equal(image.mask, np.dstack([INVALID_MASK] * 3))


@pytest.mark.parametrize("value", [0, 128, 255])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_constant_declared_alpha_masks_nothing(tmp_path, suffix, value):
    path = save_rgba(tmp_path / f"image.{suffix}", np.full(SHAPE, value, np.uint8))
    assert compute_digest(tl.read_image(path, channel="all")) == compute_digest(RGB)


@pytest.mark.parametrize("alpha", [BINARY_ALPHA, INFRARED_BAND])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_declared_alpha_is_reachable_by_index(tmp_path, suffix, alpha):
    path = save_rgba(tmp_path / f"image.{suffix}", alpha)
    assert compute_digest(tl.read_image(path, channel=3)) == compute_digest(alpha)


@pytest.mark.parametrize("band", [INFRARED_BAND, SPARSE_BAND])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_data_band_declared_as_alpha_is_retained(tmp_path, suffix, band):
    path = save_rgba(tmp_path / f"image.{suffix}", band)
    image = tl.read_image(path, channel="all")
    assert_array_equal(np.asarray(image), np.dstack([RGB, band]))
    with Image.open(path) as opened:
        assert compute_digest(load_image(opened, "all")) == compute_digest(image)


def test_tiff_data_band_tagged_alpha_has_no_grey(tmp_path):
    with pytest.raises(ValueError, match=r"4 bands.*channel=.*alpha"):
        tl.read_image(save_rgba(tmp_path / "image.tif", INFRARED_BAND))


def test_tiff_alpha_before_data_band_becomes_mask(tmp_path):
    stored = np.dstack([RGB, BINARY_ALPHA, BANDS[..., 4]])
    options = {"photometric": "rgb", "planarconfig": "contig", "extrasamples": [2, 0]}
    tifffile.imwrite(tmp_path / "image.tif", stored, **options)
    for index in range(5):
        band = tl.read_image(tmp_path / "image.tif", channel=index)
        assert_array_equal(np.asarray(band), stored[..., index])
    assert_array_equal(tl.read_image(tmp_path / "image.tif", channel=4).mask, INVALID_MASK)


@pytest.mark.parametrize(("dtype", "maximum"), [("u1", 255), ("u2", 65535), ("f4", 1)])
@pytest.mark.parametrize("band_count", [1, 3])
def test_premultiplied_alpha_is_divided_out(tmp_path, band_count, dtype, maximum):
    colour = BANDS[..., :band_count] / 255
    alpha = np.linspace(0.4, 1, SHAPE[1]) * ~INVALID_MASK
    stored = np.dstack([colour * alpha[..., None], alpha]) * maximum
    stored = (stored if maximum == 1 else np.rint(stored)).astype(dtype)
    photometric = "rgb" if band_count == 3 else "minisblack"
    tifffile.imwrite(tmp_path / "image.tif", stored, photometric=photometric, extrasamples=[1])
    image = tl.read_image(tmp_path / "image.tif", channel="all")
    assert_array_equal(image.mask[..., 0], INVALID_MASK)
    assert_allclose(image.data[~INVALID_MASK] / maximum, colour[~INVALID_MASK], atol=0.012)


@pytest.mark.parametrize("mode", ["La", "RGBa"])
def test_premultiplied_pillow_image_is_divided_out(mode):
    grey = BANDS[..., 0]
    straight = Image.fromarray(np.dstack([grey, BANDS[..., 1] | 128])).convert(mode.upper())
    assert_allclose(load_image(straight.convert(mode)), grey, atol=2)


@pytest.mark.parametrize("band", [SPARSE_BAND, INFRARED_BAND, 0 * SPARSE_BAND])
@pytest.mark.parametrize("band_count", [2, 4])
def test_array_retains_last_band(tmp_path, band_count, band):
    array = np.dstack([BANDS[..., : band_count - 1], band])
    np.save(tmp_path / "image.npy", array)
    for source in array, tmp_path / "image.npy":
        assert compute_digest(load_image(source, "all")) == compute_digest(array)
        with pytest.raises(ValueError, match=f"{band_count} bands.*channel="):
            load_image(source)


@pytest.mark.parametrize(("dtype", "opaque"), [("u1", 255), ("u2", 65535), ("f4", 1), ("f8", 255)])
@pytest.mark.parametrize("channel", ["grey", "all"])
def test_opaque_rgba_array_is_rgb(channel, dtype, opaque):
    rgba = np.dstack([RGB, np.full(SHAPE, opaque)]).astype(dtype)
    assert compute_digest(load_image(rgba, channel)) == compute_digest(
        load_image(rgba[..., :3], channel)
    )


def test_binary_fourth_band_of_array_is_ambiguous():
    array = np.dstack([RGB, BINARY_ALPHA])
    with pytest.raises(ValueError, match=r"alpha or data.*fromarray.*np\.ma\.asarray"):
        load_image(array, "all")
    assert_array_equal(load_image(Image.fromarray(array)).mask, INVALID_MASK)
    assert compute_digest(load_image(np.ma.asarray(array), "all")) == compute_digest(array)


def test_load_into_memory_retains_binary_band(tmp_path):
    array = np.dstack([RGB, BINARY_ALPHA])
    tifffile.imwrite(tmp_path / "image.tif", array, photometric="rgb", extrasamples=[0])
    assert compute_digest(
        ImageSequence([tmp_path / "image.tif"], channel="all").load_into_memory()[0]
    ) == compute_digest(array)


@pytest.mark.parametrize(
    "shape", [(1, 64, 64), (3, 48, 80), (13, 64, 64), (31, 120, 90), (103, 32, 32)]
)
@pytest.mark.parametrize("channel", ["grey", "all", 0])
def test_channel_first_array_is_rejected(shape, channel):
    with pytest.raises(ValueError, match=r"channel-first.*moveaxis"):
        load_image(np.zeros(shape), channel)


@pytest.mark.parametrize("shape", [(1, 64, 3), (32, 32, 200), (64, 80, 200), (32, 32, 32)])
def test_channel_last_array_is_accepted(shape):
    assert load_image(np.zeros(shape), "all").shape == shape


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("photometric", [None, "minisblack"])
@pytest.mark.parametrize("band_count", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("axes", ["CYX", "YXC", "SYX", "YCX", "CXY", "TCYX"])
def test_tiff_axes_are_honoured(tmp_path, axes, band_count, photometric):
    expected = BANDS[..., :band_count]
    stored = np.einsum(f"YXC->{axes.replace('S', 'C').lstrip('T')}", expected)
    stored = stored[None] if "T" in axes else stored
    path = tmp_path / "image.tif"
    tifffile.imwrite(path, stored, photometric=photometric, metadata={"axes": axes})
    assert compute_digest(tl.read_image(path, channel="all")) == compute_digest(expected)


@pytest.mark.parametrize("options", [{}, {"ome": True}, {"imagej": True}])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("axes", ["ZYX", "TYX"])
def test_tiff_stack_of_three_planes_is_not_rgb(tmp_path, axes, options):
    path = tmp_path / "image.tif"
    tifffile.imwrite(path, np.moveaxis(RGB, 2, 0), metadata={"axes": axes}, **options)
    with pytest.raises(ValueError, match=f"3 pages .axes {axes}"):
        tl.read_image(path)


@pytest.mark.parametrize("layout", ["contig", "separate", "pages", "masked array"])
def test_nodata_applies_per_band(tmp_path, layout):
    bands = RGB.astype(np.int16)
    bands[INVALID_MASK, 1] = -9999
    if layout == "masked array":
        source = np.ma.masked_equal(bands, -9999)
    else:
        stored = bands if layout == "contig" else np.moveaxis(bands, 2, 0)
        options = {"metadata": {"axes": "CYX"}} if layout == "pages" else {"planarconfig": layout}
        path = tmp_path / "image.tif"
        source = save_nodata_tiff(path, stored, "-9999", photometric="minisblack", **options)
    assert not np.ma.is_masked(load_image(source, 0))
    assert_array_equal(load_image(source, 1).mask, INVALID_MASK)
    assert_array_equal(load_image(source, "all").mask, np.dstack([INVALID_MASK] * 3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("tag", "value", "is_nodata"),
    [
        ("-3.4e+38", np.finfo("f4").min, True),
        ("-3.40282e+38", np.finfo("f4").min, True),
        ("-3.403e+38", np.finfo("f4").min, True),
        ("-1.7976931348623157e+308", np.finfo("f8").min, True),
        ("-9999.9", np.float64(np.float32(-9999.9)), True),
        ("-9999,5", np.float32(-9999.5), True),
        ("-inf", np.float32(-np.inf), True),
        ("nan", np.float32(np.nan), True),
        ("-9999", np.float32(-9999.1), False),
        ("0", np.float32(1e-30), False),
        ("-9999", np.uint8(241), False),
    ],
)
def test_nodata_is_matched_with_gdal_tolerance(tmp_path, tag, value, is_nodata):
    pixels = np.where(INVALID_MASK[..., None], value, RGB | 1)
    image = tl.read_image(save_nodata_tiff(tmp_path / "image.tif", pixels, tag, photometric="rgb"))
    assert_array_equal(np.ma.getmaskarray(image), INVALID_MASK & is_nodata)


def test_nodata_applies_to_opened_pillow_image(tmp_path):
    pixels = np.where(INVALID_MASK, np.float32(-9999), RGB[..., 0])
    with Image.open(save_nodata_tiff(tmp_path / "image.tif", pixels, "-9999")) as opened:
        assert_array_equal(load_image(opened).mask, INVALID_MASK)


def test_nodata_warning_is_filtered_only_in_read_image(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("tifffile"), "disabled", False)  # The CLI disables it.
    path = save_nodata_tiff(tmp_path / "image.tif", RGB[..., 0], "-9999")
    caplog.clear()
    tl.read_image(path)
    assert not caplog.records
    tifffile.imread(path)
    assert "GDAL_NODATA" in caplog.text


@pytest.fixture
def multifile_ome_path(tmp_path):
    planes = "".join(
        f'<TiffData FirstC="{i}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{i}.tif">urn:uuid:{i}</UUID></TiffData>'
        for i in range(2)
    )
    for i in range(2):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{i}"><Image><Pixels DimensionOrder="XYCZT" '
            f'Type="uint8" SizeX="31" SizeY="23" SizeC="2" SizeZ="1" SizeT="1">{planes}'
            "</Pixels></Image></OME>"
        )
        tifffile.imwrite(tmp_path / f"{i}.tif", BANDS[..., i], description=xml, metadata=None)
    return tmp_path / "0.tif"


def test_ome_tiff_reads_bands_from_companion_file(multifile_ome_path):
    assert_array_equal(tl.read_image(multifile_ome_path, channel="all"), BANDS[..., :2])


def test_ome_tiff_without_companion_file_is_rejected(multifile_ome_path):
    multifile_ome_path.with_name("1.tif").unlink()
    with pytest.raises(ValueError, match="companion file is missing"):
        tl.read_image(multifile_ome_path, channel="all")
