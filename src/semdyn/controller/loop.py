"""The loop over rounds, which serves first runs, retries, resuming and refinement."""

from collections.abc import Sequence

from semdyn.cluster.admission import fitted
from semdyn.cluster.queue import Say, cancel_orphans, forget_jobs
from semdyn.controller.culprits import Culprits
from semdyn.controller.launch import run_round
from semdyn.controller.post_mortem import last_error
from semdyn.controller.recovery import audit, await_shards, freeze, stop_jobs
from semdyn.controller.watchdog import OUTAGE_SECONDS
from semdyn.errors import SetbackError
from semdyn.planning.options import JobOptions
from semdyn.planning.plan import Plan, make_plan
from semdyn.planning.reasons import announce
from semdyn.planning.refinement import describe_refinement, latest_round
from semdyn.planning.updating import resumable
from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.failures import Failure, failures_of, write_failures
from semdyn.store.folder import Store
from semdyn.store.lease import Lease
from semdyn.store.ledger import Ledger
from semdyn.store.manifest import Manifest
from semdyn.store.rounds import Round

# Rounds in a row that may advance nothing, where jobs ended without naming an error: killed from
# outside, say. A job that names its error gets no further round.
SILENT_ROUNDS = 3


def finish(store: Store, lease: Lease, options: JobOptions, say: Say) -> Ledger:
    """Train what is left, for as long as rounds advance; then summarise what exists."""
    place = Store(store.root.resolve())  # the working directory may be deleted along with it
    if options.on_cluster:
        cancel_orphans(place, say)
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
                cancel_orphans(place, say)
        raise


def _run_rounds(store: Store, options: JobOptions, say: Say) -> Ledger:
    sweep, culprits = store.sweep(), Culprits(say)
    latency = float((options.profile or {}).get("latency-wait", 0))
    store.tidy()
    await_shards(store, latency, say)
    ledger, idle_rounds, given_up = audit(store, sweep, say, every_byte=True), 0, False
    while True:
        if (updated := resumable(ledger)) is not sweep:
            freeze(store, updated, options)
            sweep = store.sweep()
            ledger = Ledger.read(store, sweep)
            announce(ledger, say)
        if sweep.refining and (refined := latest_round(store, sweep)) is not sweep:
            freeze(store, refined, options)
            sweep = store.sweep()
            ledger = Ledger.read(store, sweep)
            if sweep.refining:
                say(f"{sweep.name}: {describe_refinement(sweep)}")
        if ledger.due.any() and not given_up:
            options = fitted(options, say)
        plan = Plan(ledger, []) if given_up else make_plan(store, ledger, options, retry=False)
        if not plan.manifests and ledger.is_published(store):
            return ledger
        before = _progress(store, ledger)
        round_ = Round.new(store)
        round_.open(plan.manifests, options.job_settings(idle_rounds))
        obstacle = run_round(round_, plan, options, say).obstacle
        stop_jobs(store, say, 0 if obstacle else OUTAGE_SECONDS)
        forget_jobs(store)
        await_shards(store, latency, say, round_.claimed())
        unfinished = [m for m in plan.manifests if not store.sidecar(m.name).exists()]
        pursued = culprits.pursue(round_, unfinished, sweep, options)
        ledger = audit(store, sweep, say)
        if not plan.manifests and ledger.state == plan.ledger.state:
            if not ledger.is_published(store):
                line, log = last_error(round_, ["report", "summary"])
                raise SetbackError(f"The summary or its figures failed: {line} (log: {log})")
        elif plan.manifests:
            stored = {shard.name for shard in ledger.shards} & {m.name for m in plan.manifests}
            gained = stored or pursued or _progress(store, ledger) > before
            idle_rounds = 0 if gained else idle_rounds + 1
            silent = [m for m in unfinished if not _named_its_error(round_, m.name)]
            hope = silent or any(culprits.died(round_, m.name) for m in unfinished)
            given_up = bool(obstacle) or idle_rounds >= (SILENT_ROUNDS if hope else 1)
            if idle_rounds or given_up:  # `status` says why, also while further rounds try
                _note_silent(round_, silent, obstacle)
                ledger = audit(store, sweep, say)


def _progress(store: Store, ledger: Ledger) -> float:
    """The runs that are settled, and the parts of runs that checkpoints hold."""
    failed = sum(len(seeds) for f in ledger.failures if not f.of_job for _, seeds in f.runs)
    return int(ledger.finished.sum()) + failed + sum(checkpointed_runs(store).values())


def _named_its_error(round_: Round, shard: str) -> bool:
    """Whether a shard has a failure from this round. A job that never began leaves an older one."""
    return any(round_.name in failure.log for failure in failures_of(round_.store, shard))


def _note_silent(round_: Round, manifests: Sequence[Manifest], obstacle: str | None) -> None:
    store = round_.store
    for manifest in manifests:
        line, log = last_error(round_, [manifest.name])
        where = str(log.relative_to(store.root))
        failure = Failure(manifest.runs, obstacle or line, where, of_job=True)
        write_failures(store, manifest.name, [failure])
