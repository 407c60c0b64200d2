"""Heat maps of the further measures that are matrices, such as similarities and prototypes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.figures.compose import compose
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.scales import evenly_spaced
from semdyn.figures.slicing import MAX_SIDE, View, slices

_MAX_SEEDS = 3
_MAX_MATRICES = 6
_FILE_NAMES = {"hidden_similarity": "similarity", "behavioural_similarity": "similarity"}


def matrices(results: Results) -> Iterator[Plot]:
    """Draw each further variable that has two dimensions within a run, for the first few seeds."""
    names = [name for name in results.further_variables if len(results.inner_dims(name)) == 2]
    by_dims: dict[tuple[str, ...], list[str]] = {}
    for name in names[:_MAX_MATRICES]:
        by_dims.setdefault(tuple(results.inner_dims(name)), []).append(name)

    for (rows, columns), names in by_dims.items():
        centre = results.centre(variables=names)
        point = results.summary[names[0]].isel(centre, missing_dims="ignore")
        positions = {}
        for dim in (rows, columns):
            filled = _filled_positions(point, dim)
            positions[dim] = filled[evenly_spaced(len(filled), MAX_SIDE)]
        seeds = _filled_positions(point, "seed").tolist() if "seed" in point.dims else [0]
        places = [centre | {"seed": seed} for seed in seeds[:_MAX_SEEDS]]
        parts = slices(results, View(columns, y=rows), names, places, positions)
        for plot in compose(parts, _FILE_NAMES.get(names[0], names[0])):
            # A matrix's first entry says little against an axis. Marking the matrix as shown along
            # all dimensions keeps the general figures from drawing that.
            yield replace(plot, along=tuple(map(str, results.summary.dims)))


def _filled_positions(array: xr.DataArray, dim: str) -> Array:
    """Return the positions along a dimension that have a value, and so are not padding."""
    return np.flatnonzero(array.notnull().any(set(array.dims) - {dim}).values)
