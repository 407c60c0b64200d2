"""The command `doctor`."""

import json
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from semdyn.cli.start import start
from semdyn.cluster.admission import with_cluster_limits
from semdyn.cluster.profile import cluster_options
from semdyn.job.examination import PROBES, examine
from semdyn.planning.options import JobOptions
from semdyn.store.folder import Store
from semdyn.store.job_records import Diagnosis, read_findings, write_findings
from semdyn.store.ledger import Ledger
from semdyn.store.origins import remarks, this_code
from semdyn.sweep.expansion import expand
from semdyn.wording import counted, printable

TRIAL = {"name": "doctor", "data": {"model": "four_items"}, "seeds": 4} | PROBES["gd"]
KINDS = {"cpu": "CPU job", "cuda": "GPU job"}


def doctor(arguments: Namespace) -> bool:
    """Check this machine or a cluster, and print each finding. Returns whether all are sound."""
    checks = _check_cluster(arguments.profile) if arguments.profile else examine(needs_gpu=None)
    findings = []
    for finding in checks:
        findings.append(finding)
        if not arguments.json:
            mark = "ok" if finding.sound else "FIX"
            print(f"{mark:<6}{finding.topic:<9}{printable(finding.text)}", flush=True)
    faults = sum(not finding.sound for finding in findings)
    if arguments.json:
        print(json.dumps({"sound": not faults, "findings": [each._asdict() for each in findings]}))
    else:
        print(f"{counted(faults, 'thing') if faults else 'Nothing'} to fix.")
    return not faults


def _note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _check_cluster(profile: Path) -> Iterator[Diagnosis]:
    options = with_cluster_limits(cluster_options(profile, device="auto"), _note)
    for device, kind in KINDS.items():
        if options.device in (device, "auto"):
            no_retries = {**(options.profile or {}), "retries": 0}
            yield from _trial(kind, replace(options, device=device, profile=no_retries))


def _trial(kind: str, options: JobOptions) -> Iterator[Diagnosis]:
    """Run a tiny sweep as `submit` would. Its job examines the node that it lands on."""
    # It is made in the working directory, as results would be, to test that the nodes can see that.
    store = Store(Path(tempfile.mkdtemp(prefix="semdyn-doctor-", dir=Path())))
    sweep = expand(TRIAL, Path())
    failed = False
    try:
        write_findings(store, [])
        _note(f"Waiting for a short {kind}. Ctrl-C cancels it.")
        with redirect_stdout(sys.stderr):
            failed = not start([(store, sweep)], options)
        ledger, findings = Ledger.read(store, sweep), read_findings(store) or []
    finally:
        if not failed:  # or else its logs are needed
            shutil.rmtree(store.root, ignore_errors=True)
    if failed:
        errors = [failure.error for failure in ledger.failures] or ["it did not finish"]
        yield Diagnosis(kind, f"{errors[0]} (logs: {store.root / 'logs'})", sound=False)
    else:
        yield Diagnosis(kind, "it started, trained a small sweep, and its results came back")
    yield from findings
    yield from (Diagnosis(kind, remark, sound=False) for remark in remarks(ledger.used))
    here = this_code()
    origins = (origin for shard in ledger.used for origin in shard.origins)
    others = {origin.release for origin in origins if origin.code != here.code}
    if others:
        text = f"the node runs semdyn {min(others)}, and this machine {here.release}."
        yield Diagnosis(kind, f"{text} Install the same on both.", sound=False)
