"""Turns an analysis into a report, figures and JSON.

The package `figures` loads matplotlib, so it is imported only by the functions that draw.
"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from semdyn.analysis.exponent import ExponentFit
from semdyn.analysis.hidden_paths import Paths
from semdyn.analysis.people import Comparison
from semdyn.analysis.table_analysis import Analysis
from semdyn.analysis.text import Block, Caveat, Result, TextTable, heading, topics
from semdyn.errors import InputError
from semdyn.intervals import CONFIDENCE
from semdyn.store.folder import Store
from semdyn.store.outputs import check_output, plain, write_json

if TYPE_CHECKING:
    from semdyn.figures.page import Part
    from semdyn.figures.plot import Plot


def write_report(
    folder: str | PathLike[str], result: Result, comparisons: Sequence[Comparison] = ()
) -> Path:
    """Write an analysis as `report.html`, `analysis.json` and `figures/`.

    Args:
        folder: Where they go. It must not hold a sweep.
        result: What `analyze` or `fit_exponent` gave.
        comparisons: Comparisons of that analysis with people.

    Returns:
        The path of `report.html`.

    Example:
        >>> write_report("my-report", analyze("animals.csv"))
    """
    from semdyn.figures.page import Section, write_page
    from semdyn.figures.plot import save_plots

    folder = Path(folder)
    if Store(folder).sweep_file.exists():
        raise InputError(f"{folder} holds a sweep, with its own report. Give another folder.")
    for name in ("report.html", "analysis.json"):
        check_output(folder / name)
    plots = draw(result, comparisons)
    save_plots(plots.values(), folder / "figures")
    write_json(folder / "analysis.json", to_record(result, comparisons))
    sections = []
    for topic in topics(result, comparisons):
        parts = [_page_part(block) for block in topic.blocks]
        if topic.plot in plots:
            parts.append(plots[topic.plot])
        sections.append(Section(topic.title, parts))
    title, shape = heading(result)
    return write_page(folder / "report.html", title, sections, lead=f"{shape}.")


def _page_part(block: Block) -> "Part":
    from semdyn.figures.page import Notice, Table

    if isinstance(block, TextTable):
        return Table(block.header, block.rows)
    return Notice(block.text) if isinstance(block, Caveat) else block


def draw(result: Result, comparisons: Sequence[Comparison] = ()) -> dict[str, "Plot"]:
    """Draw the figures of an analysis, in memory.

    Args:
        result: What `analyze` or `fit_exponent` gave.
        comparisons: Comparisons of that analysis with people.

    Returns:
        The plots by name. Each has a matplotlib `figure` and a `caption`.

    Example:
        >>> draw(analyze("animals.csv"))["paths"].figure.savefig("paths.pdf")
    """
    from semdyn.analysis.plots import draw_all

    return draw_all(result, comparisons)


def to_record(result: Result, comparisons: Sequence[Comparison] = ()) -> dict[str, Any]:
    """Return an analysis as the data that `--json` prints.

    Args:
        result: What `analyze` or `fit_exponent` gave.
        comparisons: Comparisons of that analysis with people.

    Returns:
        Dicts, lists and scalars. What is undefined is None, never NaN.

    Example:
        >>> to_record(analyze("animals.csv"))["singular_values"]
    """
    if isinstance(result, Analysis):
        record = _analysis(result)
    else:
        record = {"behavioural": result.sources[0], "neural": result.sources[1]}
        record |= _bootstrapped(result, "exponent", "r", "verdict", "rivals")
    for one in comparisons:
        fields = "predictions", "baseline", "baselines", "best_baseline", "ceiling", "verdict"
        entry = {"source": one.source, "column": one.column} | _bootstrapped(one, *fields)
        record[one.kind] = entry  # the last comparison of each kind stays here
        record.setdefault("comparisons", []).append({"kind": one.kind} | entry)
    return dict(plain(record))


def _analysis(analysis: Analysis) -> dict[str, Any]:
    above, paths = analysis.above_floor, analysis.paths
    return {
        "source": analysis.name,
        "n_items": len(analysis.items),
        "n_features": len(analysis.features),
        "first_and_last_item": [analysis.items[0], analysis.items[-1]],
        "first_and_last_feature": [analysis.features[0], analysis.features[-1]],
        "singular_values": analysis.singular_values,
        "spectrum_complete": analysis.learning.complete,
        "keys": analysis.keys,
        "settings": analysis.settings,
        "noise_floor": analysis.floor,
        "modes_above_floor": None if above is None else np.flatnonzero(above) + 1,
        "modes": analysis.modes,
        "closed_forms_exact": analysis.learning.exact,
        "illusions": analysis.illusions,
        "hidden_paths": None if paths is None else _paths(paths),
        "notes": analysis.notes,
    }


def _paths(paths: Paths) -> dict[str, Any]:
    """Return the paths at every fifth snapshot, counted back from the last."""
    time, points = paths.time[::-5][::-1], paths.points[::-5][::-1]
    return {
        "modes": paths.modes,
        "stress": paths.stress,
        "time": time,
        "points": dict(zip(paths.items, points.swapaxes(0, 1), strict=True)),
    }


def _bootstrapped(result: Comparison | ExponentFit, *fields: str) -> dict[str, Any]:
    """Return some of a result's `fields`, with the sample and the bootstrap that they rest on."""
    return {
        "n_items": len(result.match.names),
        "unmatched": result.match.unmatched,
        "unrated": result.match.unrated,
        "n_values": len(result.observed),
        **{name: getattr(result, name) for name in fields},
        "confidence": CONFIDENCE,
        "resamples": result.resamples,
        "notes": result.notes,
    }
