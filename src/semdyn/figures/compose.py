"""Makes a whole figure from slices: a grid of panels, with its legend, title and caption."""

import textwrap
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import CARETDOWNBASE, CARETLEFTBASE, MarkerStyle

from semdyn.figures.custom import NO_KEYS, finish, set_limits
from semdyn.figures.labels import words
from semdyn.figures.marks import CROSS, DASHED, Look, theory_handle
from semdyn.figures.painter import Painter
from semdyn.figures.plot import Plot
from semdyn.figures.scales import evenly_spaced
from semdyn.figures.slicing import Slice
from semdyn.figures.style import GREY, INK, WIDTH, default_columns, panels, subtitle
from semdyn.intervals import CONFIDENCE
from semdyn.sweep.figure_list import TIME, FigureKeys
from semdyn.wording import listed, names_text, number_text, sentence

_MAX_LEGEND_COLOURS = 12
_THEORY_NOTE = "Lines are the theory."
_EDGE_MARKS = (
    ("start", MarkerStyle(CARETLEFTBASE), "at the start"),
    ("outside", MarkerStyle(CARETDOWNBASE), "off the scale"),
)


def compose(
    parts: Sequence[Slice],
    name: str,
    title: str = "",
    lead: str = "",
    *,
    theory_note: str = _THEORY_NOTE,
    keys: FigureKeys = NO_KEYS,
    **options: Any,
) -> list[Plot]:
    """Draw a figure with a row for each variable and a column for each slice.

    Args:
        parts: Slices with the same view and variables. Those without a value are left out.
        name: The name of the figure's files.
        title: Its title. By default, it names the variables and the axes.
        lead: The start of its caption. By default, it names the variables.
        theory_note: The caption's sentence on the theory lines beside points.
        keys: The user's size, labels and limits.
        **options: Those of `Painter`. With `overlay=True`, the slices are colours in one column.

    Returns:
        A list of one plot, or an empty list if no slice has a value.
    """
    parts = [part for part in parts if any(map(part.has, part.variables))]
    if not parts:
        return []
    names = [name for name in parts[0].variables if any(part.has(name) for part in parts)]
    painter = Painter(parts, **options)
    figure, grid = _draw_panels(painter, names, keys.size[0] if keys.size else None)
    set_limits(grid, keys)
    painter.reveal()
    count = len(grid) // len(names)
    rows = [grid[start : start + count] for start in range(0, len(grid), count)]
    finish(figure, rows, legend_handles(painter), keys)
    subtitle(figure, ", ".join(painter.shared_settings))
    if not title:
        title = _default_title(painter, names)
    if not lead:
        lead = variables_sentence(names)
    text = f"{lead} {caption(painter, theory_note)}"
    return [Plot(name, title, text, figure, shows=tuple(names), along=parts[0].along)]


def _draw_panels(
    painter: Painter, names: Sequence[str], inches: float | None
) -> tuple[Figure, list[Axes]]:
    """Draw each variable of each slice. All panels share x, and those of a variable share y."""
    columns = [painter.slices] if painter.overlay else [[part] for part in painter.slices]
    count = len(names) * len(columns)
    # A single row or column of panels is wrapped.
    width = len(columns) if len(names) > 1 and len(columns) > 1 else default_columns(count, inches)
    figure, grid = panels(count, columns=width, height=2.5 if count < 3 else 2.0, width=inches)
    shares_axes = not painter.view.y
    for index, axes in enumerate(grid):
        row, column = divmod(index, len(columns))
        if shares_axes and index > 0:
            axes.sharex(grid[0])
        if shares_axes and column > 0:
            axes.sharey(grid[index - column])
        for part in columns[column]:
            painter.draw(axes, part, names[row])

        if shares_axes and column > 0 and index % width > 0:
            axes.yaxis.label.set_visible(False)
            axes.tick_params(labelleft=False)
        is_lowest = index + width >= count
        axes.xaxis.label.set_visible(is_lowest)
        has_title = row == 0 and not painter.overlay
        settings = _panel_settings(painter, painter.slices[column]) if has_title else []
        _set_panel_title(axes, settings, width, inches if inches else WIDTH)
    return figure, grid


def _panel_settings(painter: Painter, part: Slice) -> list[str]:
    settings = painter.own_settings(part)
    is_one_point = painter.over_time and painter.view.hue not in part.results.axes
    if is_one_point and part.diverged:
        settings.append("diverged")
    return settings


