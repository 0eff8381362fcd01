import io
import struct
import subprocess
import sys
import zlib
from itertools import product

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import textonlib as tl
from tests.samples import make_smooth_image
from textonlib.io import decode_image, load_image

GREY = make_smooth_image((23, 31))
COLOUR = np.dstack([make_smooth_image((23, 31), seed, 3) for seed in range(3)])
COLOUR_16_BIT = np.random.default_rng(0).integers(0, 65536, (23, 31, 3)).astype(np.uint16)


def encode_tiff(pixels):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("extension", "mode"),
    [
        *product(["png", "tif"], ["L", "LA", "RGB", "RGBA", "P"]),
        *product(["bmp"], ["L", "RGB", "RGBA", "P"]),
        *product(["pgm", "gif", "PNG"], ["L"]),
        *product(["ppm", "jp2", "qoi", "tga", "pcx", "dib"], ["RGB"]),
    ],
)
def test_read_image_decodes_format_and_mode(tmp_path, extension, mode):
    image = Image.fromarray(GREY).convert(mode)
    if mode == "P":
        image = Image.fromarray(255 - GREY)
        image.putpalette(np.arange(255, -1, -1).repeat(3).tolist())
    path = tmp_path / f"image.{extension}"
    image.save(path)
    assert_array_equal(tl.read_image(path), GREY, strict=True)


def test_sun_raster_is_decoded(tmp_path):
    header = np.array([0x59A66A95, 31, 23, 8, 32 * 23, 1, 0, 0], ">u4").tobytes()
    path = tmp_path / "image.ras"
    path.write_bytes(header + np.pad(GREY, ((0, 0), (0, 1))).tobytes())
    assert_array_equal(tl.read_image(path), GREY)


@pytest.mark.parametrize("has_alpha", [False, True])
@pytest.mark.parametrize("pixels", [COLOUR_16_BIT[..., 0], COLOUR_16_BIT])
def test_16_bit_png_retains_depth(tmp_path, pixels, has_alpha):
    stored = np.dstack([pixels, COLOUR_16_BIT[..., 0] | 1]) if has_alpha else pixels.copy()
    path = tmp_path / "image.png"
    path.write_bytes(imagecodecs.png_encode(stored))
    assert_array_equal(tl.read_image(path), tl.to_grey(pixels), strict=True)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "pixels",
    [
        COLOUR_16_BIT[..., 0],
        COLOUR_16_BIT,
        COLOUR_16_BIT[..., 0] / np.float32(7),
        COLOUR_16_BIT / 7,
    ],
)
def test_16_bit_and_float_tiff_retain_dtype(tmp_path, pixels, order):
    photometric = "rgb" if pixels.ndim == 3 else "minisblack"
    path = tmp_path / "image.tif"
    tifffile.imwrite(path, pixels, byteorder=order, photometric=photometric, compression="lzw")
    assert_array_equal(tl.read_image(path), tl.to_grey(pixels), strict=True)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compression", [None, "lzw", "packbits", "zlib"])
@pytest.mark.parametrize(
    "pixels", [GREY, COLOUR, COLOUR_16_BIT[..., 0], COLOUR_16_BIT, COLOUR_16_BIT[:1]]
)
def test_stripped_tiff_is_decoded_unless_truncated(tmp_path, pixels, compression, order):
    options = {"metadata": None, "rowsperstrip": 5, "predictor": compression == "lzw"}
    path = tmp_path / "image.tif"
    tifffile.imwrite(path, pixels, byteorder=order, compression=compression, **options)
    assert_array_equal(tl.read_image(path, channel="all"), np.atleast_3d(pixels), strict=True)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="truncated"):
        tl.read_image(path)


def test_planar_tiff_is_decoded(tmp_path):
    path = tmp_path / "image.tif"
    tifffile.imwrite(path, np.moveaxis(COLOUR, 2, 0), photometric="rgb", planarconfig="separate")
    assert_array_equal(tl.read_image(path, channel="blue"), COLOUR[..., 2])


