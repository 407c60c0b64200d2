"""Where learning in stages gives way to smooth learning, over the start's size and imbalance."""

from dataclasses import astuple
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.ticker import LogLocator

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.estimates import Interval
from semdyn.estimates.bootstrap import FEWEST_SEEDS, resampled_means
from semdyn.figures import Look, Plot, legend, name_axis, panels, use_log
from semdyn.figures.marks import draw_intervals, theory_handle, theory_line
from semdyn.figures.page import Table
from semdyn.figures.scales import Scale, evenly_spaced
from semdyn.figures.style import COLOUR_MAP, INK
from semdyn.store.block import Status
from semdyn.studies.study import Answer, Study, spectrum
from semdyn.wording import value_text

AXES = ("init", "eps0", "imbalance")
RATIO = "transition_ratio"
# At the boundary a mode waits on its plateau for as long as it then takes to rise.
LEVEL = 0.5


def expected_boundary(start: Array, s: float, cutoff: float) -> Array:
    """Return the imbalance at which a decoupled mode has the ratio ½, or NaN if there is none.

    While a ≪ s, the mode grows as a balanced one from (ε₀ + √(ε₀² + δ²/4))/2. That has the ratio ½
    from ε* = s/(1 + (1/f − 1)³). So δ = 4√(ε*(ε* − ε₀)), up to terms in δ/(f·s).
    """
    critical = s / (1 + (1 / cutoff - 1) ** 3)
    return 4 * np.sqrt(np.where(start < critical, critical * (critical - start), np.nan))


def boundary(curve: xr.DataArray) -> tuple[Interval, float]:
    """Return the imbalance at which (imbalance, seed) ratios first reach a mean of ½, and its step.

    The step is the quotient of the two imbalances on either side. Between them, 1/ratio is
    interpolated along ln δ, since the plateau's length is linear in that. This is done for the mean
    itself (row 0) and for each bootstrap resample, which gives the interval.
    """
    curve = curve.isel(imbalance=(curve.count("seed") >= FEWEST_SEEDS).values)
    if curve.sizes["imbalance"] < 2:
        return Interval(np.nan, -np.inf, np.inf), np.nan
    inverse = 1 / resampled_means(curve.values)  # (resample, imbalance)
    position = np.log(curve["imbalance"].values)
    after = (inverse <= 1 / LEVEL).argmax(axis=1)  # 0 if the mean does not cross
    rows = np.arange(len(inverse))
    left, right = inverse[rows, after - 1], inverse[rows, after]
    steps = np.where(after > 0, position[after] - position[after - 1], np.nan)
    crossings = np.exp(position[after] - steps * (right - 1 / LEVEL) / (right - left))
    seeds = int(curve.count("seed")[after[0]])
    return Interval.of(crossings, seeds), float(np.exp(steps[0]))


def analyse(runs: xr.Dataset) -> Answer:
    """Find the first mode's boundary at every start, in training and in the exact solution."""
    if runs["imbalance"].min() <= 0:
        raise InputError("the boundary is sought along ln(imbalance). Give values above 0.")
    s, cutoff = float(spectrum(runs)[0]), runs["cutoff"].item()
    trained, exact = (runs[name].isel(mode=0, drop=True) for name in (RATIO, f"{RATIO}_theory"))
    # A mean without the seeds that were too slow would describe only the quick ones.
    unfinished = (trained.isnull() & (runs["status"] == Status.DONE)).any("seed")
    trained = trained.where(~unfinished)
    starts, inits = runs["eps0"].values, runs["init"].values.tolist()
    limits = expected_boundary(starts, s, cutoff)
    records: list[dict[str, Any]] = []
    for init in inits:
        for start, limit in zip(starts.tolist(), limits.tolist(), strict=True):
            place = {"init": init, "eps0": start}
            found, step = boundary(trained.sel(place))
            solved = boundary(exact.sel(place))[0].value
            records.append(
                place | {"boundary": found, "step": step, "exact": solved, "limit": limit}
            )
    gaps = abs(trained - exact)
    check = {"runs": int(gaps.count()), "largest_gap": float(gaps.max())}

    unit = 10.0 ** np.floor(np.log10(expected_boundary(np.zeros(1), s, cutoff)[0]))
    rows = []
    for row, (start, limit) in enumerate(zip(starts, limits / unit, strict=True)):
        measured = (_in_units(record["boundary"], unit) for record in records[row :: len(starts)])
        rows.append([value_text(start), *measured, "none" if np.isnan(limit) else f"{limit:.4f}"])
    method = (
        f"The imbalance, in units of {value_text(unit)}, below which the first mode's mean "
        "transition ratio is under ½, so that it waits for longer than it rises; with 95% "
        "intervals over seeds. The last column is 4√(ε*(ε* − ε₀)). "
    )
    if check["runs"]:
        method += (
            f"The trained ratio is within {check['largest_gap']:.1g} of the exact solution's, in "
            f"the {check['runs']:,} runs that have one."
        )
    else:
        method += "No run has an exact solution to check it."
    left_out = int(unfinished.sum())
    if left_out:
        method += f" {left_out:,} points are left out, where a seed is not learned. Raise t_max."
    table = Table(["ε₀", *inits, "closed form"], rows)
    plot = _plot(trained, exact, records, s, cutoff)
    return Answer({"check": check, "boundary": records}, table, method, plot)


