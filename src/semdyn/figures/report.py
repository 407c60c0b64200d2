"""What a sweep's report says."""

import json
import math
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from semdyn.figures.page import Code, Notice, Part, Section, Table
from semdyn.figures.results import Results
from semdyn.store.block import Status
from semdyn.sweep.schema import SECTIONS

_MEANINGS = {
    Status.DONE: "trained and measured",
    Status.MISSING: "not trained yet; semdyn resume trains them",
    Status.DIVERGED: "the loss rose; their times and final values are left out of the means",
    Status.FAILED: "stopped by an error; semdyn status names the logs",
    Status.SKIPPED: "left out by exclude",
}


def lead(results: Results) -> str:
    """The size of the sweep, in a line."""
    *shape, seeds = results.summary["status"].shape
    points = math.prod(shape)
    return f"A semdyn sweep of {_counted(points, 'point')} × {_counted(seeds, 'seed')}."


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def sections(results: Results, problems: Sequence[str]) -> list[Section]:
    """The report on what has been drawn. `problems` are figures that could not be."""
    return [
        Section("Runs", _runs(results)),
        Section("Figures", [*map(Notice, problems), *results.drawn]),
        Section("The sweep as run", [*_axes(results), Code(_as_yaml(results.document))]),
        Section("Versions", [_versions(results)]),
    ]


def _runs(results: Results) -> list[Part]:
    status = results.summary["status"].values
    counts = {flag: int((status == flag).sum()) for flag in Status}
    rows = [(flag.name.lower(), counts[flag], _MEANINGS[flag]) for flag in Status]
    if "converged" in results.summary:
        late = (status == Status.DONE) & (results.summary["converged"].values != 1)
        meaning = "among the done runs: a recorded mode had not settled by t_max"
        rows.insert(1, ("not converged", int(late.sum()), meaning))
    parts: list[Part] = [Table(("status", "runs", "meaning"), rows)]
    wanted = status.size - counts[Status.SKIPPED]
    if lacking := counts[Status.MISSING] + counts[Status.FAILED]:
        text = f"This sweep is incomplete: no result for {lacking:,} of {_counted(wanted, 'run')}."
        parts.insert(0, Notice(text))
    return parts


def _axes(results: Results) -> list[Table]:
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
    return [Table(("axis", "length", "values", "meaning"), rows)] if rows else []


def _as_yaml(document: Mapping[str, Any]) -> str:
    """A sweep file that means the same. JSON is YAML, and keeps a long axis on one line."""
    lines = []
    for name, value in document.items():
        if name in SECTIONS:
            lines.append(f"{name}:")
            lines += [f"  {k}: {json.dumps(v, ensure_ascii=False)}" for k, v in value.items()]
        else:
            lines.append(f"{name}: {json.dumps(value, ensure_ascii=False)}")
    return "\n".join(lines)


def _versions(results: Results) -> Table:
    rows = [
        (name.removesuffix("_version").replace("_", " "), str(value))
        for name, value in results.summary.attrs.items()
        if name.endswith(("_version", "_commit"))
    ]
    return Table(("part", "version"), [*rows, ("matplotlib", version("matplotlib"))])
