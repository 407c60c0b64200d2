"""What the network predicts for chosen pairs of an item and a feature."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.engine.training.settings import Settings
from semdyn.errors import InputError
from semdyn.keys import key
from semdyn.measures.measure import (
    Measure,
    Variable,
    axis_names,
    check_indices,
    find_indices,
    known_values,
    with_theory,
)
from semdyn.measures.run import Run
from semdyn.measures.twins import over_time


@dataclass(frozen=True, kw_only=True)
class Predictions(Measure):
    """Predictions for the n-th item and n-th feature. A single one goes with all the others."""

    name = "predictions"
    version = 2
    any_network = True
    whole_table = True
    needs_states = True
    variables = {
        **with_theory("prediction", ("snapshot", "pair"), "prediction"),
        **with_theory("final_prediction", ("pair",), "final prediction"),
        "true_value": Variable(("pair",), "the pair's entry in the table as trained on"),
    }

    items: tuple[str, ...] = key((), "Each pair's item, by name or by position from 1.")
    features: tuple[str, ...] = key((), "Each pair's feature, by name or by position from 1.")

    def settle(self, model: Model, settings: Settings, folder: Path) -> Self:
        counts = len(self.items), len(self.features)
        if not min(counts):
            raise InputError("name the pairs, as {predictions: {items: [2], features: [4]}}.")
        if min(counts) not in (1, max(counts)):
            raise InputError(
                f"{counts[0]} items and {counts[1]} features do not pair up. Give as many of "
                "each, or just one of either."
            )
        items, features = self.items, self.features
        if len(items) == 1:
            items = items * len(features)
        elif len(features) == 1:
            features = features * len(items)
        pairs = zip(
            check_indices(model, "item", items),
            check_indices(model, "feature", features),
            strict=True,
        )
        if len(set(pairs)) < len(items):
            raise InputError("a pair is listed twice. Keep one.")
        return replace(self, items=items, features=features)

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        return {"pair": len(self.items)}

    def labels(self, run: Run) -> dict[str, tuple[str, ...]]:
        items, features = axis_names(run.table, "item"), axis_names(run.table, "feature")
        pairs = zip(*self._indices(run), strict=True)
        return {"pair": tuple(f"{items[item]}: {features[feature]}" for item, feature in pairs)}

    def measure(self, run: Run) -> dict[str, Array]:
        items, features = self._indices(run)
        values = {"true_value": known_values(run.table)[items, features]}
        for suffix, trace in over_time(run, lambda net: net.entries(features, items)).items():
            values |= {f"prediction{suffix}": trace, f"final_prediction{suffix}": trace[-1]}
        return values

    def _indices(self, run: Run) -> tuple[Array, Array]:
        return find_indices(run.table, "item", self.items), find_indices(
            run.table, "feature", self.features
        )
