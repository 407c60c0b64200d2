"""Builds the summary, from a store's shards or from blocks in memory."""

import multiprocessing
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from dask.base import compute
from dask.delayed import delayed

from semdyn.arrays import Array
from semdyn.measures import EXTRAS, Measure
from semdyn.store.block import Block, Status
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger, RunIndex, open_ledger
from semdyn.store.shards import ReadRequest, Values, read_values
from semdyn.summary.provenance import SHOWN_FAILURES, provenance
from semdyn.summary.template import Template, place
from semdyn.sweep.sweep import Sweep

# Starting a process costs about as much as reading this many shards.
SHARDS_PER_TASK = 16
# The tasks that each worker is given at a time, which bounds the results that wait in memory.
TASKS_PER_WAVE = 4
# With fewer shards than this, a reader's processes cost more than they save.
MANY_SHARDS = 200


def read_summary(store: Store, workers: int = 1) -> tuple[xr.Dataset, Ledger]:
    """Build the summary without holding the lease. Starts again if `prune` moves a shard."""
    while True:
        ledger = open_ledger(store)
        many = len(ledger.used) >= MANY_SHARDS
        summary, ledger = from_shards(store, ledger, workers if many else 1)
        if all(store.sidecar(error.path.stem).exists() for error in ledger.damage):
            return summary, ledger


def from_shards(store: Store, ledger: Ledger, workers: int = 1) -> tuple[xr.Dataset, Ledger]:
    """Return the summary of what is finished, and the ledger without any damaged shards."""
    template = Template(ledger.sweep, (location.header for location in ledger.locations))
    arrays = {name: template.blank(name) for name, v in template.variables.items() if v.in_summary}
    locations = defaultdict(list)
    for location in ledger.locations:
        locations[location.shard.name].append(location)
    requests: list[ReadRequest] = []
    for shard in ledger.used:
        stored = {at.block: template.names_in(at.header) for at in locations[shard.name]}
        wanted = {block: [n for n in names if n in arrays] for block, names in stored.items()}
        requests.append((shard.name, shard.sha256, wanted))

    damage = []
    for shard, found in zip(ledger.used, _read(store, requests, workers), strict=True):
        if isinstance(found, DamagedError):
            damage.append(found)
            continue
        for location in locations[shard.name]:
            for variable, values in found[location.block].items():
                place(arrays[variable], location.places, values[location.rows])
    ledger = ledger.without(damage)
    about = provenance(ledger.used, ledger.failed_measures) | {"state": ledger.state}
    return _dataset(template, arrays, ledger.status).assign_attrs(about), ledger


def _read(
    store: Store, requests: list[ReadRequest], workers: int
) -> Iterator[Values | DamagedError]:
    # netCDF4 is not thread-safe, so the workers are processes. What they call loads no xarray.
    size = max(1, min(SHARDS_PER_TASK, len(requests) // workers))
    with ExitStack() as stack:
        how: dict[str, Any] = {"scheduler": "synchronous"}
        if workers > 1 and len(requests) > 2:
            pool = ProcessPoolExecutor(workers, mp_context=multiprocessing.get_context("spawn"))
            how = {"scheduler": "processes", "pool": stack.enter_context(pool), "chunksize": size}
        wave = workers * TASKS_PER_WAVE * size
        for low in range(0, len(requests), wave):
            reads = (partial(read_values, store, request) for request in requests[low : low + wave])
            yield from compute(*(delayed(read)() for read in reads), **how)


def from_blocks(sweep: Sweep, blocks: Sequence[Block]) -> xr.Dataset:
    """Return the summary and trajectories of a sweep that ran in memory.

    A run that is in none of the blocks has failed.
    """
    template, index = Template(sweep, [block.header for block in blocks]), RunIndex(sweep)
    arrays = {name: template.blank(name) for name in template.variables}
    status = np.where(sweep.wanted, Status.FAILED, Status.SKIPPED).astype(np.int8)
    for block in blocks:
        _, places = index.find(block.header.runs)
        status.flat[places] = Status.DONE
        status.flat[places[list(block.header.diverged)]] = Status.DIVERGED
        if template.counts_epochs:
            arrays["epoch"][places] = template.epochs(places)
        for name in arrays.keys() & template.names_in(block.header):
            place(arrays[name], places, block.values[name])
    errors = {
        (m, e): None for block in blocks for m, own in block.header.failed.items() for e in own
    }
    remarks = [f"{measure} failed: {error}." for measure, error in list(errors)[:SHOWN_FAILURES]]
    dataset = _dataset(template, arrays, status)
    return dataset.assign_attrs(remarks="\n".join(remarks)) if remarks else dataset


def _dataset(template: Template, arrays: dict[str, Array], status: Array) -> xr.Dataset:
    """Build the dataset from filled `Template.blank` arrays, and empty `arrays` to save memory."""
    spread = {name: template.spread(arrays.pop(name)) for name in list(arrays)}
    dataset = template.dataset(spread, status)
    for name in template.sweep.document.get("record", {}).get("extra", {}):
        if name in EXTRAS:
            dataset = _with_across_seeds(dataset, EXTRAS[name], template)
    return dataset


def _with_across_seeds(
    dataset: xr.Dataset, measure: type[Measure], template: Template
) -> xr.Dataset:
    """Add the variables in which a measure compares seeds, unless the user has those names."""
    if "across_seeds" not in vars(measure):
        return dataset
    replaced = sorted(measure.variables.keys() & {*template.own, *dataset.coords})
    if replaced:
        message = f"{measure.name} compares no seeds, since your code has the name {replaced[0]}."
        warnings.warn(message, stacklevel=2)
        return dataset
    more = measure.across_seeds(dataset)
    return dataset.assign({name: more[name] for name in more if name not in dataset.variables})
