"""The paper's two phase diagrams, and a map of the main measures over any two axes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.figures.chart import compose
from semdyn.figures.plot import Plot
from semdyn.figures.results import OVERLAPS, Results
from semdyn.figures.slicing import Slice, View, slices


def overlap(results: Results) -> Iterator[Plot]:
    """Both overlaps against `coherence`, if it is an axis and they were measured."""
    if "coherence" not in results.varied or OVERLAPS[0] not in results.summary:
        return
    others = sorted(results.varied, key=lambda axis: axis not in ("n_items", "n_features"))
    view = View.choose(results, "coherence", [*others, *results.inner(OVERLAPS[0])])
    part = Slice(results, view, OVERLAPS)
    lead = (
        "The squared overlap of the trained network's top singular vectors with the planted "
        "category's (a) items and (b) features. The theory recovers nothing below C = 1."
    )
    lines = "Lines are the theory for an infinitely large table (Eqs. S25–S26)."
    yield from compose([part], "overlap", "Category recovery against coherence", lead, lines=lines)


def transition(results: Results) -> Iterator[Plot]:
    """The transition against `eps0` or `init_std`, if one is an axis and some mode was learned."""
    x = next((axis for axis in results.varied if axis in ("eps0", "init_std")), None)
    shown = ("transition_ratio", "t_tot")
    if x is None or any(name not in results.summary for name in shown):
        return
    others = sorted(results.varied, key=lambda axis: (axis != "depth", axis != "init"))
    view = View.choose(results, x, [*others, *["mode"] * (others == [x])])
    part = Slice(results, view, shown, at={"phase": 0} if results.phases else {})
    # Gaussian starts scatter closely about the decoupled one, and two lines would only blur.
    one_line = view.fill == "init" and x == "eps0" and "decoupled" in part.ticks("init")

    def curve(_: str, series: xr.Dataset) -> tuple[Array, Array] | None:
        return (np.empty(0), np.empty(0)) if one_line and series["init"] != "decoupled" else None

    lead = (
        "(a) The share of a mode's learning time that it spends in transition, rising from the "
        "cutoff f·s to (1 − f)·s; the lower it is, the more learning looks like a sudden stage. "
        "(b) That learning time."
    )
    start = "a decoupled start" if one_line else "each run's own start"
    title = "Abruptness of learning against the size of the start"
    lines = f"Lines are the theory for {start}."
    if part.has(shown[0]):
        yield from compose([part], "transition", title, lead, lines=lines, curve=curve)


def heat_map(results: Results) -> Iterator[Plot]:
    """A map over the two longest axes if both have three values, or over coherence and another."""
    sizes = results.summary.sizes
    ranked = sorted(results.varied, key=lambda axis: (axis != "coherence", -sizes[axis]))
    if len(ranked) < 2 or (sizes[ranked[1]] < 3 and ranked[0] != "coherence"):
        return
    view = View(ranked[0], y=ranked[1])
    wanted = [*results.own[:2], *OVERLAPS, *results.further[:1], "t_half", "transition_ratio"]
    wanted = [name for name in dict.fromkeys([*wanted, "final_loss"]) if name in results.summary]
    wanted = [name for name in wanted if {*view.dims} <= {*results.summary[name].dims}]
    part = Slice(results, view, wanted)
    if names := [name for name in wanted if part.has(name) and part.varies(name)][:2]:
        for plot in compose(slices(results, view, names, [part.place]), "heat_map"):
            yield replace(plot, shows=())  # it has no intervals, so points are still worth drawing
