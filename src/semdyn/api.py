"""The three functions that a notebook needs."""

import warnings
from collections.abc import Mapping
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from semdyn.controller.machine import local_options
from semdyn.errors import InputError
from semdyn.planning.cutting import cut
from semdyn.planning.refining import next_round
from semdyn.store.block import Block
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.summary.assemble import from_blocks
from semdyn.summary.frame import selectable
from semdyn.summary.gather import gather
from semdyn.summary.trajectories import trajectories
from semdyn.sweep.document import read_yaml
from semdyn.sweep.expansion import expand

MAX_SIMULATED_BYTES = 4e9


def open_summary(folder: str | PathLike[str]) -> xr.Dataset:
    """The summary of whatever is finished in a sweep's folder, in memory.

    Its dimensions are the sweep's axes, `seed` and `mode`. Runs without a result are NaN, and
    `status` says why.
    """
    store = Store(Path(folder))
    if store.summary.exists() and not store.sweep_file.exists():  # only the summary was copied
        return selectable(xr.load_dataset(store.summary, engine="netcdf4"))
    store = Store.existing(store.root)
    summary, ledger = gather(store, Ledger.read(store, store.sweep()))
    _warn_of_damage(ledger)
    return selectable(summary)


def open_trajectories(folder: str | PathLike[str]) -> xr.Dataset:
    """The time series of whatever is finished in a sweep's folder, as lazy dask arrays."""
    store = Store.existing(Path(folder))
    ledger = Ledger.read(store, store.sweep())
    _warn_of_damage(ledger)
    return selectable(trajectories(store, ledger))


def _warn_of_damage(ledger: Ledger) -> None:
    for error in ledger.damage:
        warnings.warn(f"{error}; `semdyn resume` trains its runs again.", stacklevel=3)


def simulate(
    sweep: str | PathLike[str] | Mapping[str, Any] | None = None,
    *,
    device: str = "auto",
    **sections: Any,
) -> xr.Dataset:
    """Run a small sweep in memory, and return its summary and its trajectories in one dataset.

    `sweep` is a sweep file, or a mapping like one. Keywords add to it or override it:

        simulate(data={"model": "four_items"}, network={"eps0": [1e-4, 1e-8]}, seeds=4)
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
        both = isinstance(value, Mapping) and isinstance(document.get(name), Mapping)
        document[name] = {**document[name], **value} if both else value

    expanded = expand(document, folder)
    largest = max(point.spec["numbers"] for point in expanded.points)
    if (size := 8 * largest * len(expanded.cells) * len(expanded.seeds)) > MAX_SIMULATED_BYTES:
        raise InputError(
            f"the results would take {size / 1e9:.0f} GB, and simulate holds up to "
            f"{MAX_SIMULATED_BYTES / 1e9:.0f}. Use `semdyn run`, or record less."
        )
    options = local_options(device=device, cores=1)
    blocks: list[Block] = []
    tried: set[tuple[str, int]] = set()
    with claimed(options.device) as card:
        while True:
            todo = [
                (point, new)
                for point, wanted in zip(expanded.points, expanded.wanted, strict=True)
                if (
                    new := [
                        s for s in compress(expanded.seeds, wanted) if (point.id, s) not in tried
                    ]
                )
            ]
            tried.update((point.id, seed) for point, seeds in todo for seed in seeds)
            for manifest in cut(todo, options):
                work = Work(manifest, expanded.points[0].inputs, card)
                while not work.finished:
                    work.step()
                blocks += work.blocks
            if not (expanded.refining and expanded.candidates):
                return selectable(from_blocks(expanded, blocks))
            results = [(block.header.runs, block.values) for block in blocks]
            expanded = next_round(expanded, expanded.candidates, results)
