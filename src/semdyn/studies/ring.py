"""How far one axis of a ring's hidden circle leads the other."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import beta

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.estimates import Interval, PowerLaw
from semdyn.estimates.bootstrap import FEWEST_SEEDS, resampled_means, uncensored
from semdyn.figures import Look, Plot, legend, name_axis, panels, use_log
from semdyn.figures.marks import draw_intervals, theory_handle, theory_line
from semdyn.figures.page import Table
from semdyn.figures.scales import evenly_spaced
from semdyn.figures.style import PALETTE
from semdyn.studies.study import Answer, Study, spectrum, tied_blocks, try_power_law
from semdyn.wording import value_text

AXES = ("hidden", "eps0")
# The exponent in width is fitted at this many widths, the largest.
FITTED = 4


def expected_lead(hidden: Array, s: float, stronger: int) -> Array:
    """Return the mean lead as ε₀ → 0, for a tied pair that follows some `stronger` modes.

    The pair starts at the eigenvalues of a 2 × 2 Wishart matrix with one degree of freedom for
    each of the n units that are left, and both grow as e^(2st). Their log ratio has the mean
    B(½, (n − 1)/2).
    """
    free = np.asarray(hidden, dtype=float) - stronger
    return np.asarray(beta(0.5, np.where(free > 1, free - 1, np.nan) / 2) / (2 * s))


def analyse(runs: xr.Dataset) -> Answer:
    """Measure the lead at every point, and fit its exponents in width and in the start."""
    s = spectrum(runs)
    pair = next((block for block in tied_blocks(s) if len(block) == 2), None)
    if pair is None:
        raise InputError("no tied pair is among the recorded modes. Use a ring, and modes: 3.")
    first, second = (runs["t_half"].isel(mode=index, drop=True) for index in pair)
    lead, transition = second - first, runs["t_trans"].isel(mode=pair[0], drop=True)
    measures = {
        "lead": lead,
        "share_of_transition": lead / transition,
        "share_of_time": lead / second,
    }
    means = {
        name: _bootstrapped_means(uncensored(values, runs["status"]))
        for name, values in measures.items()
    }
    leads = runs.assign(lead=lead)
    widths, starts = (runs[axis].values for axis in AXES)
    expected = expected_lead(widths, s[pair[0]], pair[0])
    points = [
        {
            "hidden": widths[row].item(),
            "eps0": starts[column].item(),
            "seeds": int(lead[row, column].count()),
            **{name: values[row][column] for name, values in means.items()},
            "expected_lead": float(expected[row]),
        }
        for row, column in np.ndindex(len(widths), len(starts))
    ]
    in_width = try_power_law(leads.isel(eps0=0, hidden=slice(-FITTED, None)), "lead", "hidden")
    in_start = try_power_law(leads.isel(eps0=slice(3), hidden=-1), "lead", "eps0")
    estimates = {"exponent_in_width": in_width, "exponent_in_start": in_start, "points": points}

    small, large = value_text(starts[0]), value_text(starts[-1])
    header = ["hidden", *(f"lead at ε₀ = {e}" for e in (large, small)), "limit", "of a transition"]
    rows = [
        [str(width), str(line[-1]), str(line[0]), f"{limit:.3f}", str(share[0])]
        for width, line, limit, share in zip(
            widths, means["lead"], expected, means["share_of_transition"], strict=True
        )
    ]
    method = (
        "The mean time, in τ, between the two axes' half-rises, with 95% intervals. The limit is "
        "the closed form for ε₀ → 0, and the last column is the lead at the smallest start over "
        f"the leading axis's t_trans. The lead's exponent in width is {_fit_text(in_width)}, and "
        f"in ε₀ it is {_fit_text(in_start)}. A mean is not determined while a seed has not learned "
        "both axes."
    )
    plot = _plot(runs, means, s[pair[0]], pair[0])
    return Answer(estimates, Table(header, rows), method, plot)


def _bootstrapped_means(values: xr.DataArray) -> list[list[Interval]]:
    """Bootstrap the means by width and start. Student's interval would hide the skew."""
    means, counts = resampled_means(values.values), values.count("seed").values
    means[:, counts < FEWEST_SEEDS] = np.nan
    return [
        [Interval.of(means[:, row, column], int(count)) for column, count in enumerate(line)]
        for row, line in enumerate(counts)
    ]


def _fit_text(fit: PowerLaw | None) -> str:
    if fit is None:
        return "not determined"
    return f"{fit.exponent} from {value_text(fit.span[0])} to {value_text(fit.span[1])}"


def _plot(runs: xr.Dataset, means: dict[str, Any], s: float, stronger: int) -> Plot:
    figure, (by_width, by_start, relative) = panels(3, height=2.3)
    widths, starts = (runs[axis].values for axis in AXES)
    lead, share = (
        np.array([[(cell.value, cell.low, cell.high) for cell in line] for line in means[name]])
        for name in ("lead", "share_of_time")
    )
    for column in sorted({0, len(starts) - 1}, reverse=True):  # the largest and smallest start
        mean, low, high = lead[:, column].T
        label = f"ε₀ = {value_text(starts[column])}"
        draw_intervals(by_width, widths, mean, low, high, Look(hollow=column > 0), label)
    between = np.geomspace(widths[0], widths[-1], 200)
    theory_line(by_width, between, expected_lead(between, s, stronger))
    by_width.legend(loc="upper right")

    handles = []
    for index, row in enumerate(evenly_spaced(len(widths), len(PALETTE) - 2)):
        look = Look.nth(index)
        for axes, values in ((by_start, lead), (relative, share)):
            mean, low, high = values[row].T
            draw_intervals(axes, starts, mean, low, high, look)
        limit = expected_lead(np.full(len(starts), widths[row]), s, stronger)
        theory_line(by_start, starts, limit, look)
        handles.append(look.handle(f"{widths[row]} hidden units"))
    for axes, axis in ((by_width, "hidden"), (by_start, "eps0"), (relative, "eps0")):
        use_log(axes.xaxis)
        use_log(axes.yaxis)
        name_axis(axes.xaxis, runs[axis])
    by_start.sharey(by_width)
    by_width.set_ylabel("lead of the first axis (τ)")
    by_start.set_ylabel(by_width.get_ylabel())
    relative.set_ylabel("lead / time to both axes")
    legend(figure, [*handles, theory_handle("limit of small starts")])
    caption = (
        "The time between the half-rises of the two singular values of the ring's first tied "
        "block, (a) against width and (b) against the start, and (c) as a share of the time until "
        f"the second. Points are means over {runs.sizes['seed']} seeds with 95% bootstrap "
        "intervals. A seed keeps its directions at every start, so the points of one width share "
        "their error. Lines are the closed form for ε₀ → 0, with nothing fitted."
    )
    return Plot("ring", "One axis of the hidden circle leads", caption, figure)


STUDY = Study(
    "ring",
    "On a ring, how far does one axis of the hidden circle lead the other?",
    AXES,
    ("t_half", "t_trans", "singular_value"),
    analyse,
)
