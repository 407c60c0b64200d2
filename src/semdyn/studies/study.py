"""What a study is, what it gives, and the steps that all studies share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.bundled import ROOT
from semdyn.errors import InputError
from semdyn.estimates import PowerLaw, power_law
from semdyn.figures import Plot, style
from semdyn.figures.page import PageTable
from semdyn.sweep.sweep import Sweep
from semdyn.sweep.yaml_file import read_yaml

FOLDER = ROOT / "config" / "studies"
_TIED = 1e-9


@dataclass(frozen=True)
class Answer:
    """What a study found: `estimates` for JSON, a `table` of the main ones, and a `plot`.

    `method` says how to read the table.

    Example:
        >>> STUDIES["ring"].answer(semdyn.open_summary("results/studies/ring")).estimates
    """

    estimates: dict[str, Any]
    table: PageTable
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


def spectrum(runs: xr.Dataset) -> Array:
    """The recorded singular values, which all of these runs must share."""
    values = runs["singular_value"].transpose(..., "mode").values.reshape(-1, runs.sizes["mode"])
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):
        raise InputError("no run of a table has a result. See `semdyn status` for the cause.")
    if not np.allclose(values, values[0], rtol=_TIED, atol=0):
        raise InputError("the study needs one table for all seeds. Use n_features: inf.")
    return np.asarray(values[0])


def blocks(s: Array) -> list[Array]:
    """The positions of each group of tied modes, strongest first, without the null ones."""
    live = np.flatnonzero(s > _TIED * s[0])
    return np.split(live, np.flatnonzero(-np.diff(s[live]) > _TIED * s[0]) + 1)


def law_or_none(runs: xr.Dataset, measure: str, axis: str) -> PowerLaw | None:
    """A measure's power law, unless too few points have it or it is not positive at some."""
    try:
        return power_law(runs, measure, axis)
    except InputError:
        return None
