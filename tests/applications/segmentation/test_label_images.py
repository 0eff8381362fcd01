import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw
from scipy import ndimage

from textonlib.applications.segmentation.annotations import AnnotatedImages
from textonlib.io import as_image_sequence
from textonlib.io.labels import parse_unlabeled

SHAPE = (60, 120)
IMAGE = np.random.default_rng(0).integers(1, 255, (*SHAPE, 1), np.uint8)
SCRIBBLES = np.zeros(SHAPE, np.uint8)
SCRIBBLES[5:20, 5:25] = 1
SCRIBBLES[35:55, 40:60] = 2
SCRIBBLES[28, 10:70] = 2
DENSE = np.tile(np.repeat(np.arange(3, dtype=np.uint8), 40), (60, 1))
IS_VOID = np.indices(SHAPE)[0] >= 57
COLOURS = np.uint8([[0, 0, 0], [255, 0, 0], [0, 0, 255]])
RED = "#ff0000"
BLUE = "#0000ff"
Resampling = Image.Resampling


def read_classes(*labels, image=IMAGE, names=None, unlabeled="auto"):
    """Return the class of each pixel of each label image, with None where it is unlabeled."""
    images = as_image_sequence([image] * len(labels), "all")
    dataset = AnnotatedImages(images, labels, names or {}, unlabeled)
    classes = np.array([None, *dataset.classes.tolist()], object)
    return np.squeeze([classes[annotated.class_numbers] for annotated in dataset])


def map_indices(indices, *classes):
    return np.array(classes, object)[indices]


def make_palette_image(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.resize(np.uint8(colours), (256, 3)).tobytes())
    return image


def make_layer(colours, alpha):
    return np.dstack([colours, alpha]).astype(np.uint8)


def draw_antialiased(mode, background, colours, resampling=Resampling.BOX, stroke=None):
    """Draw a disc per colour, and optionally a (colour, width) stroke, at 4× and then reduce."""
    canvas = Image.new(mode, (480, 240), background)
    draw = ImageDraw.Draw(canvas)
    for index, colour in enumerate(colours):
        draw.circle((80 + 160 * index, 70), 41, colour)
    if stroke:
        draw.line((30, 150, 450, 225), stroke[0], 4 * stroke[1])
    return canvas.resize(SHAPE[::-1], resampling)


