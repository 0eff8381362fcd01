import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import textonlib as tl
from tests.samples import make_smooth_image, save_image
from textonlib._utils.output import OutputDirectory
from textonlib.applications.readers.loading import list_images

IMAGE_NAMES = ["ash/1.png", "ash/2.png", "oak/1.png", "oak/2.png"]


def write_images(root, names):
    for seed, name in enumerate(names):
        save_image(make_smooth_image((16, 16), seed), root / name)
    return root


def make_mask(seed):
    return np.uint8(255) * (np.indices((16, 16)).sum(axis=0) > 5 + seed)


def get_label_names(dataset):
    return [dataset.classes[label] for label in dataset.labels]


def test_load_images_accepts_arrays_and_iterators():
    colour = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3)).astype(np.uint8)
    for dataset in (
        tl.Database("mine", images=colour, labels=[10, 2, 10]),
        tl.load_images(list(colour), pd.Series([10, 2, 10]), name="mine"),
        tl.load_images(iter(colour), iter([10, 2, 10]), name="mine"),
    ):
        assert (dataset.name, dataset.status, dataset.classes) == ("mine", "own", ("2", "10"))
        assert_array_equal(dataset.labels, [1, 0, 1])
        assert_array_equal(
            dataset.with_downsampling(2, smooth=False).with_channel("red").images[1],
            colour[1, ::2, ::2, 0],
        )


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
@pytest.mark.parametrize("container", [list, pd.Series])
def test_missing_label_is_rejected(missing, container):
    for other in "a", 1.0:
        with pytest.raises(ValueError, match="label of image 1 is missing"):
            tl.load_images(np.ones((2, 8, 8)), container([other, missing]))


def test_system_files_are_skipped_and_other_files_are_reported(tmp_path):
    system_files = [
        "ash/@eaDir/1.png/THUMB.jpg",
        "__MACOSX/ash/._1.png",
        "#recycle/3.png",
        "oak/._1.png",
    ]
    write_images(tmp_path, [*IMAGE_NAMES, *system_files, "oak/deep/3.JFIF"])
    for name in "oak/Thumbs.db", "oak/notes.txt", "README":
        (tmp_path / name).touch()
    (tmp_path / "oak/loop").symlink_to(tmp_path)
    for directory in "", "ash", "report":
        OutputDirectory(tmp_path / directory).write("figures/plot.png", b"ours")
    dataset = tl.load_images(tmp_path)
    assert dataset.names == [*IMAGE_NAMES, "oak/deep/3.JFIF"]
    assert dataset.ignored == ["README", "oak/notes.txt"]
    assert dataset.subdirectories == ["", "", "", "", "deep"] and dataset.problems is None


@pytest.mark.parametrize("exclude", ["*.BMP", ["x*"], ["xtra", "oak/x.bmp"], "**/*.bmp"])
def test_exclude_omits_matching_files(tmp_path, exclude):
    write_images(tmp_path, [*IMAGE_NAMES, "oak/x.bmp", "xtra/1.bmp"])
    assert tl.load_images(tmp_path, exclude=exclude).names == IMAGE_NAMES


@pytest.mark.parametrize(
    ("template", "parts"),
    [
        ("{part}/{name}/1.png", ("train", "test")),
        ("{part}/{name}/1.png", ("Training", "valid")),
        ("{part}/{name}/1.png", ("seg_train", "test_set", "val")),
        ("unpacked/{part}/{name}/1.png", ("train", "test")),
        ("{name}/{part}/1.png", ("train", "test")),
        ("{name}/Imgs/{part}/1.png", ("train", "test")),
        ("{part}/{name}/1.png", ("train", "eval")),
        ("{part}/{name}_1.png", ("train", "test")),
    ],
)
def test_split_directories_define_a_fixed_split(tmp_path, template, parts):
    write_images(
        tmp_path,
        [template.format(part=part, name=name) for part in parts for name in ("ash", "oak")],
    )
    dataset = tl.load_images(tmp_path, "(.+)_" if "_1" in template else None)
    assert dataset.classes == ("ash", "oak") and not any(dataset.subdirectories)
    assert ("2 validation" in dataset.note) == (len(parts) == 3)
    for part, (part_mask,) in zip(parts, dataset.problems, strict=False):
        assert part_mask.tolist() == [part in name.split("/") for name in dataset.names]


