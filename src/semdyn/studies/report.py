"""The report on the claims or on a study: terminal text, a JSON file, figures and a page."""

import textwrap
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from semdyn.estimates import Interval
from semdyn.figures import Plot, save_plots, style
from semdyn.figures.page import Notice, Part, Section, Table, write_page
from semdyn.figures.report import status_counts
from semdyn.store.outputs import check_output, write_json
from semdyn.studies.claim import Check, Finding
from semdyn.studies.study import Answer, Study
from semdyn.terminal import text_table
from semdyn.wording import listed, number_text, sentence

_HOW_CLAIMS_ARE_JUDGED = (
    "A check is a statistic of trained networks, the value that the claim expects, and a tolerance "
    "set by reasoning. Its control is the same statistic where the claim should not apply. A claim "
    "holds if every check lies within its tolerance and every control lies outside. Where a check "
    "covers several cases, the tables give the worst, and the control that comes nearest. Values "
    "in brackets are 95% intervals, which must lie inside or outside as a whole. What we ask "
    "beyond the paper has verdicts of its own."
)


@dataclass(frozen=True)
class StudyReport:
    """What `semdyn reproduce` or `semdyn study` has found."""

    text: str  # for the terminal
    record: Any  # for the JSON file
    title: str  # of the page
    lead: str
    # Called last, so that a figure that fails does not cost the text and the numbers.
    make_sections: Callable[[], Sequence[Section]]


@dataclass(frozen=True)
class ReportFiles:
    """Where a report is written."""

    page: Path
    record: Path
    figures: Path  # a folder

    def check(self) -> None:
        """Refuse to replace a user's own files. Call this before anything is trained."""
        check_output(self.page)
        check_output(self.record)

    def write(self, report: StudyReport) -> None:
        write_json(self.record, report.record, indent=2, ensure_ascii=False)
        with style():
            sections = report.make_sections()
        plots = [part for section in sections for part in section.parts if isinstance(part, Plot)]
        save_plots(plots, self.figures)
        write_page(self.page, report.title, sections, lead=report.lead)


def study_report(study: Study, summary: xr.Dataset) -> StudyReport:
    """Answer a study's question from its sweep's summary."""
    answer, counts = study.answer(summary), status_counts(summary)
    table = text_table([answer.table.header, *answer.table.rows])
    return StudyReport(
        text=f"{study.question}\n\n{table}\n\n{textwrap.fill(answer.method, 100)}",
        record={"study": study.name, "question": study.question, "runs": counts} | answer.estimates,
        title=study.question,
        lead=f"A semdyn study of {counts['done']:,} runs, with {summary.sizes['seed']:,} seeds. "
        "The sweep's own report, one folder up, has its settings and the package versions.",
        make_sections=lambda: [_answer_section(answer, counts)],
    )


def _answer_section(answer: Answer, counts: Mapping[str, int]) -> Section:
    parts: list[Part] = []
    lacking = counts["missing"] + counts["diverged"] + counts["failed"]
    if lacking:
        parts.append(Notice(f"{lacking:,} runs are missing, diverged or failed, and left out."))
    return Section("What was measured", [*parts, answer.plot, answer.method, answer.table])


def claims_report(findings: Sequence[Finding], sweeps: Mapping[str, xr.Dataset]) -> StudyReport:
    """Report the verdicts on some claims, which were judged on `sweeps`."""

    def make_sections() -> list[Section]:
        return [
            Section("Verdicts", [_verdicts_table(findings), _HOW_CLAIMS_ARE_JUDGED]),
            *(_claim_section(finding, sweeps) for finding in findings),
            Section("Sweeps", [_sweeps_table(findings, sweeps)]),
        ]

    return StudyReport(
        text=_verdicts_text(findings),
        record=[finding.to_json() for finding in findings],
        title="The paper's claims, tested",
        lead="Saxe, McClelland and Ganguli (2019), A mathematical theory of semantic development "
        f"in deep neural networks. {tally(findings)} The settings are ours, not the paper's.",
        make_sections=make_sections,
    )


