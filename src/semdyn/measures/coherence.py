"""A category's coherence, as the trained network shows it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data import Model, Planted
from semdyn.engine.training.settings import Settings
from semdyn.errors import InputError
from semdyn.keys import key
from semdyn.measures.measure import Measure, check_indices, find_indices, with_theory
from semdyn.measures.run import Run
from semdyn.measures.twins import Twin, final_networks
from semdyn.measures.validity import formula_applies

_PER_CATEGORY = ("category",)


@dataclass(frozen=True, kw_only=True)
class MeasuredCoherence(Measure):
    """For planted categories, the C of Eq. 15 that their modes' trained strengths imply.

    For a category named by its items, the strength of the contrast that sets it apart.
    """

    name = "measured_coherence"
    version = 2
    any_network = True
    whole_table = True
    needs = "the planted model with scale: none, or the option `items`"
    variables = {
        **with_theory("measured_coherence", _PER_CATEGORY, "measured coherence"),
        **with_theory("category_strength", _PER_CATEGORY, "strength of the category's mode"),
    }

    items: tuple[str, ...] = key(
        (), "The category's items, by name or by position from 1. `planted` knows its own."
    )
    siblings: tuple[str, ...] = key(
        (), "The items that the category is told apart from. Left out, all the others."
    )

    def applies(self, model: Model, settings: Settings) -> bool:
        return bool(self.items) or (isinstance(model, Planted) and model.scale == "none")

    def settle(self, model: Model, settings: Settings, folder: Path) -> Self:
        if isinstance(model, Planted) and (self.items or self.siblings):
            raise InputError("the planted model knows its categories. Remove items and siblings.")
        chosen = check_indices(model, "item", self.items + self.siblings)
        if len(set(chosen)) < len(chosen):
            raise InputError("an item is listed twice among items and siblings. Keep one.")
        return self

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        return {"category": model.n_categories if isinstance(model, Planted) else 1}

    def measure(self, run: Run) -> dict[str, Array]:
        if isinstance(run.model, Planted):
            return _planted(run, run.model)
        contrast, values = self._contrast(run), {}
        for suffix, net in final_networks(run, Twin.of(run)).items():
            strength = np.linalg.norm(net.predictions @ contrast, axis=0)
            values[f"measured_coherence{suffix}"] = values[f"category_strength{suffix}"] = strength
        return values

    def _contrast(self, run: Run) -> Array:
        """Return the unit vector, (item, 1), along the category's mean less its siblings' mean."""
        count, members = len(run.table.values), find_indices(run.table, "item", self.items)
        others = find_indices(run.table, "item", self.siblings)
        if not self.siblings:
            others = np.setdiff1d(np.arange(count), members)
        contrast = np.zeros((count, 1))
        contrast[members], contrast[others] = 1 / len(members), -1 / max(len(others), 1)
        return np.asarray(contrast / np.linalg.norm(contrast))


def _planted(run: Run, model: Planted) -> dict[str, Array]:
    """Match each planted category with a mode of the trained network, and read its strength."""
    count, aspect = model.n_categories, model.shape[0] / model.shape[1]
    _, s, v = run.final.svd
    overlaps = (model.indicators()[0] @ v[:, :count]) ** 2
    strength = np.full(count, np.nan)
    for _ in range(overlaps.shape[1]):  # the best matches first, and each mode only once
        category, mode = np.unravel_index(overlaps.argmax(), overlaps.shape)
        strength[category] = s[mode]
        overlaps[category, :] = overlaps[:, mode] = -1
    values = {"measured_coherence": _coherence(strength, aspect), "category_strength": strength}
    settings = run.settings
    fits = formula_applies(run.problem, "imbalance") and run.capacity >= count
    if fits and model.center == "none" and not settings.train.weight_decay:
        coherences = model.coherences()
        values["measured_coherence_theory"] = np.maximum(coherences, 1)
        values["category_strength_theory"] = theory.planted_singular_value(coherences, aspect)
    return values


def _coherence(singular_value: Array, aspect: float) -> Array:
    """Invert `theory.planted_singular_value`. At the noise's edge and below it, this gives 1."""
    middle = np.maximum((singular_value**2 - 1 - aspect) / (2 * np.sqrt(aspect)), 1)
    return np.asarray(middle + np.sqrt(middle**2 - 1))
