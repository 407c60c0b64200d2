"""The command `status`."""

import json
import os
import shlex
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from semdyn.cli.arguments import local_store
from semdyn.controller.status import SweepStatus
from semdyn.errors import InputError
from semdyn.planning.updating import outdated_runs, refuse_newer
from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.folder import Store
from semdyn.store.job_records import hours_used
from semdyn.store.ledger import lost_shards
from semdyn.store.pruning import Unused
from semdyn.terminal import text_table
from semdyn.wording import counted, duration, listed, printable, size

SHOWN_FAILURES = 5
# `--watch` reads the disk each time, and asks the queue ever less often, down to once in this long.
QUEUE_SECONDS = 120
# How deep below a folder to look for sweeps. `reproduce` and `study` keep theirs at depth 2.
SEARCH_DEPTH = 3


def status(arguments: Namespace) -> bool:
    """Print how far a sweep is, or a line for each of several. Returns whether all are complete."""
    states: dict[Store, SweepStatus] = {}
    began = asked = time.monotonic()
    while True:
        now = time.monotonic()
        if now - asked >= min((now - began) / 2, QUEUE_SECONDS):
            states, asked = {}, now  # without a recent status, the queue is asked again
        stores = _find_stores(arguments.folders)
        if [store.root for store in stores] == [Path(arguments.folders[0])]:
            state = SweepStatus.read(stores[0], recent=states.get(stores[0]))
            states = {stores[0]: state}
            text = json.dumps(_json_row(state)) if arguments.json else _describe_with_usage(state)
        else:
            states, rows = _read_all(stores, states)
            text = json.dumps(rows) if arguments.json else _table(rows, states)
        if arguments.watch and sys.stdout.isatty() and not arguments.json:
            print("\033[H\033[J", end="")  # clear the screen
        print(text, flush=True)
        if not (arguments.watch and any(state.active for state in states.values())):
            sweeps = [store for store in stores if not _is_not_a_sweep(store)]
            return bool(sweeps) and all(s in states and states[s].complete for s in sweeps)
        time.sleep(arguments.watch)


def _find_stores(folders: Sequence[str]) -> list[Store]:
    """Return the sweeps in or below some folders, each once.

    A single folder without a sweep is an error. Among several it is kept, and gets an error line.
    """
    several = len({Path(folder) for folder in folders}) > 1
    found: dict[Path, Store] = {}
    for folder in folders:
        stores = list(_stores_below(Path(folder), SEARCH_DEPTH))
        if not stores:
            stores = [Store(Path(folder)) if several else local_store(folder, "status")]
        for store in stores:
            found.setdefault(store.root.resolve(), store)
    return list(found.values())


def _is_not_a_sweep(store: Store) -> bool:
    """`results/*` may match other files and folders, which must not count as incomplete sweeps."""
    return os.access(store.root, os.R_OK) and not os.path.lexists(store.sweep_file)


def _stores_below(folder: Path, depth: int) -> Iterator[Store]:
    if not (os.access(folder, os.X_OK) and folder.is_dir()):
        return
    store = Store(folder)
    if store.sweep_file.exists() and (
        not os.access(store.sweep_file, os.R_OK) or store.holds_sweep
    ):
        yield store
    elif depth:
        for inner in sorted(folder.glob("[!.]*")):
            yield from _stores_below(inner, depth - 1)


def _read_all(
    stores: Sequence[Store], recent: Mapping[Store, SweepStatus]
) -> tuple[dict[Store, SweepStatus], list[dict[str, Any]]]:
    """Return the status of each readable sweep, and for every store its JSON row or its error."""
    states, rows = {}, []
    for store in stores:
        try:
            local_store(str(store.root), "status")
            state = SweepStatus.read(store, recent=recent.get(store))
            rows.append(_json_row(state))
            states[store] = state
        except (InputError, OSError) as error:  # one such folder must not hide the others
            rows.append({"folder": str(store.root), "error": str(error)})
    return states, rows


def _json_row(state: SweepStatus) -> dict[str, Any]:
    hours = hours_used(state.store, state.ledger.shards)._asdict()
    folder, unused = str(state.store.root), _unused_bytes(state)
    return _facts(state) | hours | {"unused_bytes": unused, "folder": folder}


def _unused_bytes(state: SweepStatus) -> int:
    try:
        refuse_newer(state.ledger)
        return sum(Unused.find(state.ledger).sizes.values())
    except InputError:  # `prune` would refuse the folder
        return 0


def _describe_with_usage(state: SweepStatus) -> str:
    lines = [describe(state)]
    loss = lost_shards(state.ledger)
    if loss:
        lines.append(f"  {loss}")
    core_hours, gpu_hours = hours_used(state.store, state.ledger.shards)
    if round(core_hours, 2):
        on_gpus = f" and {gpu_hours:,.2f} GPU-hours" if gpu_hours else ""
        lines.append(f"  used: {core_hours:,.2f} core-hours{on_gpus}")
    unused = 0 if state.active else _unused_bytes(state)
    if unused:
        folder = shlex.quote(str(state.store.root))
        lines.append(f"  unused: {size(unused)}; see semdyn prune {folder}")
    return "\n".join(lines)


