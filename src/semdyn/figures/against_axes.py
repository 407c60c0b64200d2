"""Figures that suit any sweep: its measures against each axis, and along modes, levels or items."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from semdyn.figures.compose import compose
from semdyn.figures.means import mean_over_seeds
from semdyn.figures.plot import Plot
from semdyn.figures.results import MAIN, OVERLAPS, Grouping, Results
from semdyn.figures.slicing import Slice, View, slices
from semdyn.figures.style import PALETTE
from semdyn.wording import listed

_VARIABLES_PER_FIGURE = 6
# These bound the time to draw. The first two count variables, summed over all views.
_MAX_MAIN = 8
_MAX_FURTHER = 24
_MAX_INNER_DIMS = 4


def own_measures(results: Results) -> Iterator[Plot]:
    """Draw the user's own measures against the axes."""
    return _against_axes(results, "own_by", results.own_variables, _MAX_FURTHER, fallback=False)


def further_measures(results: Results) -> Iterator[Plot]:
    """Draw all further variables against the axes, or in a sweep without axes against the seed."""
    names = results.further_variables
    if "group_error" in results.further_series and len(results.varied) == 1:
        names = ["group_error", *names]  # at the end of training
    yield from _against_axes(results, "further_by", names, _MAX_FURTHER)

    scalars = [name for name in results.further_variables if not results.inner_dims(name)]
    if scalars and not results.varied and "sample" not in results.axes:
        part = Slice(results, View("seed"), scalars[:_VARIABLES_PER_FIGURE])
        yield from compose([part], "further_by_seed")


def main_measures(results: Results) -> Iterator[Plot]:
    """Draw the main measures that change along the axes."""
    # A later phase starts from what is already learned, so the times of its modes say little.
    wanted = (*OVERLAPS, "final_loss") if results.phases else MAIN
    names = [name for name in wanted if name in results.summary]
    return _against_axes(results, "by", names, min(_MAX_MAIN, 4 * len(_views(results))))


def profiles(results: Results) -> Iterator[Plot]:
    """Draw variables along their own dimension, such as `mode`, with colour for the main axis."""
    by_dim = {"mode": [name for name in ("singular_value", "t_half") if name in results.summary]}
    for name in results.further_variables:
        dims = results.inner_dims(name)
        if dims and not results.already_shown(name, dims[:1]):
            by_dim.setdefault(dims[0], []).append(name)

    hue = None
    if results.varied and results.first_phase(results.varied[0]) == 0:
        hue = results.varied[0]
    for dim, names in list(by_dim.items())[:_MAX_INNER_DIMS]:
        # For one or two positions, the figures against the axes say enough.
        if names and (results.summary.sizes[dim] > 2 or not results.varied):
            at = {"phase": 0} if results.phases and dim == "mode" else {}
            part = Slice(results, View(dim, hue), names[:_VARIABLES_PER_FIGURE], at=at)
            yield from compose([part], f"by_{dim}")


def _views(results: Results) -> list[View]:
    """Return few views that together show every axis: long ones as x, short ones as hue or fill."""
    views = []
    remaining = list(results.varied)
    while remaining:
        x = remaining.pop(0)
        short = [axis for axis in remaining if results.summary.sizes[axis] <= len(PALETTE)]
        view = View.choose(results, x, short)
        views.append(view)
        remaining = [axis for axis in remaining if axis not in view.dims]
    return views


