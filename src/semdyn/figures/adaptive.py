"""The figures of sweeps that choose their own points, by sampling keys or refining an axis."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from semdyn.figures.compose import caption, legend_handles
from semdyn.figures.labels import label, name_axis, words
from semdyn.figures.marks import CROSS, PLAIN
from semdyn.figures.painter import Painter
from semdyn.figures.plot import Plot
from semdyn.figures.results import MAIN, Results
from semdyn.figures.scales import fit_y_axis, use_log
from semdyn.figures.slicing import Slice, View
from semdyn.figures.style import INK, legend, panels, subtitle
from semdyn.store.block import Status
from semdyn.sweep.candidates import RefineKeys
from semdyn.wording import listed

_MAX_MEASURES = 3
_MAX_KEYS = 6
_MAX_SAMPLES = 5000
_REASONS_TO_END = {
    "precision": "it met the precision",
    "budget": "its budget was spent",
    "resolution": "the axis had no finer steps",
}


def sampled(results: Results) -> Iterator[Plot]:
    """Draw a few measures against each sampled key, with colour for the next key."""
    summary = results.summary
    if summary.sizes.get("sample", 0) < 2:
        return
    distributions = dict(list(_distributions(results.document).items())[:_MAX_KEYS])
    names = [name for name in (*results.further_variables, *MAIN) if name in summary]
    names = [name for name in names if "sample" in summary[name].dims]
    samples = np.arange(min(summary.sizes["sample"], _MAX_SAMPLES))
    part = Slice(results, View("sample"), names, positions={"sample": samples})
    changing = [name for name in names if part.has(name) and part.varies(name)]
    for name in changing[:_MAX_MEASURES]:
        text = (
            f"The summary's {name} against {listed(distributions)}. Each point is one of "
            f"{len(samples):,} samples, as its mean over seeds."
        )
        if part.means(name).incomplete.any():
            text += " Crosses are incomplete: they leave out seeds that gave no value."
        title = f"The {words(summary[name])} over the sampled keys"
        figure = _scatter_panels(part, name, distributions)
        yield Plot(f"sampled_{name}", title, text, figure, shows=(name,), along=("sample",))


def _distributions(document: Mapping[str, Any], parent: str = "") -> dict[str, str]:
    """Find the sampled keys of a sweep file, and return the name of each one's distribution."""
    distributions: dict[str, str] = {}
    for name, value in document.items():
        if not isinstance(value, dict):
            continue
        key = f"{parent}_{name}" if name.isdigit() else name  # an entry of a vector
        if "uniform" in value:
            distributions[key] = "uniform"
        elif "loguniform" in value:
            distributions[key] = "loguniform"
        else:
            distributions |= _distributions(value, name)
    return distributions


def _scatter_panels(part: Slice, name: str, distributions: Mapping[str, str]) -> Figure:
    summary, data, keys = part.results.summary, part.data, list(distributions)
    means = part.means(name)[0, 0]
    incomplete = means.incomplete
    complete = np.where(incomplete, np.nan, means.mean)
    figure, grid = panels(len(keys), columns=min(len(keys), 2))
    for axes, key, hue in zip(grid, keys, [*keys[1:], keys[0]], strict=True):
        if hue == key:
            axes.scatter(data[key], complete, s=9, color=PLAIN.colour, gid="measured")
        else:
            log_hue = distributions[hue] == "loguniform"
            norm = LogNorm() if log_hue else Normalize()
            dots = axes.scatter(data[key], complete, s=9, c=data[hue], norm=norm, gid="measured")
            bar = figure.colorbar(dots, ax=axes, label=label(summary[hue]))
            if log_hue:
                use_log(bar.ax.yaxis)
        if distributions[key] == "loguniform":
            use_log(axes.xaxis)
        axes.plot(data[key][incomplete], means.mean[incomplete], c=INK, gid="incomplete", **CROSS)
        fit_y_axis(axes, means.mean)
        name_axis(axes.xaxis, summary[key])
        name_axis(axes.yaxis, summary[name], part.held_within_run(name))
    subtitle(figure, part.results.describe(part.place))
    return figure


def refinement(results: Results) -> Iterator[Plot]:
    """Draw the refined curve, and under it the number of seeds that each of its values got."""
    summary, refine = results.summary, results.document.get("refine")
    if not refine or refine["measure"] not in summary:
        return
    name, axis = refine["measure"], refine["axis"]
    at = dict.fromkeys(results.inner_dims(name), refine.get("mode", 1) - 1)
    if results.phases:
        at["phase"] = RefineKeys(**refine).phase_index(results.document["phases"])
    part = Slice(results, View(axis), [name], at=at)
    painter = Painter([part])

    figure, (above, below) = panels(2, columns=1, height=1.7, sharex=True)
    painter.draw(above, part, name)
    above.xaxis.label.set_visible(False)
    seeds = (part.data["status"] != Status.SKIPPED).sum("seed").values
    below.vlines(painter.x_scale.place(part.ticks(axis)), 0, seeds, color=PLAIN.colour, gid="seeds")
    below.set(ylabel="seeds", ylim=(0, None))
    name_axis(below.xaxis, summary[axis])
    legend(figure, legend_handles(painter))
    subtitle(figure, results.describe(part.place))
    text = (
        f"(a) The refined curve. {caption(painter)} (b) The seeds that each value got. "
        + _outcome(summary.attrs, refine["precision"])
    )
    yield Plot("refinement", "Where the refinement spent its runs", text, figure)


def _outcome(attrs: Mapping[str, Any], target: float) -> str:
    outcome = attrs["refine_outcome"]
    if outcome == "no boundary":
        return "No curve passes the level, so there was no boundary to refine."
    if outcome not in _REASONS_TO_END:
        return "The refinement has no result yet."
    return (
        f"The refinement ended after {attrs['refine_rounds']} rounds because "
        f"{_REASONS_TO_END[outcome]}: the error is {attrs['refine_error']:.3g}, for a target of "
        f"{target:g}."
    )
