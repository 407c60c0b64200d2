"""Decides how this release continues a folder whose results have other versions."""

from dataclasses import replace

from semdyn.errors import InputError
from semdyn.measures import AUTOMATIC, EXTRAS, core
from semdyn.store.ledger import Ledger
from semdyn.sweep.point import Point
from semdyn.sweep.sweep import Sweep
from semdyn.sweep.versions import MEASURES, Changes, current, newer


def refuse_newer(ledger: Ledger) -> None:
    """Refuse a folder from a later release, whose results this one would redo by older rules."""
    stored = [ledger.sweep.versions, *(shard.versions for shard in ledger.shards)]
    for versions in {tuple(each.items()): each for each in stored}.values():
        for name in newer(versions):
            raise InputError(
                f"the folder of {ledger.sweep.name} is from a later semdyn: it has {name} at "
                f"version {versions[name]}, and this one has {current().get(name, 1)}. Upgrade "
                "semdyn, or give another --results."
            )


def outdated_runs(ledger: Ledger) -> int:
    """Return the number of whole runs that this release would train or measure again."""
    versions = ledger.sweep.versions
    if newer(versions):
        return 0
    if versions != current():
        ledger = replace(ledger, sweep=replace(ledger.sweep, versions=current()))
    return int(ledger.sweep.in_any_phase(ledger.outdated).sum())


def resumable(ledger: Ledger) -> Sweep:
    """Return a frozen sweep updated so that this release can continue it.

    A complete sweep stays as it is. Otherwise the new runs will have this release's versions, so
    the stored ones must get them too. Raises `InputError` where that needs the sweep file.
    """
    sweep = ledger.sweep
    if ledger.complete or sweep.versions == current():
        return sweep
    refuse_newer(ledger)
    changes = Changes.between(sweep.versions, current())
    for point in sweep.points:
        ways = changes.to_training(point)
        causes = [way.reason for way in ways if way.changes_auto]
        if sweep.refinement and (ways or changes.to_measures(point, sweep.variables)):
            causes.append("its refinement has followed outdated results")
        if causes:
            raise InputError(
                f"{sweep.name} was started by an earlier semdyn, and has to be planned again: "
                f"{causes[0]}. Run or submit the sweep file; nothing that is stored is lost."
            )
    variables = dict(sweep.variables)
    for kind in MEASURES:
        if kind.name in changes.measures:
            variables |= {n: variable for n, variable in kind.variables.items() if n in variables}
    variables |= {n: variable for n, variable in core.VARIABLES.items() if n in variables}
    points = [_with_present_needs(point, sweep, changes) for point in sweep.points]
    return replace(sweep, versions=current(), points=points, variables=variables)


def _with_present_needs(point: Point, sweep: Sweep, changes: Changes) -> Point:
    """Return a point that asks for the weights that its changed measures now read."""
    changed = changes.to_measures(point, sweep.variables)
    states = any(measure.needs_states for measure in AUTOMATIC if measure.name in changed)
    reads = [
        part.build(EXTRAS[part.name], point.inputs).reads
        if part.name in changed and part.name in EXTRAS
        else earlier
        for part, earlier in zip(point.extra, point.extra_reads, strict=True)
    ]
    keeps_states = point.keeps_states or states or "snapshots" in reads
    return replace(point, reads=reads or None, keeps_states=keeps_states)
