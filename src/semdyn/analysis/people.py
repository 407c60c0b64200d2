"""The theory's predictions against people's judgements of the same items."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from semdyn.analysis.item_bootstrap import Interval, interval, observations, rank_correlations
from semdyn.analysis.leading_modes import modes_of
from semdyn.analysis.loading import Judgements, check_pairing, load_ratings, load_similarity
from semdyn.analysis.matching import Match, match
from semdyn.analysis.table_analysis import Analysis
from semdyn.arrays import Array
from semdyn.errors import InputError

Kind = Literal["typicality", "acquisition", "similarity"]


@dataclass(frozen=True, eq=False)
class Predictor:
    """One prediction, with Spearman's `rho` and its `advantage` over the baseline's."""

    name: str
    values: Array = field(repr=False)
    rho: Interval
    advantage: Interval | None


@dataclass(frozen=True, eq=False)
class Comparison:
    """Rank correlations of people's judgements with the theory's predictions and a baseline.

    The first of `predictions` is the theory's own. Positive correlations agree with it.

    Example:
        >>> compare_typicality(analyze("animals.csv"), "birds.csv").baseline.rho
    """

    kind: Kind
    source: str
    match: Match = field(repr=False)
    observed: Array = field(repr=False)  # for each matched item, or for each pair of them
    predictions: tuple[Predictor, ...]
    baseline: Predictor
    resamples: int
    notes: tuple[str, ...]

    @property
    def rho(self) -> Interval:
        """The rank correlation of the theory's prediction with the judgements."""
        return self.predictions[0].rho


def compare_typicality(
    analysis: Analysis,
    ratings: Any,
    *,
    column: str | None = None,
    rename: Mapping[str, str] | None = None,
    **keys: Any,
) -> Comparison:
    """Compare ratings of one category's members with |v₁| of their rows of the table (Eq. 12).

    Args:
        analysis: What `analyze` gave.
        ratings: A file, a mapping from names to numbers, or a pandas Series.
        column: The file's column of ratings (default: the only one, or `mean`).
        rename: The table's names for items that the file calls otherwise.
        **keys: How to read the file, as for a table.

    Returns:
        Spearman's ρ of the prediction and of a baseline, with intervals.

    Example:
        >>> compare_typicality(analyze("animals.csv"), "birds.csv", rename={"Hen": "hen"}).rho
    """
    rated = load_ratings(ratings, column, keys)
    found = match(analysis.items, rated.names, rename)
    rows = analysis.table.values[found.known]
    if not rows.any():
        raise InputError("the rated items have no features, so none is more typical than another.")
    modes, notes = modes_of(rows.T), []
    v = modes.v[:, 0]
    if modes.ties and modes.ties[0][0] == 0:
        notes.append("The rated items' first mode is tied, so their typicality is not unique.")
    if v.min() < -1e-9:
        notes.append(
            "The rated items lie at both ends of their first mode, so |v₁| says how extreme they "
            "are. Typicality needs the members of one category, and as a rule no centring."
        )
    predicted = {"typicality |v₁|": np.abs(v), "row sum": analysis.as_read[found.known].sum(axis=1)}
    return _compare("typicality", analysis.settings.seed, rated, found, predicted, *notes)


def compare_acquisition(
    analysis: Analysis,
    ages: Any,
    *,
    column: str | None = None,
    rename: Mapping[str, str] | None = None,
    **keys: Any,
) -> Comparison:
    """Compare ages of acquisition with the time at which each item is learned.

    That time is the mean `t_half` of the modes, weighted by their shares of the item's features.

    Args:
        analysis: What `analyze` gave.
        ages: A file, a mapping from names to numbers, or a pandas Series.
        column: The file's column of ages (default: the only one, or `mean`).
        rename: The table's names for items that the file calls otherwise.
        **keys: How to read the file, as for a table.

    Returns:
        Spearman's ρ of the prediction and of a baseline, with intervals.

    Example:
        >>> compare_acquisition(analyze("animals.csv"), "ages.csv", column="age").rho
    """
    rated = load_ratings(ages, column, keys)
    found = match(analysis.items, rated.names, rename)
    learning = analysis.learning
    rises = np.isfinite(learning.times.t_half)
    shares = (learning.v[found.known] * learning.final)[:, rises] ** 2
    totals = shares.sum(axis=1)
    if (empty := totals <= 1e-20 * totals.max()).any():
        raise InputError(
            f"{found.names[int(empty.argmax())]!r} has no features, so there is no time at which "
            "it is learned. Leave it out.",
            key="omit_items",
        )
    predicted = {
        "mean learning time": shares @ learning.times.t_half[rises] / totals,
        "row sum, negated": -analysis.as_read[found.known].sum(axis=1),
    }
    return _compare("acquisition", analysis.settings.seed, rated, found, predicted)


def compare_similarity(
    analysis: Analysis, similarity: Any, *, rename: Mapping[str, str] | None = None, **keys: Any
) -> Comparison:
    """Compare similarities of pairs with the cosines of the final outputs and hidden vectors.

    Args:
        analysis: What `analyze` gave.
        similarity: A file, a square pandas DataFrame or a square array.
        rename: The table's names for items that the file calls otherwise.
        **keys: How to read the file, as for a table.

    Returns:
        Spearman's ρ of both cosines and of a baseline, with intervals.

    Example:
        >>> compare_similarity(analyze("animals.csv"), "people.csv").predictions
    """
    rated = load_similarity(similarity, **keys)
    check_pairing(len(analysis.items), analysis.table.item_names is not None, rated)
    found = match(analysis.items, rated.names, rename)
    learning, read = analysis.learning, analysis.as_read[found.known]
    hidden = learning.v[found.known] * np.sqrt(learning.final)
    one_hot = analysis.table.inputs is None
    outputs = analysis.table.values[found.known] if one_hot else hidden * np.sqrt(learning.final)
    predicted = {"output cosine": _cosines(outputs), "hidden cosine": _cosines(hidden)}
    if analysis.from_similarities:
        predicted["similarity as read"] = read[:, found.known]
    else:
        present = (read > 0).astype(float)
        predicted["shared features"] = present @ present.T
    return _compare("similarity", analysis.settings.seed, rated, found, predicted)


def _cosines(rows: Array) -> Array:
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    units = np.divide(rows, norms, out=np.zeros(rows.shape), where=norms > 1e-10 * norms.max())
    return np.asarray(units @ units.T)


def _compare(
    kind: Kind, seed: int, rated: Judgements, found: Match, predicted: dict[str, Array], *own: str
) -> Comparison:
    """The comparison with each of `predicted`, whose last is the baseline. `own` are notes."""
    observed, owners, sampled = observations(rated, found, seed, fewest=3)
    notes = [*rated.notes, *own, *sampled]
    values = [prediction[tuple(owners)] for prediction in predicted.values()]
    rhos = rank_correlations(observed, values, owners, seed).T
    predictors = []
    for name, value, rho in zip(predicted, values, rhos, strict=True):
        advantage = None if value is values[-1] else interval(rho - rhos[-1])
        predictors.append(Predictor(name, value, interval(rho), advantage))
        if np.isnan(rho[0]):
            notes.append(f"There is no correlation for “{name}”: it does not vary.")
    theory, baseline, resamples = tuple(predictors[:-1]), predictors[-1], rhos.shape[1] - 1
    return Comparison(kind, rated.source, found, observed, theory, baseline, resamples, (*notes,))
