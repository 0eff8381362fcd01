"""Tables 2 to 8 of Guo et al., and the collision rates that their text reports.

To follow one entry, such as Binary_MR8 at L=5 in Table 7:

1. ``TABLES["guo/7"]``, at the end of this file, names the database and the rows.
2. `measure_table` averages the accuracy of `predict_row` over 1000 splits.
3. `textonlib.experiments.rows.get_intermediate` computes the histograms and their distances.
4. `textonlib.descriptors` maps the row to its function, `textonlib.textons.mr8.binary_mr8`.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from textonlib._utils.arrays import Array
from textonlib._utils.timing import measure_seconds_per_image, sample_images
from textonlib.datasets import DATABASES, Database
from textonlib.descriptors import GUO_ROWS
from textonlib.experiments import stored
from textonlib.experiments.context import ExperimentContext
from textonlib.experiments.measurements import Measurement, RowSpec, TableSpec, measure_accuracies
from textonlib.experiments.quoted import QUOTED_PARAMETERS
from textonlib.experiments.rows import (
    build_fitted_descriptor,
    extract_row_features,
    get_intermediate,
)
from textonlib.model_selection.chi_square import predict_chi_square
from textonlib.model_selection.predictions import SplitPredictions
from textonlib.model_selection.protocols import build_protocol
from textonlib.model_selection.splits import find_nearest_in_training
from textonlib.textons.joint import PATCH_SIZE, binary_joint

GUO_DATABASES = ("kth_tips", "uiuc", "curet")
#: The published percentage of pairs of different statistical textons with the same binary texton.
_COLLISION_RATES = {"uiuc": 4.71, "curet": 2.22}

#: The rows of Tables 2, 5 and 7.
_MAIN_ROWS = {row: RowSpec(method) for row, method in GUO_ROWS.items()}
#: Table 3. A row without "C=" uses all classes, so it is also a row of Table 2.
_DICTIONARY_ROWS = {
    f"{row} C={count}" if count else row: RowSpec(GUO_ROWS[row], dictionary_class_count=count)
    for row in ("Statistical_MR8", "Statistical_Joint")
    for count in (None, 20, 10)
}
_NOISE_ROWS = {
    f"{row} t={sd}": RowSpec(GUO_ROWS[row], partial(Database.noisy, sd=sd))
    for row in ("Statistical_Joint", "Binary_Joint")
    for sd in (1, 2, 3)
}
_REDUCED_ROWS = {
    f"{row} size=1/{factor}": RowSpec(
        GUO_ROWS[row], partial(Database.with_downsampling, factor=factor)
    )
    for row in ("Statistical_Joint", "Binary_Joint")
    for factor in (2, 4)
}
#: Table 5 quotes these rows from Varma's papers, so they replace the main rows on UIUC.
_QUOTED_ROWS = {
    row: RowSpec(GUO_ROWS[row], parameters=parameters)
    for row, parameters in QUOTED_PARAMETERS.items()
}
#: The main rows that `_QUOTED_ROWS` replace.
_UNQUOTED_SUFFIX = ", Guo's reading"
_UNQUOTED_ROWS = {row + _UNQUOTED_SUFFIX: _MAIN_ROWS[row] for row in _QUOTED_ROWS}
#: Table 8. The time of a fractal row is that of its D histogram.
_TIMED_ROWS = {
    row.removesuffix("_D"): spec
    for row, spec in _MAIN_ROWS.items()
    if row != "LBP" and not row.endswith("_L")
}
ROWS = {
    "curet": _MAIN_ROWS | _DICTIONARY_ROWS | _NOISE_ROWS,
    "uiuc": _MAIN_ROWS | _QUOTED_ROWS | _UNQUOTED_ROWS | _REDUCED_ROWS,
    "kth_tips": _MAIN_ROWS,
}


def predict_row(
    context: ExperimentContext, row: str, name: str, train: Sequence[int] = ()
) -> SplitPredictions:
    """In every split, give each image the class of its nearest training image."""
    spec = ROWS[name][row]
    database = context.get_database(name)
    train_sizes = train or context.train or None
    protocol = build_protocol(
        database, None, train_sizes, shared=context.shared_draw, seed=context.seed
    )
    if not context.shared_draw:  # The compressed order is valid only for a shared draw.
        context.require_images([name], {"shared_draw": False}, row)
        X = extract_row_features(context, row, name, spec)
        return predict_chi_square(X, database.labels, protocol)
    order = stored.expand_neighbours(get_intermediate(context, row, name, spec))
    labels = database.labels.astype(np.int16)
    predicted = {
        column: labels[find_nearest_in_training(order, splits.train)]
        for column, splits in protocol.items()
    }
    return SplitPredictions(database.labels, protocol, predicted, "ChiSquareNN", None)


def measure_table(
    context: ExperimentContext, name: str, rows: Iterable[str]
) -> Iterator[Measurement]:
    """Measure one of Tables 2 and 4 to 7: the accuracy of `rows` on the database `name`."""
    for row in rows:
        yield from measure_accuracies(
            row, predict_row(context, row, name), context.get_database(name)
        )


def _get_dictionary_label(row: str) -> str:
    """Return a row's name in Table 3, which labels a dictionary from all classes "C=61"."""
    return f"{row} C=61" if row in GUO_ROWS else row