def list_classes(classes):
    return set(classes.ravel()) - {None}


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    ("label_image", "classes"),
    [
        (Image.fromarray(SCRIBBLES), [1, 2]),
        (Image.fromarray(SCRIBBLES * np.uint16(300)), [300, 600]),
        (Image.fromarray(np.uint8([0, 128, 255])[SCRIBBLES]).convert("RGB"), [128, 255]),
        (Image.fromarray(np.uint8([255, 0, 128])[SCRIBBLES]), [0, 128]),
        (Image.fromarray(SCRIBBLES).convert("P"), [1, 2]),
        (make_palette_image(SCRIBBLES, COLOURS), [1, 2]),
        (make_palette_image(SCRIBBLES, [[255] * 3, *COLOURS[1:]]), [1, 2]),
        (make_palette_image(SCRIBBLES, [[0, 99, 0], *COLOURS[1:]]), [1, 2]),
        (make_palette_image((SCRIBBLES + 2) % 3, COLOURS[[1, 2, 0]]), [0, 1]),
        (Image.fromarray(COLOURS[SCRIBBLES]), [RED, BLUE]),
        (Image.fromarray(np.uint8([[255] * 3, *COLOURS[:2]])[SCRIBBLES]), ["#000000", RED]),
        (Image.fromarray(np.where(SCRIBBLES[..., None], COLOURS[SCRIBBLES], IMAGE)), [RED, BLUE]),
        (Image.fromarray(np.where(SCRIBBLES, 255 * (SCRIBBLES - 1), IMAGE[..., 0])), [0, 255]),
        (Image.fromarray(make_layer(COLOURS[SCRIBBLES], (SCRIBBLES > 0) * 128)), [RED, BLUE]),
        (Image.fromarray(make_layer(COLOURS[SCRIBBLES // 2], SCRIBBLES * 127)), ["#000000", RED]),
    ],
)
def test_scribbles_in_every_encoding(tmp_path, label_image, classes, suffix):
    path = tmp_path / f"labels{suffix}"
    label_image.save(path)
    assert_array_equal(read_classes(path), map_indices(SCRIBBLES, None, *classes))


@pytest.mark.parametrize("scale", [np.uint8(1), 1 / 255])
def test_rgba_array_is_a_transparent_layer(scale):
    layer = make_layer(COLOURS[SCRIBBLES], (SCRIBBLES > 0) * 255) * scale
    assert_array_equal(read_classes(layer), map_indices(SCRIBBLES, None, RED, BLUE))


@pytest.mark.parametrize(
    "labels",
    [
        np.where(IS_VOID, np.uint8(255), DENSE),
        np.where(IS_VOID, np.uint16(65535), DENSE),
        np.where(IS_VOID, np.int8(-1), DENSE),
        np.where(IS_VOID, np.int64(-100), DENSE),
        np.where(IS_VOID, np.nan, DENSE),
        np.where(IS_VOID, np.finfo(np.float32).min, DENSE),
        np.ma.array(DENSE, mask=IS_VOID),
        make_palette_image(np.where(IS_VOID, np.uint8(255), DENSE), [*COLOURS, [224, 224, 192]]),
        Image.fromarray(make_layer(DENSE, ~IS_VOID * 255)),
    ],
)
def test_declared_unlabeled_pixels_make_zero_a_class(labels):
    assert_array_equal(read_classes(labels), np.where(IS_VOID, None, DENSE))


@pytest.mark.parametrize("nodata", [99, 0])
@pytest.mark.parametrize("has_pixels", [True, False])
def test_nodata_tag_declares_the_unlabeled_value(tmp_path, nodata, has_pixels):
    labels = np.where(IS_VOID & has_pixels, np.uint8(nodata), DENSE)
    path = tmp_path / "labels.tif"
    tifffile.imwrite(path, labels, extratags=[(42113, "s", 0, str(nodata))])
    assert_array_equal(read_classes(path), np.where(labels == nodata, None, labels))


def test_void_value_applies_to_every_label_image():
    labels = [np.where(IS_VOID, np.uint8(255), DENSE), SCRIBBLES, IS_VOID * np.uint8(255)]
    assert_array_equal(read_classes(*labels), np.where(np.equal(labels, 255), None, labels))


def test_mask_inherited_from_the_image_declares_nothing():
    image = np.ma.array(IMAGE, mask=IS_VOID)
    classes = read_classes(np.ma.array(SCRIBBLES, mask=IS_VOID), image=image)
    assert_array_equal(classes, map_indices(SCRIBBLES, None, 1, 2))


@pytest.mark.parametrize(
    "labels",
    [
        [DENSE],
        [COLOURS[DENSE]],
        [make_palette_image(DENSE, COLOURS[::-1])],
        [SCRIBBLES, DENSE],
        [np.pad(DENSE[:30, 65:95], ((15, 15), (45, 45)))],
        [np.full(SHAPE, value) for value in range(3)],
        [np.uint8([[255] * 3, *COLOURS[1:]])[np.roll(DENSE, 20, 1) * (DENSE > 0) * ~IS_VOID]],
        [SCRIBBLES > 0, (SCRIBBLES > 0) * 255],
        [np.uint8([1, 150, 255])[DENSE]],
    ],
)
def test_value_that_may_be_a_class_requires_unlabeled(labels):
    with pytest.raises(ValueError, match="unlabeled=None"):
        read_classes(*labels)


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        (DENSE, {"unlabeled": 0}, [None, 1, 2]),
        (DENSE, {"unlabeled": 2}, [0, 1, None]),
        (DENSE, {"unlabeled": 255}, [0, 1, 2]),
        (DENSE, {"unlabeled": None}, [0, 1, 2]),
        (DENSE, {"names": {0: 7}}, [7, 1, 2]),
        (DENSE + 1, {}, [1, 2, 3]),
        (DENSE.astype(int) - 1, {"unlabeled": None}, [-1, 0, 1]),
        (np.uint8([0, 1, 255])[DENSE], {"unlabeled": None}, [0, 1, 255]),
        (np.uint8([0, 1, 255])[DENSE], {"unlabeled": 0, "names": {255: 2}}, [None, 1, 2]),
        (COLOURS[DENSE], {"unlabeled": 0}, [None, RED, BLUE]),
        (COLOURS[DENSE], {"unlabeled": "#FF0000"}, ["#000000", None, BLUE]),
        (COLOURS[DENSE], {"names": {0: "a", "#FF0000": "b"}}, ["a", "b", BLUE]),
        (make_palette_image(DENSE, COLOURS), {"unlabeled": BLUE}, [0, 1, None]),
    ],
)
def test_options_disambiguate_dense_labels(labels, options, classes):
    assert_array_equal(read_classes(labels, **options), map_indices(DENSE, *classes))


@pytest.mark.parametrize("region", [SCRIBBLES > 0, SCRIBBLES == 0, DENSE > 0])
def test_two_valued_mask_has_two_classes(region):
    assert_array_equal(read_classes(region * np.uint8(255)), region * 255)


@pytest.mark.parametrize(("colour", "classes"), [(0, [0, 255]), (1, ["0", RED])])
def test_single_colour_on_transparent_layer_has_two_classes(colour, classes):
    region = np.minimum(SCRIBBLES, 1)
    layer = Image.fromarray(make_layer(COLOURS[region * colour], region * 255))
    assert_array_equal(read_classes(layer), map_indices(region, *classes))


def test_colours_identify_classes_when_palettes_are_permuted():
    permuted = make_palette_image(np.uint8([0, 2, 1])[SCRIBBLES], COLOURS[[0, 2, 1]])
    classes = read_classes(make_palette_image(SCRIBBLES, COLOURS), permuted)
    assert_array_equal(classes, [map_indices(SCRIBBLES, None, RED, BLUE)] * 2)


def test_recoloured_palette_index_requires_names():
    labels = [make_palette_image(SCRIBBLES, COLOURS // divisor) for divisor in (1, 2)]
    with pytest.raises(ValueError, match="names="):
        read_classes(*labels)
    assert list_classes(read_classes(*labels, names={1: 5})) == {5, 2}


def test_grey_class_is_the_same_in_a_file_without_colour():
    colours = np.uint8([[0, 0, 0], [128, 128, 128], [255, 0, 0]])
    classes = read_classes(colours[SCRIBBLES], colours[SCRIBBLES % 2])
    assert list_classes(classes) == {"#808080", RED}


@pytest.mark.parametrize("resampling", [Resampling.BOX, Resampling.BICUBIC, Resampling.LANCZOS])
@pytest.mark.parametrize(
    ("mode", "background", "colours"),
    [
        ("L", 0, [40, 80, 120]),
        ("L", 0, [85, 170, 255]),
        ("L", 255, [0, 90, 180]),
        ("RGB", "black", [RED, "#800000", "#1e90c8"]),
        ("RGB", "white", ["#000000", RED, "#808080"]),
        ("RGBA", (0, 0, 0, 0), ["#000000", "#c8641e", "#ffffff"]),
    ],
)
def test_antialiased_discs_keep_their_classes_only(mode, background, colours, resampling):
    classes = read_classes(draw_antialiased(mode, background, colours, resampling))
    assert list_classes(classes) == set(colours)


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize(
    ("mode", "background", "colours", "stroke_colour"),
    [
        ("L", 0, [255, 60], 150),
        ("RGB", "black", [RED, "#00ff00"], BLUE),
        ("RGB", "black", [RED, "#00ff00"], "#800000"),
        ("RGB", "white", [RED, "#00ff00"], "#000000"),
        ("RGBA", (0, 0, 0, 0), [RED, "#00ff00"], BLUE),
    ],
)
def test_thin_stroke_is_a_class_or_must_be_named(mode, background, colours, stroke_colour, width):
    labels = draw_antialiased(mode, background, colours, stroke=(stroke_colour, width))
    try:
        classes = read_classes(labels)
    except ValueError as error:
        assert "names=" in str(error)
        classes = read_classes(labels, names={stroke_colour: stroke_colour})
    assert list_classes(classes) == {*colours, stroke_colour}


@pytest.mark.parametrize(("mode", "colours"), [("L", [255, 60, 150]), ("RGB", [RED, "lime", BLUE])])
def test_stroke_that_never_reaches_its_colour_is_rejected(mode, colours):
    with pytest.raises(ValueError, match="may be a class, or a blend"):
        read_classes(draw_antialiased(mode, 0, colours[:2], stroke=(colours[2], 1)))


def test_ringing_on_a_transparent_layer_makes_no_classes():
    canvas = Image.new("RGBA", (480, 240))
    canvas.paste("#1e90c8", (41, 42, 163, 161))
    canvas.paste(RED, (241, 42, 363, 161))
    labels = canvas.resize(SHAPE[::-1], Resampling.BICUBIC)
    assert list_classes(read_classes(labels)) == {"#1e90c8", RED}


def test_blend_equal_to_another_class_is_unlabeled():
    labels = np.uint8([0, 80, 160])[SCRIBBLES]
    labels[34, 40:60] = 80
    labels[4, 5:25] = np.arange(10, 30)
    assert_array_equal(read_classes(labels), map_indices(SCRIBBLES, None, 80, 160))


def test_antialiased_scribbles_on_a_copy_of_the_image():
    layer = draw_antialiased("RGBA", (0, 0, 0, 0), [RED, BLUE])
    labels = Image.alpha_composite(Image.fromarray(IMAGE[..., 0]).convert("RGBA"), layer)
    assert list_classes(read_classes(labels)) == {RED, BLUE}


@pytest.mark.parametrize("sigma", [0.5, 1, 4])
def test_soft_mask_is_thresholded_at_half_its_range(sigma):
    disc = np.hypot(*(np.indices(SHAPE) - 30)) < 20
    soft_mask = np.rint(ndimage.gaussian_filter(255.0 * disc, sigma)).astype(np.uint8)
    assert_array_equal(read_classes(soft_mask), (soft_mask > 127) * 255)


def test_thin_class_between_indices_is_preserved():
    labels = np.where(DENSE > 0, 3, 1)
    labels[:, 40] = 2
    assert_array_equal(read_classes(labels), labels)


def test_thin_class_between_grey_levels_must_be_named():
    labels = np.where(DENSE > 0, 150, 50)
    labels[:, 40] = 100
    with pytest.raises(ValueError, match="100 may be a class, or a blend"):
        read_classes(labels)
    assert_array_equal(read_classes(labels, names={100: 100}), labels)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (SCRIBBLES.T, "120×60 pixels, and its image has 60×120"),
        (IMAGE[::-1], "photograph"),
        (0 * SCRIBBLES, "classes; got 0"),
        (SCRIBBLES / 3, "whole numbers"),
        (np.arange(450).reshape(15, 30).repeat(4, 0).repeat(4, 1), "limit is 255"),
        (np.asarray(draw_antialiased("L", 0, [5, 10])), "nearest-neighbour"),
        (np.eye(2, dtype=bool)[DENSE // 2], "one-hot"),
        (np.eye(3, dtype=np.uint8)[DENSE], "one-hot"),
        (np.eye(4)[DENSE + 1], "one-hot"),
        (255 * np.eye(4, dtype=np.uint8)[DENSE + 1], "one-hot"),
        (np.eye(5, dtype=np.uint8)[DENSE], "one-hot"),
    ],
)
def test_invalid_label_image_is_rejected(labels, message):
    with pytest.raises(ValueError, match=message):
        read_classes(labels)


@pytest.mark.parametrize("name", ["labels.jpg", "labels.jpe", "labels.webp"])
def test_lossy_label_image_is_rejected(tmp_path, name):
    Image.fromarray(COLOURS[SCRIBBLES]).save(tmp_path / name)
    with pytest.raises(ValueError, match="lossy"):
        read_classes(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("255", 255), ("-1", -1), ("#FFaa00", "#ffaa00"), ("none", None), ("auto", "auto")],
)
def test_parse_unlabeled(text, expected):
    assert parse_unlabeled(text) == expected


def test_parse_unlabeled_rejects_a_colour_name():
    with pytest.raises(ValueError, match=r"unlabeled must be .*'white'"):
        parse_unlabeled("white")
