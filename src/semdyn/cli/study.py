"""The commands `reproduce` and `study`, which train shipped sweeps and report what they show."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from semdyn.api import open_summary
from semdyn.cli.arguments import job_options, load_sweeps
from semdyn.cli.start import say, start
from semdyn.cluster.admission import with_cluster_limits
from semdyn.errors import InputError, suggest
from semdyn.planning.options import JobOptions
from semdyn.planning.plan import make_plan
from semdyn.store.block import Status
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.studies import STUDIES
from semdyn.studies.claim import Claim, Finding
from semdyn.studies.claims import CLAIMS
from semdyn.studies.report import ReportFiles, StudyReport, claims_report, study_report, tally
from semdyn.studies.sweeps import CLAIM_SWEEPS, STUDY_SWEEPS, ShippedSweep, open_runs
from semdyn.sweep.sweep import Sweep
from semdyn.terminal import text_table
from semdyn.wording import duration, size


def reproduce(arguments: Namespace) -> bool:
    """Train the sweeps that the claims need, and judge the claims."""
    claims = _chosen_claims(arguments.claims)
    folder = arguments.results / "reproduction"
    names = dict.fromkeys(name for claim in claims for name in claim.sweeps)
    sweeps = [_load(ShippedSweep(CLAIM_SWEEPS, name), folder, arguments) for name in names]
    if arguments.plan:
        say(_plan_table(sweeps, with_cluster_limits(_options(arguments), say)))
        return True
    files = ReportFiles(folder / "report.html", folder / "claims.json", folder / "figures")
    _train(sweeps, files, arguments)

    results = {sweep.name: open_runs(store.root) for store, sweep in sweeps}
    findings = [Finding.of(claim, results) for claim in claims]
    _publish(claims_report(findings, results), files)
    say(f"{tally(findings)} See {files.page} and {files.record}.")
    return all(finding.complete for finding in findings)


def study(arguments: Namespace) -> bool:
    """Train a study's sweep, and answer its question from the runs that are done."""
    if arguments.name not in STUDIES:
        raise InputError(f"there is no study {arguments.name}. {suggest(arguments.name, STUDIES)}")
    chosen = STUDIES[arguments.name]
    shipped = ShippedSweep(STUDY_SWEEPS, chosen.name)
    store, sweep = _load(shipped, arguments.results / "studies", arguments, arguments.settings)
    chosen.check(sweep)
    folder = store.root / "study"
    files = ReportFiles(folder / "report.html", folder / "estimates.json", figures=folder)
    complete = _train([(store, sweep)], files, arguments)

    summary = open_summary(store.root)
    if not (summary["status"] == Status.DONE).any():
        say("No run has a result, so there is nothing to analyse.")
        return False
    _publish(study_report(chosen, summary), files)
    say(f"\nSee {files.page}, with the figure and the JSON beside it.")
    return complete


def _load(
    shipped: ShippedSweep, results: Path, arguments: Namespace, settings: Sequence[str] = ()
) -> tuple[Store, Sweep]:
    """Load a shipped sweep at the size that `--full` chooses, with the user's settings on top."""
    if arguments.full:
        settings = [*shipped.full_settings(), *settings]
    (loaded,) = load_sweeps([shipped.file], results, settings)
    return loaded


def _options(arguments: Namespace) -> JobOptions:
    return job_options(arguments, cluster=arguments.profile is not None)


def _train(sweeps: Sequence[tuple[Store, Sweep]], files: ReportFiles, arguments: Namespace) -> bool:
    """Train sweeps, here or on a cluster, and return whether all are complete."""
    files.check()
    return start(sweeps, _options(arguments))


def _publish(report: StudyReport, files: ReportFiles) -> None:
    say(f"\n{report.text}")
    files.write(report)


def _chosen_claims(text: str | None) -> list[Claim]:
    if text is None:
        return list(CLAIMS.values())
    wanted = {part.strip().upper() for part in text.split(",")}
    if not wanted <= CLAIMS.keys():
        first, *_, last = CLAIMS
        raise InputError(f"--claims {text}: give claims from {first} to {last}, such as C1,C4.")
    return [claim for claim in CLAIMS.values() if claim.id in wanted]


def _plan_table(sweeps: Sequence[tuple[Store, Sweep]], options: JobOptions) -> str:
    rows = [("sweep", "runs", "to do", "jobs", f"on {options.device}")]
    for store, sweep in sweeps:
        plan = make_plan(store, Ledger.read(store, sweep), options)
        jobs = len(plan.manifests)
        cost = f"{duration(plan.seconds)}, {size(plan.disk)} on disk" if jobs else ""
        rows.append((sweep.name, f"{sweep.n_runs:,}", f"{plan.todo:,}", f"{jobs:,}", cost))
    return text_table(rows, right=[1, 2, 3])
