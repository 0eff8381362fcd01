"""Say how a benchmarked method differs from the published row of the same name."""

from typing import Any

from textonlib.applications.evaluation.methods import get_changed_parameters
from textonlib.datasets import Database
from textonlib.descriptors import (
    DESCRIPTORS,
    GUO_ROWS,
    SOUTHAM_ROWS,
    STATISTICAL_FEATURES,
    get_default_arguments,
    get_descriptor_name,
)
from textonlib.model_selection.protocols import get_guo_spec, get_paper_texton_count
from textonlib.morphology.features import CASCADES, TABLE_READING
from textonlib.textons.lbp import METHODS as LBP_METHODS

_ROW_NAMES = {name: row for rows in (GUO_ROWS, SOUTHAM_ROWS) for row, name in rows.items()}


def describe_differences(method: Any, classifier: str, dataset: Database) -> str:
    """Return the settings that give the published row for `method`, or "" if it already has them.

    `dataset` has published rows, and `classifier` is the text of the classifier that was used.
    """
    step = _get_descriptor_step(method)
    name = get_descriptor_name(getattr(step, "method", step)) or ""
    is_guo = get_guo_spec(dataset) is not None
    paper_rows = GUO_ROWS if is_guo else SOUTHAM_ROWS
    row = _ROW_NAMES.get(name, "")
    if row not in paper_rows:
        return ""
    if paper_rows[row] != name:
        return f"published row uses {paper_rows[row]!r}, not {name!r}"

    settings = _compare_parameters(step, name, dataset)
    quoted = _get_quoted_parameters(name, dataset)
    advice = [text for key, text in settings.items() if key not in quoted]
    if quoted and not _has_parameters(step, quoted):
        arguments = f"**textonlib.experiments.quoted.QUOTED_PARAMETERS[{row!r}]"
        advice.insert(0, f"the settings of Varma, whom the paper quotes: {arguments}")
    paper_classifier = "ChiSquareNN" if is_guo else "PcaNeighbours"
    if classifier != paper_classifier:
        advice.append(f"classifier={paper_classifier}(), not {classifier}")
    return f"published row uses {'; '.join(advice)}" if advice else ""


def _compare_parameters(step: Any, name: str, dataset: Database) -> dict[str, str]:
    """Return "key=published, not actual" for each parameter of the descriptor that differs."""
    published = {"textons_per_class": get_paper_texton_count(dataset), "channel": "grey"}
    published |= DESCRIPTORS[name].defaults
    actual = {}
    if name in CASCADES:
        if getattr(step, "reading", None) is None:
            actual["reading"] = repr(published["reading"])
        published["reading"] = TABLE_READING
    if getattr(step, "channel", None) is None and dataset.images.channel != "grey":
        actual["channel"] = repr(dataset.images.channel)
    if hasattr(step, "get_params"):
        published = get_default_arguments(type(step)) | published
        actual |= get_changed_parameters(step, **published)
        if name == "lbp" and step.method in LBP_METHODS and step.method != "uniform":
            actual["method"] = repr(step.method)
    return {key: f"{key}={published.get(key)!r}, not {text}" for key, text in actual.items()}


def _get_quoted_parameters(name: str, dataset: Database) -> dict[str, Any]:
    """Return the parameters of the descriptor's row, if it is one that Table 5 quotes."""
    if dataset.name != "uiuc" or name not in STATISTICAL_FEATURES:
        return {}
    from textonlib.experiments.quoted import QUOTED_PARAMETERS  # This imports scipy.ndimage.

    return QUOTED_PARAMETERS.get(_ROW_NAMES[name], {})


def _has_parameters(step: Any, parameters: dict[str, Any]) -> bool:
    """Return whether `step` has `parameters`. Comparing their texts also accepts a clone."""
    if any(getattr(step, key, None) is None for key in parameters):
        return False
    return parameters.keys().isdisjoint(get_changed_parameters(step, **parameters))


def _get_descriptor_step(method: Any) -> Any:
    """Return `method`, or the first step of a pipeline that adds at most a classifier to it."""
    if not hasattr(method, "steps"):
        return method
    from textonlib.model_selection.fitting import flatten_steps  # This imports scikit-learn.

    first, *others = flatten_steps(method)
    return first if all(hasattr(step, "predict") for step in others) else None
