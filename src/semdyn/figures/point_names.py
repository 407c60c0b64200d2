"""Names beside points, as many as fit without covering each other."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox

from semdyn.arrays import Array
from semdyn.figures.style import INK
from semdyn.wording import short

SIZE = 6.5  # points
_CLEAR = 2.0  # points around a marker
# Where a name may stand, in order of preference: right, left, above, below, then the corners.
_SIDES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)])
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.4}


def name_points(axes: Axes, points: Array, names: Sequence[str], *, avoid: Array) -> None:
    """Name points, the earlier ones first. Call it last, once limits and labels are set.

    A name never covers another or a named point, and covers as few points of `avoid` as it can.
    """
    figure = axes.get_figure(root=True)
    assert figure is not None
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    axes.apply_aspect()
    scale, font = 72 / figure.dpi, FontProperties(size=SIZE)
    frame = Bbox(axes.bbox.get_points() * scale).padded(2)
    spots, others = (axes.transData.transform(some) * scale for some in (points, avoid))
    taken = [Bbox([spot - _CLEAR, spot + _CLEAR]) for spot in spots]
    for point, spot, name in zip(points, spots, map(short, names), strict=True):
        width = text_to_path.get_text_width_height_descent(name, font, False)[0]
        half = np.array([width, SIZE]) / 2
        offsets = _SIDES * (half + _CLEAR + np.where(_SIDES.all(axis=1), 0.3, 1.2)[:, None])
        boxes = [Bbox([spot + offset - half, spot + offset + half]) for offset in offsets]
        free = [
            at
            for at, box in enumerate(boxes)
            if frame.count_contains(box.get_points()) == 2 and not box.count_overlaps(taken)
        ]
        if not free:
            continue
        best = min(free, key=lambda at: boxes[at].padded(1).count_contains(others))
        taken.append(boxes[best].padded(0.8))
        tag = axes.annotate(name, tuple(point), tuple(offsets[best]), textcoords="offset points")
        tag.set(ha="center", va="center", size=SIZE, color=INK, bbox=_BACKING, in_layout=False)