@pytest.mark.parametrize("template", ["{part}/{name}/1.png", "{name}/{part}/1.png"])
@pytest.mark.parametrize(
    "parts",
    [
        ("train", "holdout"),
        ("train", "other"),
        ("reference", "test"),
        ("train", "training"),
        ("train2017", "val2017", "extra"),
        ("woodTrain", "woodTest"),
        ("xtrain", "xtest"),
    ],
)
def test_unrecognised_split_is_rejected(tmp_path, template, parts):
    write_images(
        tmp_path, [template.format(part=part, name=name) for part in parts for name in "ab"]
    )
    with pytest.raises(ValueError, match=r"split.*test="):
        tl.load_images(tmp_path)


def test_fold_directories_are_not_classes(tmp_path):
    write_images(tmp_path, [f"fold{index}/{name}" for index in (1, 2) for name in IMAGE_NAMES])
    with pytest.raises(ValueError, match="fold1 looks like a part of a split"):
        tl.load_images(tmp_path)


def test_unrecognised_split_is_not_pooled_under_labels(tmp_path):
    write_images(tmp_path, [f"{part}/{name}_1.png" for part in ("train", "other") for name in "ab"])
    with pytest.raises(ValueError, match="looks like a part of a split"):
        tl.load_images(tmp_path, "(.+)_")


def test_labels_declare_that_train_is_a_class(tmp_path):
    write_images(
        tmp_path, [f"{name}/{camera}/1.png" for name in ("car", "train") for camera in "ab"]
    )
    assert tl.load_images(tmp_path, "^([^/]+)/").classes == ("car", "train")


@pytest.mark.parametrize("classes", [("invalid", "valid"), ("strain1", "strain2"), ("fold", "rip")])
def test_classes_with_words_of_a_split_are_read(tmp_path, classes):
    write_images(tmp_path, [f"{name}/{name}{index}/1.png" for name in classes for index in (1, 2)])
    assert tl.load_images(tmp_path).classes == classes


def test_test_directory_is_rejected_for_a_split_below_the_classes(tmp_path):
    names = [f"old/{name}/{part}/1.png" for name in "ab" for part in ("train", "test")]
    write_images(tmp_path, [*names, "new/a/1.png"])
    with pytest.raises(ValueError, match="already split"):
        tl.load_images(tmp_path / "old", test=tmp_path / "new")


def test_training_indices_omit_validation_and_test_images(tmp_path):
    write_images(
        tmp_path, [f"{part}/{name}/1.png" for part in ("test", "train", "val") for name in "ab"]
    )
    assert tl.load_images(tmp_path).get_training_indices().tolist() == [2, 3]


@pytest.mark.parametrize("labels", [None, "^([^/]+)/"])
@pytest.mark.parametrize("level", ["", "Imgs/", "raw/{name}_scans/"])
def test_group_directories_are_found_below_common_levels(tmp_path, level, labels):
    template = "{name}/" + level + "{plank}/1.png"
    write_images(
        tmp_path, [template.format(name=name, plank=plank) for name in "ab" for plank in "pq"]
    )
    assert tl.load_images(tmp_path, labels).subdirectories == ["p", "q", "p", "q"]


def test_table_labels_match_by_split_directory(tmp_path):
    table = {"train/1.png": "ash", "train/2.png": "oak", "test/1.png": "oak", "test/2.png": "ash"}
    write_images(tmp_path, table)
    assert get_label_names(tl.load_images(tmp_path / "test", table)) == ["oak", "ash"]


def test_class_named_train_is_not_a_split(tmp_path):
    dataset = tl.load_images(write_images(tmp_path, ["train/1.png", "car/1.png"]))
    assert dataset.classes == ("car", "train") and dataset.problems is None


