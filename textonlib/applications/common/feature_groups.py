"""Feature groups, which the public interface calls cues, and their forward selection."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from textonlib._utils.arrays import check_choice

#: "pattern" is invariant to colour, brightness, contrast and rotation, and is always used.
FEATURE_GROUPS = ("pattern", "colour", "tone", "direction")
#: The other groups, from the most to the least invariant to imaging conditions.
OPTIONAL_GROUPS = ("colour", "direction", "tone")

Result = TypeVar("Result")


def check_ignored(ignore: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return `ignore` as a tuple of optional feature groups, or raise ValueError."""
    groups = (ignore,) if isinstance(ignore, str) else tuple(() if ignore is None else ignore)
    for group in groups:
        check_choice("cue to ignore", group, FEATURE_GROUPS[1:])
    return groups


def select_feature_groups(
    initial_groups: Iterable[str],
    candidates: Collection[str],
    evaluate: Callable[[list[str]], Result],
    is_sufficient: Callable[[Result], bool],
    compute_gain: Callable[[str, Result, Result], float],
    tie_fraction: float,
) -> tuple[list[str], Result]:
    """Add feature groups by greedy forward selection. The more invariant group wins a tie.

    Parameters
    ----------
    initial_groups : iterable of str
        The groups that are always selected.
    candidates : collection of str
        The groups that may be added.
    evaluate : callable
        Returns the held-out result of a list of groups, which are in the order of selection.
    is_sufficient : callable
        Returns whether a result is good enough to stop.
    compute_gain : callable
        ``compute_gain(group, result_without, result_with)`` is positive only if the improvement
        is significant.
    tie_fraction : float
        A group ties with the best group if it has this fraction of the best gain.

    Returns
    -------
    selected : list of str
    result : object
        ``evaluate(selected)``.
    """
    selected = list(initial_groups)
    remaining = [name for name in OPTIONAL_GROUPS if name in candidates and name not in selected]
    result = evaluate(selected)
    while remaining and not is_sufficient(result):
        results = {group: evaluate([*selected, group]) for group in remaining}
        gains = {group: compute_gain(group, result, results[group]) for group in remaining}
        best_gain = max(gains.values())
        if not best_gain > 0:
            break
        best_group = next(name for name in remaining if gains[name] >= tie_fraction * best_gain)
        selected.append(best_group)
        remaining.remove(best_group)
        result = results[best_group]
    return selected, result