def test_white_is_zero_tiff_is_inverted(tmp_path):
    path = tmp_path / "image.tif"
    tifffile.imwrite(path, 255 - GREY, photometric="miniswhite")
    assert_array_equal(tl.read_image(path), GREY)


@pytest.mark.parametrize(
    ("magic", "pixels"), [(b"P5", COLOUR_16_BIT[..., 0]), (b"P6", COLOUR_16_BIT)]
)
def test_16_bit_netpbm_retains_depth(tmp_path, magic, pixels):
    path = tmp_path / "image.pnm"
    path.write_bytes(magic + b"\n# remark\n31 23 65535\n" + pixels.astype(">u2").tobytes())
    assert_array_equal(tl.read_image(path), tl.to_grey(pixels))


@pytest.mark.parametrize("extension", ["png", "tif", "webp", "jpg", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, extension, orientation):
    image = Image.fromarray(GREY)
    exif = image.getexif()
    exif[274] = orientation
    expected = np.asarray(ImageOps.exif_transpose(image))
    options = {} if extension == "tif" else {"quality": 100}
    path = tmp_path / f"image.{extension}"
    image.save(path, exif=exif, **options)
    assert_allclose(tl.read_image(path), expected, atol=0 if extension in ("png", "tif") else 4)
    with Image.open(path) as opened:
        assert_array_equal(load_image(opened), tl.read_image(path))


@pytest.mark.parametrize(("extension", "mode"), [("jpg", "RGB"), ("jpg", "CMYK"), ("tif", "CMYK")])
def test_rgb_and_cmyk_files_convert_to_luma(tmp_path, extension, mode):
    options = {"quality": 98} if extension == "jpg" else {}
    path = tmp_path / f"image.{extension}"
    Image.fromarray(COLOUR).convert(mode).save(path, **options)
    assert_allclose(tl.read_image(path), COLOUR @ [0.299, 0.587, 0.114], atol=4)


@pytest.mark.parametrize("extension", ["tif", "gif", "png"])
def test_multipage_file_is_rejected(tmp_path, extension):
    path = tmp_path / f"stack.{extension}"
    pages = [Image.fromarray(255 - GREY)]
    Image.fromarray(GREY).save(path, save_all=True, append_images=pages)
    with pytest.raises(ValueError, match=f"stack.{extension}.*2 pages"):
        tl.read_image(path)


@pytest.mark.parametrize("extension", ["png", "tif", "jpg", "bmp", "pgm", "gif", "webp", "jp2"])
@pytest.mark.parametrize("fraction", [0, 0.1, 0.7])
def test_truncated_file_is_rejected(tmp_path, extension, fraction):
    path = tmp_path / f"truncated.{extension}"
    Image.fromarray(make_smooth_image((80, 80))).save(path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"truncated.{extension}"):
        tl.read_image(path)


def build_png_chunk(tag, body):
    return struct.pack(">I", len(body)) + tag + body + struct.pack(">I", zlib.crc32(tag + body))


def build_png(shape, depth, colour_type, rows, interlaced=False):
    header = struct.pack(">IIBBBBB", shape[1], shape[0], depth, colour_type, 0, 0, interlaced)
    body = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n"
        + build_png_chunk(b"IHDR", header)
        + build_png_chunk(b"IDAT", body)
        + build_png_chunk(b"IEND", b"")
    )


def test_interlaced_16_bit_colour_png(tmp_path):
    starts = [(0, 0), (0, 4), (4, 0), (0, 2), (2, 0), (0, 1), (1, 0)]  # The Adam7 passes.
    steps = [(8, 8), (8, 8), (8, 4), (4, 4), (4, 2), (2, 2), (2, 1)]
    rows = []
    for (y, x), (y_step, x_step) in zip(starts, steps, strict=True):
        rows += list(COLOUR_16_BIT[y::y_step, x::x_step].astype(">u2"))
    path = tmp_path / "image.png"
    path.write_bytes(build_png(COLOUR_16_BIT.shape, 16, 2, rows, True))
    assert_array_equal(tl.read_image(path, channel="all"), COLOUR_16_BIT, strict=True)


