"""The closing note on runs that ended before a requested measurement could be taken."""

from collections.abc import Mapping

import numpy as np

from semdyn.arrays import Array
from semdyn.measures import reads_all_modes
from semdyn.store.block import Status
from semdyn.store.folder import Store
from semdyn.sweep.point import Point
from semdyn.sweep.sweep import SKIPPED, Sweep

_VARIABLES = (
    "status",
    "converged",
    "singular_value",
    "final_strength",
    "t_tot",
    "t_least_test_loss",
)


def convergence_note(store: Store) -> str | None:
    """Return a note on how many runs were cut short and which key to raise, if any were."""
    sweep = store.sweep()
    values = _read_summary(store, sweep)
    if values is None:
        return None
    done = values["status"][..., 0] == Status.DONE
    cut_short = done & (values["converged"][..., 0] == 0)
    for cell in np.flatnonzero(cut_short.any(axis=1)).tolist():
        of_cell = {name: value[cell] for name, value in values.items()}
        cut_short[cell] &= _lacks_a_reading(sweep.points[sweep.cells[cell]], of_cell, sweep.phased)
    if not cut_short.any():
        return None

    cells = np.flatnonzero(cut_short.any(axis=1)).tolist()
    trains = {cell: sweep.points[sweep.cells[cell]].settings.train for cell in cells}
    longest = max(trains, key=lambda cell: trains[cell].t_max)
    key = "t_max" if trains[longest].epochs is None else "epochs"
    value = getattr(trains[longest], key)
    if sweep.phased:
        phase = list(sweep.document["phases"])[longest % sweep.shape[-1]]
        key = f"{phase}_{key}"
    return (
        f"{_count_runs(sweep, cut_short):,} of {_count_runs(sweep, done):,} runs had not converged "
        f"by their end, which cut some of their readings short. Raise {key} (now up to "
        f"{value:g}), or give the network more hidden units or a larger start."
    )


def _read_summary(store: Store, sweep: Sweep) -> dict[str, Array] | None:
    """Read the variables as (cell, seed, …), without the second that importing xarray takes."""
    import netCDF4

    shape = len(sweep.cells), len(sweep.seeds), -1
    with netCDF4.Dataset(store.summary) as summary:
        summary.set_auto_mask(False)
        names = [name for name in _VARIABLES if name in summary.variables]
        if "converged" not in names:  # no run has a result
            return None
        return {name: np.reshape(summary[name][...], shape) for name in names}


def _count_runs(sweep: Sweep, flags: Array) -> int:
    """Count the distinct runs with a flag in any of their phases. `flags` is (cell, seed)."""
    chains = np.reshape(sweep.cells, (-1, sweep.shape[-1] if sweep.phased else 1))
    distinct = np.unique(chains, axis=0, return_index=True)[1]
    distinct = distinct[chains[distinct, 0] != SKIPPED]
    return int(flags.reshape(*chains.shape, -1)[distinct].any(axis=1).sum())


def _lacks_a_reading(point: Point, values: Mapping[str, Array], phased: bool) -> Array | bool:
    """Return, by seed, whether a run that did not converge misses a measurement because of that.

    A duration that the user has set is part of the experiment, and deserves no note. The exception
    is a plain linear run, whose purpose is the times at which its modes are learned. A lesioned
    network is not expected to recover.
    """
    settings, train = point.settings, point.settings.train
    duration_is_chosen = train.epochs is not None or "t_max" not in point.auto
    plain = settings.network.linear and not (phased or point.masked or train.frozen)
    if not point.trains or point.layout.lesioned or (duration_is_chosen and not plain):
        return False
    if point.masked:  # it has no modes, and so only the least test loss to wait for
        least_at = values.get("t_least_test_loss", np.zeros((1, 1)))[:, 0]
        return np.asarray(least_at >= settings.duration)
    if plain and any(reads_all_modes(part.name) for part in point.extra):
        return True
    learnable = slice(settings.network.capacity(settings.modes))
    s = values["singular_value"][:, learnable]
    rising = np.isnan(values["t_tot"][:, learnable]) & (s > 0)
    if train.weight_decay:  # which ends a mode's rise before it has a `t_tot`
        still_to_rise = s - train.weight_decay - values["final_strength"][:, learnable]
        rising &= still_to_rise > settings.record.cutoff * s
    return np.asarray(rising.any(axis=1))
