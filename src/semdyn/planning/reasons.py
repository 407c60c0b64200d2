"""Why a folder that has results would train anything, in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from semdyn.planning.families import Training, families
from semdyn.planning.plan import with_frozen_autos
from semdyn.store.ledger import Ledger
from semdyn.store.trainings import StoredTraining
from semdyn.sweep.point import Point

# Each new point is held against each stored one, so only so many of either are looked at.
COMPARED = 500


def reasons(ledger: Ledger) -> list[str]:
    """A line for each reason, the commonest first."""
    lines = [f"{error}, and is redone" for error in ledger.damage]
    if not (ledger.left.any() and (stored := ledger.trainings)):
        return lines
    sweep, seeds = with_frozen_autos(ledger.sweep, stored), np.array(ledger.sweep.seeds)
    rows = zip(sweep.points, ledger.left, strict=True)
    todo = [(point, seeds[left].tolist()) for point, left in rows if left.any()]
    known = [_flat(own[0].point) for own in list(stored.values())[:COMPARED]]
    counts: Counter[str] = Counter()
    new = 0
    for family in families(todo, stored):
        for training in family.root.tree():
            point, count = training.point, len(family.seeds)
            if training.stored or not point.trains:
                counts["are only measured, and not trained"] += count * len(training.measured)
            elif point.training_id in stored:
                counts.update(_again(training, stored[point.training_id], family.seeds))
            elif point.previous and point.previous.training_id in stored:
                counts["go on from a phase that is stored"] += count
            elif (new := new + 1) > COMPARED:
                counts["are at other new points"] += count
            else:
                keys = _flat(point)
                changes = (
                    [k for k in sorted({*keys, *old}) if keys.get(k) != old.get(k)] for old in known
                )
                nearest = min(changes, key=len)
                names = ", ".join(nearest)
                counts[f"are at points that differ from the nearest stored one in: {names}"] += (
                    count
                )
    unit = "phases of runs" if sweep.phased else "runs"
    return lines + [f"{count:,} {unit} {why}" for why, count in counts.most_common() if count]


def _again(
    training: Training, stored: Sequence[StoredTraining], seeds: Sequence[int]
) -> Iterator[str]:
    """Why each seed of a training that the store knows is trained."""
    why: dict[int, str] = {}
    for own in stored:
        if lacking := own.lacking(training.measured, bool(training.children)):
            keep, needer = lacking
            weights = "the final weights" if keep == "final" else "the weights at every snapshot"
            reason = f"are trained again: {needer} needs {weights}, "
            reason += f"and `keep: {keep}` would have saved that"
            why |= dict.fromkeys(own.seeds, reason)
    return (why.get(seed, "are seeds that their point lacks") for seed in seeds)


def _flat(point: Point) -> dict[str, Any]:
    keys = {**point.network, **point.train, **point.record, **(point.damage or {})}
    return {
        "model": point.data[:2],
        "the content of an input file": point.data.input,
        "data_seed": point.data_seed,
        "the algorithm's version": point.algorithm_version,
        "the starting weights": point.start,
        "an earlier phase": point.previous and point.previous.training_id,
        **point.data.keys,
        **{name: value for name, value in keys.items() if name not in point.auto},
    }
