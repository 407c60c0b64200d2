"""The command `reproduce`."""

from argparse import Namespace
from collections.abc import Sequence

from semdyn.cli.arguments import load_all, options_of
from semdyn.cli.start import say, start
from semdyn.cluster.admission import fitted
from semdyn.errors import InputError
from semdyn.planning.options import JobOptions
from semdyn.planning.plan import make_plan
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.store.outputs import check_output
from semdyn.store.strict_json import write_json
from semdyn.studies.claim import Claim, Finding
from semdyn.studies.claims import CLAIMS
from semdyn.studies.claims_report import tally, values, write_report
from semdyn.studies.runs import full_settings, open_runs, sweep_file
from semdyn.sweep.sweep import Sweep
from semdyn.wording import duration, size


def reproduce(arguments: Namespace) -> bool:
    """Run the sweeps that the claims need, and judge the claims."""
    claims, folder = _chosen(arguments.claims), arguments.results / "reproduction"
    names = dict.fromkeys(name for claim in claims for name in claim.sweeps)
    sweeps = []
    for name in names:
        sweeps += load_all([sweep_file(name)], folder, full_settings(name) * arguments.full)
    options = options_of(arguments, cluster=arguments.profile is not None)
    if arguments.plan:
        _plan(sweeps, fitted(options, say))
        return True

    for name in ("report.html", "claims.json"):
        check_output(folder / name)
    start(sweeps, options)
    results = {sweep.name: open_runs(store.root) for store, sweep in sweeps}
    findings = [Finding.of(claim, results) for claim in claims]
    say("")
    for finding in findings:
        measured, expected, control = values(finding.headline)
        detail = f"{measured}, expected {expected}; control {control}" if measured else ""
        line = f"{finding.claim.id:<4}{finding.claim.title:<35}{finding.verdict:<14}{detail}"
        say(f"{line.rstrip()}\n    {finding.note}" if finding.note else line)
    entries = [finding.to_json() for finding in findings]
    record = write_json(folder / "claims.json", entries, indent=2, ensure_ascii=False)
    report = write_report(folder, findings, results)
    say(f"{tally(findings)} See {report} and {record}.")
    return all(finding.complete for finding in findings)


def _chosen(text: str | None) -> list[Claim]:
    wanted = {part.strip().upper() for part in text.split(",")} if text is not None else {*CLAIMS}
    if not wanted <= CLAIMS.keys():
        first, *_, last = CLAIMS
        raise InputError(f"--claims {text}: give claims from {first} to {last}, such as C1,C4.")
    return [claim for name, claim in CLAIMS.items() if name in wanted]


def _plan(sweeps: Sequence[tuple[Store, Sweep]], options: JobOptions) -> None:
    say(f"{'sweep':<13}{'runs':>7}{'to do':>8}{'jobs':>6}  on {options.device}")
    for store, sweep in sweeps:
        plan = make_plan(store, Ledger.read(store, sweep), options)
        cost = f"{duration(plan.seconds)}, {size(plan.disk)} on disk" if plan.manifests else ""
        say(f"{sweep.name:<13}{sweep.n_runs:>7,}{plan.todo:>8,}{len(plan.manifests):>6,}  {cost}")