@pytest.mark.parametrize("extension", ["png", "tif", "pbm", "bmp"])
def test_1_bit_image_is_scaled_to_8_bits(tmp_path, extension):
    path = tmp_path / f"image.{extension}"
    Image.fromarray(GREY > 128).save(path)
    assert_array_equal(tl.read_image(path), np.uint8(255) * (GREY > 128), strict=True)


@pytest.mark.parametrize("maximum", [100, 1023, 4095])
@pytest.mark.parametrize("magic", ["P2", "P3", "P5", "P6"])
def test_netpbm_values_are_not_rescaled(tmp_path, magic, maximum):
    levels = (COLOUR_16_BIT if magic in ("P3", "P6") else COLOUR_16_BIT[..., :1]) % maximum
    body = levels.astype(">u2" if maximum > 255 else "u1").tobytes()
    body = " ".join(map(str, levels.ravel())).encode() if magic in ("P2", "P3") else body
    path = tmp_path / "image.pnm"
    path.write_bytes(f"{magic} 31 23 {maximum}\n".encode() + body)
    assert_array_equal(tl.read_image(path, channel="all"), levels)


@pytest.mark.parametrize("subsampling", [0, 2])
@pytest.mark.parametrize("tail", [b"", b"a video"])
def test_jpeg_matches_pillow(tmp_path, subsampling, tail):
    path = tmp_path / "image.jfif"
    Image.fromarray(COLOUR).save(path, subsampling=subsampling)
    path.write_bytes(path.read_bytes() + tail)
    with Image.open(path) as image:
        assert_array_equal(tl.read_image(path, channel="all"), image)


def test_12_bit_jpeg_retains_depth(tmp_path):
    levels = GREY * np.uint16(16)
    path = tmp_path / "a.jpg"
    path.write_bytes(imagecodecs.jpeg8_encode(levels, 100, bitspersample=12))
    assert_allclose(tl.read_image(path), levels, atol=2)


def test_16_bit_jpeg_2000_retains_depth(tmp_path):
    path = tmp_path / "image.jp2"
    path.write_bytes(imagecodecs.jpeg2k_encode(COLOUR_16_BIT, reversible=True))
    assert_array_equal(tl.read_image(path, channel="all"), COLOUR_16_BIT, strict=True)


def test_big_endian_fortran_npy_is_decoded(tmp_path):
    path = tmp_path / "image.npy"
    np.save(path, COLOUR_16_BIT.astype(">f4", order="F"))
    assert_array_equal(tl.read_image(path, channel="all"), COLOUR_16_BIT.astype("f4"), strict=True)


@pytest.mark.parametrize("array", [np.arange(5), np.array([[None]])])
def test_npy_of_non_image_is_rejected(tmp_path, array):
    np.save(tmp_path / "image.npy", array)
    with pytest.raises(ValueError, match=r"image\.npy.*(shape|objects)"):
        tl.read_image(tmp_path / "image.npy")


@pytest.mark.parametrize("extension", ["png", "gif"])
def test_transparent_palette_entry_is_masked(tmp_path, extension):
    image = Image.fromarray(GREY).convert("P")
    path = tmp_path / f"image.{extension}"
    image.save(path, transparency=int(GREY[0, 0]))
    assert_array_equal(tl.read_image(path).mask, GREY[0, 0] == GREY)


def test_signed_white_is_zero_tiff_is_inverted(tmp_path):
    signed = (COLOUR_16_BIT[..., 0] - 32768).astype(np.int16)
    path = tmp_path / "image.tif"
    tifffile.imwrite(path, signed, photometric="miniswhite")
    assert_array_equal(tl.read_image(path), ~signed, strict=True)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("compression", ["jpeg", None])
