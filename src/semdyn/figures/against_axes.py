"""Figures that suit any sweep: its measures against each axis, and along modes, levels or items."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from semdyn.figures.chart import Chart, View, caveat
from semdyn.figures.labels import words
from semdyn.figures.marks import mean_of
from semdyn.figures.plot import Plot
from semdyn.figures.results import MAIN, Results
from semdyn.figures.style import PALETTE, legend, panels, subtitle
from semdyn.wording import listed, sentence

PER_FIGURE = 6
# Panels for the main measures and for further ones, over all axes. They bound the time to draw.
MAIN_PANELS = 8
FURTHER_PANELS = 24
MAX_INNER_DIMS = 4
TIMES = ("t_half", "transition_ratio")


def views(results: Results) -> list[View]:
    """Few views that together show every axis: long ones along x, short ones by colour or fill."""
    left, found = list(results.varied or [a for a in results.axes[:1] if a != "sample"]), []
    while left:
        x = left.pop(0)
        short = [axis for axis in left if results.summary.sizes[axis] <= len(PALETTE)]
        found.append(View.choose(results, x, short))
        left = [axis for axis in left if axis not in found[-1].dims]
    return found


def main_measures(results: Results) -> Iterator[Plot]:
    """The main measures that change along each view's axes."""
    chosen = views(results)
    for view in chosen:
        names = [name for name in MAIN if name in results.summary]
        chart = Chart(results, _with_inner(results, view, "mode"), names)
        present = [name for name in names if chart.has(name)]
        telling = [name for name in present if chart.varies(name) and _informs(chart, name)]
        fresh = [name for name in telling or present[:2] if not results.shown(name, view.dims)]
        if fresh:
            most = min(4, max(1, MAIN_PANELS // len(chosen)))
            yield _plot(f"by_{view.x}", "Main measures", chart, fresh[:most])


def _informs(chart: Chart, name: str) -> bool:
    """Whether a variable tells anything. A fully learned final state is s again, or rounding."""
    if not name.startswith("final_") or not chart.has("singular_value"):
        return True
    s, values = chart.data["singular_value"], chart.data[name]
    if name == "final_loss":
        return float(values.max()) > 1e-4 * float(s.max()) ** 2
    return float(abs(mean_of(values) - mean_of(s)).max()) > 0.02 * float(s.max())


def further_measures(results: Results) -> Iterator[Plot]:
    """Every other variable against each view's axes; without axes, scalars against the seed."""
    chosen, names = views(results), results.further
    if not chosen:
        chosen, names = [View("seed")], [name for name in names if not results.inner(name)]
    names.sort(key=lambda name: len(results.inner(name)))
    most = max(1, FURTHER_PANELS // len(chosen))
    for view in chosen:
        fresh = [name for name in names if not results.shown(name, view.dims)]
        # A figure has one legend, so where colour is free it needs one inner dimension.
        groups: dict[str, list[str]] = {}
        for name in fresh[:most]:
            inner = "mode" if view.hue else next(iter(results.inner(name)), "mode")
            groups.setdefault(inner, []).append(name)
        pages = [
            (inner, group[first : first + PER_FIGURE])
            for inner, group in groups.items()
            for first in range(0, len(group), PER_FIGURE)
        ]
        for number, (inner, page) in enumerate(pages, 1):
            coloured = any(inner in results.inner(name) for name in page)
            chart = Chart(results, _with_inner(results, view, inner) if coloured else view, page)
            if present := [name for name in page if chart.has(name)]:
                name = f"further_by_{view.x}" + f"-{number}" * (number > 1)
                omitted = fresh[most:] if number == len(pages) else []
                yield _plot(name, "Further measures", chart, present, omitted)


def _with_inner(results: Results, view: View, inner: str) -> View:
    """The view, with colour for a dimension within a run if no axis needs it."""
    free = view.hue is None and results.summary.sizes.get(inner, 0) > 1
    return replace(view, hue=inner) if free else view


def profiles(results: Results) -> Iterator[Plot]:
    """Variables along their own dimension, such as `mode`, with colour for the main axis."""
    groups = {"mode": [name for name in ("singular_value", "t_half") if name in results.summary]}
    for name in results.further:
        for inner in results.inner(name)[:1]:
            if not results.shown(name, [inner]):
                groups.setdefault(inner, []).append(name)
    for inner, names in list(groups.items())[:MAX_INNER_DIMS]:
        # Up to two positions, the figures against the axes say enough.
        if not names or (results.summary.sizes[inner] < 3 and results.axes):
            continue
        view = View(inner, next(iter(results.varied), None))
        chart = Chart(results, view, names[:PER_FIGURE])
        if present := [name for name in names[:PER_FIGURE] if chart.has(name)]:
            yield _plot(f"by_{inner}", "Measures", chart, present, names[PER_FIGURE:])


def _plot(
    name: str, subject: str, chart: Chart, variables: Sequence[str], omitted: Sequence[str] = ()
) -> Plot:
    summary = chart.results.summary
    figure, grid = panels(len(variables), height=2.3 if len(variables) < 3 else 2.1)
    for axes, variable in zip(grid, variables, strict=True):
        chart.draw(axes, variable)
    legend(figure, chart.handles())
    subtitle(figure, chart.results.describe(chart.place))
    noun = "variables" if len(variables) > 1 else "variable"
    caption = f"The summary's {noun} {listed(variables)}. {chart.caption()}"
    if any(variable in TIMES and chart.has(f"{variable}_theory") for variable in variables):
        caption += caveat(chart.results)
    if omitted:
        caption += f" Not drawn: {listed(omitted)}."
    if len(variables) == 1:
        subject = sentence(words(summary[variables[0]]))
    title = f"{subject} against {words(summary[chart.view.x])}"
    return Plot(name, title, caption, figure, tuple(variables), chart.along)
