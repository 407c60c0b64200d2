"""The threshold by finite-size scaling: where the sizes' curves cross, and how they collapse."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from semdyn.errors import InputError
from semdyn.estimates import Threshold, threshold
from semdyn.estimates.bootstrap import along, why_left_out
from semdyn.figures.labels import name_axis, setting, words
from semdyn.figures.marks import Look, estimate, intervals, seeds_text
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.scales import spread, use_log
from semdyn.figures.style import BLANK, GREY, PALETTE, legend, panels
from semdyn.wording import value_text

MEASURE, AXIS, SIZE = "item_overlap", "coherence", "n_items"


def collapse(results: Results) -> Iterator[Plot]:
    """The crossing and the collapse, if the axes `coherence` and `n_items` give a threshold."""
    if not {AXIS, SIZE} <= set(results.varied) or MEASURE not in results.summary:
        return
    place = results.centre((AXIS, SIZE), [MEASURE]) | dict.fromkeys(results.inner(MEASURE), 0)
    summary = results.summary[[MEASURE, "status"]].isel(place)
    try:
        found = threshold(summary)
    except InputError:  # too few sizes or seeds, or no crossing; `semdyn estimate` says which
        return
    yield collapse_plot(summary, found, held=results.describe(place))


def collapse_plot(summary: xr.Dataset, found: Threshold, held: str = "") -> Plot:
    """The curves from which a threshold was `found`. `held` names the slice that they are."""
    runs = along(summary, found.measure, [found.size, found.axis])
    shown = np.array(found.sizes)[spread(len(found.sizes), len(PALETTE))]
    place, x = found.location, runs[found.axis].values
    figure, (crossing, collapsed) = panels(2, height=2.6, sharey=True)
    handles, counts = [], set()
    for index, size in enumerate(shown):
        factor, look = float(size) ** found.exponent, Look.nth(index)
        plain = estimate(runs.sel({found.size: size}))
        parts = factor * plain.mean.values, factor * plain.low.values, factor * plain.high.values
        intervals(crossing, x, *parts, look)
        intervals(collapsed, (x - place.value) * factor, *parts, look)
        handles.append(look.handle(setting(found.size, value_text(size))))
        counts.update(plain.count.values.tolist())
    means = np.concatenate([line.get_ydata() for line in crossing.lines])
    use_log(crossing.yaxis)
    crossing.set_ylim(np.min(means[means > 0]) / 1.6, np.nanmax(means) * 1.3)
    ends = crossing.get_xlim()
    band = crossing.axvspan(*np.clip([place.low, place.high], *ends), color=BLANK, linewidth=0)
    band.set(zorder=0, label="95% interval of the crossing")
    crossing.set_xlim(ends)
    crossing.axvline(place.value, color=GREY, linestyle=":", gid="threshold")
    collapsed.axvline(0, color=GREY, linestyle=":")

    symbol = "C" if found.axis == AXIS else "x"
    power = "1/3" if np.isclose(found.exponent, 1 / 3) else f"{found.exponent:.3g}"
    name_axis(crossing.xaxis, runs[found.axis])
    quantity = words(summary[found.measure]).replace("$", r"\$")
    crossing.set_ylabel(f"{quantity} × $N^{{{power}}}$", parse_math=True)
    collapsed.set_xlabel(f"({symbol} − {symbol}*) $N^{{{power}}}$", parse_math=True)
    crossing.set_title(f"crossing at {symbol}* = {place}")
    limit = f"at infinite size: {found.limit}" if found.limit else f"finite-size bias: {found.bias}"
    collapsed.set_title(limit)
    legend(figure, [*handles, band])
    caption = (
        f"(a) Scaled by the size N to the assumed power {power}, the curves cross at {symbol}* = "
        f"{place}, with a 95% bootstrap interval over whole seeds. No closed form is used. The "
        f"interval leaves out the finite-size bias ({found.bias}), which is judged from how the "
        "crossing drifts with size. (b) The same points about that crossing; near it, all sizes "
        f"should lie on one curve. Points are means over {seeds_text(counts - {0})}, with "
        "Student's 95% intervals."
    )
    if found.limit:
        caption += f" Corrected for the tables' finite size, the threshold is {found.limit}."
    caption += f" {why_left_out(found.measure, found.left_out)}" * bool(found.left_out)
    caption += f" Held fixed: {held}." * bool(held)
    return Plot("collapse", "The threshold by finite-size scaling", caption, figure)