def _set_panel_title(axes: Axes, settings: Sequence[str], columns: int, inches: float) -> None:
    """Put a panel's letter and its settings above it, and above the names of any phases."""
    phases = [text.get_text() for text in axes.texts if text.get_gid() == "phase"]
    pad = 5 + 9 * max((name.count("\n") + 1 for name in phases), default=0)
    # With no-break spaces, a line breaks between two settings and not within one.
    text = ", ".join(settings).replace(" = ", "\xa0=\xa0")
    text = textwrap.fill(text, max(8, min(44, int(12.6 * inches / columns))), max_lines=4)
    axes.set_title(axes.get_title("left"), loc="left", fontsize=9, x=-0.04 * columns, pad=pad)
    axes.set_title(text, pad=pad, fontsize=6.5 if columns > 3 else 8)


def _default_title(painter: Painter, names: Sequence[str]) -> str:
    dataset, view = painter.slices[0].results.dataset, painter.view
    subject = listed(words(dataset[name]) for name in names) if len(names) < 3 else "measures"
    preposition = "over" if view.y or view.x_name == TIME else "against"
    axes = listed(words(dataset[dim]) for dim in (view.x_name, view.y) if dim)
    return f"{sentence(subject)} {preposition} {axes}"


def _mark_ids(painter: Painter) -> set[str | None]:
    """Return the kinds of mark that have been drawn, such as `theory` and `incomplete`."""
    marks = (mark for axes in painter.panels for mark in (*axes.lines, *axes.collections))
    return {mark.get_gid() for mark in marks if mark.get_visible()}


def _visible_hues(painter: Painter) -> list[str]:
    """Return the labels of the colours that some panel shows."""
    lines = (line for axes in painter.panels for line in axes.lines if line.get_visible())
    colours = {line.get_color() for line in lines}
    used = {hue for hue, _ in painter.used_looks}
    looks = painter.looks.items()
    return [label for label, look in looks if label and label in used and look.colour in colours]


def legend_handles(painter: Painter) -> list[Line2D]:
    """Return the legend's entries for all that a painter has drawn."""
    if painter.view.y:
        return []
    marks = _mark_ids(painter)

    def handle(look: Look, label: str) -> Line2D:
        if not painter.over_time:
            return look.handle(label)
        return Line2D(
            [], [], color=look.colour, ls="-." if look.hollow else "-", lw=1.5, label=label
        )

    hues = [handle(painter.looks[label], label) for label in _visible_hues(painter)]
    handles = [hues[index] for index in evenly_spaced(len(hues), _MAX_LEGEND_COLOURS)]
    if not handles and {"theory", "measured"} <= marks:
        handles.append(handle(Look.nth(0), "measured"))

    fills = {fill: look.hollow for (_, fill), look in painter.used_looks.items() if fill}
    handles += [handle(Look(GREY, hollow=hollow), label) for label, hollow in fills.items()]

    if "theory" in marks:
        dashes = Line2D([], [], label="theory", **DASHED)
        handles.append(dashes if painter.over_time else theory_handle())
    if "least" in marks:
        handles.append(Line2D([], [], ls="none", marker="v", color=INK, label="least test loss"))
    if "incomplete" in marks:
        mark = {"linestyle": ":"} if painter.over_time else CROSS
        handles.append(Line2D([], [], color=INK, label="incomplete: some seeds only", **mark))
    for gid, marker, label in _EDGE_MARKS:
        if gid in marks:
            handles.append(
                Line2D([], [], ls="none", marker=marker, color=INK, mew=0, ms=5, label=label)
            )
    return handles


def caption(painter: Painter, theory_note: str = _THEORY_NOTE) -> str:
    """Return the sentences that explain a painter's marks, and say what part of the sweep it is."""
    marks = _mark_ids(painter)
    sentences = [
        *_on_means(painter, marks),
        *_on_gaps(painter, marks),
        *_on_other_marks(painter, marks, theory_note),
        *dict.fromkeys(painter.notes),
        *_on_selection(painter),
    ]
    return " ".join(sentences)