def measure_dictionary_sizes(
    context: ExperimentContext, name: str, rows: Iterable[str]
) -> Iterator[Measurement]:
    """Measure Table 3."""
    for entry in measure_table(context, name, rows):
        yield entry._replace(row=_get_dictionary_label(entry.row))


def measure_unquoted_rows(
    context: ExperimentContext, name: str, rows: Iterable[str]
) -> Iterator[Measurement]:
    """Measure the quoted rows of Table 5 with the interpretation used on the other databases."""
    for entry in measure_table(context, name, rows):
        published_row = entry.row.removesuffix(_UNQUOTED_SUFFIX)
        yield entry._replace(reference=("guo", "5", published_row, entry.column))


def measure_timings(context: ExperimentContext) -> Iterator[Measurement]:
    """Measure Table 8."""
    for row, default_spec in _TIMED_ROWS.items():
        for name in ("curet", "uiuc", "kth_tips"):
            database = context.get_database(name)
            spec = context.apply_changes(default_spec, database)
            function = build_fitted_descriptor(spec, database, context.extractor).get_function()
            images = sample_images(database.images)
            times = np.array([measure_seconds_per_image(function, [image]) for image in images])
            column = DATABASES[name].title
            yield Measurement(row, column, database, times.mean(), unit="seconds", scores=times)


def _combine_codes(codes: Iterable[Array]) -> Array:
    """Return consecutive labels that are equal where every array of `codes` is equal."""
    labels = np.zeros(1, np.int64)
    for array in codes:  # Relabelling after each array prevents integer overflow.
        _, labels = np.unique(labels * (int(array.max()) + 1) + array, return_inverse=True)
    return labels


def _count_equal_pairs(*codes: Array) -> int:
    """Count the ordered pairs of distinct indices at which every array of `codes` is equal."""
    joint_codes = np.ravel_multi_index(codes, [array.max() + 1 for array in codes])
    _, counts = np.unique(joint_codes, return_counts=True)
    return int((counts * (counts - 1)).sum())


def _compute_collision_rate(texton_indices: Array, binary_codes: Iterable[Array]) -> float:
    """Return the mean percentage of pairs with different `texton_indices` but equal codes."""
    pair_count = len(texton_indices) * (len(texton_indices) - 1)
    collision_counts = [
        _count_equal_pairs(codes) - _count_equal_pairs(codes, texton_indices)
        for codes in binary_codes
    ]
    different_pair_count = pair_count - _count_equal_pairs(texton_indices)
    return float(100 * np.mean(collision_counts) / different_pair_count)


