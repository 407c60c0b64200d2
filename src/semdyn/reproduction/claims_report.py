"""The verdicts as claims.json, and as a page with the claims' figures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import xarray as xr

from semdyn.figures import Plot, save_plots, style
from semdyn.reports.page import Notice, Part, Section, Table, write_page
from semdyn.reports.strict_json import write_json
from semdyn.reproduction.claim import Check, Finding
from semdyn.store.block import Status
from semdyn.wording import listed, number_text, sentence

_RULE = (
    "A check is a statistic of trained networks, the value that the claim expects, and a tolerance "
    "set by reasoning. Its control is the same statistic where the claim should not apply. A claim "
    "holds if every check lies within its tolerance and every control lies outside. Where a check "
    "covers several cases, the tables give the worst, and the control that comes nearest."
)


def write_claims(folder: Path, findings: Sequence[Finding]) -> Path:
    """Write claims.json."""
    entries = [finding.to_json() for finding in findings]
    return write_json(folder / "claims.json", entries, indent=2, ensure_ascii=False)


def write_report(
    folder: Path, findings: Sequence[Finding], sweeps: Mapping[str, xr.Dataset]
) -> Path:
    """Draw the claims whose runs are complete, and write the page."""
    plots: dict[str, list[Plot]] = {}
    with style():
        for claim in (finding.claim for finding in findings if finding.complete):
            plots[claim.id] = list(claim.draw(*(sweeps[name] for name in claim.sweeps)))
    save_plots([plot for each in plots.values() for plot in each], folder / "figures")
    sections = [
        Section("Verdicts", [_overview(findings), _RULE]),
        *(_section(finding, plots.get(finding.claim.id, [])) for finding in findings),
        Section("Sweeps", [_sweeps(findings, sweeps)]),
    ]
    lead = (
        "Saxe, McClelland and Ganguli (2019), A mathematical theory of semantic development in "
        f"deep neural networks. {tally(findings)} The settings are ours, not the paper's."
    )
    return write_page(folder / "report.html", "The paper's claims, tested", sections, lead=lead)


def tally(findings: Sequence[Finding]) -> str:
    """The count of each verdict: `Holds: 10. Fails: 1. Not testable: 1.`"""
    counts = Counter(finding.verdict for finding in findings)
    return " ".join(f"{sentence(verdict)}: {count}." for verdict, count in counts.most_common())


def values(check: Check | None) -> tuple[str, str, str]:
    """A check's measured value, its expected one with the tolerance, and its control's."""
    if check is None:
        return "", "", ""
    rule = check.criterion
    expected = number_text(rule.expected)
    if rule.tolerance:
        expected += f"\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{number_text(rule.tolerance)}"
    return _number(check.measured), expected, _number(check.control)


def _number(value: float) -> str:
    return number_text(value, 3 if abs(value) < 0.1 else 4)


def _overview(findings: Sequence[Finding]) -> Table:
    rows = [(f.claim.id, f.claim.title, f.verdict, *values(f.headline)) for f in findings]
    return Table(("", "claim", "verdict", "measured", "expected", "control"), rows)


def _section(finding: Finding, plots: Sequence[Plot]) -> Section:
    claim = finding.claim
    parts: list[Part] = [claim.statement]
    verdict = f"Verdict: {finding.verdict}. {finding.note}".strip()
    parts.append(verdict if finding.verdict == "holds" else Notice(verdict))
    if finding.checks:
        header = ("check", "measured", "expected", "control", "result")
        rows = [
            (f"{number}. {check.criterion.statistic}", *values(check), _result(check))
            for number, check in enumerate(finding.checks, 1)
        ]
        reasons = [
            (f"{number}. {check.criterion.control}", check.criterion.reason)
            for number, check in enumerate(finding.checks, 1)
        ]
        parts += [Table(header, rows), *plots, Table(("control", "why this tolerance"), reasons)]
    return Section(f"{claim.id}. {claim.title}", parts)


def _result(check: Check) -> str:
    if not check.met:
        return "NOT MET"
    return "passed" if check.control_differs else "CONTROL DOES NOT DIFFER"


def _sweeps(findings: Sequence[Finding], sweeps: Mapping[str, xr.Dataset]) -> Table:
    rows = [
        (
            name,
            listed(f.claim.id for f in findings if name in f.claim.sweeps),
            runs.sizes["seed"],
            int((runs["status"] == Status.DONE).sum()),
            f"{name}/report.html",
        )
        for name, runs in sweeps.items()
    ]
    return Table(("sweep", "claims", "seeds", "results", "its keys, versions and figures"), rows)
