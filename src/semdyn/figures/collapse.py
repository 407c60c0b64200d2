"""The threshold by finite-size scaling: where the sizes' curves cross, and how they collapse."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from semdyn.errors import InputError
from semdyn.estimates import Threshold, threshold
from semdyn.estimates.bootstrap import along, why_left_out
from semdyn.figures.compose import seeds_text
from semdyn.figures.labels import name_axis, setting, words
from semdyn.figures.marks import Look, draw_intervals
from semdyn.figures.means import seed_estimate
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.scales import evenly_spaced, use_log
from semdyn.figures.style import BLANK, GREY, PALETTE, legend, panels
from semdyn.wording import value_text

MEASURE, AXIS, SIZE = "item_overlap", "coherence", "n_items"


def collapse(results: Results) -> Iterator[Plot]:
    """Draw the crossing and the collapse, if `coherence` and `n_items` give a threshold."""
    if not {AXIS, SIZE} <= set(results.varied) or MEASURE not in results.summary:
        return
    place = results.centre((AXIS, SIZE), [MEASURE]) | dict.fromkeys(results.inner_dims(MEASURE), 0)
    summary = results.summary[[MEASURE, "status"]].isel(place)
    try:
        found = threshold(summary)
    except InputError:  # too few sizes or seeds, or no crossing; `semdyn estimate` says which
        return
    yield collapse_plot(summary, found, held=results.describe(place))


def collapse_plot(summary: xr.Dataset, found: Threshold, held: str = "") -> Plot:
    """Draw the curves in which a threshold was `found`. `held` says where other axes are held."""
    runs = along(summary, found.measure, [found.size, found.axis])
    shown = np.array(found.sizes)[evenly_spaced(len(found.sizes), len(PALETTE))]
    location, x = found.location, runs[found.axis].values
    figure, (crossing, collapsed) = panels(2, height=2.6, sharey=True)
    handles, counts = [], set()
    for index, size in enumerate(shown):
        look = Look.nth(index)
        factor = float(size) ** found.exponent
        estimate = seed_estimate(runs.sel({found.size: size}))
        mean, low, high = (factor * y.values for y in (estimate.mean, estimate.low, estimate.high))
        draw_intervals(crossing, x, mean, low, high, look)
        draw_intervals(collapsed, (x - location.value) * factor, mean, low, high, look)
        handles.append(look.handle(setting(found.size, value_text(size))))
        counts.update(estimate.count.values.tolist())

    means = np.concatenate([line.get_ydata() for line in crossing.lines])
    use_log(crossing.yaxis)
    crossing.set_ylim(np.min(means[means > 0]) / 1.6, np.nanmax(means) * 1.3)
    limits = crossing.get_xlim()
    left, right = np.clip([location.low, location.high], *limits)
    band = crossing.axvspan(left, right, color=BLANK, linewidth=0)
    band.set(zorder=0, label="95% interval of the crossing")
    crossing.set_xlim(limits)
    crossing.axvline(location.value, color=GREY, linestyle=":", gid="threshold")
    collapsed.axvline(0, color=GREY, linestyle=":")

    symbol = "C" if found.axis == AXIS else "x"
    power = "1/3" if np.isclose(found.exponent, 1 / 3) else f"{found.exponent:.3g}"
    name_axis(crossing.xaxis, runs[found.axis])
    quantity = words(summary[found.measure]).replace("$", r"\$")
    crossing.set_ylabel(f"{quantity} × $N^{{{power}}}$", parse_math=True)
    collapsed.set_xlabel(f"({symbol} − {symbol}*) $N^{{{power}}}$", parse_math=True)
    crossing.set_title(f"crossing at {symbol}* = {location}")
    limit = f"at infinite size: {found.limit}" if found.limit else f"finite-size bias: {found.bias}"
    collapsed.set_title(limit)
    legend(figure, [*handles, band])
    caption = (
        f"(a) Scaled by the size N to the assumed power {power}, the curves cross at {symbol}* = "
        f"{location}, with a 95% bootstrap interval over whole seeds. No closed form is used. The "
        f"interval leaves out the finite-size bias ({found.bias}), which is judged from how the "
        "crossing drifts with size. (b) The same points about that crossing; near it, all sizes "
        f"should lie on one curve. Points are means over {seeds_text(counts - {0})}, with "
        "Student's 95% intervals."
    )
    if found.limit:
        caption += f" Corrected for the tables' finite size, the threshold is {found.limit}."
    if found.left_out:
        caption += f" {why_left_out(found.measure, found.left_out)}"
    if held:
        caption += f" Held fixed: {held}."
    return Plot("collapse", "The threshold by finite-size scaling", caption, figure)
