"""The rounds of a refined sweep. Each is a pure function of the results so far."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.store.block import Runs, group_by_point, pairs
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger, RunIndex
from semdyn.store.shards import read_values
from semdyn.sweep.candidates import RefineKeys
from semdyn.sweep.sweep import SKIPPED, Sweep

Results = Iterable[tuple[Runs, Mapping[str, Array]]]  # blocks of runs, and their variables


def latest_round(store: Store, sweep: Sweep) -> Sweep:
    """Return the sweep at the latest round that the stored results lead to. Nothing is written."""
    if sweep.refinement is None:
        return sweep
    if sweep.candidates and store.sweep_file.exists():
        stored = None
        with suppress(InputError):  # the stored state only spares going through its rounds
            frozen = store.sweep()
            stored = frozen.refinement if frozen.versions == sweep.versions else None
        if stored and stored["of"] == sweep.refinement["of"]:
            sweep = sweep.candidates.narrowed(stored)
    while sweep.refining:
        ledger = Ledger.read(store, sweep)
        if _waits(ledger):
            break
        try:
            candidates = sweep.candidates or replace(store.candidates(), versions=sweep.versions)
            sweep = next_round(sweep, candidates, _stored_results(store, ledger))
        except DamagedError:  # the controller names it, and has its runs trained again
            break
    return sweep


def _waits(ledger: Ledger) -> bool:
    """Whether a round lacks runs, or the measure that it follows has failed for some."""
    name = ledger.sweep.document["refine"]["measure"]
    failed = (at.shard.blocks[at.block] for at in ledger.locations if at.failed)
    return bool(ledger.left.any()) or any(name not in block["variables"] for block in failed)


def _stored_results(store: Store, ledger: Ledger) -> Results:
    name = ledger.sweep.document["refine"]["measure"]
    locations = defaultdict(list)
    for location in ledger.locations:
        if name in location.header.readable:
            locations[location.shard].append(location)
    for shard, own in locations.items():
        wanted = {location.block: [name] for location in own}
        found = read_values(store, (shard.name, shard.sha256, wanted))
        if isinstance(found, Exception):
            raise found
        for location in own:  # whose block may hold outdated runs too
            runs = pairs(shard.blocks[location.block]["runs"])
            counting = group_by_point(runs[row] for row in location.rows.tolist())
            yield counting, {name: found[location.block][name][location.rows]}


def next_round(sweep: Sweep, candidates: Sweep, blocks: Results) -> Sweep:
    """Return the sweep's next round, or the sweep with its outcome if refinement has ended.

    `blocks` hold the results of all its runs so far.
    """
    from semdyn.planning.allocation import Curve, bisect, propose

    assert sweep.refinement is not None
    state, keys = sweep.refinement, RefineKeys(**sweep.document["refine"])
    values, axis = _refined_values(sweep, keys, blocks), candidates.dims.index(keys.axis)

    phases = sweep.document.get("phases", ())
    per_run, read = max(len(phases), 1), keys.phase_index(phases)

    def by_curve(cells: Iterable[int]) -> Array:
        """Arrange the cells of the phase that is read as (curve, candidate)."""
        grid = np.reshape(list(cells), candidates.shape)
        grid = np.moveaxis(grid[..., read] if phases else grid, axis, -1)
        return grid.reshape(-1, candidates.shape[axis])

    def by_cell(curves: list[Array]) -> list[int]:
        """Undo `by_curve`, and give all phases of a run the same value."""
        cells = np.empty(len(candidates.cells) // per_run, dtype=np.int64)
        cells[by_curve(range(len(candidates.cells))) // per_run] = curves
        return list(cells.repeat(per_run).tolist())

    rows = {point.id: row for row, point in enumerate(sweep.points)}
    row_of = np.array([rows.get(point.id, -1) for point in candidates.points] + [-1])
    position = np.array(candidates.dimensions[axis][keys.axis], dtype=float)
    if state["logarithmic"]:
        position = np.log(position)
    curves = [
        Curve(position, points != SKIPPED, seeds, values[np.where(seeds > 0, row_of[points], -1)])
        for points, seeds in zip(by_curve(candidates.cells), by_curve(state["seeds"]), strict=True)
    ]
    step = propose if keys.level is None else partial(bisect, level=keys.level)
    proposal = step(
        curves, keys.precision, lambda seeds: candidates.affords(by_cell(seeds), keys.max_runs)
    )
    state = {**state, "error": proposal.error, "outcome": proposal.outcome}
    if not np.isfinite(values).any():
        state |= {"error": None, "outcome": "no values"}
    if state["outcome"]:
        return replace(sweep, refinement=state)
    return candidates.narrowed(
        state | {"round": state["round"] + 1, "seeds": by_cell(proposal.seeds)}
    )


def _refined_values(sweep: Sweep, keys: RefineKeys, blocks: Results) -> Array:
    """Return the refined measure, (point, seed), with an extra last point that is all NaN."""
    index = RunIndex(sweep)
    measured = np.full((len(sweep.points) + 1, len(sweep.seeds)), np.nan)
    for runs, values in blocks:
        array = values.get(keys.measure)
        if array is not None:
            columns = array.reshape(len(array), -1)
            if keys.mode <= columns.shape[1]:
                rows, places = index.find(runs)
                measured.flat[places] = columns[rows, keys.mode - 1]
    return np.where(np.isfinite(measured), measured, np.nan)


def describe_refinement(sweep: Sweep) -> str:
    """Describe the state of a sweep's refinement in words."""
    assert sweep.refinement is not None
    state, keys = sweep.refinement, RefineKeys(**sweep.document["refine"])
    spent = f"{sweep.n_runs:,} of {keys.max_runs:,} runs"
    if not state["outcome"]:
        return f"refining {keys.measure} along {keys.axis}: round {state['round']}, {spent}"
    if state["outcome"] == "no values":
        lacking = f"at no point do all seeds have {keys.measure}"
        return f"nothing to refine: {lacking}. Check its name, and t_max"
    if state["outcome"] == "no boundary":
        lacking = f"the mean of {keys.measure} passes {keys.level:g} nowhere along {keys.axis}"
        return f"no boundary to refine: {lacking}. Widen that axis, or choose another level"
    reached = (
        f"{keys.measure} is known to {state['error']:.3g} after {state['round']} rounds and {spent}"
    )
    return {
        "precision": f"the precision is met: {reached}",
        "budget": f"the budget is spent before the precision is met: {reached}",
        "resolution": f"{keys.axis} has no finer steps, so the precision is not met: {reached}",
    }[state["outcome"]]
