"""Compare methods on the user's own images."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from textonlib._utils.arrays import Array
from textonlib._utils.graph import merge_groups
from textonlib._utils.output import OutputDirectory
from textonlib._utils.paths import get_cache_directory
from textonlib._utils.timing import measure_seconds_per_image, sample_images
from textonlib.applications.evaluation import leakage
from textonlib.applications.evaluation.duplicates.grouping import label_duplicates
from textonlib.applications.evaluation.duplicates.signatures import compute_signature
from textonlib.applications.evaluation.groups import build_grouped_splits, resolve_groups
from textonlib.applications.evaluation.methods import CLASSIFIER_NAME, name_methods
from textonlib.applications.evaluation.results import Evaluation
from textonlib.applications.readers.label_specs import Spec
from textonlib.applications.readers.loading import PathLike, load_images
from textonlib.datasets import Database
from textonlib.extraction import Extractor, Task
from textonlib.io import Channel, ImageSequence, as_image_sequence
from textonlib.model_selection.cross_validation import cross_validate
from textonlib.model_selection.methods import MethodSpec, is_method, resolve_method

#: The fraction of the images on which a method is timed.
_TIMED_FRACTION = 0.02


def evaluate(
    folder: PathLike | Database,
    methods: Any = CLASSIFIER_NAME,
    *,
    labels: Spec | None = None,
    masks: PathLike | None = None,
    exclude: str | Sequence[str] = (),
    test: PathLike | None = None,
    groups: Spec | None = None,
    train: int | Sequence[int] | None = None,
    splits: int | None = None,
    folds: int | None = None,
    seed: int = 0,
    channel: Channel | None = None,
    ignore: str | Sequence[str] = (),
    jobs: int | None = -1,
    out: str | Path | None = None,
) -> Evaluation:
    """Score methods on labelled images: on random splits, on folds, or on their fixed split.

    Nothing is learned from test images, and no image is tested after training on a near-duplicate
    or an overlapping crop of it. Histograms are classified by chi-square nearest neighbour. Other
    features are standardised and classified by Euclidean nearest neighbour.

    Parameters
    ----------
    folder : path or Database
        The images: a source for `load_images`, or its result.
    methods : a method, a list of them, or a dict of them by name
        A method is a name, a function of an image, or a scikit-learn transformer or classifier.
    labels, masks, exclude, test : optional
        As for `load_images`.
    groups : optional
        Which images stay on one side of a split: anything that `labels` may be; "similar" for
        images of one scene; or "none". By default, the images in subdirectories of one name.
    train : int or sequence of int, optional
        The number of training images per class; by default, half of the smallest class.
    splits : int, optional
        The number of random splits; by default 10, and fewer for more than 5,000 images.
    folds : int, optional
        Test every image once, in this many grouped and stratified folds. This estimates the
        accuracy of a model that is fitted on all the images.
    seed : int, default=0
        Seeds the splits.
    channel : str or int, optional
        As for `read_image`. By default descriptors get grey, and `TextureClassifier` gets colour.
    ignore : str or sequence of str, default=()
        The cues (feature groups) that `TextureClassifier` must not use.
    jobs : int, default=-1
        The number of workers; -1 is one per core.
    out : path, optional
        The output directory of the report. If a method fails, the others are reported before its
        error is raised. An interrupted run leaves the directory unchanged.

    Returns
    -------
    Evaluation
        The predictions of each method, with methods that tabulate them.
    """
    settings = _select_settings(locals())
    named_methods, colour_names = _configure_methods(name_methods(methods), ignore)
    output = None if out is None else OutputDirectory(out)
    dataset = _load_dataset(folder, labels, masks, exclude, test, channel)
    is_similar = isinstance(groups, str) and groups == "similar"
    user_groups = resolve_groups(dataset, "none" if is_similar else groups)
    enforced_groups = user_groups
    if groups is None and dataset.problems is not None:
        # Equal subdirectory names on both sides of a fixed split may be a coincidence.
        enforced_groups = resolve_groups(dataset, "none")
    # This validates the parameters of the splits before any long computation.
    protocol = build_grouped_splits(dataset, enforced_groups, train, splits, folds, seed)

    widest_dataset = dataset
    if colour_names and channel is None and dataset.images.channel == "grey":
        widest_dataset = dataset.with_channel("all")
    datasets = {name: widest_dataset if name in colour_names else dataset for name in named_methods}
    specs = {name: resolve_method(method, datasets[name]) for name, method in named_methods.items()}

    with output.lock_directory() if output else nullcontext():
        if output:
            from textonlib.applications.evaluation import report  # This imports Matplotlib.

            output.check_writeable(*report.REPORT_FILES)
        extractor = Extractor(get_cache_directory(), jobs)
        signatures, features = _extract_in_one_pass(
            specs, datasets, widest_dataset.images, extractor
        )
        duplicate_sets = label_duplicates(signatures, widest_dataset.images)
        if is_similar:
            user_groups = leakage.group_similar_images(signatures, duplicate_sets)
            enforced_groups = user_groups
        merged_groups = merge_groups(enforced_groups, duplicate_sets)
        if is_similar or merged_groups.max() < enforced_groups.max():
            try:
                protocol = build_grouped_splits(dataset, merged_groups, train, splits, folds, seed)
            except ValueError as error:
                raise ValueError(
                    f"{error}. Near-duplicates and overlapping crops of one image count as one "
                    "group; add source images, or cut crops that do not overlap"
                ) from error
        result = Evaluation(
            dataset, protocol, settings, user_groups, duplicate_sets, merged_groups, signatures
        )
        for name, spec in specs.items():
            try:
                spec = replace(spec, features=features.pop(name, None))
                trial = cross_validate(
                    spec, datasets[name], protocol, extractor, name, groups=merged_groups
                )
                train_mask = protocol[min(protocol)].train[0]
                result.milliseconds[name] = _measure_milliseconds(spec, datasets[name], train_mask)
                result.trials[name] = trial
            except Exception as error:
                if output is None:
                    raise
                result.failures[name] = error
        if output and result.trials:
            report.write_report(result, output)
    for name, failure in result.failures.items():
        if output and result.trials and isinstance(failure, ValueError):
            report_path = output.directory / "report.html"
            message = f"{name} failed: {failure}; the other methods are in {report_path}"
            raise ValueError(message) from failure
        raise failure
    return result


def _select_settings(arguments: Mapping[str, Any]) -> dict[str, object]:
    """Return the arguments that were given and that affect the result."""
    settings = {}
    for name, value in arguments.items():
        is_default = not value if name in ("seed", "exclude", "ignore") else value is None
        if not is_default and name not in ("jobs", "out"):
            settings[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return settings


def _configure_methods(
    methods: dict[str, Any], ignore: str | Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """Set `ignore` on each `TextureClassifier`, and name those that use every band."""
    classifiers = {}
    for name, method in methods.items():
        if not is_method(method):
            raise ValueError(
                f"a method must be a name, a function or an estimator; got {type(method)}"
            )
        if hasattr(method, "fit"):  # An estimator has already imported scikit-learn.
            from sklearn.base import clone

            from textonlib.applications.classification.classifier import TextureClassifier

            if isinstance(method, TextureClassifier):
                classifiers[name] = clone(method).set_params(ignore=ignore) if ignore else method
    if ignore and not classifiers:
        raise ValueError(f"ignore is for {CLASSIFIER_NAME}, which is not among {list(methods)}")
    colour_names = [name for name, classifier in classifiers.items() if classifier.channel == "all"]
    return methods | classifiers, colour_names


def _load_dataset(
    source: PathLike | Database,
    labels: Spec | None,
    masks: PathLike | None,
    exclude: str | Sequence[str],
    test: PathLike | None,
    channel: Channel | None,
) -> Database:
    if not isinstance(source, Database):
        read_channel = "grey" if channel is None else channel
        source = load_images(source, labels, masks, exclude, test=test, channel=read_channel)
    elif exclude or not (labels is None and masks is None and test is None):
        raise ValueError("for a Database, give labels, masks, exclude and test to load_images")
    if source.regions is not None:
        raise ValueError(f"{source.description} has labelled regions; score it with benchmark")
    class_count = len(set(source.labels.tolist()))
    if class_count < max(2, len(source.classes)):
        raise ValueError(
            "at least two classes are needed, and an image of every class; "
            f"got images of {class_count} of {len(source.classes)} classes"
        )
    dataset = replace(source, status="own")  # A paper's protocol would learn from test images.
    return dataset if channel is None else dataset.with_channel(channel)


def _extract_in_one_pass(
    specs: Mapping[str, MethodSpec],
    datasets: Mapping[str, Database],
    images: ImageSequence,
    extractor: Extractor,
) -> tuple[Array, dict[str, Array]]:
    """Return the signatures, and the result of each task that can share their read of `images`."""
    tasks = {}
    for name, spec in specs.items():
        if spec.task is not None and spec.task.channel is None:
            tasks[name] = spec.task._replace(channel=datasets[name].images.channel)
        elif spec.task is not None and images.channel in ("all", spec.task.channel):
            tasks[name] = spec.task
    signature_task = Task(compute_signature, dtype=None)
    try:
        results = extractor.extract_all([signature_task, *tasks.values()], images, "describing")
    except Exception:  # Rerun each method separately to attribute the exception to one method.
        return extractor.extract(signature_task, images, "reading"), {}
    return results[0], dict(zip(tasks, results[1:], strict=True))


def _measure_milliseconds(spec: MethodSpec, dataset: Database, train_mask: Array) -> float:
    """Return the time per image of a method's first step, on images that are in memory."""
    task = spec.task or _fit_first_step(spec, dataset, train_mask)
    images = sample_images(as_image_sequence(dataset.images, task.channel), _TIMED_FRACTION)
    return 1000 * measure_seconds_per_image(task.function, images)


def _fit_first_step(spec: MethodSpec, dataset: Database, train_mask: Array) -> Task:
    """Return the task of a first step that is an estimator."""
    from sklearn.base import clone, is_classifier

    from textonlib.transformers import ImageTransformer

    if spec.stateless_steps:
        step = spec.stateless_steps[0]
    else:  # The stages of a classifier may use the cache, which would distort the time.
        step = clone(spec.staged_classifier or spec.steps[0])
        step.fit(dataset.images[train_mask], dataset.labels[train_mask])
    if isinstance(step, ImageTransformer):
        return step.get_task()
    apply = step.predict if is_classifier(step) else step.transform
    channel: Channel = "all" if dataset.images.channel == "all" else "grey"
    return Task(lambda image: apply(ImageSequence([image], channel=channel)))
