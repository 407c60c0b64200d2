"""The values that a variable can take, which bound the interval of its mean."""

import math
from typing import Any

import numpy as np
import xarray as xr

from semdyn.measures import Variable

# The attributes of a variable that is 0 or 1 for each run, and whose mean is a share of runs.
FLAG = {"flag_values": np.array([0.0, 1.0]), "flag_meanings": "no yes"}
SHARES = ("item_overlap", "feature_overlap", "transition_ratio", "mds_share")
_COSINES = ("alignment", "agreement")
# The last words of the built-in variables that cannot be negative, beside all times.
_SIZES = (
    *("loss", "error", "singular_value", "norm", "distance", "coupling", "gap", "spread"),
    *("count", "illusion", "size", "coherence", "frequency"),
)


def range_attrs(name: str, variable: Variable) -> dict[str, Any]:
    """The attribute `value_range` of a built-in variable, if it has a bound."""
    stem = name.removesuffix("_theory").removesuffix("_svd")
    if stem in SHARES:
        return {"value_range": np.array([0.0, 1.0])}
    if stem.endswith(_COSINES):
        return {"value_range": np.array([-1.0, 1.0])}
    if stem.endswith(_SIZES) or variable.units == "tau":
        return {"value_range": np.array([0.0, math.inf])}
    return {}


def value_range(variable: xr.DataArray) -> tuple[float, float]:
    """The least and the largest value that a variable can take."""
    if is_flag(variable):
        return 0.0, 1.0
    least, most = variable.attrs.get("value_range", (-math.inf, math.inf))
    return float(least), float(most)


def is_flag(variable: xr.DataArray) -> bool:
    """Whether a variable says yes or no of each run."""
    return variable.dtype == bool or variable.attrs.get("flag_meanings") == FLAG["flag_meanings"]
