"""From a sweep's datasets to its figures and its report."""

import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from semdyn.figures import report
from semdyn.figures.page import write_page
from semdyn.figures.plot import Plot, render_together, save_plots
from semdyn.figures.registry import FIGURES
from semdyn.figures.results import Results
from semdyn.figures.style import style
from semdyn.store.folder import Store


class FigureWarning(UserWarning):
    """A figure could not be drawn."""


def draw(summary: xr.Dataset, trajectories: xr.Dataset | None = None) -> list[Plot]:
    """Every figure that suits a sweep, in memory. The dataset of `simulate` is enough alone."""
    results = Results(summary, summary if trajectories is None else trajectories)
    with style():
        for maker in FIGURES:
            results.drawn.extend(maker(results))
    return results.drawn


def publish(
    summary: xr.Dataset, trajectories: xr.Dataset, store: Store, workers: int = 1
) -> list[Path]:
    """Write a sweep's figures and its report, and return their paths, the report's last.

    A figure that fails does not cost the others. It gives a `FigureWarning` and a notice.
    """
    results, problems = Results(summary, trajectories), []

    @contextmanager
    def guard(name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            problem = f"The figure {name} could not be drawn: {error!r}"
            warnings.warn(f"{problem}\n{traceback.format_exc()}", FigureWarning, stacklevel=2)
            problems.append(problem)

    for maker in FIGURES:
        with guard(maker.__name__), style():
            results.drawn.extend(maker(results))
    plots = list(results.drawn)
    results.drawn.clear()
    render_together(plots, workers)
    for plot in plots:
        with guard(plot.name):
            results.drawn.extend([plot] if plot.files else [])
    written = save_plots(results.drawn, store.figures)
    title, sections = str(results.document["name"]), report.sections(results, problems)
    return [*written, write_page(store.report, title, sections, lead=report.lead(results))]
