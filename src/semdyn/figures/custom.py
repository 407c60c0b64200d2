"""Applies a user's own size, labels and limits to a figure."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from semdyn.errors import InputError
from semdyn.figures.style import legend
from semdyn.sweep.figure_list import FigureKeys
from semdyn.wording import counted

NO_KEYS = FigureKeys()


def set_limits(grid: Sequence[Axes], keys: FigureKeys) -> None:
    """Give all panels the limits that the user has asked for."""
    for axes in grid:
        for option, axis, limits in (
            ("xlim", axes.xaxis, keys.xlim),
            ("ylim", axes.yaxis, keys.ylim),
        ):
            if limits and axis.get_scale() == "log" and min(limits) <= 0:
                raise InputError("the scale is logarithmic. Give limits above 0.", key=option)
            if limits:
                axes.set(**{option: limits})


def finish(
    figure: Figure, rows: Sequence[Sequence[Axes]], handles: Sequence[Artist], keys: FigureKeys
) -> None:
    """Add the legend, and the user's labels and height. `rows` are the panels of each variable."""
    grid = [axes for row in rows for axes in row]
    bars = [[axes.yaxis] for axes in figure.axes if axes not in grid]
    if keys.xlabel:
        _label([[axes.xaxis for axes in grid]], [keys.xlabel], "xlabel")
    _label([[axes.yaxis for axes in row] for row in rows], keys.ylabel, "ylabel")
    _label(bars, keys.barlabel, "barlabel")

    if len(keys.legend) > len(handles):
        raise InputError(
            f"the legend has {counted(len(handles), 'line')}. Give fewer.", key="legend"
        )
    for handle, text in zip(handles, keys.legend, strict=False):
        handle.set_label(text)
    legend(figure, handles)
    for number, text in enumerate(keys.legend):
        _write(figure.legends[0].get_texts()[number], text, "legend")
    if len(keys.size) == 2:
        figure.set_figheight(keys.size[1])


def _label(groups: Sequence[Sequence[Axis]], texts: Sequence[str], option: str) -> None:
    """Give each group of axes its text, or all groups the only text."""
    if len(texts) > 1 and len(texts) != len(groups):
        raise InputError("give one label, or one for each variable.", key=option)
    for group, text in zip(groups, [*texts] * len(groups), strict=False):
        for axis in group:
            _write(axis.label, text, option)


def _write(label: Text, text: str, option: str) -> None:
    """Write the user's own words, in which `$…$` is maths."""
    label.set(text=text, parse_math=True)
    try:
        label.get_window_extent()
    except (ValueError, RecursionError):
        fix = r"Write maths as in $\alpha_1$, and a dollar as \$."
        raise InputError(f"cannot read the maths in {text}. {fix}", key=option) from None
