"""What a phase of no length measures, against its axis: errors against the share lesioned."""

from collections.abc import Iterator, Sequence

import xarray as xr

from semdyn.figures.chart import Chart, View
from semdyn.figures.groups import Grouping
from semdyn.figures.labels import words
from semdyn.figures.phases import first_phase, in_words, only_measures
from semdyn.figures.plot import Plot
from semdyn.figures.results import Place, Results
from semdyn.figures.style import PALETTE, legend, panels, subtitle
from semdyn.wording import listed, sentence

MAX_PANELS = 3
MAX_OWN = 4
# The dimension that gets colour. No key or variable can have this name.
PART = "the part"


def damage(results: Results) -> Iterator[Plot]:
    """Errors against the axis of the first phase that only measures, there and after it."""
    axes_of = {axis: first_phase(results, axis) for axis in results.varied if results.phases}
    found = [axis for axis, at in axes_of.items() if at and only_measures(results, at)]
    if not found:
        return
    x, first = found[0], axes_of[found[0]]
    phases = range(first, min(first + MAX_PANELS, len(results.phases)))
    place = results.centre([x, "phase"])
    for values in _subjects(results, x, place):
        yield from _plot(results, values, x, phases, place)


def _subjects(results: Results, x: str, place: Place) -> Iterator[xr.DataArray]:
    """Each of the user's own measures that gives numbers, the groups' errors, and the loss."""
    summary = in_words(results).isel(place)
    scalars = [name for name in results.further if not results.inner(name)]
    extra = results.document.get("record", {}).get("extra", [])
    for function in [name.rpartition(":")[2] for name in extra if ":" in name][:MAX_OWN]:
        if function in scalars:
            yield summary[function]
        elif names := [name for name in scalars if name.startswith(f"{function}_")]:
            parts = [name.removeprefix(f"{function}_") for name in names[: len(PALETTE)]]
            values = summary[names[: len(PALETTE)]].to_dataarray(PART, function)
            yield _named(values, parts).assign_attrs(long_name=function.replace("_", " "))
    if grouping := Grouping.at(results, results.centre()):
        last = {**place, "snapshot": -1, "group": grouping.positions}
        values = results.trajectories["group_error"].isel(last).compute(scheduler="synchronous")
        yield _named(values.rename(group=PART), grouping.names).assign_coords(
            {x: summary[x].variable}
        )
    yield summary["final_loss"]


def _named(values: xr.DataArray, names: Sequence[str]) -> xr.DataArray:
    return values.assign_coords({PART: range(len(names)), f"{PART}_name": (PART, list(names))})


def _plot(
    results: Results, values: xr.DataArray, x: str, phases: range, place: Place
) -> Iterator[Plot]:
    name, held = str(values.name), results.describe(place)
    if not values.isel(phase=phases).count():
        return
    status = results.summary["status"]
    status = status.isel(place)
    data = xr.Dataset({"status": status.variable, name: values}, attrs=results.summary.attrs)
    figure, grid = panels(len(phases), height=2.4, sharey=True)
    for axes, position in zip(grid, phases, strict=True):
        one = data.isel(phase=position)
        chart = Chart(Results(one, one), View(x, PART if PART in values.dims else None), [name])
        chart.draw(axes, name)
        axes.set(title=f"after {results.phases[position]}", yscale="linear")
        axes.yaxis.label.set_visible(axes is grid[0])
    grid[0].autoscale(axis="y")
    legend(figure, chart.handles())
    subtitle(figure, held)
    caption = f"The {name} at the end of {listed([results.phases[at] for at in phases])}. "
    caption += chart.caption() + f" Held fixed: {held}." * bool(held)
    title = f"{sentence(words(values))} against {words(data[x])}"
    parts = values[f"{PART}_name"].values if PART in values.dims else ()
    shows = (name, *(f"{name}_{part}" for part in parts))
    yield Plot(f"{name}_by_{x}", title, caption, figure, shows, (x,))
