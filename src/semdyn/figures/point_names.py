"""Names beside points, as many as fit without covering each other."""

from collections.abc import Sequence

import numpy as np
import textalloc
from matplotlib.axes import Axes

from semdyn.arrays import Array
from semdyn.figures.scales import evenly_spaced
from semdyn.figures.style import GREY, INK
from semdyn.wording import short

_MAX_OBSTACLES = 1500  # of the points to avoid, since each costs time
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.3}


def name_points(axes: Axes, points: Array, names: Sequence[str], *, avoid: Array) -> None:
    """Write names beside (point, 2) points, as far as they fit. Earlier points come first.

    A name covers no other name, no named point and no point of `avoid`, and a line leads to its
    point. Call this last, once the panel's limits and labels are set.
    """
    limits = axes.dataLim.frozen()
    obstacles = np.concatenate([points, avoid[evenly_spaced(len(avoid), _MAX_OBSTACLES)]])
    _, _, texts, _ = textalloc.allocate(
        axes,
        *points.T,
        [short(name) for name in names],
        x_scatter=obstacles[:, 0],
        y_scatter=obstacles[:, 1],
        textsize=6.5,
        textcolor=INK,
        linecolor=GREY,
        linewidth=0.4,
        margin=0.004,
        max_distance=0.25,
        draw_all=False,
        avoid_label_lines_overlap=True,
    )
    for text in filter(None, texts):
        text.set(bbox=_BACKING, in_layout=False)
    axes.dataLim.set(limits)  # the lines to the names must not move the points
