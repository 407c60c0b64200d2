"""The verdicts as a page with the claims' figures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import xarray as xr

from semdyn.figures import Plot, save_plots, style
from semdyn.figures.page import Notice, PageTable, Part, Section, write_page
from semdyn.figures.report import status_counts
from semdyn.studies.claim import Check, Finding
from semdyn.wording import listed, number_text, sentence

_RULE = (
    "A check is a statistic of trained networks, the value that the claim expects, and a tolerance "
    "set by reasoning. Its control is the same statistic where the claim should not apply. A claim "
    "holds if every check lies within its tolerance and every control lies outside. Where a check "
    "covers several cases, the tables give the worst, and the control that comes nearest. Values "
    "in brackets are 95% intervals, which must lie inside or outside as a whole. What we ask "
    "beyond the paper has verdicts of its own."
)


def write_report(
    folder: Path, findings: Sequence[Finding], sweeps: Mapping[str, xr.Dataset]
) -> Path:
    """Draw the claims whose runs are complete, and write the page."""
    plots: dict[str, list[Plot]] = {}
    with style():
        for claim in (finding.claim for finding in findings if finding.complete):
            plots[claim.id] = list(claim.draw(*(sweeps[name] for name in claim.sweeps)))
    save_plots([plot for each in plots.values() for plot in each], folder / "figures")
    header = ("", "claim", "verdict", "measured", "expected", "control", "note")
    rows = [(f.claim.id, f.claim.title, f.verdict, *values(f.headline), f.note) for f in findings]
    sections = [
        Section("Verdicts", [PageTable(header, rows), _RULE]),
        *(_section(finding, plots.get(finding.claim.id, [])) for finding in findings),
        Section("Sweeps", [_sweeps(findings, sweeps)]),
    ]
    lead = (
        "Saxe, McClelland and Ganguli (2019), A mathematical theory of semantic development in "
        f"deep neural networks. {tally(findings)} The settings are ours, not the paper's."
    )
    return write_page(folder / "report.html", "The paper's claims, tested", sections, lead=lead)


def tally(findings: Sequence[Finding]) -> str:
    """The count of each verdict, as `Holds: 11. Not testable: 1.`, and then beyond the paper."""
    counts = Counter(finding.verdict for finding in findings).most_common()
    further = Counter(one for finding in findings for one in finding.beyond.values()).most_common()
    parts = [f"{sentence(verdict)}: {count}." for verdict, count in counts]
    if further:
        parts.append(f"Beyond the paper, {', '.join(f'{one}: {n}' for one, n in further)}.")
    return " ".join(parts)


def values(check: Check | None) -> tuple[str, str, str]:
    """A check's measured value, its expected one with the tolerance, and its control's."""
    if check is None:
        return "", "", ""
    rule = check.criterion
    expected = number_text(rule.expected)
    if rule.tolerance:
        expected += f"\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{number_text(rule.tolerance)}"
    measured, control = (
        str(one) if one.low < one.high else number_text(one.value, 3 if abs(one.value) < 0.1 else 4)
        for one in (check.measured, check.control)
    )
    return measured, expected, control


def _section(finding: Finding, plots: Sequence[Plot]) -> Section:
    claim, verdict = finding.claim, f"Verdict: {finding.verdict}. {finding.note}".strip()
    parts: list[Part] = [claim.statement]
    parts.append(
        verdict if {finding.verdict, *finding.beyond.values()} == {"holds"} else Notice(verdict)
    )
    rows, reasons = [], []
    for number, check in enumerate(finding.checks, 1):
        rule, failure = check.criterion, "CONTROL DOES NOT DIFFER" if check.met else "NOT MET"
        result = {"holds": "passed", "undecided": "UNDECIDED", "fails": failure}[check.verdict]
        scope = "Beyond the paper: " * bool(rule.beyond)
        rows.append((f"{number}. {scope}{rule.statistic}", *values(check), result))
        reasons.append((f"{number}. {rule.control}", rule.reason))
    if rows:
        header = ("check", "measured", "expected", "control", "result")
        parts += [
            PageTable(header, rows),
            *plots,
            PageTable(("control", "why this tolerance"), reasons),
        ]
    return Section(f"{claim.id}. {claim.title}", parts)


def _sweeps(findings: Sequence[Finding], sweeps: Mapping[str, xr.Dataset]) -> PageTable:
    rows = []
    for name, runs in sweeps.items():
        claims = listed(f.claim.id for f in findings if name in f.claim.sweeps)
        done = status_counts(runs)["done"]
        rows.append((name, claims, runs.sizes["seed"], done, f"{name}/report.html"))
    return PageTable(
        ("sweep", "claims", "seeds", "results", "its keys, versions and figures"), rows
    )
