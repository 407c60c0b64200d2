"""The further measures that are matrices: similarities, typicalities and prototypes."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from semdyn.arrays import Array
from semdyn.figures.labels import words
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.scales import spread
from semdyn.figures.style import panels, subtitle
from semdyn.wording import value_texts

# Blue and red stay apart for all readers, and zero is white.
SIGNED_MAP = "RdBu_r"
MAX_SIDE = 400
MAX_NAMES = 16
SEEDS = 3


def tick_names(array: xr.DataArray, dim: str) -> list[str]:
    """What one run calls the positions of a dimension: their names, or else their numbers."""
    for name in (f"{dim}_name", dim):
        if name in array.coords and all(texts := value_texts(array[name].values)):
            return texts
    return [str(position + 1) for position in range(array.sizes[dim])]


def draw_matrix(
    axes: Axes,
    values: Array,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    limit: float | None = None,
) -> AxesImage:
    """Signed values as colours, from −`limit` to `limit`. Sides without names get no ticks."""
    limit = limit or float(np.nanmax(np.abs(values))) or 1.0
    image = axes.imshow(
        values, cmap=SIGNED_MAP, vmin=-limit, vmax=limit, interpolation="nearest", aspect="auto"
    )
    for axis, names in ((axes.yaxis, rows), (axes.xaxis, columns)):
        longest = max(map(len, names), default=0)
        shown = spread(len(names), MAX_NAMES if len(names) <= 8 or longest > 4 else 4)
        upright = axis is axes.xaxis and longest > 4
        axis.set_ticks(shown, [names[i] for i in shown], rotation=90 * upright)
    axes.spines[:].set_visible(True)
    axes.tick_params(length=0)
    return image


def similarities(results: Results) -> Iterator[Plot]:
    """The hidden and behavioural similarities, if `similarity_structure` was recorded."""
    keys = {"hidden_similarity": "hidden, HᵀH", "behavioural_similarity": "behavioural, YᵀY"}
    return _matrices(results, "similarity", "Similarity of the items after training", keys)


def typicalities(results: Results) -> Iterator[Plot]:
    """The modes' typical items and prototypes, if `typicality` was recorded."""
    keys = {"typicality": "typicality v", "prototype": "prototype u"}
    return _matrices(results, "typicality", "Each mode's typical items and its prototype", keys)


def _matrices(results: Results, name: str, title: str, keys: Mapping[str, str]) -> Iterator[Plot]:
    """A row for each variable and a column for each of the first seeds, at one point."""
    variables = [variable for variable in keys if variable in results.summary]
    if not variables:
        return
    place = results.centre(variables=variables)
    rows = [_first_seeds(results.summary[variable].isel(place)) for variable in variables]
    rows = [row for row in rows if row.size]
    if not rows:
        return

    count = min(row.sizes["seed"] for row in rows)
    figure, grid = panels(count * len(rows), columns=count if count > 1 else None, height=2)
    for index, row in enumerate(rows):
        down, across = map(str, row.dims[1:])
        line, limit = grid[index * count :][:count], float(abs(row).max())
        for axes, run in zip(line, row, strict=False):
            names = tick_names(run, down), tick_names(run, across)
            image = draw_matrix(axes, run.values, *names, limit)
            axes.set(title=f"seed {run['seed'].item()}", xlabel=words(run[across]))
        line[0].set_ylabel(words(row[down]))
        figure.colorbar(image, ax=line, label=keys[str(row.name)], pad=0.02)
    held = results.describe(place)
    subtitle(figure, held)
    thinned = any(results.summary.sizes[dim] > MAX_SIDE for row in rows for dim in row.dims[1:])
    caption = (
        f"The summary's {' and '.join(str(row.name) for row in rows)}, for single seeds. A row of "
        "panels shares its colour scale."
        + f" A long side shows {MAX_SIDE} evenly spaced positions." * thinned
        + f" Held fixed: {held}." * bool(held)
    )
    # A matrix's first entry says little against an axis, so the general figures leave it out.
    every = tuple(map(str, results.summary.dims))
    yield Plot(name, title, caption, figure, tuple(variables), every)


def _first_seeds(array: xr.DataArray) -> xr.DataArray:
    """One point's (seed, row, column) values, without padding and of a bounded size."""
    array = array.dropna("seed", how="all").isel(seed=slice(SEEDS))
    for dim in array.dims[1:]:
        array = array.dropna(dim, how="all")
        array = array.isel({dim: spread(array.sizes[dim], MAX_SIDE)})
    return array
