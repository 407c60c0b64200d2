"""What a claim is, the one rule by which all are judged, and a claim's verdict."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from semdyn.figures import Plot
from semdyn.reports.strict_json import plain
from semdyn.reproduction.runs import lacking


@dataclass(frozen=True, kw_only=True)
class Criterion:
    """A test of a claim: a statistic lies within `tolerance` of `expected`, its control's not."""

    statistic: str
    expected: float = 0  # most statistics are gaps
    tolerance: float
    reason: str  # why the tolerance is what it is
    control: str

    def judge(self, measured: ArrayLike, control: ArrayLike) -> "Check":
        """Take the worst of the measured cases, and the control's case that comes nearest."""
        worst, nearest = self._extreme(measured, np.argmax), self._extreme(control, np.argmin)
        met = abs(worst - self.expected) <= self.tolerance
        return Check(self, worst, nearest, met, abs(nearest - self.expected) > self.tolerance)

    def deep(self, statistic: xr.DataArray) -> "Check":
        """Judge deep networks, with shallow ones as the control."""
        return self.judge(statistic.sel(depth=2), statistic.sel(depth=1))

    def shallow(self, statistic: xr.DataArray) -> "Check":
        """Judge shallow networks, with deep ones as the control."""
        return self.judge(statistic.sel(depth=1), statistic.sel(depth=2))

    def _extreme(self, cases: ArrayLike, choose: Callable[[ArrayLike], np.intp]) -> float:
        values = np.ravel(np.asarray(cases, dtype=float))
        if not values.size or not np.isfinite(values).all():
            return np.nan
        return float(values[choose(np.abs(values - self.expected))])


@dataclass(frozen=True)
class Check:
    """A criterion with its two values. One that could not be measured is NaN, and never passes."""

    criterion: Criterion
    measured: float
    control: float
    met: bool  # whether the networks that the claim is about do as it says
    control_differs: bool  # whether the control comes out the other way

    @property
    def passed(self) -> bool:
        """Whether it is met and its control differs."""
        return self.met and self.control_differs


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
    """A claim with its `checks`. There are none where runs are lacking; `note` then says which."""

    claim: Claim
    checks: Sequence[Check]
    note: str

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
    def verdict(self) -> Literal["holds", "fails", "not testable"]:
        """The verdict: it holds if every check is met and every control comes out otherwise."""
        if not self.complete or self.claim.untestable:
            return "not testable"
        return "holds" if all(check.passed for check in self.checks) else "fails"

    @property
    def headline(self) -> Check | None:
        """The check that stands for the verdict: the first that did not pass, or else the first."""
        if self.verdict == "not testable":
            return None
        return min(self.checks, key=lambda check: check.passed)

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
            "note": self.note,
            "complete": self.complete,
            "sweeps": list(claim.sweeps),
            "checks": [_to_json(check) for check in self.checks],
        }


def _to_json(check: Check) -> dict[str, Any]:
    rule = check.criterion
    control = {"what": rule.control, "measured": check.control, "differs": check.control_differs}
    found = {"measured": check.measured, "met": check.met, "control": control}
    return dict(plain(asdict(rule) | found | {"passed": check.passed}))
