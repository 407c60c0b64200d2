"""Every kind of figure of a sweep, in the order of the report."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import xarray as xr

from semdyn.figures.adaptive import effort, sampled
from semdyn.figures.against_axes import further_measures, main_measures, profiles
from semdyn.figures.category_recovery import overlap
from semdyn.figures.collapse import collapse
from semdyn.figures.damage import damage
from semdyn.figures.dendrogram import dendrograms
from semdyn.figures.heat_map import heat_map
from semdyn.figures.learning_curves import across_phases, errors, generalisation
from semdyn.figures.matrices import similarities, typicalities
from semdyn.figures.mds_paths import mds_paths
from semdyn.figures.phases import main_phases
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.run_status import status
from semdyn.figures.style import style
from semdyn.figures.time_course import courses, time_course
from semdyn.figures.transition import transition

# It looks at the variables and the axes, and gives no plot if they do not suit it.
Maker = Callable[[Results], Iterable[Plot]]

FIGURES: list[Maker] = [
    damage,
    generalisation,
    dendrograms,
    errors,
    across_phases,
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
# These see all phases at once, and `across_phases` stands in for the next two. Any other figure
# gets one phase at a time, as a sweep without phases.
_ALL_PHASES = (damage, generalisation, errors, across_phases, status)
_NO_PHASES = (time_course, courses)


@dataclass(frozen=True, eq=False)
class Drawing:
    """The figures of one sweep, which gather in `results.drawn` as each maker is added."""

    results: Results

    @cached_property
    def _phases(self) -> dict[str, Results]:
        return main_phases(self.results)

    def add(self, maker: Maker) -> None:
        """Draw what one maker has for the sweep, or for each of its main phases."""
        if not self.results.phases or maker in _ALL_PHASES:
            self.results.drawn.extend(maker(self.results))
        elif maker not in _NO_PHASES:
            for phase, part in self._phases.items():
                for plot in maker(part):
                    part.drawn.append(plot)
                    name, title = f"{phase}-{plot.name}", f"{plot.title}, in the phase {phase}"
                    self.results.drawn.append(replace(plot, name=name, title=title))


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
    drawing = Drawing(Results(summary, summary if trajectories is None else trajectories))
    with style():
        for maker in FIGURES:
            drawing.add(maker)
    return drawing.results.drawn
