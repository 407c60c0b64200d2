"""The loop over rounds, which serves first runs, retries, resuming and refinement."""

import re
from collections.abc import Sequence
from pathlib import Path

from semdyn.cluster.queue import Say
from semdyn.controller.launch import SNAKEMAKE_LOG, run_round
from semdyn.controller.recovery import audit, freeze, stop_jobs
from semdyn.errors import SetbackError
from semdyn.planning.options import Options
from semdyn.planning.plan import Plan, make_plan
from semdyn.planning.refinement import describe_refinement, latest_round
from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.failures import Failure, write_failures
from semdyn.store.folder import Store
from semdyn.store.lease import Lease
from semdyn.store.ledger import Ledger
from semdyn.store.manifest import Manifest
from semdyn.store.rounds import Round

# Rounds in a row that may advance nothing, where jobs died without a word: killed from outside,
# or refused by `sbatch` for the moment. A job that names its error gets no further round.
SILENT_ROUNDS = 3
# How long the controller waits for a SLURM that has stopped answering.
OUTAGE_SECONDS = 12 * 3600


def finish(store: Store, lease: Lease, options: Options, say: Say) -> Ledger:
    """Train what is left, for as long as rounds advance; then summarise what exists."""
    sweep = store.sweep()
    store.tidy()
    ledger, idle_rounds, given_up = audit(store, sweep, say, every_byte=True), 0, False
    try:
        while True:
            if sweep.refining and (refined := latest_round(store, sweep)) is not sweep:
                freeze(store, refined, options)
                sweep = store.sweep()
                ledger = Ledger.read(store, sweep)
                if sweep.refining:
                    say(f"{sweep.name}: {describe_refinement(sweep)}")
            plan = Plan(ledger, []) if given_up else make_plan(store, ledger, options, retry=False)
            if not plan.manifests and ledger.is_published(store):
                return ledger
            before = _progress(store, ledger)
            round_ = Round.new(store)
            round_.open(plan.manifests, options.job_settings(idle_rounds))
            run_round(round_, plan, options)
            stop_jobs(store, say, OUTAGE_SECONDS)
            ledger = audit(store, sweep, say)
            if not plan.manifests and ledger.state == plan.ledger.state:
                if not ledger.is_published(store):
                    line, log = _last_error(round_, ["report", "summary"])
                    raise SetbackError(f"The summary or its figures failed: {line} (log: {log})")
            elif plan.manifests:
                stored = {shard.name for shard in ledger.shards} & {m.name for m in plan.manifests}
                gained = stored or _progress(store, ledger) > before
                idle_rounds = 0 if gained else idle_rounds + 1
                silent = [m for m in plan.manifests if not store.failure(m.name).exists()]
                if given_up := idle_rounds >= (SILENT_ROUNDS if silent else 1):
                    _note_silent(round_, silent)
                    ledger = audit(store, sweep, say)
    except BaseException:
        if not lease.replaced:  # or else the jobs are another controller's
            stop_jobs(store, say)
        raise


def _progress(store: Store, ledger: Ledger) -> float:
    """The runs that are settled, and the parts of runs that checkpoints hold."""
    failed = sum(len(seeds) for f in ledger.failures if not f.of_job for _, seeds in f.runs)
    return int(ledger.finished.sum()) + failed + sum(checkpointed_runs(store).values())


def _note_silent(round_: Round, manifests: Sequence[Manifest]) -> None:
    store = round_.store
    for manifest in manifests:
        line, log = _last_error(round_, [manifest.name])
        failure = Failure(manifest.runs, line, str(log.relative_to(store.root)), of_job=True)
        write_failures(store, manifest.name, [failure])


_ERROR_LINE = re.compile(r"^[\w.]*(Error|Exception)\b.*: \S|SLURM status is|error:|Killed")


def _last_error(round_: Round, steps: Sequence[str]) -> tuple[str, Path]:
    """The line that best says what went wrong, and its log: a step's, SLURM's or Snakemake's."""
    store = round_.store
    logs = [store.log(round_.name, step) for step in steps]
    logs += sorted(store.slurm_logs(round_.name).glob(f"*/*{steps[0]}*/*.log"), reverse=True)[:1]
    logs += [store.log(round_.name, SNAKEMAKE_LOG)]
    for log in logs:
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        if errors := [line.strip() for line in lines if _ERROR_LINE.search(line)]:
            return errors[-1][:300], log
    return "the job ended without a message; it may have run out of memory or time", logs[-1]
