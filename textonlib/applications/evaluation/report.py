"""Write an evaluation as CSV, LaTeX and an HTML page. The markup is in `textonlib.rendering`."""

import io
from collections.abc import Iterator
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from textonlib import __version__
from textonlib._utils.arrays import Array
from textonlib._utils.output import OutputDirectory
from textonlib.applications.evaluation.results import Evaluation
from textonlib.rendering import plots
from textonlib.rendering.page import PageElement, render_page
from textonlib.rendering.tables import CaptionedTable, to_csv, to_latex

Tables = dict[str, pd.DataFrame]

#: The tables that are also written as LaTeX. Each name is that of an `Evaluation` method.
_CAPTIONS = {
    "accuracy": "Accuracy (%) with L training images per class",
    "classes": "Recall and precision (%) of each class, over all splits",
    "confusion": "Images of each true class by predicted class, over all splits",
    "intervals": "The first method's lead in accuracy, and 95% intervals for these and new images",
    "mcnemar": "McNemar's test: splits in which one method is better, at the 5% level",
    "misclassified": "The images most often misclassified",
}
_TOP_CONFUSIONS_CAPTION = "The most frequent errors, as percentages of the true class"
_TABLE_NAMES = (*_CAPTIONS, "scores", "duplicates")
REPORT_FILES = (
    "report.html",
    *(f"{name}.csv" for name in _TABLE_NAMES),
    *(f"{name}.tex" for name in _CAPTIONS),
)
_THUMBNAIL_SIZE = 128
_MAX_THUMBNAILS = 12
_MAX_ILLUSTRATED_CONFUSIONS = 5
_MAX_PLOTTED_CLASSES = 61
_MAX_LATEX_CLASSES = 12
_MAX_LATEX_IMAGES = 15


def plot_accuracy(evaluation: Evaluation) -> Figure:
    """Plot each method's balanced accuracy against the number of training images per class.

    Parameters
    ----------
    evaluation : Evaluation
        The result of `evaluate`.

    Returns
    -------
    matplotlib.figure.Figure
        The means over the splits, with error bars of one standard deviation.
    """
    figure, axes = plt.subplots(figsize=(7.5, 3.6))
    methods = evaluation.accuracy().sort_values("L", kind="stable").groupby("method", sort=False)
    handles: list[Any] = []  # The type stubs of Matplotlib omit containers as legend handles.
    for index, (_, rows) in enumerate(methods):
        x = np.arange(len(rows)) + 0.03 * (index - (len(methods) - 1) / 2)
        handles.append(axes.errorbar(x, rows["balanced"], rows["balanced_sd"].fillna(0), fmt="o-"))
    sizes = sorted(evaluation.splits)
    axes.set_xticks(range(len(sizes)), map(str, sizes))
    axes.set(xlabel="training images per class, L", ylabel="balanced accuracy (%), ± 1 sd")
    axes.set_xlim(-0.5, len(sizes) - 0.5)
    figure.legend(handles, list(evaluation.trials), loc="outside right center")
    return figure


def write_report(evaluation: Evaluation, output: OutputDirectory) -> None:
    """Write all of `REPORT_FILES`, or none."""
    tables = {name: getattr(evaluation, name)() for name in _TABLE_NAMES}
    # The byte order mark makes Excel decode the file as UTF-8.
    files = {f"{name}.csv": "\ufeff" + to_csv(table) for name, table in tables.items()}
    tables["top_confusions"] = evaluation.find_top_confusions()
    files |= {f"{name}.tex": _format_latex(name, tables) for name in _CAPTIONS}
    with plt.rc_context(plots.STYLE):
        elements = _generate_page_elements(evaluation, tables)
        files["report.html"] = render_page("Texture classification", elements)
    output.write_all(files)


def _format_latex(name: str, tables: Tables) -> str:
    """Return a table as LaTeX, shortened to a printable size."""
    table = tables[name]
    key_count = 2 if name == "accuracy" else 3
    if name == "confusion" and table.shape[1] - key_count > _MAX_LATEX_CLASSES:
        return to_latex(tables["top_confusions"], _TOP_CONFUSIONS_CAPTION, key_count=key_count)
    if name == "misclassified":
        table = table.groupby(["method", "L"], sort=False).head(_MAX_LATEX_IMAGES)
    return to_latex(table, _CAPTIONS[name], key_count=key_count)


