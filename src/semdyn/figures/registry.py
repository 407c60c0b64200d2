"""The automatic figures of a sweep, in the order of the report."""

from collections.abc import Callable, Iterable

import xarray as xr

from semdyn.figures.adaptive import phase_diagram, refinement, sampled
from semdyn.figures.against_axes import further_measures, main_measures, own_measures, profiles
from semdyn.figures.attention import staircase
from semdyn.figures.collapse import collapse
from semdyn.figures.embeddings import stages
from semdyn.figures.matrices import matrices
from semdyn.figures.phase_diagrams import heat_map, overlap, transition
from semdyn.figures.plot import Plot
from semdyn.figures.representations import dendrograms, mds_paths
from semdyn.figures.requested import listed_figures
from semdyn.figures.results import Results
from semdyn.figures.run_status import status
from semdyn.figures.style import style
from semdyn.figures.time_course import further_courses, generalisation, parameter_norms, time_course

# Each function yields no plot if the sweep's variables and axes do not suit it.
FIGURES: list[Callable[[Results], Iterable[Plot]]] = [
    phase_diagram,
    staircase,
    own_measures,
    stages,
    sampled,
    generalisation,
    overlap,
    collapse,
    refinement,
    transition,
    dendrograms,
    further_courses,
    parameter_norms,
    mds_paths,
    matrices,
    heat_map,
    # These leave out what the figures above have shown, so a measure's own figure goes above.
    further_measures,
    main_measures,
    time_course,
    profiles,
    status,
]


def draw(summary: xr.Dataset, trajectories: xr.Dataset | None = None) -> list[Plot]:
    """Draw the figures that a sweep lists, and all others that suit it, in memory.

    A dataset holds no code, so a listed figure of a user's function is left to `semdyn.plot`.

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
        for function in (*listed_figures(results).values(), *FIGURES):
            results.add(function(results))
    return results.drawn
