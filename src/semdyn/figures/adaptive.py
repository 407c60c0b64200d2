"""The figures of sweeps that choose their own points, by sampling keys or refining an axis."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from semdyn.figures.compose import caption, compose, legend_handles
from semdyn.figures.labels import label, name_axis, words
from semdyn.figures.marks import CROSS, PLAIN
from semdyn.figures.painter import Painter
from semdyn.figures.plot import Plot
from semdyn.figures.results import MAIN, Results
from semdyn.figures.scales import fit_y_axis, use_log
from semdyn.figures.slicing import Slice, View, slices
from semdyn.figures.style import GREY, INK, legend, panels, subtitle
from semdyn.store.block import Status
from semdyn.sweep.candidates import RefineKeys
from semdyn.wording import listed, number_text

_MAX_MEASURES = 3
_MAX_KEYS = 6
_MAX_CURVES = 64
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


def phase_diagram(results: Results) -> Iterator[Plot]:
    """Draw the refined measure over its axis and the longest other one, with its boundary."""
    refine = results.refine
    if not has_phase_diagram(results):
        return
    assert refine
    others = [axis for axis in results.varied if axis != refine.axis]
    view = View(refine.axis, y=others[0])
    part = Slice(results, view, [refine.measure], at=_refined_place(results, refine))
    quantity = words(results.dataset[refine.measure])
    for plot in compose([part], "heat_map", f"Phase diagram of the {quantity}"):
        yield replace(plot, shows=())


def has_phase_diagram(results: Results) -> bool:
    """Return whether a sweep has refined a boundary, on more than one curve."""
    refine = results.refine
    if not refine or refine.level is None or refine.measure not in results.summary:
        return False
    return refine.axis in results.varied and len(results.varied) > 1


def _refined_place(results: Results, refine: RefineKeys) -> dict[str, int]:
    """Return the mode and the phase in which the refined measure is read."""
    place = dict.fromkeys(results.inner_dims(refine.measure), refine.mode - 1)
    if results.phases:
        place["phase"] = refine.phase_index(results.phases)
    return place


def refinement(results: Results) -> Iterator[Plot]:
    """Draw every refined curve, and under them the runs that each value of the axis got."""
    summary, refine = results.summary, results.refine
    if not refine or refine.measure not in summary:
        return
    name, axis = refine.measure, refine.axis
    held = _refined_place(results, refine)
    others = [dim for dim in results.axes if dim not in (axis, *held) and summary.sizes[dim] > 1]
    count, places = len(results.places(others)), results.places(others, _MAX_CURVES)
    parts = slices(results, View(axis), [name], [{**place, **held} for place in places])
    if not any(part.has(name) for part in parts):
        return
    painter = Painter(parts, overlay=True)

    figure, (above, below) = panels(2, columns=1, height=1.9, sharex=True, height_ratios=[5, 2])
    x = painter.x_scale.place(parts[0].ticks(axis))
    stacked = np.zeros(len(x))
    for part in parts:
        painter.draw(above, part, name)
        colour = painter.looks[", ".join(painter.own_settings(part))].colour
        means = part.means(name)[0, 0]
        complete = np.isfinite(means.mean) & ~means.incomplete
        if not np.isfinite(means.theory).any():
            above.plot(x[complete], means.mean[complete], color=colour, lw=0.6, ls=":", gid="chord")
        seeds = (part.data["status"] != Status.SKIPPED).sum("seed").values
        below.vlines(x, stacked, stacked + seeds, color=colour, linewidth=2, gid="seeds")
        stacked = stacked + seeds
    handles = []
    if refine.level is not None:
        label = f"level {number_text(refine.level)}"
        handles = [above.axhline(refine.level, color=GREY, linewidth=0.6, zorder=1, label=label)]
    painter.reveal()
    above.xaxis.label.set_visible(False)
    below.set(ylabel="runs", ylim=(0, None))
    name_axis(below.xaxis, summary[axis])
    legend(figure, [*legend_handles(painter), *handles])
    subtitle(figure, ", ".join(painter.shared_settings))
    text = f"(a) The refined {'curves' if count > 1 else 'curve'}. {caption(painter)} "
    if len(parts) < count:
        text += f"It shows {len(parts)} of the {count:,} curves. "
    text += "(b) The runs that each value got. " + _outcome(summary.attrs, refine.precision)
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
