"""The command `plan`."""

import json
import sys
from argparse import Namespace
from typing import Any

from semdyn.cli.arguments import load_all, options_of
from semdyn.cli.preflight import lack_of_space, takeover_note
from semdyn.cluster.admission import fitted
from semdyn.data.limits import working_here
from semdyn.planning.cards import survey
from semdyn.planning.cost import ROUND_SECONDS, SUMMARY_SECONDS
from semdyn.planning.outlook import Outlook
from semdyn.planning.plan import Plan, free_bytes, make_plan
from semdyn.planning.reasons import reasons
from semdyn.planning.refinement import describe_refinement
from semdyn.planning.updating import outdated_runs
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.wording import duration, size


def plan(arguments: Namespace) -> bool:
    """Print what is left to do and what it would cost."""
    cluster = _is_for_cluster(arguments)
    with working_here(not (cluster or arguments.memory_gb)):
        [(store, sweep)] = load_all(arguments.sweeps, arguments.results, arguments.settings)
    options = options_of(arguments, cluster=cluster)
    if arguments.profile:
        options = fitted(options, lambda text: print(text, file=sys.stderr))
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
        "device_hours": made.seconds / 3600,
        "wall_seconds": outlook.seconds + overhead,
        "peak_memory_bytes": round(made.memory),
        "disk_bytes": round(made.disk),
        "summary_bytes": round(sweep.summary_bytes),
        "free_bytes": free_bytes(store.root),
        "reasons": reasons(made.ledger),
    }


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
