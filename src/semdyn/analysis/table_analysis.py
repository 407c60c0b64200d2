"""What the theory says about one table."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.analysis.hidden_paths import Paths, hidden_paths
from semdyn.analysis.learning import MAX_PAIRS, Illusion, Learning, find_illusions
from semdyn.analysis.loading import AnalysisKeys, checked, open_model
from semdyn.analysis.noise_floor import Floor, noise_floor
from semdyn.arrays import Array
from semdyn.data import Table
from semdyn.data.from_file import FromFile
from semdyn.data.limits import require_training_memory
from semdyn.keys import declared
from semdyn.measures.measure import axis_names

# An item or a feature is named only if its weight is at least this share of the mode's largest.
NOTABLE = 0.15
# A mode is the table's mean if this share of its squared v is the same for all items.
UNIFORM = 0.75


@dataclass(frozen=True)
class End:
    """One end of a mode: its most typical items and its prototype's features, with weights."""

    items: dict[str, float]
    features: dict[str, float]


@dataclass(frozen=True)
class Mode:
    """One mode, with its `share` of the squared singular values and its predicted times."""

    number: int
    singular_value: float
    share: float
    noise_floor: float
    above_floor: bool | None
    is_mean: bool
    tied: bool
    t_half: float
    t_tot: float
    positive: End
    negative: End


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """What the theory says about a table. Each part is computed when it is first asked for.

    Attributes:
        items: The items' names, or their positions as text.
        features: Likewise for the features.
        singular_values: The nonzero ones, largest first. Of a very large table, the leading ones.
        modes: The leading modes, with their times, typical items and prototypes.
        floor: The noise floor, or None if `shuffles` is 0.
        above_floor: For each mode, whether it and all stronger ones clear the floor.
        is_mean: For each mode, whether it mostly holds what all items share.
        illusions: The likeliest illusory correlations, or None where they are not predicted.
        paths: The items' paths through the hidden layer, or None where they are not predicted.
        notes: Sentences on what limits this analysis.
        as_read: The file's values or similarities, before centring and scaling.
        from_similarities: Whether the features are made up to give the similarities that were read.

    Example:
        >>> analyze("animals.csv").modes[0].t_half
    """

    name: str
    keys: dict[str, Any]  # those of the table that were given
    settings: AnalysisKeys
    model: FromFile
    table: Table  # as it is trained on
    learning: Learning

    def __repr__(self) -> str:
        return f"<Analysis of {self.name!r}: {len(self.items)} × {len(self.features)}>"

    @cached_property
    def items(self) -> tuple[str, ...]:
        return axis_names(self.table, "item")

    @cached_property
    def features(self) -> tuple[str, ...]:
        return axis_names(self.table, "feature")

    @property
    def singular_values(self) -> Array:
        return self.learning.s

    @property
    def as_read(self) -> Array:
        return self.model.attachment["values"]

    @property
    def from_similarities(self) -> bool:
        return self.keys.get("content") == "similarity"

    @cached_property
    def floor(self) -> Floor | None:
        if self.settings.shuffles == 0:
            return None
        rank = len(self.learning.s)
        return noise_floor(
            self.model, self.table, rank, self.settings, from_similarities=self.from_similarities
        )

    @cached_property
    def is_mean(self) -> Array:
        v = self.learning.v
        return np.asarray(v.sum(axis=0) ** 2 / (len(v) * self.learning.gain) > UNIFORM)

    @cached_property
    def above_floor(self) -> Array | None:
        """For each mode, whether it and all stronger ones clear the floor.

        Shuffling keeps the mean, so a mode that is the mean need not clear it for others to count.
        """
        if self.floor is None:
            return None
        clear = self.learning.s > self.floor.values + 1e-6 * self.learning.s[0]
        return np.asarray(clear & np.logical_and.accumulate(clear | self.is_mean))

    @cached_property
    def modes(self) -> list[Mode]:
        learning, floor, above = self.learning, self.floor, self.above_floor
        return [
            Mode(
                number=at + 1,
                singular_value=float(s),
                share=float(s**2 / learning.energy),
                noise_floor=float(floor.values[at]) if floor else np.nan,
                above_floor=None if above is None else bool(above[at]),
                is_mean=bool(self.is_mean[at]),
                tied=any(low <= at < high for low, high in learning.ties),
                t_half=float(learning.times.t_half[at]),
                t_tot=float(learning.times.t_tot[at]),
                positive=self._end(at, 1),
                negative=self._end(at, -1),
            )
            for at, s in enumerate(learning.s[: self.settings.modes])
        ]

    def _end(self, mode: int, sign: int) -> End:
        def leading(weights: Array, labels: tuple[str, ...]) -> dict[str, float]:
            order = np.argsort(-sign * weights.round(9), kind="stable")[: self.settings.top]
            least = NOTABLE * np.abs(weights).max()
            return {labels[at]: float(weights[at]) for at in order if sign * weights[at] >= least}

        learning = self.learning
        items = leading(learning.v[:, mode] / np.sqrt(learning.gain[mode]), self.items)
        features = {} if self.from_similarities else leading(learning.u[:, mode], self.features)
        return End(items, features)

    @cached_property
    def illusions(self) -> list[Illusion] | None:
        if self.from_similarities or not self.learning.exact or not self.settings.illusions:
            return None
        return find_illusions(
            self.learning, self.table.values, self.items, self.features, self.settings.illusions
        )

    @cached_property
    def paths(self) -> Paths | None:
        if not self.learning.timed:
            return None
        count = min(self.settings.modes, len(self.learning.s))
        return hidden_paths(self.learning, self.items, count)

    @property
    def notes(self) -> list[str]:
        learning, notes = self.learning, []
        if not learning.timed:
            notes.append(
                "The inputs couple the modes, so the closed forms give no times, paths or "
                "illusions. Train networks in a sweep to measure them."
            )
        elif not learning.exact:
            notes.append(
                "The inputs couple the modes slightly. Times are within about 5%, and illusions "
                "are not predicted."
            )
        if self.from_similarities:
            notes.append(
                "The file holds similarities, which leave the features open. So there are no "
                "prototypes and no illusions."
            )
        if not learning.complete:
            notes.append(
                f"The table is large, so only its first {len(learning.s)} modes are estimated and "
                "used. Those near the noise floor come out slightly low."
            )
        if self.table.values.size > MAX_PAIRS and self.illusions:
            notes.append(
                f"Illusions are sought among the {MAX_PAIRS:,} pairs of the items and features "
                "that weigh most in the modes."
            )
        return notes


def analyze(source: Any, /, **keys: Any) -> Analysis:
    """Predict from the theory how a network learns a table. No network is trained.

    Args:
        source: A file, a pandas DataFrame, a `Table` or an array of items × features.
        **keys: Those of the data model `table`, and the command's own options: `modes`, `top`,
            `illusions`, `eps0`, `shuffles` and `seed`.

    Returns:
        The table's modes, their learning times and noise floor, its illusions and its paths.

    Example:
        >>> analyze("animals.csv", center="features", modes=4).singular_values
    """
    own = {name: keys.pop(name) for name in declared(AnalysisKeys) if name in keys}
    settings = AnalysisKeys(**checked(AnalysisKeys, own))
    with require_training_memory():
        model = open_model(source, keys)
    model.check_fits_in_memory()
    table = model.table(0)
    name = Path(source).name if isinstance(source, str | PathLike) else "table"
    learning = Learning.of(table, settings.eps0)
    return Analysis(name, checked(FromFile, keys), settings, model, table, learning)
