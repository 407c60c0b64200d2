"""The command `plan`."""

import json
from argparse import Namespace

from semdyn.cli.arguments import load_all, options_of
from semdyn.cli.units import duration, size
from semdyn.planning.cost import ROUND_SECONDS, SUMMARY_SECONDS
from semdyn.planning.options import gpu_memories
from semdyn.planning.plan import make_plan
from semdyn.planning.reasons import reasons
from semdyn.planning.refinement import describe_refinement
from semdyn.store.ledger import Ledger


def plan(arguments: Namespace) -> bool:
    """Print what is left to do and what it would cost."""
    [(store, sweep)] = load_all(arguments.sweeps, arguments.results, arguments.settings)
    # A login node has no GPU, so a plan for CUDA is a plan for the cluster unless this has one.
    cluster = arguments.profile is not None or (arguments.device == "cuda" and not gpu_memories())
    options = options_of(arguments, cluster=cluster)
    made = make_plan(store, Ledger.read(store, sweep), options)
    longest = max((manifest.seconds for manifest in made.jobs), default=0)
    cap = str(options.profile["jobs"]) if options.profile else str(options.slots)
    lanes = int(cap) if cap.isdigit() else max(len(made.jobs), 1)  # "unlimited"
    wall, why = max(made.seconds / lanes, longest), reasons(made.ledger)
    wall += (ROUND_SECONDS + SUMMARY_SECONDS * sweep.n_runs) * (bool(made.jobs) + bool(made.later))
    facts = {
        "name": sweep.name,
        "points": len(sweep.chains),
        "runs": sweep.n_runs,
        "done": made.done,
        "todo": made.todo,
        "trainings": made.trainings,
        "jobs": len(made.jobs),
        "cpu_jobs": len(made.jobs) * (options.device == "cpu"),
        "gpu_jobs": len(made.jobs) * (options.device == "cuda"),
        "device": options.device,
        "device_hours": made.seconds / 3600,
        "wall_seconds": wall,
        "peak_memory_bytes": round(made.memory),
        "disk_bytes": round(made.disk),
        "reasons": why,
    }
    if arguments.json:
        print(json.dumps(facts))
        return True
    axes = " × ".join(f"{n} {dim}" for dim, n in zip(sweep.dims, sweep.shape, strict=True))
    print(f"{sweep.name} → {store.root}")
    print(f"  points  {len(sweep.chains):,}" + (f", of {axes}" if axes else ""))
    print(f"  runs    {sweep.n_runs:,}: {made.done:,} done, {made.todo:,} to do")
    if made.trainings != made.todo:
        print(f"  train   {made.trainings:,} phases of runs, counting shared ones once")
    if made.jobs:
        print(f"  jobs    {facts['jobs']:,} on {options.device}, the longest {duration(longest)}")
        print(
            f"  time    {facts['device_hours']:.3g} device-hours; about "
            f"{duration(wall)} to the report, with up to {lanes} at once"
        )
        print(f"  memory  {size(made.memory)} at the peak of a job")
        print(f"  disk    {size(made.disk)}")
    if sweep.refinement:
        print(f"  refine  {describe_refinement(sweep)}")
    for reason in why:
        print(f"  why     {reason}")
    return True
