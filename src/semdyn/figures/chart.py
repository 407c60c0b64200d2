"""Whole figures from slices: their panels, their legend and their caption."""

import textwrap
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from semdyn.figures.labels import words
from semdyn.figures.marks import Look, seeds_text, theory_handle
from semdyn.figures.means import CROSS, DASHED
from semdyn.figures.painter import Curve, Painter
from semdyn.figures.plot import Plot
from semdyn.figures.scales import Scale, spread
from semdyn.figures.slicing import Slice, View
from semdyn.figures.style import GREY, INK, legend, panels, subtitle
from semdyn.intervals import CONFIDENCE
from semdyn.wording import listed, number_text, sentence

__all__ = ["Chart", "View", "compose"]

MAX_LEGEND = 12
_LINES = "Lines are the theory."


class Chart(Slice):
    """One slice of a sweep, drawn panel by panel; it then gives the legend and the caption.

    Args:
        results: The sweep's datasets.
        view: The dimensions to show. Others within a run are held at their first position.
        variables: Those to be drawn. The slice is where they have most values.

    Example:
        >>> Chart(Results(summary, summary), View("eps0"), ["t_half"]).draw(axes, "t_half")
    """

    @cached_property
    def _painter(self) -> Painter:
        return Painter([self])

    @property
    def scale(self) -> Scale:
        """The scale of x."""
        return self._painter.scale

    def draw(self, axes: Axes, name: str, curve: Curve | None = None) -> None:
        """One variable with its `_theory` twin. `curve` may offer a smooth line in its place."""
        self._painter.draw(axes, self, name, curve)

    def handles(self) -> list[Line2D]:
        """The legend of all that has been drawn."""
        return _handles(self._painter)

    def caption(self, lines: str = _LINES) -> str:
        """What points, bars and lines are, and which part of the sweep is shown."""
        return _caption(self._painter, lines)


def compose(
    parts: Sequence[Slice],
    name: str,
    title: str = "",
    lead: str = "",
    *,
    lines: str = _LINES,
    curve: Curve | None = None,
    overlay: bool = False,
    xscale: str = "auto",
    yscale: str = "auto",
    contour: Sequence[float | str] = (),
) -> list[Plot]:
    """A figure with a row for each variable and a column for each slice, or none if all are empty.

    A row's panels share their scales. With `overlay`, the slices are colours in one column.
    `lead` opens the caption, and `lines` is its sentence on the theory of points.
    """
    parts = [part for part in parts if any(map(part.has, part.variables))]
    if not parts:
        return []
    first, painter = parts[0], Painter(parts, overlay, xscale, yscale, contour)
    dataset, view = first.results.dataset, first.view
    names = [name for name in first.variables if any(part.has(name) for part in parts)]
    columns = [parts] if overlay else [[part] for part in parts]
    count = len(names) * len(columns)
    width = (
        len(columns) if 1 not in (len(names), len(columns)) else 2 if count == 4 else min(count, 3)
    )
    figure, grid = panels(count, columns=width, height=2.5 if count < 3 else 2.0)
    for index, axes in enumerate(grid):
        row, column = divmod(index, len(columns))
        if index and not view.y:
            axes.sharex(grid[0])
            if column:
                axes.sharey(grid[index - column])
        for part in columns[column]:
            painter.draw(axes, part, names[row], curve)
        if column and index % width and not view.y:
            axes.yaxis.label.set_visible(False)
            axes.tick_params(labelleft=False)
        axes.xaxis.label.set_visible(index + width >= count)
        settings = painter.title(part) + ["diverged"] * (
            painter.timed and view.hue not in part.results.axes and part.diverged
        )
        _entitle(axes, [] if overlay or row else settings, width)
    legend(figure, _handles(painter))
    subtitle(figure, ", ".join(painter.held))

    subject = listed(words(dataset[name]) for name in names) if len(names) < 3 else "measures"
    over = listed(words(dataset[dim]) for dim in (view.x, view.y) if dim)
    title = (
        title or f"{sentence(subject)} {'over' if view.y or painter.timed else 'against'} {over}"
    )
    lead = lead or f"The variable{'s' * (len(names) > 1)} {listed(names)}."
    caption = f"{lead} {_caption(painter, lines)}"
    return [Plot(name, title, caption, figure, tuple(names), first.along)]


