"""Naming, scored as it is for patients with semantic dementia (Rogers et al. 2004)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model, Table
from semdyn.data.spokes import Spokes
from semdyn.engine.training.settings import Settings
from semdyn.keys import key
from semdyn.measures.measure import Measure, Variable, axis_names
from semdyn.measures.run import Run

RESPONSES = {
    "correct": "named correctly",
    "superordinate": "given only a superordinate name",
    "wrong": "named wrongly",
    "omitted": "given no name",
}


@dataclass(frozen=True, kw_only=True)
class Naming(Measure):
    """The share of the concepts that get each kind of name, when one spoke is cued.

    The answer is the most active name unit above the threshold, at the finest level that has one.
    """

    name = "naming"
    any_network = True
    needs_states = True
    whole_table = True
    needs = "model: spokes"
    variables = {
        **{f"naming_{n}": Variable(("snapshot",), f"share {t}") for n, t in RESPONSES.items()},
        **{f"final_naming_{n}": Variable((), f"final share {t}") for n, t in RESPONSES.items()},
    }

    cue: Literal["vision", "action", "name"] = key("vision", "The spoke that is shown a concept.")
    threshold: float = key(0.5, "The activity above which a name is said.", gt=0, lt=1)

    def applies(self, model: Model, settings: Settings) -> bool:
        return isinstance(model, Spokes)

    def measure(self, run: Run) -> dict[str, Array]:
        chunks = [self.shares(run.table, run.at(chunk).predictions.mT) for chunk in run.chunks()]
        series = dict(zip(RESPONSES, np.concatenate(chunks).T, strict=True))
        values = {f"naming_{name}": shares for name, shares in series.items()}
        return values | {f"final_{name}": shares[-1] for name, shares in values.items()}

    def shares(self, table: Table, predictions: Array) -> Array:
        """Score (snapshot, item, feature) predictions. Returns (snapshot, response)."""
        assert table.groups
        items = [n for n, name in enumerate(axis_names(table, "item")) if name.endswith(self.cue)]
        features = {name: n for n, name in enumerate(axis_names(table, "feature"))}
        correct, superordinate, wrong, omitted = range(len(RESPONSES))
        response = np.full((len(predictions), len(items)), omitted)
        for level, labels in enumerate(table.groups, 1):  # a finer name replaces a broader one
            own = np.array([features[f"name {label}"] for label in labels])
            units = np.unique(own)
            activity = predictions[:, items][:, :, units]
            right = correct if level == len(table.groups) else superordinate
            said = np.where(units[activity.argmax(axis=2)] == own[items], right, wrong)
            response = np.where(activity.max(axis=2) > self.threshold, said, response)
        shares = np.mean(response[:, :, None] == np.arange(len(RESPONSES)), axis=1)
        return np.where(np.isnan(predictions.sum(axis=(1, 2)))[:, None], np.nan, shares)
