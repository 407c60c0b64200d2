"""Every kind of figure, in the order of the report."""

from collections.abc import Callable, Iterable

from semdyn.figures.adaptive import effort, sampled
from semdyn.figures.collapse import collapse
from semdyn.figures.courses import courses
from semdyn.figures.general import further_measures, main_measures, profiles
from semdyn.figures.heat_map import heat_map
from semdyn.figures.matrices import similarities, typicalities
from semdyn.figures.overlap import overlap
from semdyn.figures.paths import mds_paths
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.status import status
from semdyn.figures.time_course import time_course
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
