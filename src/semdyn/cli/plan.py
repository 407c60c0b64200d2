"""The command `plan`, and the checks of a plan that come before any sweep starts."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from semdyn.cli.arguments import job_options, load_sweeps
from semdyn.cluster.admission import with_cluster_limits
from semdyn.data.limits import require_training_memory
from semdyn.errors import InputError
from semdyn.planning.cost import ROUND_SECONDS, SUMMARY_SECONDS
from semdyn.planning.gpus import survey
from semdyn.planning.options import JobOptions
from semdyn.planning.plan import PATHS, Outlook, Plan, free_bytes, make_plan
from semdyn.planning.reasons import announce, reasons
from semdyn.planning.refinement import describe_refinement
from semdyn.planning.updating import outdated_runs
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.sweep.sweep import Sweep
from semdyn.wording import counted, duration, size

_PATH_WORDS = {
    "compiled": "compiled",
    "kernel": "compiled, in the CUDA kernel",
    "torch": "batched by torch",
    "loop": "in a loop, one after another",
}


def plan(arguments: Namespace) -> bool:
    """Print what is left to do and what it would cost."""
    cluster = _is_for_cluster(arguments)
    with require_training_memory(not (cluster or arguments.memory_gb)):
        [(store, sweep)] = load_sweeps(arguments.sweeps, arguments.results, arguments.settings)
    options = job_options(arguments, cluster=cluster)
    if arguments.profile:
        options = with_cluster_limits(options, lambda text: print(text, file=sys.stderr))
    made = make_plan(store, Ledger.read(store, sweep), options)
    outlook = Outlook(made.jobs, options)
    facts = _facts(store, made, outlook)
    for note in (lack_of_space(store, made.disk), takeover_note(store, made.ledger)):
        if note:
            print(note, file=sys.stderr)
    print(json.dumps(facts) if arguments.json else _describe(store, made, outlook, facts))
    return True


def _is_for_cluster(arguments: Namespace) -> bool:
    """A login node has no GPU, so a plan for CUDA is taken to be for a cluster if there is none."""
    if arguments.profile is not None:
        return True
    return arguments.device == "cuda" and all(gpu.unusable for gpu in survey())


def _facts(store: Store, made: Plan, outlook: Outlook) -> dict[str, Any]:
    """Return the output of `plan --json`."""
    sweep = made.ledger.sweep
    paths = outlook.paths(made.ledger)
    rounds = bool(made.jobs) + bool(made.later)
    overhead = rounds * (ROUND_SECONDS + SUMMARY_SECONDS * sweep.n_runs)
    return {
        "name": sweep.name,
        "points": len(sweep.chains),
        "runs": sweep.n_runs,
        "done": made.done,
        "todo": made.todo,
        "outdated": outdated_runs(made.ledger),
        "trainings": made.trainings,
        "jobs": len(made.jobs),
        "cpu_jobs": len(outlook.on("cpu")),
        "gpu_jobs": len(outlook.on("cuda")),
        "device": outlook.device,
        "device_reasons": outlook.reasons,
        "paths": {path: sum(n for (p, _), n in paths.items() if p == path) for path in PATHS},
        "path_reasons": [_path_text(*kind, count) for kind, count in paths.items()],
        "device_hours": made.seconds / 3600,
        "wall_seconds": outlook.seconds + overhead,
        "peak_memory_bytes": round(made.memory),
        "disk_bytes": round(made.disk),
        "summary_bytes": round(sweep.summary_bytes),
        "free_bytes": free_bytes(store.root),
        "reasons": reasons(made.ledger),
    }


def _path_text(path: str, reason: str, count: int) -> str:
    text = f"{counted(count, 'run')} {_PATH_WORDS[path]}"
    return f"{text}: {reason}" if reason else text


def _describe(store: Store, made: Plan, outlook: Outlook, facts: dict[str, Any]) -> str:
    sweep = made.ledger.sweep
    axes = " × ".join(f"{n} {dim}" for dim, n in zip(sweep.dims, sweep.shape, strict=True))
    of_axes = f", of {axes}" if axes else ""
    outdated = f", of which {facts['outdated']:,} are outdated" if facts["outdated"] else ""
    rows = [
        ("points", f"{len(sweep.chains):,}{of_axes}"),
        ("runs", f"{sweep.n_runs:,}: {made.done:,} done, {made.todo:,} to do{outdated}"),
    ]
    if made.trainings != made.todo:
        rows.append(("train", f"{made.trainings:,} phases of runs, counting shared ones once"))
    if made.jobs:
        longest = max(manifest.seconds for manifest in made.jobs)
        time = (
            f"{facts['device_hours']:.3g} device-hours; about {duration(facts['wall_seconds'])} "
            f"to the report, with up to {outlook.lanes} at once"
        )
        rows += [
            ("jobs", f"{outlook.where}, the longest {duration(longest)}"),
            *(("device", reason) for reason in outlook.reasons),
            *(("path", line) for line in facts["path_reasons"]),
            ("time", time),
            ("memory", f"{size(made.memory)} at the peak of a job"),
            ("disk", f"{size(made.disk)} with the summary; {size(facts['free_bytes'])} are free"),
        ]
    summary = size(sweep.summary_bytes)
    if sweep.summary_memory > sweep.summary_bytes:
        summary += f", but {size(sweep.summary_memory)} in memory"
    rows.append(("summary", summary))
    if sweep.refinement:
        rows.append(("refine", describe_refinement(sweep)))
    rows += [("why", reason) for reason in facts["reasons"]]
    return "\n".join(
        [f"{sweep.name} → {store.root}", *(f"  {topic:<8}{text}" for topic, text in rows)]
    )


def preflight(
    sweeps: Sequence[tuple[Store, Sweep]], options: JobOptions, say: Callable[[str], None]
) -> list[Plan]:
    """Return the sweeps' plans. Refuse a run that fits no job, and results that fit no disk."""
    plans = [
        (store, make_plan(store, Ledger.read(store, sweep), options)) for store, sweep in sweeps
    ]
    if plans:
        error = lack_of_space(plans[0][0], sum(plan.disk for _, plan in plans))
        if error:
            raise InputError(error)
    for store, plan in plans:
        note = takeover_note(store, plan.ledger)
        if note:
            say(note)
        announce(plan.ledger, say)
    return [plan for _, plan in plans]


