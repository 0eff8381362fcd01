"""Grade the agreement between a measured value and the published value."""

import numpy as np

#: The values of the "verdict" column for a table entry that can be compared with the paper.
COMPARABLE_VERDICTS = ("matches", "close", "differs")
#: One percentage point, in each unit of accuracy.
PERCENTAGE_POINT = {"percent": 1.0, "fraction": 0.01}
_MATCH_POINTS = 0.5
CLOSE_POINTS = 1.5
_OUTEX_SPLIT_COUNT = 100


def classify_agreement(
    measured: float, published: float, published_sd: float, unit: str, comparable: bool
) -> str:
    """Return the value of the "verdict" column for one table entry.

    An accuracy matches within 0.5 percentage points. It is close within both 1.5 points and
    `published_sd`. A count out of 100 random splits matches within one standard error of the
    difference between two such counts, and is close within two standard errors.

    >>> [classify_agreement(value, 95, 2, "percent", True) for value in (95.5, 96.5, 96.6)]
    ['matches', 'close', 'differs']
    >>> [classify_agreement(count, 50, np.nan, "problems", True) for count in (57, 63, 65)]
    ['matches', 'close', 'differs']
    """
    if np.isnan(measured):
        return "not measured"
    if not comparable or unit not in (*PERCENTAGE_POINT, "problems") or np.isnan(published):
        return "not comparable"
    if unit == "problems":
        fraction = (measured + published) / (2 * _OUTEX_SPLIT_COUNT)
        match_limit = np.sqrt(2 * _OUTEX_SPLIT_COUNT * fraction * (1 - fraction))
        close_limit = 2 * match_limit
    else:
        match_limit = _MATCH_POINTS * PERCENTAGE_POINT[unit]
        # np.minimum propagates NaN, so an entry without a published sd is never close.
        close_limit = np.minimum(CLOSE_POINTS * PERCENTAGE_POINT[unit], published_sd)
    difference = round(abs(measured - published), 9)
    if difference <= match_limit:
        return "matches"
    return "close" if difference <= close_limit else "differs"


def get_basis(table: str, row: str, column: str) -> str:
    """Return "fitted" if an entry's interpretation was tuned to its published value.

    An independent entry is "held out" or "as written". ``docs/readings.md`` gives the reasons.
    """
    if table in ("guo/2", "guo/3"):  # These methods were tuned on other databases.
        return "held out" if "Fractal" in row or "Statistical_MR8" in row else "fitted"
    if table == "southam/1-left" and column == "features":
        return "fitted" if row in ("GLA", "DTCWT") else "as written"
    if table == "southam/1-left":
        return "fitted" if column == "mean" else "held out"
    if table == "southam/1-right":
        return "fitted" if "2D sieve" in (row, column) else "held out"
    if table in ("guo/8", "southam/2-left", "southam/2-right", "extra/unquoted"):
        return "held out"
    return "fitted"
