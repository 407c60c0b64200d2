"""What a study is, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from semdyn.bundled import ROOT
from semdyn.errors import InputError
from semdyn.figures import Plot, style
from semdyn.reports.page import Table
from semdyn.sweep.sweep import Sweep
from semdyn.sweep.yaml_file import read_yaml

FOLDER = ROOT / "config" / "studies"


@dataclass(frozen=True)
class Answer:
    """What a study found: `estimates` for JSON, a `table` of the main ones, and a `plot`.

    `method` says how to read the table.

    Example:
        >>> STUDIES["ring"].answer(semdyn.open_summary("results/studies/ring")).estimates
    """

    estimates: dict[str, Any]
    table: Table
    method: str
    plot: Plot


@dataclass(frozen=True)
class Study:
    """An open question, with a shipped sweep and the `analysis` that answers it.

    The analysis takes a summary with exactly these `axes`, and reads these `variables`.

    Example:
        >>> semdyn.simulate(STUDIES["ring"].sweep_file, seeds=4)
    """

    name: str
    question: str
    axes: tuple[str, ...]
    variables: tuple[str, ...]
    analysis: Callable[[xr.Dataset], Answer]

    @property
    def sweep_file(self) -> Path:
        """The sweep at its quick size."""
        return FOLDER / f"{self.name}.yaml"

    def full_settings(self) -> list[str]:
        """The overrides that bring the sweep to its cluster size."""
        return list(read_yaml(FOLDER / "full.yaml")[self.name])

    def check(self, sweep: Sweep) -> None:
        """Refuse a changed sweep that the analysis could not read, before it is trained."""
        if set(sweep.dims) != set(self.axes):
            raise InputError(
                f"--set: the {self.name} study needs the axes {', '.join(self.axes)} and no "
                f"others, not {', '.join(sweep.dims) or 'none'}. Give lists for just those keys."
            )
        if lacking := [name for name in self.variables if name not in sweep.variables]:
            raise InputError(f"--set: the {self.name} study needs {lacking[0]}. Leave extra as is.")

    def answer(self, summary: xr.Dataset) -> Answer:
        """Analyse the study's sweep, at any size."""
        numeric = [axis for axis in self.axes if summary[axis].dtype.kind in "iuf"]
        runs = summary[[*self.variables, "status"]].sortby(numeric)
        with style():
            return self.analysis(runs.transpose(*self.axes, "seed", ...))
