"""How every figure looks: a journal's sizes, and colours that all readers can tell apart."""

import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from string import ascii_lowercase
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's palette. Each colour has its own marker, so that figures also read in grey.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MORE_COLOURS = ("#332288", "#999933", "#882255", "#777777")  # from Tol's muted scheme
MARKERS = ("o", "s", "^", "D", "v", "P")
INK = "#222222"
GREY = "#8A8A8A"
NOTE = "#555555"  # text that is no data, such as the names of phases
BLANK = "#DDDDDD"  # a cell without a value
COLOUR_MAP = "viridis"
SIGNED_MAP = "RdBu_r"  # blue and red stay apart for all readers, and zero is white
WIDTH = 7.0  # inches: both columns of a journal's page
_NARROWEST_PANEL = 1.6
DPI = 200

_SETTINGS: dict[Any, Any] = {
    "figure.dpi": DPI,
    "font.size": 8,
    "figure.titlesize": 8,
    "axes.titlesize": 8,
    "axes.titley": 1.0,  # saves measuring every title
    "legend.fontsize": 7.5,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "text.parse_math": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.2,
    "legend.frameon": False,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.4,
    "image.cmap": COLOUR_MAP,
    "figure.constrained_layout.w_pad": 0.06,
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.h_pad": 0.05,
    "svg.hashsalt": "semdyn",  # or the ids in an SVG file are random
    "pdf.fonttype": 42,  # journals refuse Type 3. Embedding is slow, so use few typefaces
}


@contextmanager
def style() -> Iterator[None]:
    """Apply semdyn's style within a `with` block, in place of the user's matplotlibrc.

    Names from a sweep may hold `$`, so mathtext is off within the block. Pass `parse_math=True` for
    your own labels, or set them on the figure of a finished `Plot`.

    Example:
        >>> with style():
        ...     figure, (axes,) = panels(1)
    """
    defaults = {key: value for key, value in mpl.rcParamsDefault.items() if key != "backend"}
    with mpl.rc_context(defaults | _SETTINGS), warnings.catch_warnings():
        # A script that the font lacks shows as boxes; the report's captions have it right.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panels(
    count: int,
    *,
    columns: int | None = None,
    height: float = 2.3,
    width: float | None = None,
    **sharing: Any,
) -> tuple[Figure, list[Axes]]:
    """Make a figure of empty, lettered panels.

    Args:
        count: The number of panels.
        columns: How many stand in a row (default: up to 3, and 2 for four panels).
        height: The height of each row, in inches.
        width: That of the figure (default: 7, or less for a single column).
        **sharing: `sharex` and `sharey`, as for matplotlib's `subplots`.

    Returns:
        The figure, and its panels in reading order.

    Example:
        >>> figure, (left, right) = panels(2, sharey=True)
    """
    if not columns:
        columns = default_columns(count, width)
    rows = math.ceil(count / columns)
    if not width:
        width = WIDTH if columns > 1 else 0.62 * WIDTH
    figure = Figure(figsize=(width, rows * height + 0.4), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in grid[count:]:
        spare.remove()
    if count > 1:
        for axes, letter in zip(grid[:count], ascii_lowercase, strict=False):
            axes.set_title(f"({letter})", loc="left", fontsize=9, x=-0.1)
    return figure, grid[:count]


def default_columns(count: int, width: float | None = None) -> int:
    """Return how many of `count` panels stand in a row, of a figure that is `width` inches wide."""
    columns = 2 if count == 4 else min(count, 3)
    return min(columns, max(1, int(width / _NARROWEST_PANEL))) if width else columns


def legend(figure: Figure, handles: Sequence[Artist]) -> None:
    """Put one legend under all panels, in as many columns as fit.

    Args:
        figure: A figure from `panels`.
        handles: Artists with labels. If there are none, there is no legend.

    Example:
        >>> legend(figure, [Look.nth(0).handle("measured"), theory_handle()])
    """
    if not handles:
        return
    labels = [str(handle.get_label()) for handle in handles]
    entry_width = 0.06 * max(map(len, labels)) + 0.4  # inches
    most_columns = max(1, int(figure.get_figwidth() / entry_width))
    rows = math.ceil(len(handles) / most_columns)
    figure.set_figheight(figure.get_figheight() + 0.15 * (rows - 1))
    columns = math.ceil(len(handles) / rows)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def subtitle(figure: Figure, text: str) -> None:
    """Write a line above all panels, which says what they hold fixed."""
    if text:
        figure.suptitle(textwrap.fill(text, int(14 * figure.get_figwidth())), color=NOTE)
