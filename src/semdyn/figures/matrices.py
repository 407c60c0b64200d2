"""The further measures that are matrices: similarities, typicalities and prototypes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from semdyn.figures.chart import compose
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.scales import spread
from semdyn.figures.slicing import MAX_SIDE, View, slices

SEEDS, MAX_MATRICES = 3, 6
STEMS = {"hidden_similarity": "similarity", "behavioural_similarity": "similarity"}


def matrices(results: Results) -> Iterator[Plot]:
    """A heat map of each further variable with two dimensions of its own, for the first seeds."""
    pairs: dict[tuple[str, ...], list[str]] = {}
    for name in [name for name in results.further if len(results.inner(name)) == 2][:MAX_MATRICES]:
        pairs.setdefault(tuple(results.inner(name)), []).append(name)
    for (down, across), names in pairs.items():
        centre = results.centre(variables=names)
        point = results.summary[names[0]].isel(centre, missing_dims="ignore")
        there = {dim: point.notnull().any(set(point.dims) - {dim}).values for dim in point.dims}
        kept = {dim: np.flatnonzero(there[dim]) for dim in (down, across)}  # without the padding
        kept = {dim: some[spread(len(some), MAX_SIDE)] for dim, some in kept.items()}
        seeds = [{"seed": int(at)} for at in np.flatnonzero(there.get("seed", [True]))[:SEEDS]]
        parts = slices(results, View(across, y=down), names, [centre | at for at in seeds], kept)
        for plot in compose(parts, STEMS.get(names[0], names[0])):
            # A matrix's first entry says little against an axis, so general figures leave it out.
            yield replace(plot, along=tuple(map(str, results.summary.dims)))
