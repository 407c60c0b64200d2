"""A sweep's phases: which axes each has met, and each as a sweep of its own."""

import numpy as np
import xarray as xr

from semdyn.figures.labels import NAMES
from semdyn.figures.results import Results

MAX_PHASES = 4
# A phase that only measures has no course, so these say nothing there.
TIMING = ("t_half", "t_trans", "t_tot", "transition_ratio", "level_t_half", "t_least_test_loss")


def first_phase(results: Results, axis: str) -> int:
    """The position of the first phase in which an axis makes a difference."""
    homes = {results.split(name)[0] for name in (axis, *results.zipped(axis))}
    return min(results.phases.index(home) if home else 0 for home in homes)


def in_words(results: Results) -> xr.Dataset:
    """The summary, with each axis of a phase labelled as its key is."""
    summary = results.summary.copy()
    for axis in results.axes:
        phase, key = results.split(axis)
        if phase:
            text = NAMES[key].words if key in NAMES else f"{key} in {phase}"
            summary[axis].attrs = summary[axis].attrs | {"long_name": text}
    return summary


def only_measures(results: Results, position: int) -> bool:
    """Whether a phase has no length at any point."""
    lengths = results.summary["t_max"].isel(phase=position, missing_dims="ignore")
    return not np.nanmax(lengths.values)


def one_phase(results: Results, position: int) -> Results:
    """One phase as a sweep without phases, less the later axes along which it only repeats."""
    later = [axis for axis in results.axes if first_phase(results, axis) > position]
    centre = results.centre()  # `exclude` may have emptied their first positions
    place = {"phase": position, **{axis: centre[axis] for axis in later}}
    summary = in_words(results).isel(place)
    trajectories = results.trajectories.isel(place, missing_dims="ignore")
    if only_measures(results, position):
        summary = summary.drop_vars([*TIMING, "singular_value"], errors="ignore")
        trajectories = trajectories.drop_dims("snapshot", errors="ignore")
    return Results(summary, trajectories, list(results.drawn))


def main_phases(results: Results) -> dict[str, Results]:
    """By name, the phases that get figures of their own: those that bring an axis, and the last."""
    if not results.phases:
        return {}
    wanted = {first_phase(results, axis) for axis in results.varied} | {len(results.phases) - 1}
    return {results.phases[at]: one_phase(results, at) for at in sorted(wanted)[-MAX_PHASES:]}
