"""A claim's verdict, from its checks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import xarray as xr

from semdyn.reproduction.claim import Check, Claim
from semdyn.reproduction.runs import lacking


@dataclass(frozen=True)
class Finding:
    """There are no `checks` where runs are lacking; `note` then says which."""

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
        """It holds if every check is met and every control comes out the other way."""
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
    measured, control = (v if math.isfinite(v) else None for v in (check.measured, check.control))
    return asdict(check.criterion) | {
        "measured": measured,
        "met": check.met,
        "control": {
            "what": check.criterion.control,
            "measured": control,
            "differs": check.control_differs,
        },
        "passed": check.passed,
    }
