"""Shows what a finished panel would hide: values off its scale, and covered curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.markers import CARETDOWN, CARETLEFT, CARETUP, MarkerStyle

from semdyn.arrays import Array
from semdyn.figures.scales import evenly_spaced

_DATA = ("measured", "incomplete", "diverged")
# A stretch of a curve that is off the scale gets this many carets. Each point gets its own.
_CARETS = 5
_LEFT, _UP, _DOWN = map(MarkerStyle, (CARETLEFT, CARETUP, CARETDOWN))
# As shares of a panel's height: curves this close hide each other, and a step this large is plain.
_TOUCHING, _PLAIN_STEP = 0.005, 0.05
# A curve under more than this many others is not made any wider.
_MAX_LAYERS = 3


def reveal(axes: Axes) -> list[str]:
    """Show what a panel hides, once its limits are set. Return the caption's sentences on that."""
    notes = []
    series = []
    for line in list(axes.lines):
        if line.get_gid() == "start":
            _, (height,) = _in_panel(axes, np.ones(1), np.asarray(line.get_ydata()))
            line.set_visible(0 <= height <= 1)
        if line.get_gid() not in (*_DATA, "theory"):
            continue
        x, y = _in_panel(axes, *np.transpose(line.get_xydata()))
        in_range = (x >= 0) & (x <= 1)
        below, above = in_range & (y < -1e-9), in_range & (y > 1 + 1e-9)
        inside = in_range & ~np.isnan(y) & ~below & ~above
        if line.get_gid() == "theory":
            if not inside.any() and not (below.any() and above.any()):
                line.remove()
                notes.append("A line of the theory is off the scale, and is not drawn.")
            continue
        _draw_carets(axes, line, below, edge=0)
        _draw_carets(axes, line, above, edge=1)
        if inside.any():
            series.append((line, x[inside], y[inside]))
        elif not (below | above).any():
            line.set_visible(False)  # which keeps it out of the legend
    if _widen_covered(series):
        notes.append("Where two coincide, the one beneath is drawn larger.")
    return notes


def mark_start(axes: Axes, start: float, first: float, colour: str) -> None:
    """Mark a curve's value at time 0 on a logarithmic axis, if it is far from the `first` drawn."""
    _, (before, after) = _in_panel(axes, np.ones(2), np.array([start, first]))
    if np.isfinite(before) and abs(before - after) > _PLAIN_STEP:
        mark = Line2D([0], [start], marker=_LEFT, color=colour, gid="start", linestyle="none")
        mark.set(transform=axes.get_yaxis_transform(), markersize=5, markeredgewidth=0)
        axes.add_artist(mark)


def _in_panel(axes: Axes, x: Array, y: Array) -> tuple[Array, Array]:
    """Return positions as shares of a panel's sides. A logarithmic scale puts 0 at −∞."""
    shares = []
    for axis, values, limits in (
        (axes.xaxis, x, axes.get_xlim()),
        (axes.yaxis, y, axes.get_ylim()),
    ):
        values = np.append(values, limits)
        if axis.get_scale() == "log":
            with np.errstate(divide="ignore"):
                values = np.log(np.maximum(values, 0))
        shares.append((values[:-2] - values[-2]) / (values[-1] - values[-2]))
    return shares[0], shares[1]


def _is_curve(line: Line2D) -> bool:
    return line.get_linestyle() != "None"


def _draw_carets(axes: Axes, line: Line2D, outside: Array, *, edge: int) -> None:
    """Point at a line's values that are `outside` the panel, from its lower (0) or upper edge."""
    x = np.asarray(line.get_xdata())[outside]
    if not x.size:
        return
    if _is_curve(line):
        # Curves take turns along the edge, or the last one's carets would cover all others.
        earlier = sum(other.get_gid() == "outside" for other in axes.lines)
        x = np.roll(x, -earlier * max(1, len(x) // 30))
        x = x[evenly_spaced(len(x), _CARETS + 1)[:_CARETS]]
    marks = Line2D(x, np.full(len(x), edge), marker=_UP if edge else _DOWN, gid="outside")
    marks.set(color=line.get_color(), linestyle="none", markersize=5, markeredgewidth=0)
    marks.set_transform(axes.get_xaxis_transform())
    axes.add_artist(marks)


def _widen_covered(series: Sequence[tuple[Line2D, Array, Array]]) -> bool:
    """Enlarge each series that a later one of another colour covers. Return whether any is."""
    layers = [0] * len(series)
    for index in reversed(range(len(series))):
        line, x, y = series[index]
        for later, (other, other_x, other_y) in enumerate(series[index + 1 :], index + 1):
            if line.get_color() == other.get_color() or line.get_gid() != other.get_gid():
                continue
            if not _is_curve(line):
                open_ones = {each.get_markerfacecolor() == "none" for each in (line, other)}
                if len(open_ones) > 1 or not np.isin(x, other_x).all():
                    continue
            over = np.interp(x, other_x, other_y, left=np.inf, right=np.inf)
            if np.abs(over - y).max() < _TOUCHING:
                layers[index] = max(layers[index], layers[later] + 1)
        growth = min(layers[index], _MAX_LAYERS)
        line.set_linewidth(line.get_linewidth() + 1.4 * growth)
        line.set_markersize(line.get_markersize() + 2 * growth)
    return any(layers)
