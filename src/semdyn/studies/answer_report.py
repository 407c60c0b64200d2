"""A study's answer as files, and as text."""

import textwrap
from pathlib import Path

import xarray as xr

from semdyn.figures import save_plots
from semdyn.figures.page import Notice, Part, Section, write_page
from semdyn.figures.report import status_counts
from semdyn.store.strict_json import write_json
from semdyn.studies.study import Answer, Study


def publish(study: Study, answer: Answer, summary: xr.Dataset, folder: Path) -> Path:
    """Write the figure, `estimates.json` and `report.html`, and return the report's path."""
    counts = status_counts(summary)
    record = {"study": study.name, "question": study.question, "runs": counts}
    save_plots([answer.plot], folder)
    write_json(folder / "estimates.json", record | answer.estimates, indent=2)
    parts: list[Part] = [answer.plot, answer.method, answer.table]
    if lacking := sum(counts[name] for name in ("missing", "diverged", "failed")):
        parts.insert(0, Notice(f"{lacking:,} runs are missing, diverged or failed, and left out."))
    lead = (
        f"A semdyn study of {counts['done']:,} runs, with {summary.sizes['seed']:,} seeds. The "
        "sweep's own report, one folder up, has its settings and the package versions."
    )
    sections = [Section("What was measured", parts)]
    return write_page(folder / "report.html", study.question, sections, lead=lead)


def as_text(study: Study, answer: Answer) -> str:
    """The question, the table and how to read it, for a terminal."""
    rows = [list(map(str, row)) for row in (answer.table.header, *answer.table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return f"{study.question}\n\n{table}\n\n{textwrap.fill(answer.method, 100)}"
