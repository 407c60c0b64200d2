"""The command `plan`."""

import json
import sys
from argparse import Namespace

from semdyn.cli.arguments import load_all, options_of, plans_for_cluster
from semdyn.cli.preflight import lack_of_space, takeover
from semdyn.cluster.admission import fitted
from semdyn.data.limits import working_here
from semdyn.planning.cost import ROUND_SECONDS, SUMMARY_SECONDS
from semdyn.planning.outlook import Outlook
from semdyn.planning.plan import free_bytes, make_plan
from semdyn.planning.reasons import reasons
from semdyn.planning.refinement import describe_refinement
from semdyn.planning.updating import outdated_runs
from semdyn.store.ledger import Ledger
from semdyn.wording import duration, size


def plan(arguments: Namespace) -> bool:
    """Print what is left to do and what it would cost."""
    cluster = plans_for_cluster(arguments)
    with working_here(not (cluster or arguments.memory_gb)):
        [(store, sweep)] = load_all(arguments.sweeps, arguments.results, arguments.settings)
    options = options_of(arguments, cluster=cluster)
    if arguments.profile:
        options = fitted(options, lambda text: print(text, file=sys.stderr))
    made = make_plan(store, Ledger.read(store, sweep), options)
    longest = max((manifest.seconds for manifest in made.jobs), default=0)
    outlook = Outlook(made.jobs, options)
    wall, why = outlook.seconds, reasons(made.ledger)
    wall += (ROUND_SECONDS + SUMMARY_SECONDS * sweep.n_runs) * (bool(made.jobs) + bool(made.later))
    facts = {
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
        "wall_seconds": wall,
        "peak_memory_bytes": round(made.memory),
        "disk_bytes": round(made.disk),
        "summary_bytes": round(sweep.summary_bytes),
        "free_bytes": (free := free_bytes(store.root)),
        "reasons": why,
    }
    for note in filter(None, (lack_of_space(store, made.disk), takeover(store, made.ledger))):
        print(note, file=sys.stderr)
    if arguments.json:
        print(json.dumps(facts))
        return True
    axes = " × ".join(f"{n} {dim}" for dim, n in zip(sweep.dims, sweep.shape, strict=True))
    print(f"{sweep.name} → {store.root}")
    print(f"  points  {len(sweep.chains):,}" + (f", of {axes}" if axes else ""))
    again = f", of which {facts['outdated']:,} are outdated" if facts["outdated"] else ""
    print(f"  runs    {sweep.n_runs:,}: {made.done:,} done, {made.todo:,} to do{again}")
    if made.trainings != made.todo:
        print(f"  train   {made.trainings:,} phases of runs, counting shared ones once")
    if made.jobs:
        print(f"  jobs    {outlook.where}, the longest {duration(longest)}")
        for reason in outlook.reasons:
            print(f"  device  {reason}")
        print(
            f"  time    {facts['device_hours']:.3g} device-hours; about "
            f"{duration(wall)} to the report, with up to {outlook.lanes} at once"
        )
        print(f"  memory  {size(made.memory)} at the peak of a job")
        print(f"  disk    {size(made.disk)} with the summary; {size(free)} are free")
    stored, opened = sweep.summary_bytes, sweep.summary_memory
    print(f"  summary {size(stored)}" + f", but {size(opened)} in memory" * (opened > stored))
    if sweep.refinement:
        print(f"  refine  {describe_refinement(sweep)}")
    for reason in why:
        print(f"  why     {reason}")
    return True
