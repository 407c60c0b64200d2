"""The loss of attention, as it steps down from plateau to plateau."""

from collections.abc import Iterator

from matplotlib.lines import Line2D

from semdyn.figures.labels import name_axis
from semdyn.figures.marks import Look
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.scales import use_log
from semdyn.figures.style import GREY, INK, legend, panels, subtitle

_MAX_SEEDS = 6


def staircase(results: Results) -> Iterator[Plot]:
    """Draw the expected loss of single runs, since a mean over seeds would blur their steps."""
    if "population_loss" not in results.trajectories or "plateau_loss" not in results.summary:
        return
    shown = [axis for axis in results.varied if axis == "merged"]
    held = results.centre(shown, ["final_population_loss"])
    places = results.places(shown)
    if not places:
        return
    figure, grid = panels(len(places), sharex=True, sharey=True)
    for axes, place in zip(grid, places, strict=True):
        runs = results.runs({**held, **place}, ["time", "population_loss"], _MAX_SEEDS)
        curves = zip(runs["time"].values, runs["population_loss"].values, strict=True)
        for index, (time, loss) in enumerate(curves):
            axes.plot(time[time > 0], loss[time > 0], c=Look.nth(index).colour, gid="measured")
        plateaus = results.summary["plateau_loss"].isel({**held, **place}, missing_dims="ignore")
        for level in plateaus.max("seed").dropna("plateau").values:
            axes.axhline(level, gid="theory", zorder=0, color=GREY, linestyle=":")
        if results.document.get("record", {}).get("spacing") == "log":
            use_log(axes.xaxis)
        name_axis(axes.xaxis, runs["time"])
        axes.set_title(results.describe(place))
    name_axis(grid[0].yaxis, results.trajectories["population_loss"])
    subtitle(figure, results.describe(held))
    run = Line2D([], [], color=INK, label="one seed")
    plateau = Line2D([], [], color=GREY, linestyle=":", label="fixed points, theory")
    legend(figure, [run, plateau])
    caption = (
        "The loss that each run's weights would have on all sequences. Dotted lines are the "
        "theory's loss once 0, 1, … and all dimensions are learned, in order of variance."
    )
    title = "Plateaus of in-context learning"
    yield Plot("staircase", title, caption, figure, ("population_loss",), ("snapshot",))