def _encode_textons(textons: Array, patch_size: int) -> Array:
    """Return the (n_blocks, n_textons) Binary_Joint codes of `textons`, as patches of one image."""
    # The negated copies give the image a mean of 0.
    image = np.concatenate([textons, -textons]).reshape(-1, patch_size)
    codes = np.asarray(binary_joint(image, patch_size=patch_size, codes=True))
    return codes[:, ::patch_size, 0][:, : len(textons)]


def measure_collisions(context: ExperimentContext) -> Iterator[Measurement]:
    """Measure how often two different Statistical_Joint textons have one Binary_Joint code."""
    patch_size = context.descriptor_parameters.get("patch_size", PATCH_SIZE)
    all_blocks = "all six blocks" if patch_size == PATCH_SIZE else "all blocks"
    for name, published in _COLLISION_RATES.items():
        database = context.get_database(name)
        column = DATABASES[name].title
        spec = context.apply_changes(_MAIN_ROWS["Statistical_Joint"], database)
        transformer = build_fitted_descriptor(spec, database, context.extractor)
        images = sample_images(database.images)
        pixel_textons = [transformer.codes(image).ravel() for image in images]
        code_maps = [binary_joint(image, patch_size=patch_size, codes=True) for image in images]
        pixel_codes = [maps.reshape(len(maps), -1) for maps in code_maps]
        samples = {
            "textons": (
                np.arange(len(transformer.textons_)),
                _encode_textons(transformer.textons_, patch_size),
            ),
            "pixels": (np.concatenate(pixel_textons), np.hstack(pixel_codes)),
        }
        for sample, (texton_indices, block_codes) in samples.items():
            patch_codes = _combine_codes(block_codes)
            for blocks, codes in (("one block", block_codes), (all_blocks, [patch_codes])):
                row = f"{sample}, {blocks}"
                rate = _compute_collision_rate(texton_indices, codes)
                yield Measurement(row, column, database, rate, np.nan, "% of pairs", published)


TABLES = {
    "guo/2": TableSpec("04", "Guo, Table 2: CUReT", ["curet"], measure_table, list(_MAIN_ROWS)),
    "guo/3": TableSpec(
        "04",
        "Guo, Table 3: smaller dictionaries",
        ["curet"],
        measure_dictionary_sizes,
        list(_DICTIONARY_ROWS),
        descriptors={_get_dictionary_label(row): spec for row, spec in _DICTIONARY_ROWS.items()},
    ),
    "guo/4": TableSpec("05", "Guo, Table 4: noise", ["curet"], measure_table, list(_NOISE_ROWS)),
    "guo/5": TableSpec("06", "Guo, Table 5: UIUC", ["uiuc"], measure_table, list(_MAIN_ROWS)),
    "extra/unquoted": TableSpec(
        "06", "Extra rows of Table 5", ["uiuc"], measure_unquoted_rows, list(_UNQUOTED_ROWS)
    ),
    "guo/6": TableSpec(
        "06", "Guo, Table 6: reduced UIUC", ["uiuc"], measure_table, list(_REDUCED_ROWS)
    ),
    "extra/collisions": TableSpec(
        "06",
        "Shared binary codes (%)",
        ["uiuc", "curet"],
        measure_collisions,
        descriptors={"Statistical_Joint": _MAIN_ROWS["Statistical_Joint"]},
        uses_splits=False,
    ),
    "guo/7": TableSpec(
        "07", "Guo, Table 7: KTH-TIPS", ["kth_tips"], measure_table, list(_MAIN_ROWS)
    ),
    "guo/8": TableSpec(
        "08",
        "Guo, Table 8: time per image",
        GUO_DATABASES,
        measure_timings,
        stores_scores=True,
        descriptors=_TIMED_ROWS,
        uses_splits=False,
    ),
}
