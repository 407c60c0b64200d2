"""The sweeps that ship with semdyn for its claims and studies, and how to read their results."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from semdyn.api import open_summary, open_trajectories
from semdyn.bundled import ROOT
from semdyn.sweep.yaml_file import read_yaml

CLAIM_SWEEPS = ROOT / "config" / "reproduction"
STUDY_SWEEPS = ROOT / "config" / "studies"


@dataclass(frozen=True)
class ShippedSweep:
    """A sweep file at a quick size, whose settings for `--full` are in the full.yaml beside it."""

    folder: Path
    name: str

    @property
    def file(self) -> Path:
        return self.folder / f"{self.name}.yaml"

    def full_settings(self) -> list[str]:
        """Return the overrides that bring the sweep to its size for a cluster."""
        return list(read_yaml(self.folder / "full.yaml")[self.name])


def open_runs(folder: Path) -> xr.Dataset:
    """Open a sweep's summary and its lazy trajectories as one dataset, like that of `simulate`."""
    summary, trajectories = open_summary(folder), open_trajectories(folder)
    return xr.merge([summary, trajectories], compat="override", join="exact")


def pick(runs: xr.Dataset, variables: Iterable[str], **where: Any) -> xr.Dataset:
    """Load some variables, and the runs' `status`, at some values of the axes."""
    return runs[[*variables, "status"]].sel(where).compute(scheduler="synchronous")