def _table(rows: Sequence[dict[str, Any]], states: dict[Store, SweepStatus]) -> str:
    """Return a table with a line for each sweep, and one for the sums."""
    keys = ("done", "runs", "core_hours", "gpu_hours", "unused_bytes")

    def cells(row: dict[str, Any]) -> list[str]:
        done, runs, cores, gpus, unused = (row[key] for key in keys)
        return [f"{done:,}", f"{runs:,}", f"{cores:,.2f}", f"{gpus:,.2f}", size(unused)]

    table = [["sweep", "done", "runs", "core-h", "GPU-h", "unused", "state"]]
    for row in rows:
        if "error" in row:
            table.append([row["folder"], *[""] * len(keys), row["error"]])
        else:
            state = states[Store(Path(row["folder"]))]
            table.append([row["folder"], *cells(row), _state_in_brief(state, row)])
    table.append(["all", *cells({key: sum(row.get(key, 0) for row in rows) for key in keys}), ""])
    return text_table(table, right=range(1, 1 + len(keys)))


def _state_in_brief(state: SweepStatus, row: dict[str, Any]) -> str:
    if not state.active:
        words = ["complete" if state.complete else "stopped"]
    elif state.obstacle:
        words = [f"no job can start ({state.obstacle})"]
    else:
        words = ["queued" if state.jobs and not state.working else "running"]
        if row["seconds_left"]:
            words.append(f"about {duration(row['seconds_left'])} left")
        if not state.controller:
            words.append("no controller")
    words += [f"{row[kind]:,} {kind}" for kind in ("failed", "diverged", "outdated") if row[kind]]
    measures = dict.fromkeys(each["measure"] for each in row["failed_measures"])
    words += [f"the measure {name} failed" for name in measures]
    if row["damaged"]:
        words.append(counted(len(row["damaged"]), "damaged shard"))
    if lost_shards(state.ledger):
        words.append("shards are lost")
    if state.queue_error:
        words.append("the queue is unknown")
    return ", ".join(words)


def _facts(state: SweepStatus) -> dict[str, Any]:
    return state.to_json() | {"outdated": outdated_runs(state.ledger)}


def describe(state: SweepStatus) -> str:
    """Describe a sweep's status in a headline, with indented details below it."""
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
    lines += _activity_lines(state, facts["seconds_left"])
    lines += [f"  {remark}" for remark in facts["remarks"]]
    lines += [f"  damaged: {damage}" for damage in facts["damaged"]]
    lines += _failure_lines(state, facts["failures"])
    if state.published:
        lines.append(f"  report: {store.report}")
        lines += [f"  {printable(problem)}" for problem in state.figure_problems]
    if not (state.controller or state.complete):
        stale = "summary.nc and the report are out of date; " if state.ledger.complete else ""
        folder = shlex.quote(str(store.root))
        lines.append(f"  {stale}no controller is running: semdyn resume {folder}")
    return "\n".join(lines)


def _activity_lines(state: SweepStatus, seconds_left: float | None) -> list[str]:
    lines = []
    if state.controller:
        lines.append(f"  controller: pid {state.controller.pid} on {state.controller.host}")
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
    if state.active and seconds_left:
        waiting = not state.working and any(job.state == "PENDING" for job in state.jobs)
        when = "once its jobs start" if waiting else "at this pace"
        lines.append(f"  time left: about {duration(seconds_left)} {when}")
    return lines


def _failure_lines(state: SweepStatus, failures: Sequence[Mapping[str, Any]]) -> list[str]:
    """List the commonest errors of runs, and the first errors of measures, with their logs."""
    lines = []
    errors: Counter[str] = Counter()
    logs = {}
    for failure in failures:
        errors[failure["error"]] += failure["runs"]
        logs[failure["error"]] = failure["log"]
    for error, count in errors.most_common(SHOWN_FAILURES):
        lines += [f"  {count:,} failed: {error}", f"    log: {logs[error]}"]
    if len(errors) > SHOWN_FAILURES:
        lines.append(f"  and {len(errors) - SHOWN_FAILURES} other errors, which --json lists")
    measures = state.ledger.failed_measures
    for each in measures[:SHOWN_FAILURES]:
        lines.append(f"  the measure {each}")
        if each.log:
            lines.append(f"    log: {state.store.root / each.log}")
    if len(measures) > SHOWN_FAILURES:
        rest = {each.measure for each in measures[SHOWN_FAILURES:]}
        lines.append(f"  and other errors of {listed(sorted(rest))}, which --json lists")
    if (errors or measures) and ".py:" in str(state.ledger.sweep.document):
        lines.append(
            "  If you fix your own code, `run` or `submit` the sweep file again: `resume` uses "
            "the code as it was. What was stored before is kept."
        )
    return lines