def _in_units(found: Interval, unit: float) -> str:
    """Return a boundary as text, in multiples of `unit`."""
    if np.isnan(found.value):
        return "none"
    if found.high - found.low < 1e-4 * unit:  # all seeds agree
        return f"{found.value / unit:.4f}"
    return str(Interval(found.value / unit, found.low / unit, found.high / unit))


def _plot(
    trained: xr.DataArray,
    exact: xr.DataArray,
    records: list[dict[str, Any]],
    s: float,
    cutoff: float,
) -> Plot:
    figure, (diagram, cuts, close_up) = panels(3, height=2.4)
    starts, inits = trained["eps0"].values, trained["init"].values
    shown = {"init": inits[-1]}
    mesh = _draw_diagram(diagram, trained.sel(shown).mean("seed"))
    figure.colorbar(mesh, ax=diagram, pad=0.02, label="transition ratio")
    diagram.set_title(f"{inits[-1]} start")

    critical = float(expected_boundary(np.zeros(1), s, cutoff)[0]) / 4
    # The closed form turns sharply at ε*, so its grid is fine near there.
    between = critical * (1 - np.geomspace(1, 1e-16, 300))
    between = np.union1d(between[between > starts[0]], np.geomspace(starts[0], critical, 100)[:-1])
    line = expected_boundary(between, s, cutoff)
    diagram.plot(between, line, color="white", linewidth=0.9, scalex=False, scaley=False)
    theory_line(close_up, between / critical, line / critical)
    handles = []
    for index, init in enumerate(inits):
        ends = [astuple(record["boundary"]) for record in records if record["init"] == init]
        bounded = np.isfinite(ends).all(axis=1, keepdims=True)
        value, low, high = np.where(bounded, ends, np.nan).T / critical
        if init == shown["init"]:
            diagram.plot(starts, value * critical, "s", color="white", markersize=2.2)
        look = Look(INK, "os^D"[index % 4], hollow=init != inits[-1])
        draw_intervals(close_up, starts / critical, value, low, high, look)
        handles.append(look.handle(f"boundary, {init} start"))
    close_up.set(xlabel="starting strength ε₀/ε*", ylabel="boundary δ/ε*")
    close_up.set(xlim=(-0.05, 1.25), ylim=(0, 4.4))

    for index, column in enumerate(evenly_spaced(len(starts), 4)):
        look, place = Look.nth(index), shown | {"eps0": starts[column]}
        mean, solved = (x.sel(place).mean("seed").dropna("imbalance") for x in (trained, exact))
        cuts.plot(mean["imbalance"].values, mean.values, zorder=3, **look.markers())
        theory_line(cuts, solved["imbalance"].values, solved.values, look)
        handles.append(look.handle(f"ε₀ = {value_text(starts[column])}"))
    cuts.axhline(LEVEL, color=INK, linewidth=0.6, linestyle=":")
    cuts.set(ylabel="transition ratio", ylim=(0, 1.04), title=f"{inits[-1]} start")
    use_log(cuts.xaxis)
    name_axis(cuts.xaxis, trained["imbalance"])
    legend(figure, [*handles, theory_handle()])
    caption = (
        "The share of the first mode's learning time that its transition takes, as a mean over "
        "seeds. (a) Dark is a long plateau and a sudden rise, and light is smooth learning. Each "
        "column is interpolated between the imbalances that it has. White squares are the measured "
        "boundary, at the ratio ½, and the line its closed form. (b) Some columns, with the exact "
        "solution from the same starting weights. (c) The measured boundary with its 95% "
        f"interval, in units of ε* = {critical:.3g}, against δ = 4√(ε*(ε* − ε₀))."
    )
    return Plot("stages", "From stages to smooth learning", caption, figure)


def _draw_diagram(axes: Axes, mean: xr.DataArray) -> QuadMesh:
    """Draw (eps0, imbalance) means. Gaps that refinement left in a column are interpolated."""
    filled = mean.assign_coords(position=np.log(mean["imbalance"]))
    filled = filled.interpolate_na("imbalance", use_coordinate="position")
    across, up = (Scale("log", mean[axis].values) for axis in ("eps0", "imbalance"))
    mesh = axes.pcolormesh(
        across.edges(), up.edges(), filled.values.T, vmin=0, vmax=1, cmap=COLOUR_MAP
    )
    mesh.set_rasterized(True)
    for axis, scale, name in (axes.xaxis, across, "eps0"), (axes.yaxis, up, "imbalance"):
        scale.apply(axis)
        name_axis(axis, mean[name])
    axes.xaxis.set_major_locator(LogLocator(numticks=4))
    axes.spines[:].set_visible(True)
    return mesh


STUDY = Study(
    "stages",
    "Where does learning in stages give way to smooth learning?",
    AXES,
    (RATIO, f"{RATIO}_theory", "singular_value"),
    analyse,
)