def test_ycbcr_tiff_converts_to_rgb(tmp_path, planar, compression):
    stored = np.asarray(Image.fromarray(COLOUR).convert("YCbCr"))
    path = tmp_path / "image.tif"
    tifffile.imwrite(
        path,
        np.moveaxis(stored, 2, 0) if planar else stored,
        photometric="ycbcr",
        planarconfig="separate" if planar else "contig",
        subsampling=(1, 1),
        compression=compression,
        compressionargs={"level": 100} if compression else None,
    )
    assert_allclose(tl.read_image(path, channel="all"), COLOUR, atol=6)


@pytest.mark.parametrize("layout", ["marked", "unmarked", "first", "above"])
def test_tiff_thumbnail_is_ignored(tmp_path, layout):
    path = tmp_path / "image.tif"
    with tifffile.TiffWriter(path) as tiff:
        if layout in ("first", "above"):
            tiff.write(GREY[::4, ::4], subfiletype=1, subifds=int(layout == "above"))
        tiff.write(GREY)
        if layout in ("marked", "unmarked"):
            tiff.write(GREY[::4, ::4], subfiletype=int(layout == "marked"))
    assert_array_equal(tl.read_image(path), GREY)


def test_tiff_mask_page_is_applied(tmp_path):
    path = tmp_path / "image.tif"
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(GREY)
        tiff.write(GREY > 110, subfiletype=4, photometric="mask")
    assert_array_equal(tl.read_image(path).mask, GREY <= 110)


def test_tiff_nodata_value_is_masked(tmp_path):
    path = tmp_path / "image.tif"
    heights = np.where(GREY > 110, GREY, np.float32(-3.4e38))
    tifffile.imwrite(path, heights, extratags=[(42113, "s", 0, "-3.4e+38")])
    assert_array_equal(tl.read_image(path).mask, GREY <= 110)


def test_imagej_lookup_table_is_not_applied(tmp_path):
    table = np.random.default_rng(0).integers(0, 65536, (3, 256)).astype("u2")
    path = tmp_path / "image.tif"
    tifffile.imwrite(path, GREY, imagej=True, colormap=table)
    assert_array_equal(tl.read_image(path), GREY, strict=True)


@pytest.mark.parametrize("imagej", [False, True])
def test_tiff_stack_with_one_ifd_is_rejected(tmp_path, imagej):
    options = {"imagej": imagej, "truncate": True, "metadata": {"axes": "ZYX"}}
    path = tmp_path / "stack.tif"
    tifffile.imwrite(path, np.stack([GREY] * 5), **options)
    with pytest.raises(ValueError, match="5 pages"):
        tl.read_image(path)


@pytest.mark.parametrize(
    ("band_count", "options"),
    [
        *(
            (count, {"photometric": "minisblack", "planarconfig": "separate"})
            for count in (2, 3, 4, 7)
        ),
        (4, {"photometric": "rgb", "planarconfig": "separate", "extrasamples": [0]}),
        (2, {"imagej": True, "metadata": {"axes": "CYX"}}),
        (5, {"ome": True, "metadata": {"axes": "CYX"}}),
    ],
)
def test_multiband_tiff_retains_every_band(tmp_path, band_count, options):
    bands = np.stack([make_smooth_image((23, 31), seed) for seed in range(band_count)])
    path = tmp_path / "image.tif"
    tifffile.imwrite(path, bands, **options)
    assert_array_equal(tl.read_image(path, channel="all"), np.moveaxis(bands, 0, 2))
    assert_array_equal(tl.read_image(path, channel=band_count - 1), bands[-1])
    with pytest.raises(ValueError, match=f"{band_count} bands"):
        tl.read_image(path)
    with pytest.raises(ValueError, match=f"no band {band_count}"):
        tl.read_image(path, channel=band_count)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(200), "HEIC"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic" + bytes(200), "HEIC"),
        (bytes(128) + b"DICM" + bytes(200), "DICOM"),
        (b"II*\0" + bytes(124) + b"DICM", "DICOM"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (encode_tiff(GREY.astype("c8")), "complex"),
        (b"", "empty"),
        (b"MM, a text", "not an image"),
    ],
    ids=range(8),
)
def test_unsupported_file_error_names_cause(tmp_path, content, cause):
    path = tmp_path / "image.jpg"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=rf"image\.jpg: .*{cause}"):
        tl.read_image(path)