def _generate_page_elements(evaluation: Evaluation, tables: Tables) -> Iterator[PageElement]:
    yield "text", evaluation.summary()
    for warning in evaluation.list_warnings():
        yield "warning", warning
    yield "list", evaluation.list_remarks()
    yield "code", evaluation.format_command()
    yield "text", f"textonlib {__version__}, seed {evaluation.settings.get('seed', 0)}."
    yield "contents", None
    yield "heading", "Accuracy"
    yield "records", CaptionedTable(tables["accuracy"], _CAPTIONS["accuracy"])
    yield _render_plot(plot_accuracy(evaluation), "Accuracy against training size")
    if len(evaluation.trials) > 1:
        yield "heading", "Differences between methods"
        for name in "intervals", "mcnemar":
            yield "records", CaptionedTable(tables[name], _CAPTIONS[name])
    for method in evaluation.trials:
        yield from _generate_error_elements(evaluation, method, tables)
    yield "heading", "Files"
    yield "links", REPORT_FILES[1:]


def _generate_error_elements(
    evaluation: Evaluation, method: str, tables: Tables
) -> Iterator[PageElement]:
    """Yield the section on one method's errors at the largest L."""
    dataset = evaluation.dataset
    size = max(evaluation.splits)
    images = dataset.images
    if "channel" not in evaluation.settings:
        images = images.with_channel("all")

    def select_rows(name: str) -> pd.DataFrame:
        table = tables[name]
        return table[(table["method"] == method) & (table["L"] == size)].iloc[:, 2:]

    def render_image(name: str, caption: str) -> PageElement:
        return "thumbnail", (_encode_thumbnail(images[dataset.names.index(name)]), caption)

    yield "heading", f"Classes and errors of {method}, L={size}"
    errors = select_rows("misclassified")
    if errors.empty:
        yield "text", "No errors."
        return
    if len(dataset.classes) <= _MAX_PLOTTED_CLASSES:
        yield "table", CaptionedTable(select_rows("classes"), _CAPTIONS["classes"])
        counts = evaluation.trials[method].confusion(size)
        yield _render_plot(plots.plot_confusion_matrix(counts, dataset.classes), "Confusion matrix")
    else:
        worst_classes = select_rows("classes").nsmallest(20, "recall")
        yield "table", CaptionedTable(worst_classes, "The classes of lowest recall (%)")
    confusions = select_rows("top_confusions")
    yield "table", CaptionedTable(confusions, _TOP_CONFUSIONS_CAPTION)
    for true_class, predicted_class, _ in confusions[:_MAX_ILLUSTRATED_CONFUSIONS].to_numpy():
        yield "subheading", f"{true_class}, predicted as {predicted_class}"
        class_errors = errors[errors["class"] == true_class]
        pair_errors = class_errors[class_errors["taken for"] == predicted_class]
        for name in (class_errors if pair_errors.empty else pair_errors)["image"][:2]:
            yield render_image(name, f"{true_class}: {name}")
        name = dataset.names[np.argmax(dataset.labels == dataset.classes.index(predicted_class))]
        yield render_image(name, f"for comparison, {predicted_class}: {name}")
    yield "subheading", _CAPTIONS["misclassified"]
    for name, _, predicted_class, error_count, test_count in errors[:_MAX_THUMBNAILS].to_numpy():
        yield render_image(name, f"{name}: {predicted_class}, {error_count} of {test_count} tests")


def _render_plot(figure: Figure, description: str) -> PageElement:
    plt.close(figure)
    return "plot", (plots.encode_figure(figure, "svg", 100), description)


def _encode_thumbnail(image: Array) -> bytes:
    """Return a small PNG, contrast-normalised unless uint8, with masked pixels in mid-grey."""
    step = max(1, max(image.shape[:2]) // (4 * _THUMBNAIL_SIZE))
    pixels = np.ma.atleast_3d(image[::step, ::step])
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.dtype != np.uint8:
        pixels = 128 + 45 * (pixels - pixels.mean(dtype=float)) / (pixels.std(dtype=float) or 1)
    thumbnail = Image.fromarray(pixels.filled(128).clip(0, 255).astype(np.uint8))
    thumbnail.thumbnail((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE))
    buffer = io.BytesIO()
    thumbnail.save(buffer, "png")
    return buffer.getvalue()
