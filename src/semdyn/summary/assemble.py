"""Places blocks of results on a sweep's grid."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.measures import EXTRAS
from semdyn.store.block import Block, Status
from semdyn.store.ledger import Places
from semdyn.summary.frame import Frame
from semdyn.sweep.sweep import Sweep


def place(target: Array, places: Array, values: Array) -> None:
    """Put (run, …) values into the corner of their rows of a padded array."""
    corner = tuple(slice(size) for size in (len(target), *values.shape[1:]))
    target[corner][places] = values


def finish(frame: Frame, arrays: dict[str, Array], status: Array) -> xr.Dataset:
    """The dataset of `Frame.blank` arrays once filled. They are given up one by one."""
    spread = {name: frame.spread(arrays.pop(name)) for name in list(arrays)}
    dataset = frame.dataset(spread, status)
    for name in frame.sweep.document.get("record", {}).get("extra", {}):
        if name in EXTRAS:
            dataset = dataset.assign(EXTRAS[name].across_seeds(dataset))
    return dataset


def from_blocks(sweep: Sweep, blocks: Sequence[Block]) -> xr.Dataset:
    """The summary and the trajectories of a sweep that ran in memory. Absent runs have failed."""
    frame, index = Frame(sweep, [block.header for block in blocks]), Places(sweep)
    arrays = {name: frame.blank(name) for name in frame.variables}
    status = np.where(sweep.wanted, Status.FAILED, Status.SKIPPED).astype(np.int8)
    for block in blocks:
        _, places = index.find(block.header.runs)
        status.flat[places] = Status.DONE
        status.flat[places[list(block.header.diverged)]] = Status.DIVERGED
        for name in block.values.keys() & arrays.keys():
            place(arrays[name], places, block.values[name])
    return finish(frame, arrays, status)
