"""Reduces the shards to the summary."""

import multiprocessing
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

import xarray as xr
from dask.base import compute
from dask.delayed import delayed

from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.summary.assemble import finish, place
from semdyn.summary.frame import Frame
from semdyn.summary.reader import Answer, Request, read_checked

# Starting a process costs about as much as reading this many shards.
SHARDS_PER_TASK = 16
# Tasks per worker between two hand-overs, which bounds what waits in memory.
TASKS_PER_WAVE = 4


def gather(store: Store, ledger: Ledger, workers: int = 1) -> tuple[xr.Dataset, Ledger]:
    """The summary of what is finished, and the ledger less the shards that proved damaged."""
    headers = {shard.name: shard.headers for shard in ledger.used}
    holdings = defaultdict(list)
    for holding in ledger.holdings:
        holdings[holding.shard.name].append(holding)
    frame = Frame(ledger.sweep, (headers[h.shard.name][h.block] for h in ledger.holdings))
    arrays = {name: frame.blank(name) for name, v in frame.variables.items() if v.in_summary}
    requests: list[Request] = [
        (
            shard.name,
            shard.sha256,
            {
                holding.block: [
                    n for n in headers[shard.name][holding.block].variables if n in arrays
                ]
                for holding in holdings[shard.name]
            },
        )
        for shard in ledger.used
    ]

    damage = []
    for (name, _, _), answer in zip(requests, _answers(store, requests, workers), strict=True):
        if isinstance(answer, DamagedError):
            damage.append(answer)
            continue
        for holding in holdings[name]:
            for variable, values in answer[holding.block].items():
                place(arrays[variable], holding.places, values[holding.rows])
    ledger = ledger.without(damage) if damage else ledger
    return finish(frame, arrays, ledger.status).assign_attrs(state=ledger.state), ledger


def _answers(store: Store, requests: Sequence[Request], workers: int) -> Iterator[Answer]:
    # netCDF4 is not thread-safe, so the workers are processes.
    size = max(1, min(SHARDS_PER_TASK, len(requests) // workers))
    tasks = [requests[low : low + size] for low in range(0, len(requests), size)]
    with ExitStack() as stack:
        how: dict[str, Any] = {"scheduler": "synchronous"}
        if workers > 1 and len(requests) > 2:
            pool = ProcessPoolExecutor(workers, mp_context=multiprocessing.get_context("spawn"))
            how = {"scheduler": "processes", "pool": stack.enter_context(pool), "chunksize": 1}
        wave = workers * TASKS_PER_WAVE
        for low in range(0, len(tasks), wave):
            calls = [
                delayed(read_checked)(delayed(store, traverse=False), delayed(task, traverse=False))
                for task in tasks[low : low + wave]
            ]
            for answers in compute(*calls, **how):
                yield from answers
