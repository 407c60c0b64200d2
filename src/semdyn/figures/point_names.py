"""Names beside points, as many as fit without covering each other."""

from collections.abc import Sequence

import numpy as np
import textalloc
from matplotlib.axes import Axes

from semdyn.arrays import Array
from semdyn.figures.scales import spread
from semdyn.figures.style import GREY, INK
from semdyn.wording import short

MAX_MARKS = 1500
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.3}


def name_points(axes: Axes, points: Array, names: Sequence[str], *, avoid: Array) -> None:
    """Name points, the earlier ones first. Call it last, once limits and labels are set.

    A name covers no other, no named point and no point of `avoid`. A line leads to its point.
    """
    limits = axes.dataLim.frozen()
    marks = np.concatenate([points, avoid[spread(len(avoid), MAX_MARKS)]])
    _, _, texts, _ = textalloc.allocate(
        axes,
        *points.T,
        [short(name) for name in names],
        x_scatter=marks[:, 0],
        y_scatter=marks[:, 1],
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