def tally(findings: Sequence[Finding]) -> str:
    """Count the verdicts, as in `Holds: 11. Not testable: 1.`, and then those beyond the paper."""
    verdicts = Counter(finding.verdict for finding in findings)
    sentences = [f"{sentence(verdict)}: {count}." for verdict, count in verdicts.most_common()]
    beyond = Counter(verdict for finding in findings for verdict in finding.beyond.values())
    if beyond:
        counts = ", ".join(f"{verdict}: {count}" for verdict, count in beyond.most_common())
        sentences.append(f"Beyond the paper, {counts}.")
    return " ".join(sentences)


def _verdicts_text(findings: Sequence[Finding]) -> str:
    """Return a line for each claim, with its note under it."""
    rows = []
    for finding in findings:
        measured, expected, control = _check_cells(finding.headline)
        detail = f"{measured}, expected {expected}; control {control}" if measured else ""
        rows.append((finding.claim.id, finding.claim.title, finding.verdict, detail))
    lines = []
    for finding, line in zip(findings, text_table(rows).splitlines(), strict=True):
        lines.append(line)
        if finding.note:
            lines.append(f"    {finding.note}")
    return "\n".join(lines)


def _verdicts_table(findings: Sequence[Finding]) -> Table:
    rows = []
    for finding in findings:
        cells = _check_cells(finding.headline)
        rows.append((finding.claim.id, finding.claim.title, finding.verdict, *cells, finding.note))
    return Table(("", "claim", "verdict", "measured", "expected", "control", "note"), rows)


def _check_cells(check: Check | None) -> tuple[str, str, str]:
    """Return a check's measured value, its expected one with the tolerance, and its control's."""
    if check is None:
        return "", "", ""
    criterion = check.criterion
    expected = number_text(criterion.expected)
    if criterion.tolerance:
        expected += f"\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{number_text(criterion.tolerance)}"
    return _interval_text(check.measured), expected, _interval_text(check.control)


def _interval_text(interval: Interval) -> str:
    if interval.low < interval.high:
        return str(interval)
    return number_text(interval.value, 3 if abs(interval.value) < 0.1 else 4)


def _claim_section(finding: Finding, sweeps: Mapping[str, xr.Dataset]) -> Section:
    """Return a claim's statement and verdict, and if its runs are complete, checks and figures."""
    claim = finding.claim
    verdict = f"Verdict: {finding.verdict}. {finding.note}".strip()
    all_hold = {finding.verdict, *finding.beyond.values()} == {"holds"}
    parts: list[Part] = [claim.statement, verdict if all_hold else Notice(verdict)]
    if finding.complete:
        results, reasons = [], []
        for number, check in enumerate(finding.checks, 1):
            criterion = check.criterion
            scope = "Beyond the paper: " if criterion.beyond else ""
            name = f"{number}. {scope}{criterion.statistic}"
            results.append((name, *_check_cells(check), _result_text(check)))
            reasons.append((f"{number}. {criterion.control}", criterion.reason))
        parts.append(Table(("check", "measured", "expected", "control", "result"), results))
        parts += claim.draw(*(sweeps[name] for name in claim.sweeps))
        parts.append(Table(("control", "why this tolerance"), reasons))
    return Section(f"{claim.id}. {claim.title}", parts)


def _result_text(check: Check) -> str:
    if check.verdict == "holds":
        return "passed"
    if check.verdict == "undecided":
        return "UNDECIDED"
    return "CONTROL DOES NOT DIFFER" if check.met else "NOT MET"


def _sweeps_table(findings: Sequence[Finding], sweeps: Mapping[str, xr.Dataset]) -> Table:
    rows = []
    for name, runs in sweeps.items():
        claims = listed(finding.claim.id for finding in findings if name in finding.claim.sweeps)
        done = status_counts(runs)["done"]
        rows.append((name, claims, runs.sizes["seed"], done, f"{name}/report.html"))
    header = ("sweep", "claims", "seeds", "results", "its keys, versions and figures")
    return Table(header, rows)