def _entitle(axes: Axes, settings: Sequence[str], columns: int) -> None:
    """Put a panel's letter and its settings above the names of the phases."""
    names = [text.get_text() for text in axes.texts if text.get_gid() == "phase"]
    pad = 5 + 9 * max((name.count("\n") + 1 for name in names), default=0)
    # A line breaks between two settings, and not within one.
    text = ", ".join(settings).replace(" = ", "\xa0=\xa0")
    text = textwrap.fill(text, 88 // max(columns, 2), max_lines=4)
    axes.set_title(axes.get_title("left"), loc="left", fontsize=9, x=-0.04 * columns, pad=pad)
    axes.set_title(text, pad=pad, fontsize=6.5 if columns > 3 else 8)


def _marks(painter: Painter) -> set[str | None]:
    return {mark.get_gid() for axes in painter.panels for mark in (*axes.lines, *axes.collections)}


def _handles(painter: Painter) -> list[Line2D]:
    def handle(look: Look, label: str) -> Line2D:
        line = Line2D(
            [], [], color=look.colour, ls="-." if look.hollow else "-", lw=1.5, label=label
        )
        return line if painter.timed else look.handle(label)

    marks, used = _marks(painter), {hue for hue, _ in painter.series}
    if painter.view.y:
        return []
    hues = [(look, label) for label, look in painter.looks.items() if label and label in used]
    hues = [hues[at] for at in spread(len(hues), MAX_LEGEND)]
    hues = hues or [(Look.nth(0), "measured")] * ("theory" in marks)
    fills = {fill: Look(GREY, hollow=look.hollow) for (_, fill), look in painter.series.items()}
    handles = [handle(*pair) for pair in hues]
    handles += [handle(look, label) for label, look in fills.items() if label]
    short = {"linestyle": ":"} if painter.timed else CROSS
    further = {
        "theory": Line2D([], [], label="theory", **DASHED) if painter.timed else theory_handle(),
        "least": Line2D([], [], ls="none", marker="v", color=INK, label="least test loss"),
        "incomplete": Line2D([], [], color=INK, label="incomplete: some seeds only", **short),
    }
    return handles + [entry for mark, entry in further.items() if mark in marks]


def _caption(painter: Painter, lines: str) -> str:
    marks, view, first = _marks(painter), painter.view, painter.slices[0]
    counts = {int(n) for m in painter.drawn for n in np.unique(m.count[~m.incomplete])} - {0}
    what = "Cells" if view.y else "Curves" if painter.timed else "Points"
    kinds = {"binomial" if m.binomial.any() else "Student's" for m in painter.drawn}
    interval = f"{' or '.join(sorted(kinds))} {CONFIDENCE:.0%} intervals"
    cut = ", cut to the seeds' range" if "Student's" in kinds else ""
    levels = dict.fromkeys(map(number_text, painter.levels))
    shares = [(m.count[m.incomplete] / m.runs[m.incomplete]).min(initial=1) for m in painter.drawn]
    lacking = max(1 - min(shares, default=1), 0.01)
    empty = any(((m.count == 0) & (m.runs > 0)).any() for m in painter.drawn)
    short = {"Cells": "Hatched cells", "Curves": "Dotted stretches", "Points": "Crosses"}[what]
    within = (part.within(name) for part in painter.slices for name in part.variables)
    held = ", ".join(dict.fromkeys(filter(None, [*painter.held, *within])))
    sentences = {
        f"{what} are single runs, so they have no intervals.": counts == {1},
        f"{what} are means over {seeds_text(counts)}.": counts - {1},
        "Each item has the colour of its group.": painter.by_group,
        f"Bars are {interval}, and can be smaller than the points.": "interval" in marks,
        f"Bands are {interval}{cut}.": "band" in marks,
        f"{short} are incomplete, and may be biased: up to {lacking:.0%} of the seeds gave no "
        "value, as when a run never crosses or diverges.": "incomplete" in marks,
        "Where a point is absent, no seed gave a value.": empty and what == "Points",
        "Grey cells have no value.": view.y and any((m.count == 0).any() for m in painter.drawn),
        f"The contour is at {listed(levels or [''])}.": "contour" in marks,
        "Dashed lines are the theory." if what != "Points" else lines: "theory" in marks,
        "No closed form holds here.": "theory" not in marks and not view.y,
        "A triangle marks a curve's least value.": "least" in marks,
        "Upright lines are the borders of the phases.": "border" in marks,
        "Where all seeds diverged, there is no mean, and the curve is the first seed's.": "diverged"
        in marks,
        "The horizontal axis is in order but not to scale.": painter.scale.kind == "ranked"
        and len(painter.scale.values) > 2,
        " ".join(first.omissions()): True,
        f"Held fixed: {held}.": held,
        **{
            f"In {part.sweep}: {', '.join(painter.title(part)[1:])}.": painter.title(part)[1:]
            for part in painter.slices
            if part.sweep and len({other.sweep for other in painter.slices}) == len(painter.slices)
        },
    }
    return " ".join(text for text, holds in sentences.items() if text and holds)
