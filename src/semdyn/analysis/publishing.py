"""From results to text, figures and a report."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from semdyn.analysis.core import Analysis
from semdyn.analysis.exponent import ExponentFit
from semdyn.analysis.people import Comparison
from semdyn.analysis.people_plots import comparison_plot, exponent_plot
from semdyn.analysis.people_sections import comparison_section, exponent_section
from semdyn.analysis.plots import table_plots
from semdyn.analysis.records import to_record
from semdyn.analysis.sections import lead, table_sections
from semdyn.analysis.terminal import as_text
from semdyn.analysis.wording import counted, printable
from semdyn.errors import InputError
from semdyn.figures import Plot, Section, save_plots, style, write_page
from semdyn.store.files import replacing
from semdyn.store.folder import Store

Result = Analysis | ExponentFit


def describe(result: Result, comparisons: Sequence[Comparison] = (), *, width: int = 100) -> str:
    """The text that the command prints."""
    return as_text(": ".join(_heading(result)), _sections(result, comparisons, {}), width)


def draw(result: Result, comparisons: Sequence[Comparison] = ()) -> dict[str, Plot]:
    """The figures by name. Each has a matplotlib `figure` and a `caption`."""
    with style():
        plots = (
            list(table_plots(result)) if isinstance(result, Analysis) else [exponent_plot(result)]
        )
        plots += map(comparison_plot, comparisons)
    return {plot.name: plot for plot in plots}


def write_report(
    folder: str | PathLike[str], result: Result, comparisons: Sequence[Comparison] = ()
) -> Path:
    """Write `report.html`, `analysis.json` and `figures/`, and return the path of the report."""
    folder = Path(folder)
    check_folder(folder)
    plots = draw(result, comparisons)
    save_plots(plots.values(), folder / "figures")
    with replacing(folder / "analysis.json") as temporary:
        temporary.write_text(json.dumps(to_record(result, comparisons), allow_nan=False) + "\n")
    title, shape = _heading(result)
    sections = _sections(result, comparisons, plots)
    return write_page(folder / "report.html", title, sections, lead=f"{shape}.")


def check_folder(folder: Path) -> None:
    """Refuse a place where a report cannot go, or would replace a sweep's."""
    if blocking := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise InputError(f"{blocking} is a file. Give a folder for the report.")
    if Store(folder).sweep_file.exists():
        raise InputError(f"{folder} holds a sweep, with its own report. Give another folder.")


def _heading(result: Result) -> tuple[str, str]:
    if isinstance(result, Analysis):
        return printable(result.name), lead(result)
    shape = f"{counted(len(result.match.names), 'item')}, {counted(len(result.observed), 'pair')}"
    return printable(" against ".join(result.sources)), shape


def _sections(
    result: Result, comparisons: Sequence[Comparison], plots: Mapping[str, Plot]
) -> list[Section]:
    if isinstance(result, ExponentFit):
        return [exponent_section(result, plots)]
    return [*table_sections(result, plots), *(comparison_section(c, plots) for c in comparisons)]
