"""The loop over rounds, which serves first runs, retries, resuming and refinement."""

from collections.abc import Sequence

from semdyn.cluster.admission import with_cluster_limits
from semdyn.cluster.queue import Say, cancel_orphans, forget_jobs
from semdyn.controller.launch import run_round
from semdyn.controller.post_mortem import CulpritSearch, job_died, last_error
from semdyn.controller.recovery import audit, await_shards, freeze, stop_jobs
from semdyn.controller.watchdog import OUTAGE_SECONDS
from semdyn.errors import SetbackError
from semdyn.planning.options import JobOptions
from semdyn.planning.plan import Plan, make_plan
from semdyn.planning.reasons import announce
from semdyn.planning.refinement import describe_refinement, latest_round
from semdyn.planning.updating import resumable
from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.folder import Store
from semdyn.store.job_records import Failure, failures_of, write_failures
from semdyn.store.lease import Lease
from semdyn.store.ledger import Ledger
from semdyn.store.manifest import Manifest
from semdyn.store.rounds import Round
from semdyn.sweep.sweep import Sweep

# How many rounds in a row may achieve nothing, where jobs ended without recording an error: killed
# from outside, say. If all jobs recorded their errors, one such round is the last.
MAX_IDLE_ROUNDS = 3


def run_to_the_end(store: Store, lease: Lease, options: JobOptions, say: Say) -> Ledger:
    """Train what is left, for as long as rounds make progress; then summarise what is stored.

    On any error or interruption, the sweep's jobs are stopped.
    """
    absolute = Store(store.root.resolve())  # the working directory may be deleted along with it
    if options.on_cluster:
        cancel_orphans(absolute, say)
    try:
        return _run_rounds(store, options, say)
    except BaseException:
        try:
            if not lease.replaced:  # or else the jobs are another controller's
                stop_jobs(store, say)
                forget_jobs(store)
        finally:
            if options.on_cluster and lease.replaced:  # as it is once the folder is deleted
                lease.release()  # or its signal would interrupt this
                cancel_orphans(absolute, say)
        raise


def _run_rounds(store: Store, options: JobOptions, say: Say) -> Ledger:
    """Run rounds until nothing is left to train and the report is up to date.

    Once the controller has given up on the remaining shards, it plans an empty round, which only
    writes the summary and the report.
    """
    sweep = store.sweep()
    latency = float((options.profile or {}).get("latency-wait", 0))
    store.tidy()
    await_shards(store, latency, say)
    ledger = audit(store, sweep, say, every_byte=True)
    culprits, idle_rounds, given_up = CulpritSearch(say), 0, False
    while True:
        sweep, ledger = _update_sweep(store, sweep, ledger, options, say)
        if ledger.due.any() and not given_up:
            options = with_cluster_limits(options, say)
        plan = Plan(ledger, []) if given_up else make_plan(store, ledger, options, retry=False)
        if not plan.manifests and ledger.is_published(store):
            return ledger

        progress_before = _progress(store, ledger)
        round_ = Round.new(store)
        round_.open(plan.manifests, options.job_settings(idle_rounds))
        obstacle = run_round(round_, plan, options, say).obstacle
        stop_jobs(store, say, 0 if obstacle else OUTAGE_SECONDS)
        forget_jobs(store)
        await_shards(store, latency, say, round_.claimed())
        unfinished = [job for job in plan.manifests if not store.sidecar(job.name).exists()]
        narrowed = culprits.advance(round_, unfinished, sweep, options)
        ledger = audit(store, sweep, say)

        if not plan.manifests:
            # The state changes if the summary found a damaged shard. The next round trains it.
            if ledger.state == plan.ledger.state and not ledger.is_published(store):
                line, log = last_error(round_, ["report", "summary"])
                raise SetbackError(f"The summary or its figures failed: {line} (log: {log})")
            continue
        stored = {shard.name for shard in ledger.shards} & {job.name for job in plan.manifests}
        advanced = stored or narrowed or _progress(store, ledger) > progress_before
        idle_rounds = 0 if advanced else idle_rounds + 1
        unexplained = [job for job in unfinished if not _recorded_an_error(round_, job.name)]
        worth_retrying = unexplained or any(job_died(round_, job.name) for job in unfinished)
        given_up = bool(obstacle) or idle_rounds >= (MAX_IDLE_ROUNDS if worth_retrying else 1)
        if idle_rounds or given_up:  # so that `status` says why, also while further rounds try
            _record_errors(round_, unexplained, obstacle)
            ledger = audit(store, sweep, say)


def _update_sweep(
    store: Store, sweep: Sweep, ledger: Ledger, options: JobOptions, say: Say
) -> tuple[Sweep, Ledger]:
    """Bring the frozen sweep up to this release's versions, and to its next step of refinement."""
    updated = resumable(ledger)
    if updated is not sweep:
        freeze(store, updated, options)
        sweep = store.sweep()
        ledger = Ledger.read(store, sweep)
        announce(ledger, say)
    refined = latest_round(store, sweep) if sweep.refining else sweep
    if refined is not sweep:
        freeze(store, refined, options)
        sweep = store.sweep()
        ledger = Ledger.read(store, sweep)
        if sweep.refining:
            say(f"{sweep.name}: {describe_refinement(sweep)}")
    return sweep, ledger


def _progress(store: Store, ledger: Ledger) -> float:
    """Count the runs that are finished or failed, and the parts of runs that checkpoints hold."""
    failures = (failure for failure in ledger.failures if not failure.of_job)
    failed = sum(len(seeds) for failure in failures for _, seeds in failure.runs)
    return int(ledger.finished.sum()) + failed + sum(checkpointed_runs(store).values())


def _recorded_an_error(round_: Round, shard: str) -> bool:
    """A job that never began leaves the failure of an earlier round, which does not count."""
    return any(round_.name in failure.log for failure in failures_of(round_.store, shard))


def _record_errors(round_: Round, manifests: Sequence[Manifest], obstacle: str | None) -> None:
    """Record a failure for jobs that could not, with the round's obstacle or a line of the logs."""
    store = round_.store
    for manifest in manifests:
        line, log = last_error(round_, [manifest.name])
        where = str(log.relative_to(store.root))
        failure = Failure(manifest.runs, obstacle or line, where, of_job=True)
        write_failures(store, manifest.name, [failure])
