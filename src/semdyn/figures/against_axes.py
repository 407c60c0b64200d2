"""Figures that suit any sweep: its measures against each axis, and along modes, levels or items."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from semdyn.figures.chart import compose
from semdyn.figures.groups import Grouping
from semdyn.figures.marks import mean_of
from semdyn.figures.plot import Plot
from semdyn.figures.results import MAIN, OVERLAPS, Results
from semdyn.figures.slicing import Slice, View, slices
from semdyn.figures.style import PALETTE
from semdyn.wording import listed

PER_FIGURE = 6
# Variables of each kind, over all axes. They bound the time to draw.
MAX_MAIN, MAX_FURTHER, MAX_INNER_DIMS = 8, 24, 4


def views(results: Results) -> list[View]:
    """Few views that together show every axis: long ones along x, short ones by colour or fill."""
    left, found = list(results.varied), []
    while left:
        x = left.pop(0)
        short = [axis for axis in left if results.summary.sizes[axis] <= len(PALETTE)]
        found.append(View.choose(results, x, short))
        left = [axis for axis in left if axis not in found[-1].dims]
    return found


def own_measures(results: Results) -> Iterator[Plot]:
    """The user's own measures against each view's axes."""
    return _against_axes(results, "own_by", results.own, MAX_FURTHER, fallback=False)


def further_measures(results: Results) -> Iterator[Plot]:
    """All further variables against each view's axes; without axes, scalars against the seed."""
    ends = ["group_error"] * ("group_error" in results.series and len(results.varied) == 1)
    yield from _against_axes(results, "further_by", [*ends, *results.further], MAX_FURTHER)
    scalars = [name for name in results.further if not results.inner(name)][:PER_FIGURE]
    if scalars and not results.varied and "sample" not in results.axes:
        yield from compose([Slice(results, View("seed"), scalars)], "further_by_seed")


def main_measures(results: Results) -> Iterator[Plot]:
    """The main measures that change along each view's axes."""
    # A later phase starts from what is learned, so the times of its modes say little.
    wanted = (*OVERLAPS, "final_loss") if results.phases else MAIN
    names = [name for name in wanted if name in results.summary]
    return _against_axes(results, "by", names, min(MAX_MAIN, 4 * len(views(results))))


def _against_axes(
    results: Results, stem: str, names: Sequence[str], most: int, *, fallback: bool = True
) -> Iterator[Plot]:
    """The variables that change. Where none does, a `fallback` of two shows just that."""
    chosen = views(results)
    for view in chosen:
        fresh = [name for name in names if not results.shown(name, view.dims)]
        places = results.phase_places(view.x)
        # A figure has one legend, so where colour is free it needs one inner dimension.
        groups: dict[str | None, list[str]] = {}
        for name in fresh:
            inner = [dim for dim in results.inner(name) if dim != "snapshot"]
            hue = view.hue or next((dim for dim in inner if results.dataset.sizes[dim] > 1), None)
            groups.setdefault(hue, []).append(name)
        if "mode" in groups and None in groups:
            groups["mode"] = sorted(groups.pop(None) + groups["mode"], key=fresh.index)
        room, number = max(1, most // len(chosen)), 0
        for hue, group in groups.items():
            grouping = Grouping.at(results, results.centre()) if hue == "group" else None
            positions = {"group": grouping.positions} if grouping else {}
            own = replace(view, hue=hue)
            parts = slices(results, own, group, places, positions)
            group = [name for name in group if not parts[0].mixes(name)] if parts else group
            telling = [name for name in group if any(_tells(part, name) for part in parts)]
            if fallback and not telling and not _seen(results, view.x, names):
                telling = [name for name in group if any(part.has(name) for part in parts)][:2]
            dull = [name for name in group if name not in telling and name not in MAIN]
            telling, omitted, room = telling[:room], telling[room:], max(0, room - len(telling))
            step = PER_FIGURE if len(places) == 1 else PER_FIGURE // 2
            for first in range(0, len(telling), step):
                page, number = telling[first : first + step], number + 1
                # With no other use for colour, phases share panels.
                overlay = not any(hue in results.dataset[name].dims for name in page)
                own = replace(view, hue=None if overlay else hue)
                parts = slices(results, own, page, places, {} if overlay else positions)
                name = f"{stem}_{view.x}" + f"-{number}" * (number > 1)
                for plot in compose(parts, name, overlay=overlay):
                    notes = {"Constant or empty, and not drawn": dull, "Not drawn": omitted}
                    text = "".join(f" {why}: {listed(n)}." for why, n in notes.items() if n)
                    yield replace(plot, caption=plot.caption + text * (not first))


def _seen(results: Results, axis: str, names: Sequence[str]) -> bool:
    """Whether a figure shows one of some further variables along an axis, or else anything."""
    further = {*names} - {*MAIN}
    return any(axis in p.along and (further & {*p.shows} or not further) for p in results.drawn)


def _tells(part: Slice, name: str) -> bool:
    """Whether a variable tells anything. A fully learned final state is s again, or rounding."""
    if not (part.has(name) and part.varies(name, 0.02 if name in MAIN else 1e-6)):
        return False
    if name == "singular_value":  # it is the table's, so the network's keys leave it as it is
        means = part.means(name).mean
        return bool((np.fmax.reduce(means, -1) > 1.02 * np.fmin.reduce(means, -1)).any())
    if not name.startswith("final_") or not part.has("singular_value"):
        return True
    s, values = part.data["singular_value"], part.data[name]
    if name == "final_loss":
        return float(values.max()) > 1e-4 * float(s.max()) ** 2
    return float(abs(mean_of(values) - mean_of(s)).max()) > 0.02 * float(s.max())


def profiles(results: Results) -> Iterator[Plot]:
    """Variables along their own dimension, such as `mode`, with colour for the main axis."""
    groups = {"mode": [name for name in ("singular_value", "t_half") if name in results.summary]}
    for name in results.further:
        for inner in results.inner(name)[:1]:
            if not results.shown(name, [inner]):
                groups.setdefault(inner, []).append(name)
    for inner, names in list(groups.items())[:MAX_INNER_DIMS]:
        # Up to two positions, the figures against the axes say enough.
        if names and (results.summary.sizes[inner] > 2 or not results.varied):
            main = [axis for axis in results.varied[:1] if not results.first_phase(axis)]
            at = {"phase": 0} if results.phases and inner == "mode" else {}
            part = Slice(results, View(inner, *main), names[:PER_FIGURE], at=at)
            yield from compose([part], f"by_{inner}")
