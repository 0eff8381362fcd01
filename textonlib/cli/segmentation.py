"""The ``map`` command: texture segmentation."""

from pathlib import Path

import textonlib
from textonlib.cli.options import (
    Commands,
    add_command,
    add_option,
    add_options,
    report_ignored_files,
)


def add_commands(commands: Commands) -> None:
    """Add the ``map`` command."""
    parser = add_command(commands, map_textures, "map")
    text = "images, or directories of images, to segment; default: those given to --paint"
    parser.add_argument("images", type=Path, nargs="*", metavar="IMAGE", help=text)
    text = (
        "train on an image and its label image; or on a directory, with a directory or a pattern "
        "such as '*_labels.png' for its label images; may be repeated"
    )
    parser.add_argument(
        "--paint", nargs=2, action="append", default=[], metavar=("IMAGE", "LABELS"), help=text
    )
    text = "train on whole images, with one subdirectory per class or with --labels"
    parser.add_argument("--train", type=Path, metavar="DIR", help=text)
    text = "name a label value or colour, as in 1=oak or '#ff0000=ash'; may be repeated"
    parser.add_argument("--name", action="append", default=[], metavar="LABEL=NAME", help=text)
    text = "the label value or '#rrggbb' colour that means no class, or none; default: auto"
    parser.add_argument("--unlabeled", default="auto", metavar="VALUE", help=text)
    text = "about the width of the smallest region: 8, 16, 32 or 64; default: from the labels"
    parser.add_argument("--window", type=int, metavar="PIXELS", help=text)
    parser.add_argument("--save", type=Path, metavar="MODEL", help="save the trained mapper")
    parser.add_argument("--model", type=Path, help="use a saved mapper instead of training")
    text = "novelty detection: leave unassigned any texture that is unlike the training pixels"
    parser.add_argument("--familiar-only", action="store_true", help=text)
    add_options(parser, "--white-level", "--ignore", "--labels", "--masks", "--exclude")
    add_option(parser, "--channel", "all")
    add_option(parser, "--out", "maps")


def map_textures(
    images: list[Path],
    paint: list[list[str]],
    train: Path | None,
    name: list[str],
    unlabeled: str,
    white_level: float | None,
    window: int | None,
    ignore: list[str],
    save: Path | None,
    model: Path | None,
    familiar_only: bool,
    labels: str | None,
    masks: str | None,
    exclude: list[str],
    channel: str,
    out: Path,
) -> None:
    """Map the textures of images: write label images, overlays and each class's area."""
    from textonlib.applications.common import model_file
    from textonlib.applications.readers.loading import list_images, load_images
    from textonlib.applications.segmentation import map_files
    from textonlib.io import ImageSequence
    from textonlib.io.labels import parse_unlabeled

    training_options = {
        "--paint": paint,
        "--train": train,
        "--name": name,
        "--unlabeled": unlabeled != "auto",
        "--white-level": white_level is not None,
        "--window": window is not None,
        "--ignore": ignore,
        "--save": save,
        "--labels": labels,
        "--channel": channel != "all",
    }
    conflicts = [option for option, is_set in training_options.items() if is_set]
    if model and conflicts:
        raise ValueError(f"--model is already trained; omit {', '.join(conflicts)}")
    if not (model or paint or train):
        raise ValueError("one of --paint IMAGE LABELS, --train DIR and --model is required")
    if not (images or paint or save):
        raise ValueError("give the images to map" if model else "give the images to map, or --save")
    if save:
        model_file.check_replaceable(save)
    pairs = map_files.pair_label_images(paint, exclude)
    targets = ImageSequence([])
    if images:
        label_patterns = [spec for _, spec in paint if "*" in spec]
        listing = list_images(images, masks, exclude + label_patterns)
        report_ignored_files(listing.ignored)
        targets = listing.images
    elif pairs:
        targets = list_images(dict(pairs).keys(), masks).images
    writer = map_files.MapWriter(targets, out)

    if model:
        mapper = textonlib.TextureMapper.load(model)
    else:
        dataset = load_images(train, labels, masks, exclude) if train else None
        if dataset is not None:
            report_ignored_files(dataset.ignored)
        mapper = textonlib.TextureMapper(
            window=window,
            ignore=ignore,
            channel=channel,
            unlabeled=parse_unlabeled(unlabeled),
            white_level=white_level,
        )
        training_images, training_labels = map_files.collect_training_data(pairs, dataset)
        mapper.fit(training_images, training_labels, names=dict(map(_parse_name_option, name)))
        if save:
            mapper.save(save)
    print(f"Classes: {', '.join(map(str, mapper.classes_))}")
    print(f"Relies on {', '.join(mapper.cues_)}, in windows of {mapper.window_} pixels")
    if targets:
        writer.write_maps(mapper, familiar_only)
        print(f"{out}: areas.csv, and the labels and overlay of each image")


def _parse_name_option(text: str) -> tuple[int | str, str]:
    """Return the label value and the class name of ``--name LABEL=NAME``."""
    from textonlib.io.labels import parse_label_value

    label, _, name = text.partition("=")
    if not name:
        raise ValueError(f"--name must have the form LABEL=NAME, as in 1=oak; got {text!r}")
    return parse_label_value(label), name
