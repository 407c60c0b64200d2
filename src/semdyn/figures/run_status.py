"""The figure that shows where in a sweep the runs without a result lie."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.patches import Patch

from semdyn.figures.labels import name_axis
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.scales import Scale
from semdyn.figures.style import BLANK, GREY, PALETTE, legend, panels
from semdyn.store.block import Status

_COLOURS = {
    Status.FAILED: PALETTE[1],
    Status.DIVERGED: PALETTE[0],
    Status.MISSING: GREY,
    Status.SKIPPED: BLANK,
}
_MAX_STEPS = 500


def status(results: Results) -> Iterator[Plot]:
    """Draw the share of runs that are missing, diverged or failed, if there are any."""
    flags = results.summary["status"]
    present = [flag for flag in _COLOURS if (flags.values == flag).any()]
    if set(present) <= {Status.SKIPPED}:
        return
    dims = list(results.varied)
    if results.phases:
        dims.append("phase")
    if not dims:
        dims.append(results.axes[0] if results.axes else "seed")
    figure, grid = panels(len(dims), height=1.7)
    for axes, dim in zip(grid, dims, strict=True):
        order = results.order(dim)
        scale = Scale.of(flags[dim].values)
        others = tuple(index for index, name in enumerate(flags.dims) if name != dim)
        # A long axis is pooled into stretches, so that no lone failure falls between two samples.
        starts = np.arange(0, len(order), math.ceil(len(order) / _MAX_STEPS))
        bounds = [*starts, len(order)]
        edges = scale.edges()[bounds]
        base = np.zeros(len(starts))
        for flag in present:
            share = (flags.values == flag).mean(axis=others)[order]
            top = base + 100 * np.add.reduceat(share, starts) / np.diff(bounds)
            axes.stairs(top, edges, baseline=base, fill=True, color=_COLOURS[flag], gid=flag.name)
            base = top
        scale.apply(axes.xaxis)
        axes.set(xlim=(edges[0], edges[-1]), ylim=(0, min(100, 1.1 * base.max())))
        axes.set_ylabel("share of runs (%)")
        name_axis(axes.xaxis, flags[dim])
    legend(figure, [Patch(color=_COLOURS[flag], label=flag.name.lower()) for flag in present])
    caption = "The share of runs that are not done, along each axis, over all others and all seeds."
    yield Plot("status", "Runs that are not done", caption, figure)
