"""Where nonlinear networks keep the strength-ordered schedule."""

from itertools import product, takewhile
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize

from semdyn.errors import InputError
from semdyn.estimates import Interval
from semdyn.estimates.bootstrap import share_interval, uncensored
from semdyn.figures import Plot, name_axis, panels
from semdyn.figures.marks import draw_cells
from semdyn.figures.page import Table
from semdyn.figures.scales import Scale, evenly_spaced
from semdyn.figures.style import COLOUR_MAP, INK
from semdyn.store.block import Status
from semdyn.studies.study import Answer, Study, spectrum, tied_blocks
from semdyn.summary.seed_means import over_seeds
from semdyn.wording import value_text

AXES = ("activation", "hidden", "eps0")
# With up to this many starts, each gets a tick and the cells show their values.
MOST_LABELLED = 7


def schedules(runs: xr.Dataset) -> xr.Dataset:
    """Return, for each run, whether its levels are `ordered`, and their times' `separation`.

    A level's time is the median `t_half` of its tied modes. The order holds if every level is
    learned, each later than the last. The separation is κ in t ∝ s^(−κ), between the strongest
    level and the weakest; it has no value if either is there from the start or never learned.
    """
    s = spectrum(runs)
    levels = tied_blocks(s)
    if len(levels) < 2:
        raise InputError("a schedule needs modes of two different strengths. Raise modes.")
    half = runs["t_half"].fillna(np.inf).transpose(..., "mode")
    times = np.stack([np.median(half.values[..., level], axis=-1) for level in levels])
    ordered = (times[1:] > times[:-1]).all(axis=0) & np.isfinite(times[-1])
    with np.errstate(divide="ignore", invalid="ignore"):
        separation = np.log(times[-1] / times[0]) / np.log(s[0] / s[levels[-1][0]])
    variables = {
        "ordered": ordered,
        "unlearned": np.isinf(times).any(axis=0),
        "separation": np.where(np.isfinite(separation), separation, np.nan),
    }
    dims = half.dims[:-1]
    coords = {dim: runs[dim].variable for dim in dims}
    dataset = xr.Dataset({name: (dims, values) for name, values in variables.items()}, coords)
    return dataset.where(runs["status"].reset_coords(drop=True) == Status.DONE)


def analyse(runs: xr.Dataset) -> Answer:
    """Measure the share of seeds that keep the order, and the separation, at every point."""
    by_run = schedules(runs)
    reduced = over_seeds(uncensored(by_run["separation"], runs["status"]))
    separation = [reduced.mean, reduced.low, reduced.high]
    records, rows = [], []
    for activation, hidden in product(*(runs[axis].values.tolist() for axis in AXES[:2])):
        line: list[dict[str, Any]] = []
        for eps0 in runs["eps0"].values.tolist():
            place = dict(zip(AXES, (activation, hidden, eps0), strict=True))
            point = by_run.sel(place)
            ordered = point["ordered"].dropna("seed").values
            measured = {
                "seeds": len(ordered),
                "unlearned": int(point["unlearned"].sum()),
                "ordered": share_interval(ordered),
                "separation": Interval(*(float(part.sel(place)) for part in separation)),
            }
            line.append(place | measured)
        records += line
        kept = list(takewhile(lambda entry: entry["ordered"].low > 0.5, line))
        limit = value_text(kept[-1]["eps0"]) if kept else "none"
        first = (str(line[0][name]) for name in ("ordered", "separation"))
        rows.append([activation, str(hidden), limit, *first])
    smallest = value_text(runs["eps0"].values[0])
    header = ["activation", "hidden", "kept up to ε₀", f"share at {smallest}", f"κ at {smallest}"]
    method = (
        "The order counts as kept where the 95% interval of the share of seeds that keep it lies "
        "above ½, there and at all smaller starts. κ is the exponent in t ∝ s^(−κ) between the "
        "strongest and the weakest level: 1 is the linear schedule, and 0 is all at once. It is "
        "not determined if a seed has none."
    )
    plot = _plot(by_run["ordered"].mean("seed"), separation[0], int(runs.sizes["seed"]))
    return Answer({"points": records}, Table(header, rows), method, plot)


def _plot(share: xr.DataArray, separation: xr.DataArray, seeds: int) -> Plot:
    names = share["activation"].values.tolist()
    count = len(names)
    figure, grid = panels(2 * count, columns=count, height=1.6, sharex=True, sharey=True)
    for row, values, label, top, colours in (
        (grid[:count], share, "share of seeds in order", 1.0, COLOUR_MAP),
        (grid[count:], separation, "separation κ", 1.5, "magma"),
    ):
        for axes, name in zip(row, names, strict=True):
            mesh = _draw_map(axes, values.sel(activation=name), top, colours)
        beyond = "neither" if values is share else "both"
        figure.colorbar(mesh, ax=row, label=label, pad=0.015, aspect=14, extend=beyond)
        name_axis(row[0].yaxis, share["hidden"])
    for above, below, name in zip(grid[:count], grid[count:], names, strict=True):
        above.set_title(name)
        name_axis(below.xaxis, share["eps0"])
    caption = (
        f"Above: the share of {seeds} seeds that learn every level of the hierarchy, in the order "
        "of their singular values. A level's time is the median half-rise time of its modes. "
        "Below: the mean exponent κ in "
        "t ∝ s^(−κ) between the strongest and the weakest level, which tends to 1 in a linear "
        "network as the start shrinks. In grey cells some runs have no κ, because a level is "
        "there from the start or is never learned. The axes are in order, but not to scale."
    )
    return Plot("schedule", "Where the order of learning holds", caption, figure)


def _draw_map(axes: Axes, values: xr.DataArray, top: float, colours: str) -> QuadMesh:
    """Draw (hidden, eps0) values as colours from 0 to `top`, and as numbers too if they fit."""
    x_scale, y_scale = (Scale("ranked", values[axis].values) for axis in ("eps0", "hidden"))
    mesh = draw_cells(axes, x_scale, y_scale, values.values, Normalize(0, top), colours)
    y_scale.apply(axes.yaxis)
    shown = evenly_spaced(len(x_scale.values), MOST_LABELLED)
    axes.set_xticks(shown, [value_text(start) for start in x_scale.values[shown]], rotation=90)
    if len(x_scale.values) <= MOST_LABELLED:
        for (row, column), value in np.ndenumerate(values.values):
            if np.isfinite(value):
                text = f"{value:z.1f}".replace("0.", ".").replace("-", "−")
                colour = INK if round(value, 1) > 0.55 * top else "white"
                axes.text(column, row, text, size=6, c=colour, ha="center", va="center")
    return mesh


STUDY = Study(
    "schedule",
    "Where do nonlinear networks keep the strength-ordered schedule?",
    AXES,
    ("t_half", "singular_value"),
    analyse,
)
