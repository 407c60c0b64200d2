"""What a claim is, the one rule by which all are judged, and a claim's verdict."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from semdyn.estimates import Interval
from semdyn.figures import Plot
from semdyn.store.strict_json import plain
from semdyn.studies.runs import lacking
from semdyn.wording import listed

Verdict = Literal["holds", "fails", "undecided"]
Cases = ArrayLike | Interval | Sequence[Interval]
_WORST_FIRST: tuple[Verdict, ...] = "fails", "undecided", "holds"


@dataclass(frozen=True, kw_only=True)
class Criterion:
    """A test of a claim: a statistic lies within `tolerance` of `expected`, its control's not.

    A statistic that is an `Interval` must do so as a whole. If it straddles the limit, the check is
    undecided.
    """

    statistic: str
    expected: float = 0  # most statistics are gaps
    tolerance: float
    reason: str  # why the tolerance is what it is
    control: str
    beyond: str = ""  # if the paper does not claim it, what it asks about

    def judge(self, measured: Cases, control: Cases) -> "Check":
        """Take the worst of the measured cases, and the control's case that comes nearest."""
        gaps, limit = self.gaps, self.tolerance
        # A case that is clearly on the wrong side comes before one that only reaches further.
        worst = max(_intervals(measured), key=lambda case: (gaps(case)[0] > limit, gaps(case)[1]))
        nearest = min(_intervals(control), key=lambda case: (gaps(case)[1] > limit, gaps(case)[0]))
        return Check(self, worst, nearest)

    def deep(self, statistic: xr.DataArray) -> "Check":
        """Judge deep networks, with shallow ones as the control."""
        return self.judge(statistic.sel(depth=2), statistic.sel(depth=1))

    def shallow(self, statistic: xr.DataArray) -> "Check":
        """Judge shallow networks, with deep ones as the control."""
        return self.judge(statistic.sel(depth=1), statistic.sel(depth=2))

    def gaps(self, case: Interval) -> tuple[float, float]:
        """The least and the greatest distance from `expected` within an interval."""
        below, above = self.expected - case.low, case.high - self.expected
        return max(-below, -above, 0), max(below, above)


def _intervals(cases: Cases) -> list[Interval]:
    """A number is an interval of no width. If one case is not finite, there is only NaN."""
    found = [
        case if isinstance(case, Interval) else Interval(*[float(case)] * 3)
        for case in np.ravel(np.asarray(cases, dtype=object))
    ]
    known = found and all(np.isfinite(case.value) for case in found)
    return found if known else [Interval(np.nan, np.nan, np.nan)]


@dataclass(frozen=True)
class Check:
    """A criterion with its two values. One that could not be measured is NaN, and never passes."""

    criterion: Criterion
    measured: Interval
    control: Interval

    @property
    def met(self) -> bool:
        """Whether the networks that the claim is about do as it says."""
        return self.criterion.gaps(self.measured)[1] <= self.criterion.tolerance

    @property
    def control_differs(self) -> bool:
        """Whether the control comes out the other way."""
        return self.criterion.gaps(self.control)[0] > self.criterion.tolerance

    @property
    def passed(self) -> bool:
        """Whether it is met and its control differs."""
        return self.met and self.control_differs

    @property
    def verdict(self) -> Verdict:
        """It is undecided if it has not passed, but could for some values within its intervals."""
        rule = self.criterion
        could = rule.gaps(self.measured)[0] <= rule.tolerance < rule.gaps(self.control)[1]
        return "holds" if self.passed else "undecided" if could else "fails"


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
    untestable: str = ""  # why no network can settle it


@dataclass(frozen=True)
class Finding:
    """A claim with its `checks`. There are none where runs are lacking; `obstacle` then says so."""

    claim: Claim
    checks: Sequence[Check]
    obstacle: str

    @classmethod
    def of(cls, claim: Claim, sweeps: Mapping[str, xr.Dataset]) -> Self:
        """Judge a claim, unless one of its runs has no result."""
        gaps = {name: lacking(sweeps[name]) for name in claim.sweeps}
        if told := "; ".join(f"{name}: {gap}" for name, gap in gaps.items() if gap):
            return cls(claim, (), f"Its runs are incomplete ({told}).")
        return cls(claim, claim.judge(*(sweeps[name] for name in claim.sweeps)), claim.untestable)

    @property
    def complete(self) -> bool:
        """Whether all of its runs have results."""
        return bool(self.checks)

    @property
    def headline(self) -> Check | None:
        """The check that stands for the paper's claim: the first of those that fare worst."""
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
        """The verdict on each thing that is asked beyond the paper."""
        topics = dict.fromkeys(filter(None, (check.criterion.beyond for check in self.checks)))
        return {
            topic: _worst(one for one in self.checks if one.criterion.beyond == topic).verdict
            for topic in topics
        }

    @property
    def note(self) -> str:
        """Why there is no verdict, if there is none, and what is found beyond the paper."""
        parts = [self.obstacle]
        if self.headline and self.headline.verdict == "undecided":
            parts.append("These seeds are too few to decide it; use --full.")
        further = []
        for verdict in _WORST_FIRST:
            if topics := [topic for topic, found in self.beyond.items() if found == verdict]:
                words = "is undecided" if verdict == "undecided" else verdict
                further.append(f"{words} for {listed(topics)}")
        parts.append(f"Beyond the paper, it {'; it '.join(further)}." * bool(further))
        return " ".join(filter(None, parts))

    def to_json(self) -> dict[str, Any]:
        """Its entry in claims.json. A value that does not exist is null."""
        claim, lead = self.claim, _to_json(self.headline) if self.headline else {}
        return {
            "id": claim.id,
            "title": claim.title,
            "statement": claim.statement,
            "verdict": self.verdict,
            **{k: lead.get(k) for k in ("statistic", "measured", "expected", "tolerance")},
            "control": lead.get("control"),
            "beyond_the_paper": self.beyond,
            "note": self.note,
            "complete": self.complete,
            "sweeps": list(claim.sweeps),
            "checks": [_to_json(check) for check in self.checks],
        }


def _to_json(check: Check) -> dict[str, Any]:
    def entry(found: Interval) -> dict[str, float]:
        return {"measured": found.value, "low": found.low, "high": found.high}

    rule = check.criterion
    control = {"what": rule.control, **entry(check.control), "differs": check.control_differs}
    found = {"met": check.met, "control": control, "passed": check.passed, "verdict": check.verdict}
    return dict(plain(asdict(rule) | entry(check.measured) | found))
