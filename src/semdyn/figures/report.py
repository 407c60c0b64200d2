"""A sweep's report, with the files of its figures."""

import json
import math
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr

from semdyn.errors import InputError
from semdyn.figures.page import Notice, PageTable, Part, Preformatted, Section, write_page
from semdyn.figures.plot import Plot, check_plots, render_together, save_plots
from semdyn.figures.registry import FIGURES
from semdyn.figures.requested import listed_makers
from semdyn.figures.results import Results
from semdyn.figures.style import style
from semdyn.store.block import Status
from semdyn.store.folder import Store
from semdyn.summary.provenance import trained_by_rows
from semdyn.sweep.schema import SECTIONS
from semdyn.wording import counted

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


def publish(
    summary: xr.Dataset, trajectories: xr.Dataset, store: Store, workers: int = 1
) -> list[Path]:
    """Write a sweep's figures and its report.

    A figure that fails does not cost the others. It gives a `FigureWarning` and a notice.

    Args:
        summary: The sweep's summary.
        trajectories: Its trajectories.
        store: The folder to write in.
        workers: How many processes render the figures.

    Returns:
        The paths written, the report's last.

    Example:
        >>> publish(summary, trajectories, Store(Path("my-report")))
    """
    results, problems = Results(summary, trajectories), []

    @contextmanager
    def guard(name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            told = isinstance(error, InputError)
            problem = f"The figure {name} could not be drawn: {error if told else repr(error)}"
            trace = "" if told else f"\n{traceback.format_exc()}"
            warnings.warn(problem + trace, FigureWarning, stacklevel=2)
            problems.append(problem)

    listed = listed_makers(results, lambda: store.sweep().figure_code)
    for name, maker in (*listed.items(), *((maker.__name__, maker) for maker in FIGURES)):
        with guard(name), style():
            results.add(maker(results))
    render_together(results.drawn, workers)
    plots: list[Plot] = []
    for plot in results.drawn:
        with guard(plot.name):
            check_plots([plot], store.figures, store)
            plots.append(plot)
    written = save_plots(plots, store.figures, owner=store)
    versions = [
        (name.removesuffix("_version").replace("_", " "), str(value))
        for name, value in summary.attrs.items()
        if name.endswith(("_version", "_commit")) or name == "summarised_by"
    ] + [("matplotlib", version("matplotlib"))]
    header, rows = trained_by_rows(summary.attrs)
    trained: list[Part] = ["What trained the runs:", PageTable(header, rows)] if rows else []
    sections = [
        Section("Runs", _runs(results)),
        Section("Figures", [*map(Notice, problems), *plots]),
        Section("The sweep as run", [*_axes(results), Preformatted(_as_yaml(results.document))]),
        Section("Versions", [PageTable(("part", "version"), versions), *trained]),
    ]
    *shape, seeds = summary["status"].shape
    counts = [counted(math.prod(shape) // (len(results.phases) or 1), "point")]
    counts += [counted(len(results.phases), "phase")] * bool(results.phases)
    lead = f"A semdyn sweep of {' × '.join(counts)} × {counted(seeds, 'seed')}."
    title = str(results.document["name"])
    return [*written, write_page(store.report, title, sections, lead=lead, owner=store)]


def status_counts(summary: xr.Dataset) -> dict[str, int]:
    """The number of runs of each status, under `done`, `missing` and so on."""
    return {flag.name.lower(): int((summary["status"] == flag).sum()) for flag in Status}


def _runs(results: Results) -> list[Part]:
    status, counts = results.summary["status"].values, status_counts(results.summary)
    rows = [(name, count, _MEANINGS[name]) for name, count in counts.items()]
    if "converged" in results.summary:
        late = (status == Status.DONE) & (results.summary["converged"].values != 1)
        meaning = "among the done runs: not shown to be at its optimum by t_max"
        rows.insert(1, ("not converged", int(late.sum()), meaning))
    remarks = str(results.summary.attrs.get("remarks", "")).splitlines()
    parts: list[Part] = [*map(Notice, remarks), PageTable(("status", "runs", "meaning"), rows)]
    wanted = status.size - counts["skipped"]
    if lacking := counts["missing"] + counts["failed"]:
        text = f"This sweep is incomplete: no result for {lacking:,} of {counted(wanted, 'run')}."
        parts.insert(0, Notice(text))
    return parts


def _axes(results: Results) -> list[PageTable]:
    rows = [
        (
            key if key == axis else f"{key} (with {axis})",
            results.summary.sizes[axis],
            results.values_text(key),
            results.summary[key].attrs.get("description", "").replace("`", ""),
        )
        for axis in results.axes
        for key in (axis, *results.zipped(axis))
    ]
    return [PageTable(("axis", "length", "values", "meaning"), rows)] if rows else []


def _as_yaml(document: Mapping[str, Any]) -> str:
    """A sweep file that means the same. JSON is YAML, and keeps a long axis on one line."""
    lines = []
    for name, value in document.items():
        if name in SECTIONS or name == "phases":
            lines.append(f"{name}:")
            lines += [f"  {k}: {json.dumps(v, ensure_ascii=False)}" for k, v in value.items()]
        elif name == "figures":
            lines += [f"{name}:", *(f"  - {json.dumps(v, ensure_ascii=False)}" for v in value)]
        else:
            lines.append(f"{name}: {json.dumps(value, ensure_ascii=False)}")
    return "\n".join(lines)