@pytest.mark.filterwarnings("error")
def test_image_above_size_limit_is_rejected(tmp_path):
    path = tmp_path / "huge.pgm"
    path.write_bytes(b"P5 16000 16000 255\n")
    with pytest.raises(ValueError, match="limit is 250,000,000"):
        tl.read_image(path)


@pytest.mark.filterwarnings("error")
def test_pillow_size_limit_does_not_apply(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    for extension in "png", "jpg", "bmp", "tif":
        path = tmp_path / f"image.{extension}"
        Image.fromarray(GREY).save(path)
        assert tl.read_image(path).shape == GREY.shape


def test_reading_grey_png_imports_no_slow_module(tmp_path):
    path = tmp_path / "image.png"
    Image.fromarray(GREY).save(path)
    code = "import sys, textonlib; textonlib.read_image(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert "PIL" in loaded and not {"numba", "pandas", "tifffile", "scipy"} & set(loaded)


def insert_chunks(content, *chunks):
    """Return a PNG file with `chunks` inserted after IHDR."""
    return content[:33] + b"".join(chunks) + content[33:]


@pytest.mark.parametrize("has_profile", [False, True])
@pytest.mark.parametrize("pixels", [GREY, COLOUR, COLOUR_16_BIT[..., 0], COLOUR_16_BIT])
def test_png_transparent_colour_is_masked(tmp_path, pixels, has_profile):
    chunks = [build_png_chunk(b"tRNS", np.array(pixels[0, 0], ">u2").tobytes())]
    if has_profile:
        chunks.insert(0, build_png_chunk(b"iCCP", b"profile\0\0" + zlib.compress(bytes(200))))
    path = tmp_path / "image.png"
    path.write_bytes(insert_chunks(imagecodecs.png_encode(pixels.copy()), *chunks))
    image = tl.read_image(path)
    assert_array_equal(image.mask, np.atleast_3d(pixels == pixels[0, 0]).all(axis=2))
    assert_array_equal(image.data, tl.to_grey(pixels), strict=True)


@pytest.mark.parametrize("has_profile", [False, True])
@pytest.mark.parametrize("depth", [1, 2, 4])
def test_low_bit_depth_png_transparent_colour_is_masked(tmp_path, depth, has_profile):
    levels = GREY % 2**depth
    bits = np.unpackbits(levels[..., None], axis=2)[..., -depth:].reshape(len(levels), -1)
    chunks = [build_png_chunk(b"tRNS", b"\0\1")]
    if has_profile:
        chunks.insert(0, build_png_chunk(b"iCCP", b"profile\0\0" + zlib.compress(bytes(200))))
    path = tmp_path / "image.png"
    path.write_bytes(
        insert_chunks(build_png(GREY.shape, depth, 0, np.packbits(bits, axis=1)), *chunks)
    )
    assert_array_equal(np.ma.getmaskarray(tl.read_image(path)), levels == 1)


@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated)")
@pytest.mark.parametrize("exif", [b"not a TIFF header", b"II*\0\x08", b"II*\0\x08\0\0\0\xff\xff"])
@pytest.mark.parametrize("extension", ["png", "jpg", "webp"])
def test_malformed_exif_is_ignored(tmp_path, extension, exif):
    Image.fromarray(COLOUR).save(tmp_path / f"plain.{extension}")
    path = tmp_path / f"image.{extension}"
    Image.fromarray(COLOUR).save(path, exif=b"Exif\0\0" + exif)
    expected = tl.read_image(tmp_path / f"plain.{extension}")
    assert_array_equal(tl.read_image(path), expected)
    with Image.open(path) as opened:
        assert_array_equal(load_image(opened), expected)


