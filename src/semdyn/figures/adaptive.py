"""Sweeps that choose their own points: sampled keys, and refined axes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize

from semdyn.figures.chart import Chart, View
from semdyn.figures.labels import label, name_axis, words
from semdyn.figures.marks import PLAIN, fit_values
from semdyn.figures.means import CROSS
from semdyn.figures.plot import Plot
from semdyn.figures.results import MAIN, Results
from semdyn.figures.scales import use_log
from semdyn.figures.style import INK, legend, panels, subtitle
from semdyn.store.block import Status
from semdyn.wording import listed

MAX_MEASURES, MAX_KEYS, MAX_SAMPLES = 3, 6, 5000


def _draws(document: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """The keys that are drawn, each with its distribution."""
    found: dict[str, str] = {}
    for name, value in document.items():
        if isinstance(value, dict):
            own = f"{prefix}_{name}" if name.isdigit() else name
            kind = next((kind for kind in ("uniform", "loguniform") if kind in value), None)
            found |= {own: kind} if kind else _draws(value, name)
    return found


def sampled(results: Results) -> Iterator[Plot]:
    """Measures against each drawn key, with colour for another."""
    summary = results.summary
    if summary.sizes.get("sample", 0) < 2:
        return
    draws = dict(list(_draws(results.document).items())[:MAX_KEYS])
    names = [name for name in (*results.further, *MAIN) if name in summary]
    names = [name for name in names if "sample" in summary[name].dims]
    first = np.arange(min(summary.sizes["sample"], MAX_SAMPLES))
    chart = Chart(results, View("sample"), names, positions={"sample": first})
    data = chart.data
    for name in [name for name in names if chart.has(name) and chart.varies(name)][:MAX_MEASURES]:
        means = chart.means(name)[0, 0]
        mean, short = np.where(means.incomplete, np.nan, means.mean), means.incomplete
        figure, grid = panels(len(draws), columns=min(len(draws), 2))
        keys = list(draws)
        for axes, key, other in zip(grid, keys, [*keys[1:], keys[0]], strict=True):
            if other == key:
                axes.scatter(data[key], mean, s=9, color=PLAIN.colour, gid="measured")
            else:
                norm = LogNorm() if draws[other] == "loguniform" else Normalize()
                dots = axes.scatter(data[key], mean, s=9, c=data[other], norm=norm, gid="measured")
                bar = figure.colorbar(dots, ax=axes, label=label(summary[other]))
                if draws[other] == "loguniform":
                    use_log(bar.ax.yaxis)
            if draws[key] == "loguniform":
                use_log(axes.xaxis)
            axes.plot(data[key][short], means.mean[short], c=INK, gid="incomplete", **CROSS)
            fit_values(axes, means.mean)
            name_axis(axes.xaxis, summary[key])
            name_axis(axes.yaxis, summary[name], chart.within(name))
        subtitle(figure, results.describe(chart.place))
        caption = (
            f"The summary's {name} against {listed(keys)}. Each point is one of "
            f"{data.sizes['sample']:,} samples, as its mean over seeds."
            + " Crosses are incomplete: they leave out seeds that gave no value."
            * int(short.any())
        )
        title = f"The {words(summary[name])} over the sampled keys"
        yield Plot(f"sampled_{name}", title, caption, figure, (name,), ("sample",))


def effort(results: Results) -> Iterator[Plot]:
    """A refined curve, above the seeds that each of its values got."""
    summary, how = results.summary, results.document.get("refine")
    if not how or how["measure"] not in summary:
        return
    name, axis = how["measure"], how["axis"]
    at = dict.fromkeys(results.inner(name), how.get("mode", 1) - 1)
    chart = Chart(results, View(axis), [name], at=at)
    seeds = (chart.data["status"] != Status.SKIPPED).sum("seed").values
    figure, (above, below) = panels(2, columns=1, height=1.7, sharex=True)
    chart.draw(above, name)
    above.xaxis.label.set_visible(False)
    below.vlines(chart.scale.place(chart.ticks(axis)), 0, seeds, color=PLAIN.colour, gid="seeds")
    below.set(ylabel="seeds", ylim=(0, None))
    name_axis(below.xaxis, summary[axis])
    legend(figure, chart.handles())
    subtitle(figure, results.describe(chart.place))
    outcome = {
        "precision": "it met the precision",
        "budget": "its budget was spent",
        "resolution": "the axis had no finer steps",
    }.get(summary.attrs["refine_outcome"])
    unmet = "The refinement has no result yet."
    if summary.attrs["refine_outcome"] == "no boundary":
        unmet = "No curve passes the level, so there was no boundary to refine."
    caption = f"(a) The refined curve. {chart.caption()} (b) The seeds that each value got. " + (
        f"The refinement ended after {summary.attrs['refine_rounds']} rounds because {outcome}: "
        f"the error is {summary.attrs['refine_error']:.3g}, for a target of {how['precision']:g}."
        if outcome
        else unmet
    )
    yield Plot("refinement", "Where the refinement spent its runs", caption, figure)
