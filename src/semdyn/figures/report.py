"""Writes a sweep's report.html, and the files of its figures."""

import json
import math
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.figures.page import Code, Notice, Part, Section, Table, write_page
from semdyn.figures.plot import Plot, check_plots, render_in_parallel, save_plots
from semdyn.figures.registry import FIGURES
from semdyn.figures.requested import listed_figures
from semdyn.figures.results import Results
from semdyn.figures.style import style
from semdyn.store.block import Status
from semdyn.store.folder import Store
from semdyn.store.ledger import worst_status
from semdyn.summary.provenance import trained_by_rows
from semdyn.sweep.schema import SECTIONS
from semdyn.sweep.sweep import SKIPPED
from semdyn.wording import counted, value_text, value_texts

_MEANINGS = {
    "done": "trained and measured",
    "missing": "not trained yet; semdyn resume trains them",
    "diverged": "the loss rose; they are left out of the means, and count as not converged",
    "failed": "stopped by an error; semdyn status names the logs",
    "skipped": "left out by exclude, or not needed by refine",
}


class FigureWarning(UserWarning):
    """The warning that a figure could not be drawn.

    Example:
        >>> warnings.simplefilter("error", FigureWarning)
    """


class Published(NamedTuple):
    """What `publish` has done."""

    paths: list[Path]  # the report's is the last
    problems: list[str]  # a message for each figure that could not be drawn


def publish(
    summary: xr.Dataset,
    trajectories: xr.Dataset,
    store: Store,
    workers: int = 1,
    cells: Sequence[int] = (),
) -> Published:
    """Write a sweep's figures and its report.

    A figure that fails gives a `FigureWarning` and a notice in the report, and the others are still
    drawn. `workers` processes render the figures. With the sweep's `cells`, a point that fills
    several of them is counted once.
    """
    results = Results(summary, trajectories)
    plots, problems = _draw_figures(results, store, workers)
    written = save_plots(plots, store.figures, owner=store)
    sweep_file = Code(_as_yaml(results.document))
    sections = [
        Section("Runs", _runs(summary, cells)),
        Section("Figures", [*map(Notice, problems), *plots]),
        Section("The sweep as run", [*_axes(results), sweep_file]),
        Section("Versions", _versions(summary)),
    ]
    title = str(results.document["name"])
    page = write_page(store.report, title, sections, lead=_size_sentence(results), owner=store)
    return Published([*written, page], problems)


def status_counts(summary: xr.Dataset, cells: Sequence[int] = ()) -> dict[str, int]:
    """Count the runs that are `done`, `missing` and so on. A run's phases count as one run."""
    status = worst_status(_by_run(summary, "status", cells))
    return {flag.name.lower(): int((status == flag).sum()) for flag in Status}


def _by_run(summary: xr.Dataset, name: str, cells: Sequence[int]) -> Array:
    """Return a variable as (point, phase, seed). Of `cells` with the same points, one is kept."""
    phases = max(len(Results(summary, summary).phases), 1)
    values = summary[name].values.reshape(-1, phases, summary.sizes["seed"])
    if not len(cells):
        return values
    chains = np.reshape(cells, (-1, phases))
    distinct = np.unique(chains, axis=0, return_index=True)[1]
    return np.asarray(values[np.union1d(distinct, np.flatnonzero(chains[:, 0] == SKIPPED))])


def _draw_figures(results: Results, store: Store, workers: int) -> tuple[list[Plot], list[str]]:
    """Draw and render all figures. Return those that can be saved, and a message for each other."""
    problems: list[str] = []
    listed = listed_figures(results, lambda: store.sweep().figure_code)
    automatic = [(function.__name__, function) for function in FIGURES]
    for name, function in (*listed.items(), *automatic):
        with _errors_as_warnings(name, problems), style():
            results.add(function(results))
    render_in_parallel(results.drawn, workers)
    plots = []
    for plot in results.drawn:
        with _errors_as_warnings(plot.name, problems):
            check_plots([plot], store.figures, store)
            plots.append(plot)
    return plots, problems


