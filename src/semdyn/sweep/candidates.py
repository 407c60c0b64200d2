"""The `refine` section, and the candidate values that a refined axis may gain.

All candidates are checked and frozen before any job starts.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from semdyn.errors import InputError, suggest
from semdyn.keys import key, rounded
from semdyn.measures import Variable
from semdyn.sweep.values import Axis, axis_named

# Fewer seeds than this say too little about their own spread.
FEWEST_SEEDS = 4


@dataclass(frozen=True, kw_only=True)
class RefineKeys:
    """The `refine` section."""

    measure: str = key("", "The summary variable whose mean over seeds is wanted as a curve.")
    axis: str = key("", "The axis along which it is refined. Each other axis gives more curves.")
    phase: str = key("", "The phase in which `measure` is read. Left out, it is the last.")
    precision: float = key(
        0.0,
        "Stop once every mean's 95% interval is within this, and the curve is within ⅔ of "
        "this of the straight lines between them. In the measure's own units.",
        gt=0,
    )
    max_runs: int = key(0, "Stop at this many runs in all, the first round's included.", ge=1)
    mode: int = key(1, "For a measure with a value for each mode or category: which one.", ge=1)
    halvings: int = key(4, "How often a step of the axis as given may be halved.", ge=0, le=10)
    level: float | None = key(
        None,
        "Refine only the boundary where the mean passes this value: halve those steps until the "
        "mean changes by at most `precision` across them. No seeds are added.",
    )

    def check(self, phases: Collection[str]) -> None:
        """Refuse a section that lacks a key without a default, or names none of `phases`."""
        if self.phase and self.phase not in phases:
            fix = suggest(self.phase, phases) if phases else "Remove this key."
            raise InputError(f"there is no phase {self.phase}. {fix}", key="refine.phase")
        for name in ("measure", "axis", "precision", "max_runs"):
            if not getattr(self, name):
                raise InputError(
                    "is missing. Give measure, axis, precision and max_runs.", key=f"refine.{name}"
                )

    def phase_index(self, phases: Collection[str]) -> int:
        """Return the position of the phase that is read, which is 0 in a sweep without phases."""
        return list(phases).index(self.phase) if self.phase else max(len(phases) - 1, 0)

    def check_measure(
        self, variables: Mapping[str, Variable], sizes: Mapping[str, int], own: Sequence[str]
    ) -> None:
        """Refuse a measure that is not one number per run. `own` names users' functions."""
        if any(self.measure == name or self.measure.startswith(f"{name}_") for name in own):
            return
        usable = [name for name, v in variables.items() if v.in_summary and len(v.dims) < 2]
        if self.measure not in usable:
            fix = suggest(self.measure, usable)
            raise InputError(f"{self.measure} is no number per run. {fix}", key="refine.measure")
        most = max((sizes[dim] for dim in variables[self.measure].dims), default=1)
        if self.mode > most:
            message = f"{self.measure} has only {most}. Use mode ≤ {most}."
            raise InputError(message, key="refine.mode")


def logarithmic(values: Sequence[float]) -> bool:
    """Return whether an axis's steps are more even on a log scale than on a linear one."""
    ordered = np.sort(values)
    if ordered[0] <= 0:
        return False
    plain, logs = (np.diff(x) for x in (ordered, np.log(ordered)))
    return bool(logs.max() / logs.min() < plain.max() / plain.min())


def candidates(keys: Mapping[str, Any], how: RefineKeys, *, whole: bool) -> Axis:
    """Return the sorted values of the refined axis, with each step halved `halvings` times."""
    given = axis_named(how.axis, keys, key="refine.axis")
    if len(set(given)) < 3 or any(isinstance(value, str | bool) for value in given):
        raise InputError(
            f"a bend shows only between three or more numbers. Give {how.axis} as many.",
            key="refine.axis",
        )
    ordered = sorted(set(given))
    space = np.geomspace if logarithmic(ordered) else np.linspace
    between = space(ordered[:-1], ordered[1:], 2**how.halvings, endpoint=False)[1:].ravel().tolist()
    return Axis(sorted({*given, *(round(x) if whole else rounded(x) for x in between)}))
