"""Figures on a timeline: training and test loss, errors by group and item, and phases' courses."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from semdyn.arrays import Array
from semdyn.figures.groups import Grouping
from semdyn.figures.labels import words
from semdyn.figures.marks import mean_of
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.scales import spread, use_log
from semdyn.figures.style import INK, PALETTE, legend, panels, subtitle
from semdyn.figures.time_course import COURSES, position_name
from semdyn.figures.timeline import THEORY, Timeline, curves_text, timelines
from semdyn.wording import sentence

MAX_COLUMNS = 4
MAX_ITEMS = 64
# A logarithmic panel of losses shows this many powers of ten at most.
DECADES = 8


def generalisation(results: Results) -> Iterator[Plot]:
    """Training and test loss over time, with colour for the main axis, if something is tested."""
    if "test_loss" not in results.trajectories:
        return
    lines, held = timelines(results, ["test_loss", "loss"], len(PALETTE))
    if not lines:
        return
    figure, (training, test) = panels(2, height=2.5)
    handles = []
    for index, (colour, (title, line)) in enumerate(zip(PALETTE, lines.items(), strict=False)):
        own = replace(line, stretches=[s for s in line.stretches if not s.shared])
        shared = replace(line, stretches=[s for s in line.stretches if s.shared and not index])
        for axes, name in ((training, "loss"), (test, "test_loss")):
            own.draw(axes, name, [colour])
            shared.draw(axes, name, [INK])
            line.frame(axes, name, named=not index)
        time = np.concatenate([stretch.time for stretch in line.stretches])
        loss = np.concatenate([mean_of(s.runs["test_loss"]).values for s in line.stretches])
        least = np.nanargmin(loss)
        test.plot(time[least], loss[least], "v", color=colour, ms=7, mec="white", gid="least")
        handles += [Line2D([], [], color=colour, label=title)] * bool(title)
    training.set_ylabel("training loss")
    for axes in (training, test):
        _fit_losses(axes)
    handles.append(Line2D([], [], ls="none", marker="v", color=INK, label="least test loss"))
    caption = (
        "The loss on the entries that are trained on (a), and on the held-out entries or the "
        "teacher's clean table (b). A triangle marks the least of a mean curve. "
    ) + curves_text([*lines.values()], held)
    yield _plot("test_loss", "Training and test loss over time", caption, figure, handles, held)


def _fit_losses(axes: Axes) -> None:
    """Start a panel at 0, or make it logarithmic if its curves fall by orders of magnitude."""
    curves = [np.asarray(line.get_ydata()) for line in axes.lines if line.get_gid() == "measured"]
    values = np.concatenate(curves)
    low, high = np.nanmin(values), np.nanmax(values)
    if high > 200 * low and high > 0:
        use_log(axes.yaxis)
        axes.set_ylim(max(low / 2, high / 10**DECADES), 2 * high)
    else:
        axes.set_ylim(bottom=0)


def errors(results: Results) -> Iterator[Plot]:
    """The groups' errors and the items' over time, if `errors` was recorded."""
    if "item_error" not in results.trajectories:
        return
    grouping = Grouping.at(results, results.centre())
    if grouping:
        yield from _courses(results, "group_error", ["group_error"], "group", grouping.positions)
    count = results.trajectories.sizes["item"]
    items = spread(count, MAX_ITEMS if grouping else len(PALETTE))
    yield from _courses(results, "item_error", ["item_error"], "item", items, grouping)


def across_phases(results: Results) -> Iterator[Plot]:
    """For a sweep with phases, strengths and loss, and each of `COURSES` that was recorded."""
    if not results.phases:
        return
    wanted = [("time_course", ["strength", "loss"], "mode")]
    for stem, names, dim in [*wanted, *((name, [name], dim) for name, dim in COURSES.items())]:
        if all(name in results.trajectories for name in names):
            size = results.trajectories.sizes[dim] if dim else 1
            yield from _courses(results, stem, names, dim, np.arange(min(size, len(PALETTE))))


def _courses(
    results: Results,
    stem: str,
    names: Sequence[str],
    dim: str | None,
    positions: Array,
    grouping: Grouping | None = None,
) -> Iterator[Plot]:
    """A row for each variable and a column for each point, with a curve per position of `dim`."""
    lines, held = timelines(results, names, MAX_COLUMNS, **({dim: positions} if dim else {}))
    if not lines:
        return
    count = len(lines)
    columns = len(names) if count == 1 else 2 if (count, len(names)) == (4, 1) else count
    figure, grid = panels(count * len(names), columns=columns, height=2.5 - 0.3 * len(names))
    colours = grouping.colours(positions) if grouping else PALETTE[: len(positions)]
    handles = {}
    for row, name in enumerate(names):
        along = grid[row * count :][:count]
        for axes, (title, line) in zip(along, lines.items(), strict=True):
            first = line.stretches[0].runs
            if dim and dim in first[name].dims:
                line.draw(axes, name, colours, band=not grouping)
                for index, colour in enumerate(() if grouping else colours):
                    if any(s.runs[name].isel({dim: index}).count() for s in line.stretches):
                        text = position_name(first.isel({dim: index}), dim)
                        handles[index] = Line2D([], [], color=colour, label=text)
            else:
                line.draw(axes, name, [INK if len(names) > 1 else PALETTE[0]])
            top = row == 0 or count == 1
            line.frame(axes, name, named=top)
            leftmost = count == 1 or along.index(axes) % columns == 0
            axes.yaxis.label.set_visible(leftmost)
            axes.tick_params(labelleft=leftmost)
            if top:
                _title(axes, title, columns)
        cut = _share_y(along, [*lines.values()], name if stem.endswith("_error") else None)
    size = results.trajectories.sizes[dim] if dim else 1
    caption = f"The trajectories' {' and '.join(names)}. "
    caption += curves_text([*lines.values()], held, band=not grouping)
    caption += " The early errors run off the top." * cut
    if dim != "group" and len(positions) < size:
        caption += f" It shows {len(positions)} of the {size:,} {dim}s."
    subject = "Learning" if len(names) > 1 else sentence(words(results.trajectories[names[0]]))
    title = f"{subject}, {'across the phases' if results.phases else 'over time'}"
    entries = grouping.handles() if grouping else [*handles.values()]
    yield _plot(stem, title, caption, figure, entries, held)


def _title(axes: Axes, settings: str, columns: int) -> None:
    """Put a panel's letter and its settings above the names of the phases."""
    names = [label.get_text() for above in axes.child_axes for label in above.get_xticklabels()]
    pad = 6 + 8 * max((name.count("\n") + 1 for name in names), default=0)
    # A line breaks between two settings, and not within one.
    text = textwrap.fill(settings.replace(" = ", "\xa0=\xa0"), 88 // max(columns, 2), max_lines=4)
    axes.set_title(axes.get_title("left"), loc="left", fontsize=9, x=-0.05 * columns, pad=pad)
    axes.set_title(text, pad=pad, fontsize=6.5 if columns > 3 else 8)


def _share_y(row: Sequence[Axes], lines: Sequence[Timeline], error: str | None) -> bool:
    """Give panels one scale. True if a shared phase's far larger `error` runs off it."""
    limits = np.array([axes.get_ylim() for axes in row])
    low, high = limits.min(), limits.max()
    own = [stretch for line in lines for stretch in line.stretches if not stretch.shared]
    top = 1.3 * max(float(mean_of(s.runs[error]).max()) for s in own) if error and own else high
    cut = bool(0.02 * high < top < 0.6 * high)
    for axes in row:
        axes.set_ylim((-0.04 * top, top) if cut else (low, high))
    return cut


def _plot(
    name: str, title: str, caption: str, figure: Figure, handles: list[Line2D], held: str
) -> Plot:
    if any(line.get_gid() == "theory" for axes in figure.axes for line in axes.lines):
        handles = [*handles, Line2D([], [], label="theory", **THEORY)]
        caption += " Dashed lines are the theory."
    legend(figure, handles)
    subtitle(figure, held)
    return Plot(name, title, caption, figure)