def _on_means(painter: Painter, marks: Collection[str | None]) -> Iterator[str]:
    subject = "Points"
    if painter.view.y:
        subject = "Cells"
    elif painter.over_time:
        subject = "Curves"
    counts = {int(n) for means in painter.drawn for n in np.unique(means.count[~means.incomplete])}
    counts.discard(0)
    if counts == {1}:
        yield f"{subject} are single runs, so they have no intervals."
    elif counts:
        yield f"{subject} are means over {seeds_text(counts)}."
    if painter.coloured_by_group:
        yield "Each item has the colour of its group."

    kinds = {"binomial" if means.binomial.any() else "Student's" for means in painter.drawn}
    intervals = f"{' or '.join(sorted(kinds))} {CONFIDENCE:.0%} intervals"
    if "interval" in marks:
        yield f"Bars are {intervals}, and can be smaller than the points."
    if "band" in marks:
        cut = ", cut to the seeds' range" if "Student's" in kinds else ""
        yield f"Bands are {intervals}{cut}."


def _on_gaps(painter: Painter, marks: Collection[str | None]) -> Iterator[str]:
    if "incomplete" in marks:
        subject = "Crosses"
        if painter.view.y:
            subject = "Hatched cells"
        elif painter.over_time:
            subject = "Dotted stretches"
        incomplete = [means[means.incomplete] for means in painter.drawn]
        least_share = min((means.count / means.runs).min(initial=1) for means in incomplete)
        yield (
            f"{subject} are incomplete, and may be biased: up to {max(1 - least_share, 0.01):.0%} "
            "of the seeds gave no value, as when a run never crosses or diverges."
        )
    if painter.view.y:
        if any((means.count == 0).any() for means in painter.drawn):
            yield "Grey cells have no value."
    elif not painter.over_time and any(
        ((means.count == 0) & (means.runs > 0)).any() for means in painter.drawn
    ):
        yield "Where a point is absent, no seed gave a value."
    if not painter.view.y:
        visible = _visible_hues(painter)
        absent = [label for label in painter.looks if label and label not in visible]
        if visible and absent:
            yield f"There is nothing to draw for {names_text(absent, 6)}."
    if "outside" in marks:
        yield "Carets on a panel's upper or lower edge point to values off the scale."
    if "start" in marks:
        yield "Carets on the left edge are the values at the start; record.t_first shows the rest."


def _on_other_marks(
    painter: Painter, marks: Collection[str | None], theory_note: str
) -> Iterator[str]:
    if "contour" in marks:
        levels = dict.fromkeys(map(number_text, painter.contour_levels))
        yield f"The contour is at {listed(levels)}."
    if "run" in marks:
        yield "Dots mark the points that were run, and cells between them are interpolated."
    if "crossing" in marks:
        bars = f", with its {CONFIDENCE:.0%} interval" if "crossing interval" in marks else ""
        levels = dict.fromkeys(map(number_text, painter.contour_levels))
        yield f"A circle is where a mean passes {listed(levels)}{bars}."
    has_theory = any(np.isfinite(means.theory).any() for means in painter.drawn)
    if "theory" in marks:
        dashed = painter.view.y or painter.over_time
        yield "Dashed lines are the theory." if dashed else theory_note
    elif not (painter.view.y or has_theory or painter.slices[0].results.of_modules):
        yield "No closed form holds here."
    if "least" in marks:
        yield "A triangle marks a curve's least value."
    if "border" in marks:
        yield "Upright lines are the borders of the phases."
    if "diverged" in marks:
        yield "Where all seeds diverged, there is no mean, and the curve is the first seed's."


def _on_selection(painter: Painter) -> Iterator[str]:
    parts = painter.slices
    if painter.x_scale.kind == "ranked" and len(painter.x_scale.values) > 2:
        yield "The horizontal axis is in order but not to scale."
    yield from parts[0].omissions()

    within_runs = [part.held_within_run(name) for part in parts for name in part.variables]
    held = dict.fromkeys(text for text in (*painter.shared_settings, *within_runs) if text)
    if held:
        yield f"Held fixed: {', '.join(held)}."
    if len({part.sweep for part in parts}) == len(parts):  # one slice for each sweep
        for part in parts:
            settings = painter.own_settings(part)[1:]  # the first is the sweep's name
            if part.sweep and settings:
                yield f"In {part.sweep}: {', '.join(settings)}."


def variables_sentence(names: Sequence[str]) -> str:
    """Return the sentence that opens a caption, such as `The variables t_half and t_tot.`"""
    noun = "variables" if len(names) > 1 else "variable"
    return f"The {noun} {listed(names)}."


def seeds_text(counts: Collection[int]) -> str:
    """Return the range of some counts of seeds in words, such as `4 to 16 seeds`."""
    least, most = min(counts, default=0), max(counts, default=0)
    return f"{least} to {most} seeds" if least < most else f"{most} seeds"
