"""The three functions that a notebook needs."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from semdyn.data.limits import working_here
from semdyn.errors import InputError
from semdyn.planning.cutting import cut
from semdyn.planning.options import local_options
from semdyn.planning.refinement import next_round
from semdyn.store.block import Block
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.store.losses import lost_shards, open_ledger
from semdyn.summary.build import from_blocks, read_summary
from semdyn.summary.netcdf import read_netcdf
from semdyn.summary.template import selectable
from semdyn.summary.trajectories import trajectories
from semdyn.sweep.expansion import expand
from semdyn.sweep.overrides import changed, laid_over
from semdyn.sweep.yaml_file import read_yaml

MAX_SIMULATED_BYTES = 4e9


def open_summary(folder: str | PathLike[str]) -> xr.Dataset:
    """Load the summary of whatever is finished in a sweep's folder.

    Args:
        folder: The sweep's folder, `<results>/<name>`, or one that holds only its summary.nc.

    Returns:
        A dataset in memory, along the sweep's axes, `seed` and `mode`. Runs without a result are
        NaN, and `status` says why.

    Example:
        >>> open_summary("results/transitions").t_half.mean("seed", skipna=False)
    """
    store = Store(Path(folder))
    if store.summary.exists() and not store.sweep_file.exists():  # only the summary was copied
        return selectable(read_netcdf(store.summary))
    store = Store.existing(store.root)
    summary, ledger = read_summary(store)
    _warn_of_damage(ledger)
    return selectable(summary)


def open_trajectories(folder: str | PathLike[str]) -> xr.Dataset:
    """Open the time series of whatever is finished in a sweep's folder.

    Args:
        folder: The sweep's folder, `<results>/<name>`.

    Returns:
        A dataset of lazy dask arrays: `status`, and all variables that the summary leaves out.

    Example:
        >>> open_trajectories("results/transitions").strength.sel(seed=0, mode=1).compute()
    """
    store = Store.existing(Path(folder))
    ledger = open_ledger(store)
    _warn_of_damage(ledger)
    return selectable(trajectories(store, ledger))


def _warn_of_damage(ledger: Ledger) -> None:
    if loss := lost_shards(ledger):
        warnings.warn(loss, stacklevel=3)
    for error in ledger.damage:
        warnings.warn(f"{error}; `semdyn resume` trains its runs again.", stacklevel=3)


def simulate(
    sweep: str | PathLike[str] | Mapping[str, Any] | None = None,
    *,
    device: str = "auto",
    **sections: Any,
) -> xr.Dataset:
    """Run a small sweep in memory, and write nothing.

    Args:
        sweep: A sweep file, or a mapping like one.
        device: `cpu`, `cuda`, or `auto` for a GPU where there is one and it pays.
        **sections: Sections and top-level keys of a sweep file. They add to `sweep` or override it.
            One phase that is added to a sweep without any goes on from its run, the phase `first`.

    Returns:
        The summary and the trajectories in one dataset, along the sweep's axes and `seed`.

    Example:
        >>> simulate(data={"model": "four_items"}, network={"eps0": [1e-4, 1e-8]}, seeds=4).t_half
    """
    from semdyn.job.device import claimed
    from semdyn.job.work import Work

    document: dict[str, Any] = {"name": "simulation"}
    folder = Path()
    if isinstance(sweep, str | PathLike):
        document, folder = {"name": Path(sweep).stem} | read_yaml(Path(sweep)), Path(sweep).parent
    elif sweep is not None:
        document |= sweep
    for name, value in sections.items():
        document = (laid_over if sweep is None else changed)(document, [name], value)

    with working_here():
        expanded = expand(document, folder)
    largest = max(point.numbers for point in expanded.points)
    if (size := 8 * largest * len(expanded.cells) * len(expanded.seeds)) > MAX_SIMULATED_BYTES:
        raise InputError(
            f"the results would take {size / 1e9:.0f} GB, and simulate holds up to "
            f"{MAX_SIMULATED_BYTES / 1e9:.0f}. Use `semdyn run`, or record less."
        )
    options = local_options(device=device, cores=1)
    blocks: list[Block] = []
    tried: dict[str, set[int]] = defaultdict(set)  # seeds, by point
    while True:
        todo = []
        for point, wanted in zip(expanded.points, expanded.wanted, strict=True):
            if new := [s for s in compress(expanded.seeds, wanted) if s not in tried[point.id]]:
                todo.append((point, new))
                tried[point.id].update(new)
        for manifest in cut(todo, options):
            with claimed(manifest.device, options.device) as claim:
                work = Work(manifest.held_to(expanded.draws), claim.device)
                while not work.finished:
                    work.step()
            blocks += work.blocks
        if not (expanded.refining and expanded.candidates):
            return selectable(from_blocks(expanded, blocks))
        results = [(block.header.runs, block.values) for block in blocks]
        expanded = next_round(expanded, expanded.candidates, results)
