"""How fast a run from random weights approaches the decoupled solution."""

from dataclasses import astuple
from typing import Any

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.figures import Look, Plot, name_axis, panels, use_log
from semdyn.figures.marks import draw_intervals
from semdyn.figures.means import seed_estimate
from semdyn.figures.page import Table
from semdyn.figures.scales import evenly_spaced
from semdyn.figures.style import BLANK, GREY, INK
from semdyn.studies.study import Answer, Study, spectrum, try_power_law

# The axis that changes the table's spectrum, and the one that changes the start's size σ.
TABLES, START = "similarity_0", "init_std"
# A distance counts as resolved while it is over this many times the integrator's tolerance.
MARGIN = 300
# An exponent is fitted at this many starts: the smallest whose distance is resolved.
FITTED = 4

# Each distance from the decoupled solution: its variable, its mode, and its order n. It is
# expected to go as σ^(n·(1 − r)), where r is the nearest ratio of singular values that matters.
FIRST = "strength of mode 1"
DISTANCES = {
    FIRST: ("strength_gap", 1, 2),
    "strength of mode 2": ("strength_gap", 2, 2),
    "coupling": ("peak_coupling", None, 1),
}


def analyse(runs: xr.Dataset) -> Answer:
    """Fit each distance's exponent in σ, for each spectrum."""
    if runs.sizes["mode"] < 3 or "rtol" not in runs.coords:
        raise InputError("the decoupling study needs modes: 3 or more, and algorithm: flow.")
    tables = [runs.isel({TABLES: index}) for index in range(runs.sizes[TABLES])]
    records, rows = [], []
    for table in tables:
        s = spectrum(table)
        upper, lower = float(s[1] / s[0]), float(s[2] / s[1])
        record = {TABLES: table[TABLES].item(), "s2/s1": upper, "s3/s2": lower}
        row = [f"{upper:.2f}", f"{lower:.2f}"]
        for label, (variable, mode, order) in DISTANCES.items():
            part = table.sel(mode=mode) if mode else table
            mean, _, _ = _geometric_mean(part[variable])
            resolved = np.flatnonzero(mean > _resolution(table))
            fit = try_power_law(part.isel({START: resolved[:FITTED]}), variable, START)
            expected = order * (1 - (upper if mode == 1 else max(upper, lower)))
            record[label] = {"fit": fit, "expected": expected}
            row.append(f"{fit.exponent if fit else 'not resolved'} ({expected:.3f})")
        records.append(record)
        rows.append(row)
    method = (
        f"Exponents in σ with 95% intervals, from the {FITTED} smallest starts at which the "
        "distance is resolved. In parentheses, what the ratio r of the nearest singular values "
        "suggests: 2(1 − r) for a strength and 1 − r for the coupling."
    )
    header = ["s₂/s₁", "s₃/s₂", *DISTANCES]
    return Answer({"spectra": records}, Table(header, rows), method, _plot(tables, records))


def _resolution(table: xr.Dataset) -> float:
    """Return the smallest distance that counts as resolved."""
    return MARGIN * float(table["rtol"].max())


def _geometric_mean(values: xr.DataArray) -> tuple[Array, ...]:
    """Return the geometric mean over seeds, and the ends of its interval."""
    estimate = seed_estimate(xr.apply_ufunc(np.log, values.where(values > 0)))
    return tuple(np.exp(part.values) for part in (estimate.mean, estimate.low, estimate.high))


def _plot(tables: list[xr.Dataset], records: list[dict[str, Any]]) -> Plot:
    figure, (gaps, exponents) = panels(2, height=2.8)
    for index, place in enumerate(evenly_spaced(len(tables), 4)):
        table, record, look = tables[place], records[place], Look.nth(index)
        mean, low, high = _geometric_mean(table["strength_gap"].sel(mode=1))
        draw_intervals(gaps, table[START], mean, low, high, look, f"s₂/s₁ = {record['s2/s1']:.2f}")
        fit = record[FIRST]["fit"]
        if fit:
            span = np.array(fit.span)
            gaps.plot(span, fit.prefactor * span**fit.exponent.value, color=look.colour)
    use_log(gaps.xaxis)
    use_log(gaps.yaxis)
    gaps.set_ylim(top=1)
    bottom = gaps.get_ylim()[0]
    gaps.axhspan(bottom, _resolution(tables[0]), color=BLANK, alpha=0.6, linewidth=0, zorder=0)
    gaps.set(ylim=(bottom, 3), ylabel="gap of mode 1 to Eq. 6, over s₁")
    name_axis(gaps.xaxis, tables[0][START])
    gaps.legend(loc="upper left", ncols=2, labelspacing=0.25, columnspacing=0.6)

    x = [record["s2/s1"] for record in records]
    looks = [Look(INK), Look(INK, hollow=True), Look(GREY, "s")]
    for label, look in zip(DISTANCES, looks, strict=True):
        fits = [record[label]["fit"] for record in records]
        ends = [astuple(fit.exponent) if fit else [np.nan] * 3 for fit in fits]
        value, low, high = np.transpose(ends)
        draw_intervals(exponents, x, value, low, high, look, label)
        expected = [record[label]["expected"] for record in records]
        exponents.plot(x, expected, "--" if look.hollow else "-", color=look.colour, linewidth=0.7)
    exponents.set(xlabel="ratio of the first two singular values s₂/s₁", ylabel="exponent in σ")
    exponents.set_ylim(bottom=0)
    exponents.legend(loc="upper right")
    gaps.set_title("lines: fitted power laws")
    exponents.set_title("lines: 2(1 − r) and 1 − r, not fitted")
    caption = (
        "(a) The largest distance of the first mode's strength from Eq. 6, started at the run's "
        "own effective start. Points are geometric means over seeds with Student's 95% intervals, "
        "and lines span the fitted starts. Integration error may matter in the grey band, which "
        "no fit uses. (b) The exponents, with 95% bootstrap intervals. r is s₂/s₁ for mode 1, and "
        "the larger of s₂/s₁ and s₃/s₂ for mode 2 and for the peak coupling. In these tables "
        "s₃/s₂ rises as s₂/s₁ falls."
    )
    return Plot("decoupling", "The approach to the decoupled solution", caption, figure)


STUDY = Study(
    "decoupling",
    "How fast does a run from random weights approach the decoupled solution?",
    (TABLES, START),
    ("strength_gap", "peak_coupling", "singular_value"),
    analyse,
)
