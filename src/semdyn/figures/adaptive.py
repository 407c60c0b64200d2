"""Sweeps that choose their own points: sampled keys, and refined axes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize

from semdyn.figures.labels import label, name_axis, words
from semdyn.figures.marks import PLAIN, fit_values, mean_of, points
from semdyn.figures.plot import Plot
from semdyn.figures.results import MAIN, Results
from semdyn.figures.scales import use_log
from semdyn.figures.style import panels, subtitle
from semdyn.store.block import Status
from semdyn.sweep.candidates import logarithmic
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
    place = results.centre(["sample"])
    data = summary.isel({**place, "sample": slice(MAX_SAMPLES)})
    means = {}
    for name in (*results.further, *MAIN):
        if name in data and "sample" in data[name].dims:
            mean = mean_of(data[name].isel(dict.fromkeys(results.inner(name), 0))).values
            finite = mean[np.isfinite(mean)]
            if finite.size and np.ptp(finite) > 1e-6 * np.abs(finite).max():
                means[name] = mean
    for name, mean in list(means.items())[:MAX_MEASURES]:
        figure, grid = panels(len(draws), columns=min(len(draws), 2))
        inner = ", ".join(f"{dim} 1" for dim in results.inner(name))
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
            fit_values(axes, mean)
            name_axis(axes.xaxis, summary[key])
            name_axis(axes.yaxis, summary[name], inner)
        subtitle(figure, results.describe(place))
        caption = (
            f"The summary's {name} against {listed(keys)}. Each point is one of "
            f"{data.sizes['sample']:,} samples, as its mean over seeds."
        )
        title = f"The {words(summary[name])} over the sampled keys"
        yield Plot(f"sampled_{name}", title, caption, figure, (name,), ("sample",))


def effort(results: Results) -> Iterator[Plot]:
    """A refined curve, above the seeds that each of its values got."""
    summary, how = results.summary, results.document.get("refine")
    if not how or how["measure"] not in summary:
        return
    name, axis = how["measure"], how["axis"]
    place = results.centre([axis], [name])
    data = summary.isel(place)
    seeds = (data["status"] != Status.SKIPPED).sum("seed").values
    inner = dict.fromkeys(results.inner(name), how.get("mode", 1) - 1)
    data = data.isel({axis: seeds > 0, **inner})
    figure, (above, below) = panels(2, columns=1, height=1.7, sharex=True)
    points(above, data[axis].values, data[name])
    below.vlines(data[axis], 0, seeds[seeds > 0], color=PLAIN.colour, gid="seeds")
    below.set(ylabel="seeds", ylim=(0, None))
    section = next((s for s in results.document.values() if isinstance(s, dict) and axis in s), {})
    if logarithmic(section.get(axis) or data[axis].values):
        use_log(below.xaxis)
    name_axis(above.yaxis, summary[name])
    name_axis(below.xaxis, summary[axis])
    subtitle(figure, results.describe(place))
    outcome = {
        "precision": "it met the precision",
        "budget": "its budget was spent",
        "resolution": "the axis had no finer steps",
    }.get(summary.attrs["refine_outcome"])
    caption = "Means over seeds with their 95% intervals, and the seeds that each value got. " + (
        f"The refinement ended after {summary.attrs['refine_rounds']} rounds because {outcome}: "
        f"the error is {summary.attrs['refine_error']:.3g}, for a target of {how['precision']:g}."
        if outcome
        else "The refinement has no result yet."
    )
    yield Plot("refinement", "Where the refinement spent its runs", caption, figure)
