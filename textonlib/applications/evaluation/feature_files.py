"""Write a table of features as a .csv or .npz file."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from textonlib._utils.output import OutputDirectory
from textonlib.rendering.tables import to_csv


def check_feature_path(path: Path) -> None:
    """Raise an error if `write_features` could not write `path`."""
    if path.suffix.lower() not in (".csv", ".npz"):
        raise ValueError(f"the feature file must end in .csv or .npz; got {path}")
    OutputDirectory(path.parent).check_writeable(path.name)


def write_features(path: Path, keys: pd.DataFrame, features: pd.DataFrame) -> None:
    """Write the two tables of `build_feature_table`, in the format of the file extension."""
    output = OutputDirectory(path.parent)
    if path.suffix.lower() == ".csv":
        output.write(path.name, to_csv(keys.join(features)))
        return
    arrays = {"features": features, "feature_names": np.array(features.columns, str)}
    arrays |= {f"{column}s": np.array(keys[column], str) for column in keys}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    output.write(path.name, buffer.getvalue())
