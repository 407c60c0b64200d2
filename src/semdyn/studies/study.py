"""A study of an open question, its answer, and the steps that all studies share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.estimates import PowerLaw, power_law
from semdyn.figures import Plot, style
from semdyn.figures.page import Table
from semdyn.studies.sweeps import STUDY_SWEEPS, ShippedSweep
from semdyn.sweep.sweep import Sweep

# Singular values are equal if they differ by less than this share.
_TIED = 1e-9


@dataclass(frozen=True)
class Answer:
    """What a study found.

    Args:
        estimates: All its numbers, as they are written to estimates.json.
        table: The main ones as text, with a `header` and `rows`.
        method: A paragraph on how to read the table.
        plot: Its figure.

    Example:
        >>> STUDIES["ring"].answer(semdyn.open_summary("results/studies/ring")).estimates
    """

    estimates: dict[str, Any]
    table: Table
    method: str
    plot: Plot


@dataclass(frozen=True)
class Study:
    """An open question, with a shipped sweep and the analysis that answers it.

    Args:
        name: Its name for `semdyn study`, and that of its sweep.
        question: The question, as one sentence.
        axes: The axes that the sweep must have, and no others.
        variables: The variables that the analysis reads.
        analysis: The function from a summary with those axes and variables to the answer.

    Attributes:
        sweep_file: The sweep file, at its quick size.

    Methods:
        answer(summary): Analyse the summary of the study's sweep, at any size.
        full_settings(): Return the overrides that bring the sweep to its size for a cluster.
        check(sweep): Refuse a changed sweep that the analysis could not read.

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
        return ShippedSweep(STUDY_SWEEPS, self.name).file

    def full_settings(self) -> list[str]:
        return ShippedSweep(STUDY_SWEEPS, self.name).full_settings()

    def check(self, sweep: Sweep) -> None:
        if set(sweep.dims) != set(self.axes):
            given = ", ".join(sweep.dims) if sweep.dims else "none"
            raise InputError(
                f"--set: the {self.name} study needs the axes {', '.join(self.axes)} and no "
                f"others, not {given}. Give lists for just those keys."
            )
        lacking = [name for name in self.variables if name not in sweep.variables]
        if lacking:
            raise InputError(f"--set: the {self.name} study needs {lacking[0]}. Leave extra as is.")

    def answer(self, summary: xr.Dataset) -> Answer:
        numeric = [axis for axis in self.axes if summary[axis].dtype.kind in "iuf"]
        runs = summary[[*self.variables, "status"]].sortby(numeric)
        with style():
            return self.analysis(runs.transpose(*self.axes, "seed", ...))


def spectrum(runs: xr.Dataset) -> Array:
    """Return the recorded singular values, which all of these runs must share."""
    values = runs["singular_value"].transpose(..., "mode").values.reshape(-1, runs.sizes["mode"])
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):
        raise InputError("no run of a table has a result. See `semdyn status` for the cause.")
    if not np.allclose(values, values[0], rtol=_TIED, atol=0):
        raise InputError("the study needs one table for all seeds. Use n_features: inf.")
    return np.asarray(values[0])


def tied_blocks(s: Array) -> list[Array]:
    """Return the positions of each block of tied modes, strongest first, without null modes."""
    nonzero = np.flatnonzero(s > _TIED * s[0])
    return np.split(nonzero, np.flatnonzero(-np.diff(s[nonzero]) > _TIED * s[0]) + 1)


def try_power_law(runs: xr.Dataset, measure: str, axis: str) -> PowerLaw | None:
    """Fit a power law, or return None if too few points have a value or some are not positive."""
    try:
        return power_law(runs, measure, axis)
    except InputError:
        return None
