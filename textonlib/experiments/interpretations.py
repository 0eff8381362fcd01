"""Alternative interpretations of details that the papers leave unspecified."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.classify import PcaNeighbours
from textonlib.datasets import DATABASES, Database
from textonlib.descriptors import GUO_ROWS, SOUTHAM_ROWS
from textonlib.experiments import southam
from textonlib.experiments.context import ExperimentContext, Method
from textonlib.experiments.guo import GUO_DATABASES
from textonlib.experiments.measurements import Measurement, TableSpec
from textonlib.experiments.quoted import ORIENTED_COUNT
from textonlib.filters import KERNEL_SIZE, compute_maximum_responses
from textonlib.model_selection.protocols import SEED, make_paper_textons
from textonlib.morphology.features import (
    ANGLES,
    TABLE_READING,
    Reading,
    cascade_moments,
    make_line_cascades,
)
from textonlib.textons import mr8, statistical
from textonlib.textons.histograms import compute_histograms
from textonlib.transformers import descriptor

_TABLE_NUMBERS = {"kth_tips": "7", "uiuc": "5"}
_DICTIONARY_ROWS = ("Statistical_MR8", "Statistical_Joint")
#: The value of ``reading=`` for each interpretation of the moments.
_MOMENT_INTERPRETATIONS: dict[str, Reading] = {
    "magnitudes, as written": "magnitude",
    "signed channels": "signed",
    "sizes of signed moments": "absolute",
}


def _compute_unsigned_responses(image: Array) -> Array:
    """Return the (H', W', 8) MR8 responses, with the largest magnitude in each oriented row."""
    responses = compute_maximum_responses(image, absolute_row_count=ORIENTED_COUNT)
    return np.moveaxis(responses, 0, 2)


def _build_alternatives(
    context: ExperimentContext, database: Database
) -> dict[str, dict[str, Method]]:
    """Return the methods by published row and interpretation. UIUC gets only the best ones."""
    methods: dict[str, dict[str, Method]] = {
        row: {"chosen": method}
        for row, method in GUO_ROWS.items()
        if "Fractal" in row or row == "Statistical_MR8"
    }
    unsigned_responses = statistical.PixelFeatures(KERNEL_SIZE, _compute_unsigned_responses)
    methods["Statistical_MR8"]["largest magnitude"] = make_paper_textons(
        "statistical_mr8", database, pixel_features=unsigned_responses
    )
    scaled_responses = statistical.make_mr8_features(unsigned_responses)
    statistical_settings: dict[str, dict[str, object]] = {
        "magnitude, radius 7": {"max_radius": 7},
        "scaled magnitude, radius 5": {"pixel_features": scaled_responses},
    }
    binary_settings = [("magnitude", 7), ("offset", 5)]
    if database.name == "kth_tips":
        statistical_settings["positive part, radius 5"] = {"measure": "positive_part"}
        binary_settings += [("magnitude", 5), ("positive_part", 3), ("positive_part", 7)]
    for interpretation, parameters in statistical_settings.items():
        for row in ("Statistical_Fractal_D", "Statistical_Fractal_L"):
            methods[row][interpretation] = make_paper_textons(GUO_ROWS[row], database, **parameters)
    for measure, radius in binary_settings:
        interpretation = f"{measure.replace('_', ' ')}, radius {radius}"
        method = descriptor("binary_fractal", measure=measure, max_radius=radius)
        X = context.extractor.extract(method, database.images, interpretation)
        for part, histograms in zip("DL", np.hsplit(X, 2), strict=True):
            methods[f"Binary_Fractal_{part}"][interpretation] = histograms
    return methods


def measure_open_interpretations(context: ExperimentContext, name: str) -> Iterator[Measurement]:
    """Measure every interpretation of Statistical_MR8 and of the fractal measure."""
    database = context.get_database(name)
    for row, methods in _build_alternatives(context, database).items():
        for interpretation, method in methods.items():
            for entry in context.measure_row(f"{row}: {interpretation}", method, database):
                yield entry._replace(reference=("guo", _TABLE_NUMBERS[name], row, entry.column))


def _compute_swapped_mr8(image: Array) -> Array:
    """Return Binary_MR8 with the Gaussian and LoG bits exchanged between its two groups."""
    codes = mr8.binary_mr8(image, codes=True).astype(np.uint16)
    return compute_histograms([codes - codes % 2 + codes[::-1] % 2], 2, mr8.BIN_COUNT).ravel()


def measure_settled_interpretations(context: ExperimentContext) -> Iterator[Measurement]:
    """Measure the chosen and the rejected interpretation of each settled question."""
    kth_tips, uiuc, curet = map(context.get_database, GUO_DATABASES)
    extract_unscaled_patches = partial(statistical.extract_patches, scaled=False)
    unscaled_features = statistical.JOINT._replace(compute=extract_unscaled_patches)
    unscaled_joint = make_paper_textons(unscaled_features, kth_tips)
    aliased_uiuc = uiuc.with_downsampling(4, smooth=False)
    raw_noisy_curet = curet.noisy(1, normalised=False)
    # Published table, published row, interpretation, method, database, protocol options.
    variants: list[tuple[str, str, str, Method, Database, dict[str, object]]] = [
        ("7", "LBP", "chosen", "lbp", kth_tips, {}),
        ("7", "LBP", "L as printed", "lbp", kth_tips, {"train": (20, 5)}),
        ("7", "LBP", "a draw for each class", "lbp", kth_tips, {"shared": False}),
        ("2", "Binary_Fractal_D", "chosen", "binary_fractal_d", curet, {}),
        (
            "2",
            "Binary_Fractal_D",
            "a draw for each class",
            "binary_fractal_d",
            curet,
            {"shared": False},
        ),
        ("7", "Binary_MR8", "chosen", "binary_mr8", kth_tips, {}),
        ("7", "Binary_MR8", "Gaussian and LoG swapped", _compute_swapped_mr8, kth_tips, {}),
        ("7", "Statistical_Joint", "chosen", "statistical_joint", kth_tips, {}),
        ("7", "Statistical_Joint", "unscaled patches", unscaled_joint, kth_tips, {}),
        ("6", "Binary_Joint size=1/4", "chosen", "binary_joint", uiuc.with_downsampling(4), {}),
        ("6", "Binary_Joint size=1/4", "no anti-aliasing", "binary_joint", aliased_uiuc, {}),
        ("4", "Binary_Joint t=1", "chosen", "binary_joint", curet.noisy(1), {}),
        ("4", "Binary_Joint t=1", "on raw grey levels", "binary_joint", raw_noisy_curet, {}),
    ]
    for table, row, interpretation, method, database, overrides in variants:
        train_sizes = DATABASES[database.name].train_sizes
        sizes = {"largest L": max(train_sizes), "smallest L": min(train_sizes)}
        options = {"train": list(sizes.values())} | overrides
        entries = context.measure_row(f"{row}: {interpretation}", method, database, **options)
        for entry, column in zip(entries, sizes, strict=True):
            yield entry._replace(column=column, reference=("guo", table, row, f"L={sizes[column]}"))


def measure_dictionary_samples(context: ExperimentContext) -> Iterator[Measurement]:
    """Measure the accuracy on KTH-TIPS for several sample sizes and seeds of k-means."""
    kth_tips = context.get_database("kth_tips")
    for row in _DICTIONARY_ROWS:
        for sample_count, seed in ((100, SEED), (400, SEED), (400, SEED + 1), (2000, SEED)):
            method = make_paper_textons(
                GUO_ROWS[row], kth_tips, samples_per_texton=sample_count, random_state=seed
            )
            yield from context.measure_row(
                f"{row}: {sample_count} a texton, seed {seed}", method, kth_tips
            )


def measure_dictionary_leakage(context: ExperimentContext) -> Iterator[Measurement]:
    """Score the same test images with a dictionary learned from them, and from other images."""
    database = context.get_database("kth_tips")
    extractor = context.extractor
    size = DATABASES["kth_tips"].dictionary_images
    indices = database.get_within_class_indices()
    permutation = np.random.default_rng(SEED).permutation(indices.max() + 1)
    subsets = [np.isin(indices, permutation[start : start + size]) for start in (0, size)]
    for row in _DICTIONARY_ROWS:
        method = make_paper_textons(GUO_ROWS[row], database)
        runs = []
        for subset in subsets:
            fitted = method.fit_cached(database.images[subset], database.labels[subset], extractor)
            X = extractor.extract(fitted, database.images, row)
            runs.append(context.cross_validate(X, database))
        for condition, test_subsets in (("seen by k-means", subsets), ("unseen", subsets[::-1])):
            for column, splits in runs[0].protocol.items():
                correct_count = sum(
                    predictions.get_correct_mask(column)[:, subset].sum()
                    for predictions, subset in zip(runs, test_subsets, strict=True)
                )
                accuracy = 100 * correct_count / splits.test[:, subsets[0] | subsets[1]].sum()
                yield Measurement(f"{row}: {condition}", column, database, accuracy)


def measure_outex_interpretations(context: ExperimentContext) -> Iterator[Measurement]:
    """Measure Table 1 with and without standardisation, and with other moments and channels."""
    outex = context.get_database("outex")
    methods = {
        f"{row}: {label}": descriptor(SOUTHAM_ROWS[row], reading=reading)
        for row in ("2D sieve", "1D sieve")
        for label, reading in _MOMENT_INTERPRETATIONS.items()
    }
    cascades = [
        cascade for angle in ANGLES for cascade in make_line_cascades(angle, ["open", "close"])
    ]
    function = partial(cascade_moments, cascades=cascades, reading=TABLE_READING)
    methods["GLA: closings too"] = descriptor(function)
    features = {row: southam.get_features(context, row, "outex") for row in SOUTHAM_ROWS}
    for row, method in methods.items():
        features[row] = context.extractor.extract(method, outex.images, row)
    for row, X in features.items():
        reference = ("southam", "1-left", row.partition(":")[0], "mean")
        for column in ("raw", "standardised"):
            classifier = PcaNeighbours(standardise=column == "standardised")
            (entry,) = context.measure_row(row, X, outex, classifier=classifier)
            mean = entry.value / 100
            yield Measurement(row, column, outex, mean, entry.sd / 100, "fraction", reference)


TABLES = {
    "extra/open-kth": TableSpec(
        "12", "Open readings", ["kth_tips"], partial(measure_open_interpretations, name="kth_tips")
    ),
    "extra/open-uiuc": TableSpec(
        "12", "Open readings, judged", ["uiuc"], partial(measure_open_interpretations, name="uiuc")
    ),
    "extra/settled": TableSpec(
        "12", "Settled readings", GUO_DATABASES, measure_settled_interpretations
    ),
    "extra/samples": TableSpec(
        "12", "Vectors given to k-means", ["kth_tips"], measure_dictionary_samples
    ),
    "extra/leak": TableSpec(
        "12", "Test images in the dictionary", ["kth_tips"], measure_dictionary_leakage
    ),
    "extra/scaling": TableSpec("12", "Feature scaling", ["outex"], measure_outex_interpretations),
}
