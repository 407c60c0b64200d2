"""What a claim is, and the one rule by which all are judged."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from semdyn.figures import Plot


@dataclass(frozen=True, kw_only=True)
class Criterion:
    """A statistic must lie within `tolerance` of `expected`, and its control's must not."""

    statistic: str
    expected: float
    tolerance: float
    reason: str  # why the tolerance is what it is
    control: str

    def judge(self, measured: ArrayLike, control: ArrayLike) -> "Check":
        """Take the worst of the measured cases, and the control's case that comes nearest."""
        return Check(self, self._extreme(measured, np.argmax), self._extreme(control, np.argmin))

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

    @property
    def met(self) -> bool:
        """Whether the networks that the claim is about do as it says."""
        return abs(self.measured - self.criterion.expected) <= self.criterion.tolerance

    @property
    def control_differs(self) -> bool:
        """Whether the control comes out the other way."""
        return abs(self.control - self.criterion.expected) > self.criterion.tolerance

    @property
    def passed(self) -> bool:
        """Both."""
        return self.met and self.control_differs


@dataclass(frozen=True, kw_only=True)
class Claim:
    """`judge` and `draw` take one dataset for each of `sweeps`, in that order."""

    id: str
    title: str
    statement: str
    sweeps: tuple[str, ...]
    judge: Callable[..., Sequence[Check]]
    draw: Callable[..., Iterable[Plot]]
    untestable: str = ""  # why no network can settle it
