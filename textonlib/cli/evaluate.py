"""The commands that score and describe a user's images."""

from pathlib import Path
from typing import Any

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
    parser = add_command(commands, run_evaluation, "evaluate")
    parser.add_argument("source", type=Path, metavar="SOURCE", help="labelled images")
    add_option(parser, "--method", None, "texture_classifier")
    add_options(parser, "--labels", "--masks", "--exclude", "--ignore", "--groups")
    add_option(parser, "--channel", None, "colour for texture_classifier, and grey for the rest")
    parser.add_argument("--test", type=Path, metavar="SOURCE", help="a fixed set of test images")
    text = "test each image once, in K folds; this scores the model that train would give"
    parser.add_argument("--folds", type=int, metavar="K", help=text)
    text = "training images per class; default: half of the smallest class"
    parser.add_argument("--train", nargs="+", action="extend", type=int, metavar="L", help=text)
    text = "random splits; default: 10, or fewer for a large dataset"
    parser.add_argument("--splits", type=int, metavar="N", help=text)
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    add_option(parser, "--out", "evaluation")
    add_options(parser, "--jobs")

    parser = add_command(commands, export_features, "features")
    text = "images; --labels none ignores their class directories"
    parser.add_argument("source", type=Path, metavar="SOURCE", help=text)
    parser.add_argument("file", type=Path, metavar="FILE", help="a .csv or .npz file to write")
    add_option(parser, "--method", None, "multiscale")
    add_option(parser, "--channel", "grey")
    add_options(parser, "--labels", "--masks", "--exclude", "--jobs")


def run_evaluation(source: Path, method: list[str] | None, out: Path, **options: Any) -> None:
    """Score methods on labelled images, and write a report."""
    from textonlib.rendering.tables import CaptionedTable

    if method:
        options["methods"] = method
    result = textonlib.evaluate(source, out=out, **options)
    print(result.summary(), *result.notes(), CaptionedTable(result.accuracy()), sep="\n")
    print(f"The report is {out / 'report.html'}")


def export_features(source: Path, file: Path, method: list[str] | None, **options: Any) -> None:
    """Write each image's named features, to classify elsewhere."""
    from textonlib.applications.evaluation.feature_export import build_feature_table
    from textonlib.applications.evaluation.feature_files import check_feature_path, write_features

    check_feature_path(file)
    keys, features, ignored_names = build_feature_table(source, method or ["multiscale"], **options)
    report_ignored_files(ignored_names)
    write_features(file, keys, features)
    labels = "with their labels" if "label" in keys else "without labels"
    print(f"{file} holds {features.shape[1]} features of each of {len(features)} images, {labels}")
