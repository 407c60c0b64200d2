"""How fast a run from random weights approaches the decoupled solution."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.estimates import PowerLaw, power_law
from semdyn.figures import Look, Plot, name_axis, panels, use_log
from semdyn.figures.marks import estimate, intervals
from semdyn.figures.scales import spread
from semdyn.figures.style import BLANK, GREY, INK
from semdyn.reports.page import Table
from semdyn.studies.singular_values import spectrum
from semdyn.studies.study import Answer, Study

TABLES, START = "similarity_0", "init_std"
# A distance counts as resolved while it is this many times the integrator's tolerance.
MARGIN = 300
# An exponent is fitted at this many starts: the smallest whose distance is resolved.
FITTED = 4


@dataclass(frozen=True)
class Distance:
    """A distance from the decoupled solution, which is expected to go as σ^(order·(1 − r))."""

    label: str
    variable: str
    mode: int | None
    order: int

    def of(self, runs: xr.Dataset) -> xr.Dataset:
        """The runs, at this distance's mode."""
        return runs.sel(mode=self.mode) if self.mode else runs

    def ratio(self, runs: xr.Dataset) -> float:
        """r: the weaker singular value over the stronger, for the nearest pair that matters."""
        s = spectrum(runs)
        return float(max(s[1] / s[0], 0 if self.mode == 1 else s[2] / s[1]))


DISTANCES = (
    Distance("strength of mode 1", "strength_gap", 1, 2),
    Distance("strength of mode 2", "strength_gap", 2, 2),
    Distance("coupling", "peak_coupling", None, 1),
)


def analyse(runs: xr.Dataset) -> Answer:
    """Fit each distance's exponent in σ, for each spectrum."""
    if runs.sizes["mode"] < 3 or "rtol" not in runs.coords:
        raise InputError("the decoupling study needs modes: 3 or more, and algorithm: flow.")
    tables = [runs.isel({TABLES: index}) for index in range(runs.sizes[TABLES])]
    records: list[dict[str, Any]] = []
    for table in tables:
        s = spectrum(table)
        fits = {
            distance.label: {
                "fit": _fit(table, distance),
                "expected": distance.order * (1 - distance.ratio(table)),
            }
            for distance in DISTANCES
        }
        ratios = {"s2/s1": float(s[1] / s[0]), "s3/s2": float(s[2] / s[1])}
        records.append({TABLES: table[TABLES].item(), **ratios, **fits})
    rows = [
        [f"{record['s2/s1']:.2f}", f"{record['s3/s2']:.2f}"]
        + [_cell(**record[distance.label]) for distance in DISTANCES]
        for record in records
    ]
    method = (
        f"Exponents in σ with 95% intervals, from the {FITTED} smallest starts at which the "
        "distance is resolved. In parentheses, what the ratio r of the nearest singular values "
        "suggests: 2(1 − r) for a strength and 1 − r for the coupling."
    )
    header = ["s₂/s₁", "s₃/s₂", *(distance.label for distance in DISTANCES)]
    return Answer({"spectra": records}, Table(header, rows), method, _plot(tables, records))


def _cell(fit: PowerLaw | None, expected: float) -> str:
    return f"{fit.exponent if fit else 'not resolved'} ({expected:.3f})"


def _floor(table: xr.Dataset) -> float:
    return MARGIN * float(table["rtol"].max())


def _geometric(values: xr.DataArray) -> tuple[Array, ...]:
    """The geometric mean over seeds, and the ends of its interval."""
    found = estimate(xr.apply_ufunc(np.log, values.where(values > 0)))
    return tuple(np.exp(part.values) for part in (found.mean, found.low, found.high))


def _fit(table: xr.Dataset, distance: Distance) -> PowerLaw | None:
    runs = distance.of(table)
    resolved = np.flatnonzero(_geometric(runs[distance.variable])[0] > _floor(table))
    try:
        return power_law(runs.isel({START: resolved[:FITTED]}), distance.variable, START)
    except InputError:  # too few starts are resolved
        return None


def _plot(tables: list[xr.Dataset], records: list[dict[str, Any]]) -> Plot:
    figure, (gaps, exponents) = panels(2, height=2.8)
    chosen = spread(len(tables), 4)
    for index, place in enumerate(chosen):
        _draw_gap(gaps, tables[place], records[place], Look.nth(index))
    use_log(gaps.xaxis)
    use_log(gaps.yaxis)
    gaps.set_ylim(top=1)
    bottom = gaps.get_ylim()[0]
    gaps.axhspan(bottom, _floor(tables[0]), color=BLANK, alpha=0.6, linewidth=0, zorder=0)
    gaps.set(ylim=(bottom, 3), ylabel="gap of mode 1 to Eq. 6, over s₁")
    name_axis(gaps.xaxis, tables[0][START])
    gaps.legend(loc="upper left", ncols=2, labelspacing=0.25, columnspacing=0.6)

    x = np.array([record["s2/s1"] for record in records])
    looks = [Look(INK), Look(INK, hollow=True), Look(GREY, "s")]
    for distance, look in zip(DISTANCES, looks, strict=True):
        fits = [record[distance.label]["fit"] for record in records]
        ends = [astuple(fit.exponent) if fit else [np.nan] * 3 for fit in fits]
        value, low, high = np.transpose(ends)
        intervals(exponents, x, value, low, high, look, distance.label)
        expected = [record[distance.label]["expected"] for record in records]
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


def _draw_gap(axes: Axes, table: xr.Dataset, record: dict[str, Any], look: Look) -> None:
    distance = DISTANCES[0]
    mean, low, high = _geometric(distance.of(table)[distance.variable])
    intervals(axes, table[START].values, mean, low, high, look, f"s₂/s₁ = {record['s2/s1']:.2f}")
    if fit := record[distance.label]["fit"]:
        span = np.array(fit.span)
        axes.plot(span, fit.prefactor * span**fit.exponent.value, color=look.colour)


STUDY = Study(
    "decoupling",
    "How fast does a run from random weights approach the decoupled solution?",
    (TABLES, START),
    ("strength_gap", "peak_coupling", "singular_value"),
    analyse,
)
