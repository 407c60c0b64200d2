"""A claim of the paper, the criteria by which it is judged, and its verdict."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from semdyn.estimates import Interval
from semdyn.figures import Plot
from semdyn.figures.report import status_counts
from semdyn.store.outputs import plain
from semdyn.wording import listed

Verdict = Literal["holds", "fails", "undecided"]
# The values of a statistic in one or more cases, such as each mode or each start.
Cases = ArrayLike | Interval | Sequence[Interval]
_WORST_FIRST: tuple[Verdict, ...] = ("fails", "undecided", "holds")


@dataclass(frozen=True, kw_only=True)
class Criterion:
    """A test of a claim: a statistic must lie within `tolerance` of `expected`.

    Its control is the same statistic where the claim should not apply, and must lie outside. An
    `Interval` counts only as a whole: if it straddles the limit, the check is undecided.
    """

    statistic: str
    expected: float = 0  # most statistics are gaps
    tolerance: float
    reason: str  # why the tolerance is what it is
    control: str
    beyond: str = ""  # the topic, if it asks something that the paper does not claim

    def judge(self, measured: Cases, control: Cases) -> "Check":
        """Return the check on the worst measured case, and on the control's nearest case."""

        # A case that is wholly on the wrong side is worse than one that only reaches further.
        def how_far_outside(case: Interval) -> tuple[bool, float]:
            least, greatest = self.distances(case)
            return least > self.tolerance, greatest

        def how_well_apart(case: Interval) -> tuple[bool, float]:
            least, greatest = self.distances(case)
            return greatest > self.tolerance, least

        worst = max(_as_intervals(measured), key=how_far_outside)
        nearest = min(_as_intervals(control), key=how_well_apart)
        return Check(self, worst, nearest)

    def judge_deep(self, statistic: xr.DataArray) -> "Check":
        """Judge deep networks, with shallow ones as the control."""
        return self.judge(statistic.sel(depth=2), statistic.sel(depth=1))

    def judge_shallow(self, statistic: xr.DataArray) -> "Check":
        """Judge shallow networks, with deep ones as the control."""
        return self.judge(statistic.sel(depth=1), statistic.sel(depth=2))

    def distances(self, case: Interval) -> tuple[float, float]:
        """Return the least and the greatest distance from `expected` within an interval."""
        below, above = self.expected - case.low, case.high - self.expected
        return max(-below, -above, 0), max(below, above)


def _as_intervals(cases: Cases) -> list[Interval]:
    """Make each number an interval of no width. If any case is not finite, return only NaN."""
    intervals = [
        case if isinstance(case, Interval) else Interval(float(case), float(case), float(case))
        for case in np.ravel(np.asarray(cases, dtype=object))
    ]
    if intervals and all(np.isfinite(case.value) for case in intervals):
        return intervals
    return [Interval(np.nan, np.nan, np.nan)]


@dataclass(frozen=True)
class Check:
    """A criterion with its two values. One that could not be measured is NaN, and never passes."""

    criterion: Criterion
    measured: Interval
    control: Interval

    @property
    def met(self) -> bool:
        """Whether the measured interval lies wholly within the tolerance."""
        _, greatest = self.criterion.distances(self.measured)
        return greatest <= self.criterion.tolerance

    @property
    def control_differs(self) -> bool:
        """Whether the control's interval lies wholly outside the tolerance."""
        least, _ = self.criterion.distances(self.control)
        return least > self.criterion.tolerance

    @property
    def passed(self) -> bool:
        return self.met and self.control_differs

    @property
    def verdict(self) -> Verdict:
        """The verdict. It is undecided if only some values within the intervals would pass."""
        if self.passed:
            return "holds"
        best_measured, _ = self.criterion.distances(self.measured)
        _, best_control = self.criterion.distances(self.control)
        if best_measured <= self.criterion.tolerance < best_control:
            return "undecided"
        return "fails"

    def to_json(self) -> dict[str, Any]:
        """Return its entry in claims.json."""

        def interval(values: Interval) -> dict[str, float]:
            return {"measured": values.value, "low": values.low, "high": values.high}

        control = {"what": self.criterion.control, **interval(self.control)}
        entry = {
            **asdict(self.criterion),
            **interval(self.measured),
            "met": self.met,
            "control": {**control, "differs": self.control_differs},
            "passed": self.passed,
            "verdict": self.verdict,
        }
        return dict(plain(entry))


