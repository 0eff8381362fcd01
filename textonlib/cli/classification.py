"""The commands that train and apply a classifier."""

import sys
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
    """Declare the commands."""
    parser = add_command(commands, train)
    parser.add_argument(
        "source", type=Path, metavar="SOURCE", help="a directory of labelled images"
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="the model file")
    add_options(parser, "--labels", "--masks", "--exclude")
    add_option(parser, "--channel", "all")
    add_options(parser, "--groups", "--ignore", "--white-level", "--jobs")
    parser = add_command(commands, predict)
    parser.add_argument("model", type=Path, metavar="MODEL", help="the model file")
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE_OR_DIRECTORY")
    add_options(parser, "--masks", "--exclude", "--jobs")


def train(
    source: Path,
    model: Path,
    labels: str | None,
    masks: str | None,
    exclude: list[str],
    channel: str,
    groups: str | None,
    ignore: list[str],
    white_level: float | None,
    jobs: int,
) -> None:
    """Train a classifier on labelled images, and save it."""
    from textonlib.applications.classification.commands import fit_to_dataset, format_summary
    from textonlib.applications.common.model_file import check_replaceable
    from textonlib.applications.evaluation.leakage import resolve_groups_or_similar

    check_replaceable(model)
    dataset = textonlib.load_images(source, labels, masks, exclude, channel=channel)
    report_ignored_files(dataset.ignored)
    classifier = textonlib.TextureClassifier(channel, jobs, ignore=ignore, white_level=white_level)
    fit_to_dataset(classifier, dataset, resolve_groups_or_similar(dataset, groups))
    classifier.save(model)
    print(f"{model}: {format_summary(classifier, dataset)}")


def predict(
    model: Path, images: list[Path], masks: str | None, exclude: list[str], jobs: int
) -> None:
    """Print each image's label, its scores, and whether it is like the training images."""
    from textonlib.applications.classification.commands import write_predictions
    from textonlib.applications.readers.loading import list_images

    classifier = textonlib.TextureClassifier.load(model).set_params(n_jobs=jobs)
    listing = list_images(images, masks, exclude)
    report_ignored_files(listing.ignored)
    write_predictions(classifier, listing.images, sys.stdout.buffer, _print_error)


def _print_error(error: Exception) -> None:
    print("textonlib predict:", *str(error).splitlines(), file=sys.stderr)