def _against_axes(
    results: Results, stem: str, names: Sequence[str], most: int, *, fallback: bool = True
) -> Iterator[Plot]:
    """Draw each view of the variables that no figure has shown in it. The views share `most`."""
    views = _views(results)
    for view in views:
        limit = max(1, most // len(views))
        yield from _draw_view(results, view, f"{stem}_{view.x}", names, limit, fallback=fallback)


def _draw_view(
    results: Results, view: View, stem: str, names: Sequence[str], limit: int, *, fallback: bool
) -> Iterator[Plot]:
    """Draw up to `limit` variables that change in a view, in as many figures as they need.

    The others are named in a caption. With `fallback`, if none changes and no figure has shown this
    axis yet, two are drawn to show just that.
    """
    new = [name for name in names if not results.already_shown(name, view.dims)]
    places = results.phase_places(view.x)
    per_figure = _VARIABLES_PER_FIGURE if len(places) == 1 else _VARIABLES_PER_FIGURE // 2
    number = 0
    for hue, group in _group_by_hue(results, view, new).items():
        grouping = Grouping.at(results, results.centre()) if hue == "group" else None
        positions = {"group": grouping.positions} if grouping else {}
        parts = slices(results, replace(view, hue=hue), group, places, positions)
        group = [name for name in group if not parts[0].mixes_names(name)]

        chosen = [name for name in group if any(_is_informative(part, name) for part in parts)]
        if fallback and not chosen and not _axis_shown(results, view.x, names):
            chosen = [name for name in group if any(part.has(name) for part in parts)][:2]
        constant = [name for name in group if name not in chosen and name not in MAIN]
        chosen, omitted = chosen[:limit], chosen[limit:]
        limit -= len(chosen)
        note = _note_on_missing(constant, omitted)

        for start in range(0, len(chosen), per_figure):
            variables = chosen[start : start + per_figure]
            # If no variable needs the colours, the phases take them and share panels.
            overlay = not any(hue in results.dataset[name].dims for name in variables)
            if overlay:
                parts = slices(results, replace(view, hue=None), variables, places)
            else:
                parts = slices(results, replace(view, hue=hue), variables, places, positions)
            number += 1
            for plot in compose(
                parts, stem if number == 1 else f"{stem}-{number}", overlay=overlay
            ):
                yield replace(plot, caption=plot.caption + note) if start == 0 else plot


def _group_by_hue(
    results: Results, view: View, names: Sequence[str]
) -> dict[str | None, list[str]]:
    """Group variables by the dimension that gets the colours, since a figure has one legend.

    That is the view's hue if it has one, and else a variable's own first dimension, such as `mode`.
    Scalars join the variables along `mode`.
    """
    groups: dict[str | None, list[str]] = {}
    for name in names:
        hue = view.hue
        if hue is None:
            dims = [dim for dim in results.inner_dims(name) if dim != "snapshot"]
            hue = next((dim for dim in dims if results.dataset.sizes[dim] > 1), None)
        groups.setdefault(hue, []).append(name)
    if "mode" in groups and None in groups:
        groups["mode"] = sorted(groups.pop(None) + groups["mode"], key=names.index)
    return groups


def _note_on_missing(constant: Sequence[str], omitted: Sequence[str]) -> str:
    note = ""
    if constant:
        note += f" Constant or empty, and not drawn: {listed(constant)}."
    if omitted:
        note += f" Not drawn: {listed(omitted)}."
    return note


def _axis_shown(results: Results, axis: str, names: Sequence[str]) -> bool:
    """Return whether a figure has an axis. If `names` has further variables, it must show one."""
    plots = [plot for plot in results.drawn if axis in plot.along]
    further = set(names) - set(MAIN)
    if further:
        return any(further.intersection(plot.shows) for plot in plots)
    return bool(plots)


def _is_informative(part: Slice, name: str) -> bool:
    """Return whether a variable changes enough in a slice to deserve a panel."""
    if not part.has(name) or not part.varies(name, 0.02 if name in MAIN else 1e-6):
        return False
    if name == "singular_value":  # it belongs to the table, so only some axes can change it
        means = part.means(name).mean
        return bool((np.fmax.reduce(means, -1) > 1.02 * np.fmin.reduce(means, -1)).any())
    if not name.startswith("final_") or not part.has("singular_value"):
        return True
    # Once a table is learned, the loss is a rounding error and the strengths repeat s.
    s, values = part.data["singular_value"], part.data[name]
    if name == "final_loss":
        return float(abs(values).max()) > 1e-4 * float(s.max()) ** 2
    return float(abs(mean_over_seeds(values) - mean_over_seeds(s)).max()) > 0.02 * float(s.max())