def test_test_directory_defines_a_fixed_split(tmp_path):
    first = write_images(tmp_path / "old", IMAGE_NAMES)
    second = write_images(tmp_path / "new", ["oak/1.png"])
    dataset = tl.load_images(first, test=second)
    assert (dataset.names[-1], get_label_names(dataset)[-1]) == ("new/oak/1.png", "oak")
    assert_array_equal(dataset.problems, [[[1, 1, 1, 1, 0]], [[0, 0, 0, 0, 1]]])


@pytest.mark.parametrize("subdirectory", ["", "oak"])
def test_test_directory_overlapping_the_source_is_rejected(tmp_path, subdirectory):
    write_images(tmp_path, IMAGE_NAMES)
    with pytest.raises(ValueError, match="test must not"):
        tl.load_images(tmp_path, r"\d", test=tmp_path / subdirectory)


def test_flat_directory_is_labelled_by_pattern_table_or_function(tmp_path):
    write_images(tmp_path, ["red_ash_1.png", "oak_1.png", "oak_2.png"])
    table = tmp_path / "labels.csv"
    table.write_text("id,class\noak_2,oak\noak_1,oak\nred_ash_1,red_ash")
    for labels in r"(.+)_\d", table, lambda name: name[:-6]:
        assert get_label_names(tl.load_images(tmp_path, labels)) == ["oak", "oak", "red_ash"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.png", "2.png"], "no class.*labels="),
        ([*IMAGE_NAMES, "logo.png"], "logo.png is in no class.*exclude="),
        (["ash/a/1.png", "ash/b/1.png"], "has 1 class"),
        (["train/a/1.png", "train/b/1.png", "test/c/1.png"], "class c has test images"),
        (["train/a/1.png", "test/a/1.png", "spare/a/1.png"], "spare is in neither"),
        (["train/a/1.png", "train/b/1.png", "test/1.png"], "1.png is in no class"),
        (["val/a/1.png", "test/b/1.png"], "no train directory"),
        ([], "no images"),
    ],
)
def test_ambiguous_layout_is_rejected(tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        tl.load_images(write_images(tmp_path, names))


def test_class_directory_without_images_is_rejected(tmp_path):
    (write_images(tmp_path, IMAGE_NAMES) / "elm").mkdir()
    with pytest.raises(ValueError, match="elm holds no images"):
        tl.load_images(tmp_path)
    (tmp_path / "elm/1.HEIC").touch()
    with pytest.raises(ValueError, match=r"elm holds no images.*HEIC"):
        tl.load_images(tmp_path)


def test_too_many_images_are_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("textonlib.io.listing.MAX_IMAGES", 3)
    with pytest.raises(ValueError, match="more than 3 images"):
        tl.load_images(write_images(tmp_path, IMAGE_NAMES))


MASK_LAYOUTS = [
    ("set/{0}/{1}.bmp", "*.bmp"),
    ("set/{0}/{1}_mask.png", "*_mask.png"),
    ("set/{0}/{1}-m.png", "*-m"),
    ("set/{0}/{1}.png.bmp", "*.bmp"),
    ("set/{0}/mask_{1}.jpg", "mask_*"),
    ("set/{0}/masks/{1}.png", "masks"),
    ("set/ground_truth/{0}/{1}_x.png", "ground_truth/*_x.png"),
]


def write_masked_dataset(root, template):
    write_images(root / "set", IMAGE_NAMES)
    for seed, name in enumerate(IMAGE_NAMES):
        save_image(make_mask(seed), root / template.format(*name[:-4].split("/")))
    return root / "set"


@pytest.mark.parametrize(
    ("template", "spec"),
    [
        *MASK_LAYOUTS,
        ("drawn/{0}/{1}.tif", "drawn"),
        ("drawn/set/{0}/{1}_gt.png", "{root}/drawn/*_gt.*"),
    ],
)
def test_mask_files_are_paired_with_images(tmp_path, monkeypatch, template, spec):
    monkeypatch.chdir(tmp_path)
    directory = write_masked_dataset(tmp_path, template)
    spec = spec.format(root=tmp_path)
    dataset = tl.load_images(directory, masks=spec)
    listing = list_images(directory, spec)
    assert dataset.names == IMAGE_NAMES and not dataset.ignored
    for images in dataset.images, listing.images:
        assert_array_equal([image.mask for image in images], [make_mask(i) == 0 for i in range(4)])
    (tmp_path / template.format("oak", 2)).unlink()
    with pytest.raises(ValueError, match=r"no mask for .*2\.png"):
        tl.load_images(directory, masks=spec)


@pytest.mark.parametrize("template", [template for template, _ in MASK_LAYOUTS])
def test_undeclared_masks_are_rejected_with_a_valid_exclude_glob(tmp_path, template):
    directory = write_masked_dataset(tmp_path, template)
    with pytest.raises(ValueError, match=r"seems to be .*mask") as error:
        tl.load_images(directory)
    glob = str(error.value).split("exclude='")[1].split("'")[0]
    assert tl.load_images(directory, exclude=glob).names == IMAGE_NAMES
    assert len(tl.load_images(directory, masks="none").images) == 8


def test_samples_named_like_masks_are_loaded(tmp_path):
    write_images(tmp_path, ["mask/1.png", "mask/1.jpg", "mask/1_mask.png"])
    for name in "dots/1.png", "dots/1.jpg", "dots/1_b.png":
        save_image(make_mask(0), tmp_path / name)
    assert len(tl.load_images(tmp_path).images) == 6


def test_single_mask_file_equals_masks_in_memory(tmp_path):
    dataset = tl.load_images(
        write_images(tmp_path, IMAGE_NAMES), masks=save_image(make_mask(0), tmp_path / "field.png")
    )
    in_memory = tl.load_images(
        [tmp_path / name for name in IMAGE_NAMES], [0, 0, 1, 1], [make_mask(0)] * 4
    )
    assert (
        dataset.fingerprint
        == in_memory.fingerprint
        != tl.load_images(tmp_path, exclude="f*").fingerprint
    )


def test_mask_matching_two_images_is_rejected(tmp_path):
    write_images(tmp_path / "set", IMAGE_NAMES)
    write_images(tmp_path / "drawn", ["1.png", "2.png"])
    with pytest.raises(ValueError, match=r"both ash/1\.png and oak/1\.png"):
        tl.load_images(tmp_path / "set", masks=tmp_path / "drawn")


def test_list_images_accepts_files_and_directories(tmp_path):
    write_images(tmp_path, [*IMAGE_NAMES, "ash/@eaDir/1.png", "loose.bmp"])
    (tmp_path / "ash/notes.txt").touch()
    listing = list_images(
        [tmp_path / "oak/2.png", tmp_path / "ash", tmp_path / "loose.bmp"], None, "*.bmp"
    )
    assert listing.names == [str(tmp_path / name) for name in ("oak/2.png", *IMAGE_NAMES[:2])]
    assert listing.ignored == [str(tmp_path / "ash/notes.txt")]
    with pytest.raises(ValueError, match="no images"):
        list_images(tmp_path, exclude="*")


def test_mask_of_a_dark_image_is_detected(tmp_path):
    dark_image = (
        make_smooth_image((64, 64)) * (make_smooth_image((64, 64)) > 205)
        + make_smooth_image((64, 64), 1) // 16
    )
    save_image(dark_image, write_images(tmp_path, IMAGE_NAMES) / "oak/3.tif")
    save_image(np.uint8(255) * np.tri(64, dtype=np.uint8), tmp_path / "oak/3.png")
    with pytest.raises(ValueError, match=r"3\.png seems to be the mask of oak/3\.tif"):
        tl.load_images(tmp_path)


@pytest.mark.parametrize("channel", ["grey", "all"])
def test_noise_preserves_the_mask(channel):
    images = [
        np.ma.array(
            np.where(make_mask(0), make_smooth_image((16, 16)), fill), mask=make_mask(0) == 0
        )
        for fill in (0, 9)
    ]
    first, second = (tl.load_images([x], ["oak"], channel=channel).noisy(0.1) for x in images)
    assert first.fingerprint == second.fingerprint
    assert (
        first.images[0].count() == np.count_nonzero(make_mask(0))
        and 0.9 < first.images[0].std() < 1.1
    )