@pytest.mark.parametrize(("scale", "dtype"), [("-1.0", "<f4"), ("1.0", ">f4")])
@pytest.mark.parametrize(
    ("magic", "pixels"), [("Pf", COLOUR_16_BIT[..., :1]), ("PF", COLOUR_16_BIT)]
)
def test_pfm_is_read_top_down(tmp_path, magic, pixels, scale, dtype):
    path = tmp_path / "image.pfm"
    path.write_bytes(f"{magic}\n31 23\n{scale}\n".encode() + pixels[::-1].astype(dtype).tobytes())
    assert_array_equal(tl.read_image(path, channel="all"), pixels.astype("f4"), strict=True)


@pytest.mark.parametrize("red_weight", [0.299, 0.2126])
def test_studio_range_ycbcr_tiff(tmp_path, red_weight):
    blue_weight = {0.299: 0.114, 0.2126: 0.0722}[red_weight]
    weights = [red_weight, 1 - red_weight - blue_weight, blue_weight]
    luma = COLOUR @ weights
    chroma_blue = (COLOUR[..., 2] - luma) / (2 - 2 * blue_weight)
    chroma_red = (COLOUR[..., 0] - luma) / (2 - 2 * red_weight)
    stored = np.dstack([luma, chroma_blue, chroma_red]) * [219, 224, 224] / 255 + [16, 128, 128]
    coefficients = [part for weight in weights for part in (round(weight * 10000), 10000)]
    tifffile.imwrite(
        tmp_path / "ycbcr.tif",
        np.rint(stored).astype(np.uint8),
        photometric="ycbcr",
        subsampling=(1, 1),
        extratags=[(529, "2I", 3, coefficients)],
    )
    with tifffile.TiffFile(tmp_path / "ycbcr.tif", mode="r+") as tiff:
        tiff.pages[0].tags[532].overwrite((16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1))
    assert_allclose(tl.read_image(tmp_path / "ycbcr.tif", channel="all"), COLOUR, atol=2)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_studio_range_avif(tmp_path, mode):
    path = tmp_path / "image.avif"
    subsampling = "4:0:0" if mode == "L" else "4:4:4"
    image = Image.fromarray(GREY).convert(mode)
    image.save(path, range="limited", quality=100, subsampling=subsampling)
    assert_allclose(tl.read_image(path), GREY, atol=3)


@pytest.mark.parametrize(
    ("options", "is_lossy"),
    [
        ({"format": "PNG"}, False),
        ({"format": "JPEG"}, True),
        ({"format": "TIFF"}, False),
        ({"format": "TIFF", "compression": "jpeg"}, True),
        ({"format": "WEBP"}, True),
        ({"format": "WEBP", "lossless": True}, False),
        ({"format": "WEBP", "lossless": True, "icc_profile": b"odd"}, False),
        ({"format": "JPEG2000"}, False),
        ({"format": "JPEG2000", "irreversible": True}, True),
        ({"format": "AVIF"}, True),
    ],
)
def test_lossy_codec_is_detected_from_content(tmp_path, options, is_lossy):
    path = tmp_path / "image.dat"
    Image.fromarray(COLOUR).save(path, **options)
    assert decode_image(path).is_lossy == is_lossy
    with Image.open(path) as opened:
        assert decode_image(opened).is_lossy == is_lossy


@pytest.mark.parametrize("extension", ["png", "gif", "bmp", "tif"])
def test_palette_file_decodes_to_indices(tmp_path, extension):
    palette = np.uint8([[9, 0, 0], [0, 200, 0], [0, 0, 77]])
    image = Image.fromarray(GREY % 3)
    image.putpalette(palette.tobytes())
    image.save(tmp_path / f"image.{extension}")
    decoded = decode_image(tmp_path / f"image.{extension}")
    assert_array_equal(decoded.samples[..., 0], GREY % 3)
    assert_array_equal(decoded.palette[:3], palette)