def lack_of_space(store: Store, needed: float) -> str | None:
    """Return a message if `needed` bytes do not fit on the store's disk."""
    free = free_bytes(store.root)
    if needed <= free:
        return None
    return (
        f"The results would take {size(needed)}, and the disk of {store.root.parent} has "
        f"{size(free)} free. Give --results on a larger disk, free some space, or record fewer "
        "seeds, snapshots or extra measures."
    )


def takeover_note(store: Store, ledger: Ledger) -> str | None:
    """Return a message if a sweep takes over the folder of another file, and drops its results.

    That is allowed once the other file has vanished. Its runs stay stored, but leave the summary.
    """
    blocks = (block for shard in ledger.shards for block in shard.blocks)
    n_stored = sum(len(seeds) for block in blocks for _, seeds in block["runs"])
    if n_stored == sum(len(location.rows) for location in ledger.locations):
        return None  # every stored run is used, so there is no need to read the folder's sweep
    with suppress(InputError):  # a damaged sweep is no loss
        new, old = ledger.sweep, store.sweep()
        if old.source == new.source:
            return None
        keeps_all = all(
            np.isin(at.rows, ledger.index.find(at.shard.blocks[at.block]["runs"])[0]).all()
            for at in replace(ledger, sweep=old).locations
        )
        if not keeps_all:
            return (
                f"{store.root} holds the results of {old.source or 'another sweep'}, and "
                f"{new.source} replaces their summary and report. Those runs stay stored until "
                "the folder is pruned."
            )
    return None
