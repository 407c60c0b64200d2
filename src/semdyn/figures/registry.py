"""Every kind of figure of a sweep, in the order of the report."""

from collections.abc import Callable, Iterable

import xarray as xr

from semdyn.figures.adaptive import effort, sampled
from semdyn.figures.against_axes import further_measures, main_measures, profiles
from semdyn.figures.category_recovery import overlap
from semdyn.figures.collapse import collapse
from semdyn.figures.heat_map import heat_map
from semdyn.figures.matrices import similarities, typicalities
from semdyn.figures.mds_paths import mds_paths
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.run_status import status
from semdyn.figures.style import style
from semdyn.figures.time_course import courses, time_course
from semdyn.figures.transition import transition

# It looks at the variables and the axes, and gives no plot if they do not suit it.
Maker = Callable[[Results], Iterable[Plot]]

FIGURES: list[Maker] = [
    overlap,
    collapse,
    transition,
    heat_map,
    time_course,
    sampled,
    effort,
    courses,
    mds_paths,
    similarities,
    typicalities,
    # These leave out what the figures above have shown, so a measure's own figure goes above.
    main_measures,
    further_measures,
    profiles,
    status,
]


def draw(summary: xr.Dataset, trajectories: xr.Dataset | None = None) -> list[Plot]:
    """Draw every figure that suits a sweep, in memory.

    Args:
        summary: A sweep's summary. The dataset of `simulate` is enough alone.
        trajectories: Its trajectories, for the figures over time.

    Returns:
        The plots, in the order of the report.

    Example:
        >>> draw(semdyn.simulate(data={"model": "four_items"}))[0].figure
    """
    results = Results(summary, summary if trajectories is None else trajectories)
    with style():
        for maker in FIGURES:
            results.drawn.extend(maker(results))
    return results.drawn
