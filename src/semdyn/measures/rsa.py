"""Representational similarity analysis: a layer's similarities against those in a file."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.data.reading.names import quoted
from semdyn.data.reading.options import SideFile, side_keys
from semdyn.data.reading.readers import read_similarity
from semdyn.data.reading.similarity import rated_pairs
from semdyn.engine.training.settings import Settings
from semdyn.errors import InputError, suggest
from semdyn.keys import key
from semdyn.measures.measure import LayerMeasure, Variable, find_indices
from semdyn.measures.run import Run
from semdyn.ranks import standard_ranks, tie_groups

# A layer's similarities that differ by at most this share of the largest are tied. It is near
# rounding, since small weights leave sigmoid units almost alike for all items.
TIED = 1e-13
FEWEST_PAIRS = 3
_WHAT = "rank correlation with the file's similarities"


@dataclass(frozen=True, kw_only=True)
class Rsa(LayerMeasure):
    """Spearman's ρ between a layer's similarities and a file's, over the pairs of items."""

    name = "rsa"
    needs_states = True
    whole_table = True
    variables = {
        "rsa": Variable(("snapshot",), _WHAT),
        "final_rsa": Variable((), f"final {_WHAT}"),
    }

    against: str | SideFile | None = key(
        None,
        "A file of similarities between named items: its path, or a mapping with the keys of a "
        "table's file, as `{path: pairs.csv, layout: long}`.",
    )
    metric: Literal["inner_product", "cosine", "correlation", "euclidean"] = key(
        "inner_product", "How similar two items' activities are. `euclidean` negates the distance."
    )
    allow_unmatched: bool = key(
        False, "Use the shared items even if the file and the table each have others."
    )

    def settles_for(self, model: Model) -> Hashable:
        return model.names[0], model.shape[0]

    def settle(self, model: Model, settings: Settings, folder: Path) -> Self:
        if not self.against:
            raise InputError("name the similarities, as {rsa: {against: people.csv}}.")
        with side_keys(self.against, "against") as keys:
            source = Path(keys.path).name
            names, matrix = read_similarity(keys.path, keys, allow_missing=True, folder=folder)
            matrix = rated_pairs(matrix, keys, source)
        items, rows = self._match(model, names, len(matrix), source)
        matrix = (matrix + matrix.T)[np.ix_(rows, rows)] / 2
        first, second = np.nonzero(np.triu(np.isfinite(matrix), 1))
        ratings = matrix[first, second] + 0.0  # −0.0 would hash differently
        if len(ratings) < FEWEST_PAIRS or not tie_groups(ratings).any():
            raise InputError(
                f"{source} has {len(ratings)} pairs of the table's items, and a correlation needs "
                f"{FEWEST_PAIRS} that are not all equally similar."
            )
        pairs = np.stack([first, second]).astype(np.int32)
        attachment = {"items": np.array(items), "pairs": pairs, "ratings": ratings}
        return replace(self, against=None, allow_unmatched=False, attachment=attachment)

    def _match(
        self, model: Model, names: Sequence[str] | None, count: int, source: str
    ) -> tuple[list[str], list[int]]:
        """Return the shared items in the table's order, and the row of each in the file.

        Either side may have further items. If both do, a name may be misspelt.
        """
        known, n_items = model.names[0], model.shape[0]
        if names is None and (known or count != n_items):
            raise InputError(
                f"{source} does not name its {count} items, so they cannot be paired with the "
                f"table's {n_items}. Give it names, as in {{path: …, item_names_from: names.txt}}."
            )
        positions = tuple(str(at + 1) for at in range(n_items))
        if not known and names and not {*names} <= {*positions}:
            raise InputError(
                f"the table's items have no names. Name those of {source} by their positions, "
                f"from 1 to {n_items}."
            )
        row_of = {name: row for row, name in enumerate(names if names else positions)}
        known = known if known else positions
        items = [name for name in dict.fromkeys(known) if name in row_of]
        unrated = [name for name in known if name not in row_of]
        unknown = sorted(row_of.keys() - known, key=row_of.__getitem__)
        if unrated and unknown and not (self.allow_unmatched and items):
            fault = f"{source} names {quoted(unknown[0])}, which is no item of the table"
            if unknown[1:]:
                fault += f", and {len(unknown) - 1} more such"
            fix = suggest(unknown[0], unrated)
            if items:
                fix += f" Or set allow_unmatched: true, to use the {len(items)} that both have."
            raise InputError(f"{fault}. {fix}")
        return items, [row_of[name] for name in items]

    @cached_property
    def _ranks(self) -> Array:
        ratings = self.attachment["ratings"]
        return standard_ranks(tie_groups(ratings), np.ones(len(ratings)))

    def measure(self, run: Run) -> dict[str, Array]:
        items = find_indices(run.table, "item", self.attachment["items"].tolist())
        rho = [
            self._correlate(activity[:, items])
            for chunk in run.chunks()
            for activity in run.at(chunk).activity(self.layer)
        ]
        return {"rsa": np.array(rho), "final_rsa": np.array(rho[-1])}

    def _correlate(self, activity: Array) -> float:
        similarities = _similarities(activity, self.metric)[*self.attachment["pairs"]]
        if not np.isfinite(similarities).all():
            return np.nan
        ranks = standard_ranks(tie_groups(similarities, TIED), np.ones(len(similarities)))
        return float(np.clip(ranks @ self._ranks, -1, 1))


@np.errstate(divide="ignore", invalid="ignore")
def _similarities(activity: Array, metric: str) -> Array:
    """Return (item, item) values that rank pairs as the metric does, given (unit, item)."""
    if metric == "correlation":
        activity = activity - activity.mean(axis=0)
    if metric in ("cosine", "correlation"):
        activity = activity / np.linalg.norm(activity, axis=0)
    if metric != "euclidean":
        return np.asarray(activity.T @ activity)
    activity = activity - activity.mean(axis=1, keepdims=True)  # a common offset would cost digits
    squares = np.sum(activity**2, axis=0)
    return np.asarray(2 * activity.T @ activity - squares - squares[:, None])
