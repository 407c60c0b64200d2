"""The command `status`."""

import json
import shlex
import sys
import time
from argparse import Namespace
from collections import Counter
from typing import Any

from semdyn.cli.units import duration
from semdyn.monitor.sweep_status import SweepStatus
from semdyn.planning.updating import outdated_runs
from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.folder import Store
from semdyn.wording import counted

SHOWN_FAILURES = 5
# `--watch` reads the disk each time, and asks the queue ever less often, down to once in this long.
QUEUE_SECONDS = 120


def status(arguments: Namespace) -> bool:
    """Print how far a sweep is. Returns whether it is complete."""
    store = Store.existing(arguments.folder)
    state, began = None, (asked := time.monotonic())
    while True:
        if (now := time.monotonic()) - asked >= min(now - began, QUEUE_SECONDS * 2) / 2:
            state, asked = None, now
        state = SweepStatus.read(store, recent=state)
        if arguments.watch and sys.stdout.isatty() and not arguments.json:
            print("\033[H\033[J", end="")
        print(json.dumps(_facts(state)) if arguments.json else describe(state), flush=True)
        if not (arguments.watch and state.active):
            return state.complete
        time.sleep(arguments.watch)


def _facts(state: SweepStatus) -> dict[str, Any]:
    return state.to_json() | {"outdated": outdated_runs(state.ledger)}


def describe(state: SweepStatus) -> str:
    """A sweep's status in words."""
    facts, store = _facts(state), state.store
    facts["not started"] = facts["missing"] - facts["running"] - facts["queued"]
    others = ("running", "queued", "not started", "diverged", "failed")
    counts = "".join(f", {facts[kind]:,} {kind}" for kind in others if facts[kind])
    lines = [f"{facts['name']}: {facts['done']:,} of {facts['runs']:,} runs done{counts}"]
    if not (state.active or state.ledger.complete) and checkpointed_runs(store):
        lines.append("  checkpoints hold further work, which counts once its job has ended")
    if facts["outdated"] and not state.active:
        lines.append(
            f"  outdated: {counted(facts['outdated'], 'run')}. `semdyn plan` on the sweep file "
            "says why, and `run` or `submit` takes them again"
        )
    if facts["refinement"]:
        lines.append(f"  {facts['refinement']}")
    if controller := state.controller:
        lines.append(f"  controller: pid {controller.pid} on {controller.host}")
    if state.jobs:
        states = Counter(
            job.state.lower() + (f" ({job.reason})" if job.reason != "None" else "")
            for job in state.jobs
        )
        lines.append("  SLURM jobs: " + ", ".join(f"{n} {state}" for state, n in states.items()))
    if state.queue_error:
        lines.append(f"  the queue is unknown: {state.queue_error}")
    if state.refusal:
        lines.append(f"  SLURM takes no further job for now: {state.refusal}")
    if state.jobs and state.obstacle:
        lines.append(f"  no job can start: {state.obstacle}")
    if state.active and facts["seconds_left"]:
        waiting = not state.working and any(job.state == "PENDING" for job in state.jobs)
        when = "once its jobs start" if waiting else "at this pace"
        lines.append(f"  time left: about {duration(facts['seconds_left'])} {when}")
    lines += [f"  {remark}" for remark in facts["remarks"]]
    lines += [f"  damaged: {damage}" for damage in facts["damaged"]]

    errors: Counter[str] = Counter()
    logs = {}
    for failure in facts["failures"]:
        errors[failure["error"]] += failure["runs"]
        logs[failure["error"]] = failure["log"]
    for error, count in errors.most_common(SHOWN_FAILURES):
        lines += [f"  {count:,} failed: {error}", f"    log: {logs[error]}"]
    if len(errors) > SHOWN_FAILURES:
        lines.append(f"  and {len(errors) - SHOWN_FAILURES} other errors, which --json lists")
    if errors and ".py:" in str(state.ledger.sweep.document):
        lines.append(
            "  If you mend your own code, `run` or `submit` the sweep file again: `resume` uses "
            "the code as it was. What was stored before is kept."
        )

    if state.published:
        lines.append(f"  report: {store.report}")
    if not (state.controller or state.complete):
        lag = "summary.nc and the report are out of date; " * state.ledger.complete
        folder = shlex.quote(str(store.root))
        lines.append(f"  {lag}no controller is running: semdyn resume {folder}")
    return "\n".join(lines)