@contextmanager
def _errors_as_warnings(figure: str, problems: list[str]) -> Iterator[None]:
    """Turn an error into a warning and an entry in `problems`. A bug also gets its traceback."""
    try:
        yield
    except InputError as error:
        problems.append(f"The figure {figure} could not be drawn: {error}")
        warnings.warn(problems[-1], FigureWarning, stacklevel=2)
    except Exception as error:
        problems.append(f"The figure {figure} could not be drawn: {error!r}")
        warnings.warn(f"{problems[-1]}\n{traceback.format_exc()}", FigureWarning, stacklevel=2)


def _size_sentence(results: Results) -> str:
    *shape, seeds = results.summary["status"].shape
    cells, phases = math.prod(shape), len(results.phases)
    points = counted(cells, "point")
    if phases:
        points = f"{counted(cells // phases, 'point')} × {counted(phases, 'phase')}"
    return f"A semdyn sweep of {points} × {counted(seeds, 'seed')}."


def _runs(summary: xr.Dataset, cells: Sequence[int]) -> list[Part]:
    status = worst_status(_by_run(summary, "status", cells))
    counts = status_counts(summary, cells)
    parts: list[Part] = []
    lacking = counts["missing"] + counts["failed"]
    if lacking:
        wanted = counted(status.size - counts["skipped"], "run")
        parts.append(Notice(f"This sweep is incomplete: no result for {lacking:,} of {wanted}."))
    parts += map(Notice, str(summary.attrs.get("remarks", "")).splitlines())

    rows = [(name, count, _MEANINGS[name]) for name, count in counts.items()]
    if "converged" in summary:
        unconverged = (status == Status.DONE) & (_by_run(summary, "converged", cells)[:, -1] != 1)
        meaning = "among the done runs: not shown to be at its optimum by t_max"
        rows.insert(1, ("not converged", int(unconverged.sum()), meaning))
    return [*parts, Table(("status", "runs", "meaning"), rows)]


def _axes(results: Results) -> list[Table]:
    rows = [
        (
            key if key == axis else f"{key} (with {axis})",
            results.summary.sizes[axis],
            _values_text(results.summary[key].values),
            results.summary[key].attrs.get("description", "").replace("`", ""),
        )
        for axis in results.axes
        for key in (axis, *results.zipped(axis))
    ]
    return [Table(("axis", "length", "values", "meaning"), rows)] if rows else []


def _values_text(values: Array) -> str:
    if len(values) <= 8:
        return ", ".join(value_texts(values))
    return ", ".join([*value_texts(values[:3]), "…", value_text(values[-1])])


def _versions(summary: xr.Dataset) -> list[Part]:
    versions = [
        (name.removesuffix("_version").replace("_", " "), str(value))
        for name, value in summary.attrs.items()
        if name.endswith(("_version", "_commit")) or name == "summarised_by"
    ]
    versions.append(("matplotlib", version("matplotlib")))
    parts: list[Part] = [Table(("part", "version"), versions)]
    header, rows = trained_by_rows(summary.attrs)
    if rows:
        parts += ["What trained the runs:", Table(header, rows)]
    return parts


def _as_yaml(document: Mapping[str, Any]) -> str:
    """Write a sweep file with this content. Values are JSON, which keeps an axis on one line."""
    as_json = partial(json.dumps, ensure_ascii=False)
    lines = []
    for name, content in document.items():
        if name in SECTIONS or name == "phases":
            lines.append(f"{name}:")
            lines += [f"  {key}: {as_json(value)}" for key, value in content.items()]
        elif name == "figures":
            lines.append(f"{name}:")
            lines += [f"  - {as_json(figure)}" for figure in content]
        else:
            lines.append(f"{name}: {as_json(content)}")
    return "\n".join(lines)
