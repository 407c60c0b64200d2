"""The paper's two phase diagrams, and a heat map of the main measures over any two axes."""

from collections.abc import Iterator
from dataclasses import replace

import xarray as xr

from semdyn.figures.adaptive import has_phase_diagram
from semdyn.figures.compose import compose
from semdyn.figures.plot import Plot
from semdyn.figures.results import OVERLAPS, Results
from semdyn.figures.slicing import Slice, View, slices


def overlap(results: Results) -> Iterator[Plot]:
    """Draw both overlaps against `coherence`, if it is an axis and they were measured."""
    if "coherence" not in results.varied or OVERLAPS[0] not in results.summary:
        return
    sizes_first = sorted(results.varied, key=lambda axis: axis not in ("n_items", "n_features"))
    view = View.choose(results, "coherence", [*sizes_first, *results.inner_dims(OVERLAPS[0])])
    title = "Category recovery against coherence"
    lead = (
        "The squared overlap of the trained network's top singular vectors with the planted "
        "category's (a) items and (b) features. The theory recovers nothing below C = 1."
    )
    note = "Lines are the theory for an infinitely large table (Eqs. S25–S26)."
    yield from compose([Slice(results, view, OVERLAPS)], "overlap", title, lead, theory_note=note)


def transition(results: Results) -> Iterator[Plot]:
    """Draw the transition against the start's size, if that is an axis and a mode was learned."""
    x = next((axis for axis in results.varied if axis in ("eps0", "init_std")), None)
    names = ("transition_ratio", "t_tot")
    if x is None or any(name not in results.summary for name in names):
        return
    # Colour goes to `depth` and fill to `init`, where those are axes.
    others = sorted(results.varied, key=lambda axis: (axis != "depth", axis != "init"))
    view = View.choose(results, x, ["mode"] if others == [x] else others)
    part = Slice(results, view, names, at={"phase": 0} if results.phases else {})
    if not part.has("transition_ratio"):
        return

    # Gaussian starts scatter closely about the decoupled one, so a second line would only blur.
    one_line = view.fill == "init" and x == "eps0" and "decoupled" in part.ticks("init")
    start = "a decoupled start" if one_line else "each run's own start"
    yield from compose(
        [part],
        "transition",
        title="Abruptness of learning against the size of the start",
        lead="(a) The share of a mode's learning time that it spends in transition, rising from "
        "the cutoff f·s to (1 − f)·s; the lower it is, the more learning looks like a sudden "
        "stage. (b) That learning time.",
        theory_note=f"Lines are the theory for {start}.",
        shows_theory=_is_decoupled if one_line else None,
    )


def _is_decoupled(series: xr.Dataset) -> bool:
    return bool(series["init"] == "decoupled")


def heat_map(results: Results) -> Iterator[Plot]:
    """Draw two measures over the two longest axes if both have three values.

    If `coherence` is an axis, it is drawn with the longest other one, however short that is.
    """
    if has_phase_diagram(results):  # which takes its place
        return
    summary = results.summary
    axes = sorted(results.varied, key=lambda axis: (axis != "coherence", -summary.sizes[axis]))
    if len(axes) < 2 or (summary.sizes[axes[1]] < 3 and axes[0] != "coherence"):
        return
    view = View(axes[0], y=axes[1])
    preferred = [
        *results.own_variables[:2],
        *OVERLAPS,
        *results.further_variables[:1],
        *("t_half", "transition_ratio", "final_loss"),
    ]
    names = [name for name in dict.fromkeys(preferred) if name in summary]
    names = [name for name in names if set(view.dims) <= set(summary[name].dims)]
    part = Slice(results, view, names)
    changing = [name for name in names if part.has(name) and part.varies(name)]
    if changing:
        for plot in compose(slices(results, view, changing[:2], [part.place]), "heat_map"):
            yield replace(plot, shows=())  # it has no intervals, so points are still worth drawing
