"""The note on finished runs that had not converged when their time was up."""

import numpy as np

from semdyn.store.block import Status
from semdyn.store.folder import Store
from semdyn.sweep.sweep import SKIPPED


def unconverged(store: Store) -> str | None:
    """How many of the summary's runs had not converged, and what to set; None if all had.

    A run with phases is judged by the last one that trains.
    """
    import netCDF4

    sweep = store.sweep()
    with netCDF4.Dataset(store.summary) as summary:
        if "converged" not in summary.variables:  # no run has a result
            return None
        status, converged = (
            np.reshape(summary[name][...], (len(sweep.cells), -1))
            for name in ("status", "converged")
        )
    chains = np.reshape(sweep.cells, (-1, sweep.shape[-1] if sweep.phased else 1))
    judged = {}  # by its points, the cell of each distinct run
    for row in np.flatnonzero(chains[:, 0] != SKIPPED).tolist():
        chain = chains[row].tolist()
        training = [phase for phase, point in enumerate(chain) if sweep.points[point].trains]
        for phase in training[-1:]:
            judged[tuple(chain)] = row * len(chain) + phase
    cells = np.array(list(judged.values()), dtype=int)
    done = status[cells] == Status.DONE
    late = done & (converged[cells] == 0)
    if not late.any():
        return None
    trains = {c: sweep.points[sweep.cells[c]].settings.train for c in cells[late.any(axis=1)]}
    longest = max(trains, key=lambda cell: trains[cell].t_max)
    key = "t_max" if trains[longest].epochs is None else "epochs"
    lead = f"{list(sweep.document['phases'])[longest % chains.shape[1]]}_" if sweep.phased else ""
    return (
        f"{late.sum():,} of {done.sum():,} runs had not converged by their end, so their late "
        f"times may be NaN. If they should, raise {lead}{key} (now up to "
        f"{getattr(trains[longest], key):g}), or give the network more hidden units or a larger "
        "start. Nonlinear ones count only if they fit the table."
    )
