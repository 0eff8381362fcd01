"""Validation of the texton descriptors' parameters, and of the output of a user's functions."""

import numpy as np
from numpy.typing import ArrayLike

from textonlib._utils.arrays import Array


def check_integer(parameter: str, value: object, allowed: range) -> int:
    """Return `value` as an int, if it is a Python or NumPy integer in `allowed`."""
    if (
        isinstance(value, int | np.integer)
        and not isinstance(value, bool)
        and int(value) in allowed
    ):
        return int(value)
    kind = "an odd integer" if allowed.step == 2 else "an integer"
    raise ValueError(
        f"{parameter} must be {kind} from {allowed[0]} to {allowed[-1]}; got {value!r}"
    )


def check_real_output(parameter: str, output: ArrayLike) -> Array:
    """Return the `output` of the function given as `parameter` as a finite float32 array."""
    values = np.asarray(output)
    if values.dtype.kind not in "buif":
        raise ValueError(f"{parameter} must return real numbers; got dtype {values.dtype}")
    # The bound keeps sums of squares within float32. The comparison is false for NaN.
    is_valid = np.abs(values) <= np.float64(1e15)
    if np.ma.is_masked(output) or not is_valid.all():
        value = "masked values" if is_valid.all() else values[~is_valid][0]
        raise ValueError(
            f"{parameter} must return finite values of magnitude at most 1e15; got {value}"
        )
    return np.require(values, np.float32, ["C", "W"])
