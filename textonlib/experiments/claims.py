"""Test the claims in the papers' text against our results and against the published tables."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from textonlib.experiments.agreement import PERCENTAGE_POINT
from textonlib.experiments.measurements import describe_parameters, get_table_keys
from textonlib.model_selection.significance import compute_paired_interval

#: A table, a row and a column. The column None selects every column of the row.
EntryKey = tuple[str, str, str | None]
#: Two entries, of which the first is claimed to have the higher value.
Comparison = tuple[EntryKey, EntryKey]


class Claim(NamedTuple):
    """A statement in a paper, and the comparisons that it implies."""

    text: str
    comparisons: Sequence[Comparison]
    #: Our substitute for the paper's data or method. With one, we cannot refute the claim.
    substitute: str = ""


def _pair_rows(
    table: str, higher: Sequence[str], lower: Sequence[str], column: str | None = None
) -> list[Comparison]:
    return [((table, high, column), (table, low, column)) for high, low in product(higher, lower)]


def _pair_columns(
    table: str, rows: Sequence[str], higher: str, lower: Sequence[str]
) -> list[Comparison]:
    return [((table, row, higher), (table, row, low)) for row, low in product(rows, lower)]


def _pair_variants(table: str, higher: str, families: Sequence[str]) -> list[Comparison]:
    """Compare the variant `higher`, "Binary" or "Statistical", of each family with the other."""
    lower = "Statistical" if higher == "Binary" else "Binary"
    return [
        ((table, f"{higher}_{family}", None), (table, f"{lower}_{family}", None))
        for family in families
    ]


def _generate_guo_claims() -> Iterator[Claim]:
    partial_curet = "47 classes"
    fractal_substitute = "our fractal reading"
    for title, table, winner, families, substitute in (
        ("CUReT", "guo/2", "Binary", ["MR8"], partial_curet),
        ("UIUC", "guo/5", "Statistical", ["MR8", "Joint"], ""),
        ("KTH-TIPS", "guo/7", "Binary", ["MR8"], ""),
    ):
        pairs = _pair_rows(table, ["Binary_MR8", "Binary_Joint"], ["LBP"])
        yield Claim(f"Binary_MR8 and Binary_Joint beat LBP on {title}", pairs, substitute)
        pairs = _pair_rows(table, ["Binary_Fractal_D", "Binary_Fractal_L"], ["LBP"])
        yield Claim(f"Binary_Fractal beats LBP on {title}", pairs, fractal_substitute)
        text = f"{winner} beats its twin on {title}"
        pairs = _pair_variants(table, winner, families)
        yield Claim(f"{text}: {' and '.join(families)}", pairs, substitute)
        pairs = _pair_variants(table, winner, ["Fractal_D", "Fractal_L"])
        yield Claim(f"{text}: Fractal", pairs, fractal_substitute)
    pairs = [
        (("guo/3", f"{row} C={larger}", None), ("guo/3", f"{row} C={smaller}", None))
        for row in ("Statistical_MR8", "Statistical_Joint")
        for larger, smaller in ((61, 20), (20, 10))
    ]
    yield Claim("A dictionary from more classes is better", pairs, partial_curet)
    pairs = _pair_variants("guo/4", "Statistical", ["Joint t=1", "Joint t=2", "Joint t=3"])
    yield Claim("Statistical textons withstand noise better", pairs, partial_curet)
    for row, effect in (("Binary_Joint", "helps"), ("Statistical_Joint", "harms")):
        original = [("guo/5", row, None)]
        reduced = [("guo/6", f"{row} size=1/{factor}", None) for factor in (2, 4)]
        pairs = list(
            product(reduced, original) if effect == "helps" else product(original, reduced)
        )
        yield Claim(f"Shrinking UIUC {effect} {row}", pairs)
    pairs = _pair_variants("guo/8", "Statistical", ["MR8", "Joint", "Fractal"])
    yield Claim("Statistical textons take longer", pairs)


def _generate_southam_claims() -> Iterator[Claim]:
    outex_substitute = "TC_00010"
    scene_substitute = "MSRC"
    sieves = ["2D sieve", "oc-sieve"]
    granulometries = ["GLA", "GDV", "GDS"]
    morphological = ["1D sieve", *granulometries, *sieves]
    lower = [*granulometries, *sieves, "LBP", "co-occ"]
    pairs = _pair_rows("southam/1-left", ["DTCWT", "1D sieve"], lower, "mean")
    yield Claim("DTCWT and the 1D sieve lead on Outex", pairs, outex_substitute)
    pairs = _pair_rows("southam/1-left", ["GLA", "GDV"], ["GDS"], "mean")
    yield Claim("Oriented elements make the best granulometries", pairs, outex_substitute)
    pairs = _pair_columns("extra/pca", ["1D sieve"], "40", ["all"])
    yield Claim("Keeping 40 components improves the 1D sieve", pairs, outex_substitute)
    rows = [*morphological, "DTCWT", "LBP", "co-occ"]
    pairs = _pair_columns("extra/k-outex", rows, "k=1", ["k=3", "k=5", "k=7"])
    yield Claim("One neighbour is best on Outex", pairs, outex_substitute)
    pairs = _pair_columns(
        "extra/scales", sieves, "up to 30", ["up to 10", "up to 100", "up to 300"]
    )
    yield Claim("30 is the right largest scale", pairs, outex_substitute)
    pairs = _pair_rows("southam/2-left", sieves, ["1D sieve", *granulometries], "mean")
    yield Claim("The oc- and 2D sieves lead on scenes", pairs, scene_substitute)
    pairs = _pair_rows("southam/2-left", [*granulometries, *sieves], ["1D sieve"], "mean")
    yield Claim("The 1D sieve is last on scenes", pairs, scene_substitute)
    pairs = _pair_columns("extra/k-scenes", morphological, "k=3", ["k=1", "k=5", "k=7"])
    yield Claim("Three neighbours are best on scenes", pairs, scene_substitute)
    oriented = ["1D sieve", "GLA", "GDV", "DTCWT"]
    pairs = _pair_rows("extra/rotation", [*sieves, "GDS"], oriented, "rotated")
    yield Claim("Oriented features lose when the rotation is unknown", pairs)


CLAIMS = {"Guo": list(_generate_guo_claims()), "Southam": list(_generate_southam_claims())}
_COMPARISONS = [
    pair for claims in CLAIMS.values() for claim in claims for pair in claim.comparisons
]
#: The tables that `evaluate_claims` needs.
REQUIRED_TABLES = sorted({table for pair in _COMPARISONS for table, _, _ in pair})


def _select_entries(results: pd.DataFrame, keys: Sequence[EntryKey]) -> pd.DataFrame:
    tables = get_table_keys(results)
    selections = []
    for table, row, column in keys:
        entries = results[(tables == table) & (results["row"] == row)]
        selections.append(entries if column is None else entries[entries["column"] == column])
    return pd.concat(selections)


def _classify_outcome(is_confirmed: bool, is_refuted: bool) -> str:
    if is_confirmed:
        return "holds"
    return "does not hold" if is_refuted else "inconclusive"


def evaluate_claim(claim: Claim, results: pd.DataFrame) -> tuple[str, str, str]:
    """Return the outcome on our results, the outcome on the published values, and our evidence.

    A comparison is won or lost only if the 95% interval of its paired differences excludes 0.
    A claim holds if every comparison is won, and does not hold if any comparison is lost.
    """
    higher = _select_entries(results, [key for key, _ in claim.comparisons])
    lower = _select_entries(results, [key for _, key in claim.comparisons])
    parameters = describe_parameters(pd.concat([higher, lower]))
    if parameters:
        return "not evaluated", "not evaluated", f"non-default parameters: {parameters}"
    score_pairs = zip(higher["scores"], lower["scores"], strict=True)
    intervals = [compute_paired_interval(first, second) for first, second in score_pairs]
    means, lower_bounds, upper_bounds = np.transpose(intervals)
    win_count = int(np.sum(lower_bounds > 0))
    loss_count = int(np.sum(upper_bounds < 0))
    outcome = _classify_outcome(win_count == len(means), loss_count > 0 and not claim.substitute)
    evidence = f"{win_count} won, {loss_count} lost of {len(means)}"
    point = PERCENTAGE_POINT.get(higher["unit"].iloc[0])
    if point:
        evidence += f"; {means.min() / point:+.1f} to {means.max() / point:+.1f} points"
    differences = higher["published"].to_numpy() - lower["published"].to_numpy()
    if np.isnan(differences).any():
        return outcome, "not tabled", evidence
    return outcome, _classify_outcome(all(differences > 0), any(differences < 0)), evidence


def evaluate_claims(results: pd.DataFrame) -> pd.DataFrame:
    """Return the outcomes of every claim. `results` holds the `REQUIRED_TABLES` with scores."""
    rows = [
        (paper, claim.text, *evaluate_claim(claim, results), claim.substitute)
        for paper, claims in CLAIMS.items()
        for claim in claims
    ]
    columns = ["paper", "claim", "here", "in its own table", "our comparisons", "stand-in"]
    return pd.DataFrame(rows, columns=columns)