def _worst(checks: Iterable[Check]) -> Check:
    return min(checks, key=lambda check: _WORST_FIRST.index(check.verdict))


@dataclass(frozen=True)
class Claim:
    """A claim of the paper. `judge` and `draw` take a dataset for each of `sweeps`, in order."""

    id: str
    title: str
    statement: str
    sweeps: tuple[str, ...]
    judge: Callable[..., Sequence[Check]]
    draw: Callable[..., Iterable[Plot]]
    untestable: str = ""  # why no network can settle it, if none can


@dataclass(frozen=True)
class Finding:
    """The outcome of judging a claim."""

    claim: Claim
    checks: Sequence[Check]  # empty if some runs have no result
    obstacle: str  # why there is no verdict: runs are lacking, or the claim is untestable

    @classmethod
    def of(cls, claim: Claim, sweeps: Mapping[str, xr.Dataset]) -> Self:
        """Judge a claim, unless one of its runs has no result."""
        lacking = {name: _lacking_runs(sweeps[name]) for name in claim.sweeps}
        if any(lacking.values()):
            details = "; ".join(f"{name}: {runs}" for name, runs in lacking.items() if runs)
            return cls(claim, (), f"Its runs are incomplete ({details}).")
        return cls(claim, claim.judge(*(sweeps[name] for name in claim.sweeps)), claim.untestable)

    @property
    def complete(self) -> bool:
        """Whether all of its runs have results."""
        return bool(self.checks)

    @property
    def headline(self) -> Check | None:
        """The check that decides the paper's claim: the first of those with the worst verdict."""
        if self.obstacle:
            return None
        return _worst(check for check in self.checks if not check.criterion.beyond)

    @property
    def verdict(self) -> Literal["holds", "fails", "not testable"]:
        """The verdict on what the paper claims."""
        verdict = self.headline.verdict if self.headline else "undecided"
        return "not testable" if verdict == "undecided" else verdict

    @property
    def beyond(self) -> dict[str, Verdict]:
        """The verdict on each topic that goes beyond the paper."""
        by_topic: dict[str, list[Check]] = {}
        for check in self.checks:
            if check.criterion.beyond:
                by_topic.setdefault(check.criterion.beyond, []).append(check)
        return {topic: _worst(checks).verdict for topic, checks in by_topic.items()}

    @property
    def note(self) -> str:
        """Sentences on why there is no verdict, and on what is found beyond the paper."""
        sentences = [self.obstacle] if self.obstacle else []
        if self.headline and self.headline.verdict == "undecided":
            sentences.append("These seeds are too few to decide it; use --full.")
        clauses = []
        for verdict in _WORST_FIRST:
            topics = [topic for topic, outcome in self.beyond.items() if outcome == verdict]
            if topics:
                verb = "is undecided" if verdict == "undecided" else verdict
                clauses.append(f"it {verb} for {listed(topics)}")
        if clauses:
            sentences.append(f"Beyond the paper, {'; '.join(clauses)}.")
        return " ".join(sentences)

    def to_json(self) -> dict[str, Any]:
        """Return its entry in claims.json. A value that does not exist is null."""
        headline = self.headline.to_json() if self.headline else {}
        repeated = ("statistic", "measured", "expected", "tolerance", "control")
        return {
            "id": self.claim.id,
            "title": self.claim.title,
            "statement": self.claim.statement,
            "verdict": self.verdict,
            **{key: headline.get(key) for key in repeated},
            "beyond_the_paper": self.beyond,
            "note": self.note,
            "complete": self.complete,
            "sweeps": list(self.claim.sweeps),
            "checks": [check.to_json() for check in self.checks],
        }


def _lacking_runs(runs: xr.Dataset) -> str:
    """Count the runs without a result, as in `3 missing, 1 failed`. Empty if there are none."""
    counts = status_counts(runs)
    kinds = [kind for kind in ("missing", "failed", "diverged") if counts[kind]]
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in kinds)
