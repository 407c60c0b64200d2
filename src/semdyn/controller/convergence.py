"""The note on runs whose time was up before a reading that was asked for could be taken."""

from collections.abc import Mapping

import numpy as np

from semdyn.arrays import Array
from semdyn.measures import EXTRAS
from semdyn.store.block import Status
from semdyn.store.folder import Store
from semdyn.sweep.point import Point
from semdyn.sweep.sweep import SKIPPED

_READ = ("status", "converged", "singular_value", "final_strength", "t_tot", "t_least_test_loss")


def unconverged(store: Store) -> str | None:
    """How many of the summary's runs were cut short, and what to set; None if none was."""
    import netCDF4

    sweep = store.sweep()
    with netCDF4.Dataset(store.summary) as summary:
        summary.set_auto_mask(False)
        if "converged" not in summary.variables:  # no run has a result
            return None
        shape = len(sweep.cells), len(sweep.seeds), -1
        values = {n: np.reshape(summary[n][...], shape) for n in _READ if n in summary.variables}
    done = values["status"][..., 0] == Status.DONE
    late = done & (values["converged"][..., 0] == 0)
    for cell in np.flatnonzero(late.any(axis=1)).tolist():
        own = {name: value[cell] for name, value in values.items()}
        late[cell] &= _cut_short(sweep.points[sweep.cells[cell]], own, sweep.phased)
    if not late.any():
        return None

    chains = np.reshape(sweep.cells, (-1, sweep.shape[-1] if sweep.phased else 1))
    rows = np.unique(chains, axis=0, return_index=True)[1]  # one for each distinct point
    rows = rows[chains[rows, 0] != SKIPPED]
    count, total = (x.reshape(*chains.shape, -1)[rows].any(axis=1).sum() for x in (late, done))
    cells = np.flatnonzero(late.any(axis=1)).tolist()
    trains = {cell: sweep.points[sweep.cells[cell]].settings.train for cell in cells}
    longest = max(trains, key=lambda cell: trains[cell].t_max)
    key = "t_max" if trains[longest].epochs is None else "epochs"
    lead = f"{list(sweep.document['phases'])[longest % chains.shape[1]]}_" if sweep.phased else ""
    return (
        f"{count:,} of {total:,} runs had not converged by their end, which cut some of their "
        f"readings short. Raise {lead}{key} (now up to {getattr(trains[longest], key):g}), or give "
        "the network more hidden units or a larger start."
    )


def _cut_short(point: Point, values: Mapping[str, Array], phased: bool) -> Array | bool:
    """Which of a point's unconverged runs lack a reading for that. `values` are (seed, …).

    A length that the user has set is part of the experiment, except that a plain linear run is
    there for its modes' times. A lesioned network is not expected to recover.
    """
    settings, train = point.settings, point.settings.train
    chosen = train.epochs is not None or "t_max" not in point.auto
    plain = settings.network.linear and not (phased or point.masked or train.frozen)
    if not point.trains or point.layout.lesioned or (chosen and not plain):
        return False
    if point.masked:  # it has no modes, and so only the least test loss to wait for
        least_at = values.get("t_least_test_loss", np.zeros((1, 1)))[:, 0]
        return np.asarray(least_at >= settings.end * settings.tick)
    if plain and any(part.name in EXTRAS and EXTRAS[part.name].whole_table for part in point.extra):
        return True
    fit = slice(settings.network.capacity(settings.modes))
    s = values["singular_value"][:, fit]
    rising = np.isnan(values["t_tot"][:, fit]) & (s > 0)
    if train.weight_decay:  # which ends a mode's rise below its `t_tot`
        left = s - train.weight_decay - values["final_strength"][:, fit]
        rising &= left > settings.record.cutoff * s
    return np.asarray(rising.any(axis=1))
