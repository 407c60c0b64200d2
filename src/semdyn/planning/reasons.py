"""Explains in words why a folder that has results would train or measure anything."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from semdyn.measures.user import UserMeasure
from semdyn.planning.families import Training, families
from semdyn.planning.plan import with_frozen_autos
from semdyn.store.ledger import Ledger
from semdyn.store.trainings import TIED_TIMES, StoredTraining, label
from semdyn.sweep.point import Point
from semdyn.sweep.versions import CORE, NEED_TRAINING
from semdyn.wording import listed

# Each new point is compared with each stored one, so at most this many of either are looked at.
COMPARED = 500
SHOWN = 3  # the most errors of measures that are listed
OUTDATED = "are outdated"
MEASURED = "are only measured, and not trained"
NEW_SEEDS = "are seeds that their point lacks"


def reasons(ledger: Ledger) -> list[str]:
    """Return a line for each reason: damage and errors, outdated results, then the commonest."""
    damage = [f"{error}, and is redone" for error in ledger.damage]
    damage += [f"{failure}. It is tried again" for failure in ledger.failed_measures[:SHOWN]]
    return damage + sorted(_lines(ledger), key=lambda line: OUTDATED not in line)


def announce(ledger: Ledger, say: Callable[[str], None]) -> None:
    """Say which stored results are outdated, and how they are taken again."""
    if any(shard.versions != ledger.sweep.versions for shard in ledger.shards):
        for line in _lines(ledger):
            if OUTDATED in line:
                say(f"{ledger.sweep.name}: {line}.")


def _lines(ledger: Ledger) -> list[str]:
    """Count the runs that are due by their reason, and return a line for each reason."""
    if not (ledger.due.any() and ledger.trainings):
        return []
    stored = ledger.trainings
    sweep, seeds = with_frozen_autos(ledger.sweep, stored), np.array(ledger.sweep.seeds)
    rows = zip(sweep.points, ledger.due, strict=True)
    todo = [(point, seeds[left].tolist()) for point, left in rows if left.any()]
    known = [_flat_keys(own[0].point) for own in list(stored.values())[:COMPARED]]
    counts: Counter[str] = Counter()
    shortened: dict[str, Point] = {}
    new = 0
    for family in families(todo, stored):
        for training in family.root.tree():
            point, count = training.point, len(family.seeds)
            if training.stored:
                counts[_why_measured(training.stored)] += count * len(training.measured)
            elif not point.trains:
                taken = _why_trained_again(
                    training, stored.get(point.training_id, []), family.seeds
                )
                for why, number in Counter(taken).items():
                    counts[why if OUTDATED in why else MEASURED] += number * len(training.measured)
            elif point.training_id in stored:
                counts.update(_why_trained_again(training, stored[point.training_id], family.seeds))
            elif _with_shorter_t_max(point, shortened).training_id in stored:
                shorter = stored[shortened[point.id].training_id]
                counts.update(_why_longer(point, shorter, family.seeds))
            elif point.previous and point.previous.training_id in stored:
                counts["go on from a phase that is stored"] += count
            else:
                new += 1
                why = _why_new(point, known) if new <= COMPARED else "are at other new points"
                counts[why] += count
    unit = "phases of runs" if sweep.phased else "runs"
    return [f"{count:,} {unit} {why}" for why, count in counts.most_common() if count]


def _why_new(point: Point, known: Sequence[dict[str, Any]]) -> str:
    """Name the keys in which a point differs from the nearest of the `known` ones."""
    keys = _flat_keys(point)
    changes = ([k for k in sorted({*keys, *old}) if keys.get(k) != old.get(k)] for old in known)
    nearest = min(changes, key=len)
    names = ", ".join(nearest)
    return f"are at points that differ from the nearest stored one in: {names}"


def _why_measured(stored: StoredTraining) -> str:
    if not stored.outdated_measures:
        return MEASURED
    return f"{OUTDATED}, and are measured again without training: {_corrected(stored)}"


def _corrected(stored: StoredTraining) -> str:
    words = {CORE: "the core measures", UserMeasure.name: "what your own measures are given"}
    names = (words.get(name, name) for name in stored.outdated_measures)
    return f"this semdyn corrects {listed(names)}"


def _why_trained_again(
    training: Training, stored: Sequence[StoredTraining], seeds: Sequence[int]
) -> list[str]:
    """Return, for each seed, why a training that the store knows has to be trained."""
    why: dict[int, str] = {}
    again = f"{OUTDATED}, and are {'trained' if training.point.trains else 'taken'} again"
    for own in reversed(stored):  # so that the most recent have the last word
        outdated = own.outdated_measures if training.measured else []
        causes = [way.reason for way in own.outdated_ways]
        if not causes:
            causes = [NEED_TRAINING[name] for name in outdated if name in NEED_TRAINING]
        needing = NEED_TRAINING.keys() & own.failed_measures
        if causes:
            why |= dict.fromkeys(own.seeds, f"{again}: {'; '.join(causes)}")
            continue
        lacking = own.lacking(training.measured, bool(training.children))
        if lacking:
            keep, needer = lacking
            weights = "the final weights" if keep == "final" else "the weights at every snapshot"
            lead = f"{again}: {_corrected(own)};" if outdated else "are trained again:"
            reason = f"{lead} {needer} needs {weights}, and `keep: {keep}` would have saved that"
            why |= dict.fromkeys(own.seeds, reason)
        elif needing:
            why |= dict.fromkeys(own.seeds, f"are trained again: {listed(needing)} needs training")
        elif outdated:
            why |= dict.fromkeys(own.untimed, f"{again}: {TIED_TIMES}")
    return [why.get(seed, NEW_SEEDS) for seed in seeds]


def _with_shorter_t_max(point: Point, known: dict[str, Point]) -> Point:
    """Return a point's training as it was when `t_max: auto` covered only the recorded modes.

    `known` caches the answers by the id of the point, and gains this one.
    """
    for phase in point.phases_after(lambda phase: phase.id in known):
        before = known[phase.previous.id] if phase.previous else None
        if phase.whole_table or before is not phase.previous:
            plain = replace(phase, previous=before, whole_table=False, extra=[])
            known[phase.id] = replace(plain, id=plain.hashed([]))
        else:
            known[phase.id] = phase
    return known[point.id]


def _why_longer(point: Point, shorter: Sequence[StoredTraining], seeds: Sequence[int]) -> list[str]:
    """Return, for each seed, why a point that is stored with a shorter `t_max` is trained."""
    cause = "`t_max: auto` is longer, for a measure that reads all modes"
    why: dict[int, str] = {}
    for own in shorter:
        same = list(own.point.extra) == list(point.extra)
        lead = f"{OUTDATED}, and are trained again" if same else "are trained again"
        why |= dict.fromkeys(own.seeds, f"{lead}: {cause}")
    return [why.get(seed, NEW_SEEDS) for seed in seeds]


def _flat_keys(point: Point) -> dict[str, Any]:
    keys = {**point.network, **point.train, **point.record, **(point.damage or {})}
    automatic = set(point.auto)
    for part in (point.code or {}).values():
        automatic -= part.keys["arguments"].keys()
        keys |= {f"the code of {label(part)}": (part.input, part.version), **part.keys["arguments"]}
    return {
        "model": point.data[:2],
        "the content of an input file": point.data.input,
        "data_seed": point.data_seed,
        "the modes that `t_max: auto` covers": point.whole_table,
        "the starting weights": point.start,
        "an earlier phase": point.previous and point.previous.training_id,
        **point.data.keys,
        **{name: value for name, value in keys.items() if name not in automatic},
    }
