"""Decide which values of a set of label images are classes, and which are unlabeled."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.io.antialiasing import remove_ramps, resolve_blends
from textonlib.io.labels import (
    BLANK,
    MAX_CLASSES,
    NODATA,
    SMALL_INDEX_LIMIT,
    VOID_VALUES,
    LabelImage,
    LabelValue,
    Unlabeled,
)

#: Scribbles cover less than this fraction of an image.
MAX_SCRIBBLE_FRACTION = 0.25
_BLACK = "#000000"
_WHITE = "#ffffff"
#: The packed RGB code of grey level 1.
_GREY_STEP = 0x010101


@dataclass
class LabelSummary:
    """What one label image holds, without its pixels.

    Attributes
    ----------
    title : str
        Identifies the label image in error messages.
    targets : dict of int to int
        For each code that may have a class, itself or the code of which it is a blend.
    values : dict of int to LabelValue
        The label value of each target, other than `BLANK`.
    colours : dict of int to str
        The colour of each target, or "".
    aliases : dict of int to set of LabelValue
        The spellings of each target in `names` and `unlabeled`.
    background : int or None
        The code that would be unlabeled if the other codes were scribbles.
    is_scribbled : bool
        True if the other codes are sparse, and mostly border on `background`.
    has_nodata : bool
        True if the file itself declares which pixels are unlabeled.
    has_soft_edges : bool
        True if some codes are blends that stay unlabeled.
    """

    title: str
    targets: dict[int, int]
    values: dict[int, LabelValue]
    colours: dict[int, str]
    aliases: dict[int, set[LabelValue]]
    background: int | None
    is_scribbled: bool
    has_nodata: bool
    has_soft_edges: bool


def summarise_labels(
    labels: LabelImage, valid_mask: Array, declared: set[LabelValue], title: str, has_tag: bool
) -> LabelSummary:
    """Summarise a label image, of which only the pixels in the (H, W) `valid_mask` count.

    `declared` holds the values in `names` and `unlabeled`. `has_tag` is True if the file has a
    no-data value, whether or not any pixel has it.
    """
    codes = labels.present_codes.tolist()
    aliases = {code: _list_aliases(labels, code) for code in codes} if declared else {}
    targets = resolve_blends(labels, [code for code in aliases if aliases[code] & declared])
    classes = sorted(set(targets.values()))
    if len(classes) > MAX_CLASSES + 1:
        raise ValueError(f"it has {len(classes):,} values, and the limit is {MAX_CLASSES} classes")
    aliases = {code: _list_aliases(labels, code) for code in classes}
    has_nodata = bool((valid_mask & (labels.codes == NODATA)).any())
    has_soft_edges = not targets.keys() >= {*codes}
    if has_soft_edges:
        labels = remove_ramps(labels)
    background: int | None = BLANK
    is_scribbled = False
    if not labels.has_blank:
        background, is_scribbled = _find_background(labels, valid_mask, aliases)
    return LabelSummary(
        title=title,
        targets=targets,
        values={code: labels.get_value(code) for code in classes},
        colours={code: labels.get_colour(code) for code in classes},
        aliases=aliases,
        background=background,
        is_scribbled=is_scribbled,
        has_nodata=has_nodata or (has_tag and not is_scribbled),
        has_soft_edges=has_soft_edges,
    )


def _list_aliases(labels: LabelImage, code: int) -> set[LabelValue]:
    """Return the number and the colour of `code`; a grey level is both."""
    colour = labels.get_colour(code)
    if colour:
        is_grey = labels.is_rgb and code % _GREY_STEP == 0
        return {colour, code // _GREY_STEP if is_grey else labels.get_value(code)}
    return {code, f"#{code * _GREY_STEP:06x}"} if 0 <= code < 256 else {code}


def _find_background(
    labels: LabelImage, valid_mask: Array, aliases: dict[int, set[LabelValue]]
) -> tuple[int | None, bool]:
    """Return the code that may be unlabeled, and whether the other codes are scribbles on it."""
    neutral_codes = [code for code in aliases if aliases[code] & {0, _BLACK, _WHITE}]
    background = next((code for code in aliases if aliases[code] & {0, _BLACK}), None)
    for code in neutral_codes:
        fraction = np.mean((labels.codes == code)[valid_mask]) if valid_mask.any() else 1
        if fraction > 1 - MAX_SCRIBBLE_FRACTION and not _has_class_borders(
            labels, code, [*aliases]
        ):
            return code, True
        if fraction > 0.5 and background is None and labels.get_colour(code):
            background = code
    return background, False


def _has_class_borders(labels: LabelImage, background: int, classes: list[int]) -> bool:
    """Return whether the classes border on one another as in a segmentation, not just by chance."""
    codes = labels.codes
    inter_class_count = 0
    background_count = 0
    for first, second in (codes[1:], codes[:-1]), (codes[:, 1:], codes[:, :-1]):
        is_edge = first != second
        pairs = np.stack([first[is_edge], second[is_edge]])
        touches_background = (pairs == background).any(axis=0)
        background_count += int(touches_background.sum())
        inter_class_count += int((np.isin(pairs, classes).all(axis=0) & ~touches_background).sum())
    return 10 * inter_class_count > background_count


def assign_classes(
    summaries: Sequence[LabelSummary],
    unlabeled: Unlabeled,
    named_values: Collection[LabelValue],
    image_classes: Collection[object],
) -> list[dict[int, LabelValue]]:
    """Return the label value of each code that is a class, for each label image.

    Parameters
    ----------
    summaries : sequence of LabelSummary
        Their `values` are updated to identify the same class in every label image.
    unlabeled : int, str or None
        As for `TextureMapper`.
    named_values : collection of LabelValue
        The keys of `names`. They are classes unless they are `unlabeled`.
    image_classes : collection
        The classes of the images that are labelled as a whole.

    Returns
    -------
    list of dict of int to LabelValue

    Raises
    ------
    ValueError
        If a value may be either a class or unlabeled.
    """
    _unify_values(summaries, named_values)
    void_codes = (
        set() if unlabeled is None else _find_void_codes(summaries, unlabeled, named_values)
    )
    assignments = [
        {
            code: value
            for code, value in summary.values.items()
            if unlabeled not in summary.aliases[code] and code not in void_codes
        }
        for summary in summaries
    ]
    values = {value for assignment in assignments for value in assignment.values()}
    foreground = {
        value
        for summary, assignment in zip(summaries, assignments, strict=True)
        for code, value in assignment.items()
        if code != summary.background
    }
    has_blank = any(summary.background == BLANK for summary in summaries)
    is_binary = unlabeled == "auto" and (
        len({*foreground, *image_classes}) == 1
        or (len({*values, *image_classes}) == 2 and not has_blank)
    )
    has_scribbles = any(summary.is_scribbled and len(summary.values) > 1 for summary in summaries)
    for summary, assignment in zip(summaries, assignments, strict=True):
        code = summary.background
        if code is None or (code != BLANK and code not in assignment):
            continue
        value = assignment.get(code)
        if (is_binary or 0 in named_values) and foreground.isdisjoint({0, value}):
            assignment[code] = value if is_binary and isinstance(value, int) else 0
        elif code != BLANK and unlabeled == "auto" and not is_binary:
            is_declared = summary.has_nodata or (value == 0 and len(void_codes) > 0)
            if is_declared or not summary.aliases[code].isdisjoint(named_values):
                continue
            if foreground and not (summary.is_scribbled and has_scribbles):
                raise _build_ambiguity_error(summary, code)
            del assignment[code]
    return assignments


def _unify_values(summaries: Sequence[LabelSummary], named_values: Collection[LabelValue]) -> None:
    """Give each class the same label value in every label image."""
    layers = [summary for summary in summaries if summary.values]
    if all(layer.background == BLANK and layer.values == {0: 0} for layer in layers):
        for layer in layers:  # The only opaque colour is black: the foreground of a mask.
            layer.values[0] = 255
    if _is_identified_by_colour(summaries, named_values):
        colours = {colour for summary in summaries for colour in summary.colours.values()}
        for summary in summaries:
            for code, aliases in summary.aliases.items():
                summary.values[code] = next(iter(aliases & colours), code)


def _is_identified_by_colour(
    summaries: Sequence[LabelSummary], named_values: Collection[LabelValue]
) -> bool:
    """Return whether colours identify the classes, as palette indices do not."""
    pairs = {
        (summary.values[code], colour)
        for summary in summaries
        for code, colour in summary.colours.items()
        if colour and code != summary.background
    }
    values = {value for value, _ in pairs}
    if any(isinstance(value, str) for value in values) or _has_permuted_palette(summaries):
        return True
    if len(values) == len(pairs) or not values.isdisjoint(named_values):
        return False
    if any(colour in named_values for _, colour in pairs):
        return True
    raise ValueError(
        "the label images show the same palette index in different colours, so either may "
        "identify the classes; name the indices or the colours with names="
    )


def _has_permuted_palette(summaries: Sequence[LabelSummary]) -> bool:
    """Return whether some colour has different palette indices in different files."""
    indices: dict[str, int] = {}
    for summary in summaries:
        colours = list(summary.colours.values())
        for code, colour in summary.colours.items():
            if colour and colours.count(colour) == 1 and indices.setdefault(colour, code) != code:
                return True
    return False


def _find_void_codes(
    summaries: Sequence[LabelSummary], unlabeled: Unlabeled, named_values: Collection[LabelValue]
) -> set[int]:
    """Return the codes that are unlabeled by convention: negative ones, and 255 among indices."""
    numbers = [
        {code for code, value in summary.values.items() if isinstance(value, int)}
        for summary in summaries
    ]
    all_numbers = set[int]().union(*numbers)
    void_codes = {number for number in all_numbers if number < 0}
    indices = {number for number in all_numbers if number > 0 and number not in VOID_VALUES}
    for void in (all_numbers & {*VOID_VALUES}) - {*named_values}:
        if not indices or min(indices) >= SMALL_INDEX_LIMIT:
            continue
        occurs_with_indices = any(void in codes and codes & indices for codes in numbers)
        if occurs_with_indices and max(indices) < 2 * SMALL_INDEX_LIMIT:
            void_codes.add(void)
        elif unlabeled == "auto":
            summary = next(summary for summary in summaries if void in summary.values)
            raise _build_ambiguity_error(summary, void)
    return void_codes - {*named_values}


def _build_ambiguity_error(summary: LabelSummary, code: int) -> ValueError:
    value = summary.values[code]
    noun = "index" if summary.colours[code] and isinstance(value, int) else "value"
    return ValueError(
        f"in {summary.title}, {noun} {value!r} may be a class or may stand for unmarked pixels; "
        f"pass unlabeled={value!r} if it is no class, or unlabeled=None if every value is a class"
    )
