"""Compares the theory's predictions with people's judgements of the same items."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from semdyn.analysis.item_bootstrap import (
    interval,
    observations,
    rank_correlations,
)
from semdyn.analysis.loading import Judgements, check_pairing, load_ratings, load_similarity
from semdyn.analysis.matching import Match, match
from semdyn.analysis.noise_ceiling import Ceiling, noise_ceiling
from semdyn.analysis.table_analysis import Analysis
from semdyn.arrays import Array
from semdyn.data.modes import estimate_modes
from semdyn.data.reading.names import quoted
from semdyn.errors import InputError
from semdyn.intervals import Interval
from semdyn.ranks import tie_groups

Kind = Literal["typicality", "acquisition", "similarity"]
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Predictor:
    """A prediction or baseline, with its Spearman's `rho`. Later fields are for predictions."""

    name: str
    values: Array = field(repr=False)
    rho: Interval
    advantage: Interval | None = None  # over the simplest baseline
    lead: Interval | None = None  # over the best one
    same_as: str | None = None  # a baseline that ranks the items in just the same way


@dataclass(frozen=True, eq=False)
class Comparison:
    """Rank correlations of people's judgements with the theory's predictions and with baselines.

    The first of `predictions` is the theory's own, and `baseline` is the simplest of `baselines`. A
    positive correlation means that the judgements agree with the predictor.

    Attributes:
        rho: The rank correlation of the theory's own prediction with the judgements.
        best_baseline: The baseline that agrees most with the judgements.
        verdict: A sentence on what the theory adds to that baseline.

    Example:
        >>> compare_typicality(analyze("animals.csv"), "birds.csv").verdict
    """

    kind: Kind
    source: str
    match: Match = field(repr=False)
    observed: Array = field(repr=False)  # for each matched item, or for each pair of them
    predictions: tuple[Predictor, ...]
    baseline: Predictor
    resamples: int
    notes: tuple[str, ...]
    baselines: tuple[Predictor, ...] = ()
    ceiling: Ceiling | None = None  # where the file holds each rater's numbers
    column: str | None = None  # of the file, if one was named

    @property
    def rho(self) -> Interval:
        return self.predictions[0].rho

    @property
    def best_baseline(self) -> Predictor:
        rivals = self.baselines or (self.baseline,)
        return max(rivals, key=lambda one: np.nan_to_num(one.rho.value, nan=-np.inf))

    @property
    def verdict(self) -> str:
        best = self.best_baseline.name
        leads = {
            one.name: one.lead for one in self.predictions if one.lead and np.isfinite(one.lead.low)
        }
        if not leads:
            return "The theory cannot be compared with a baseline here."
        ahead = [name for name, lead in leads.items() if lead.low > _ROUNDING]
        if ahead:
            return f"The theory beats every baseline, with its {' and its '.join(ahead)}."
        if all(lead.high < -_ROUNDING for lead in leads.values()):
            return f"The theory does worse than the best baseline ({best})."
        return f"The theory adds nothing to the best baseline ({best}) that these data can show."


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
        Spearman's ρ of the prediction and of the baselines, with intervals.

    Example:
        >>> compare_typicality(analyze("animals.csv"), "birds.csv", rename={"Hen": "hen"}).rho
    """
    rated = load_ratings(ratings, column, keys)
    found = match(analysis.items, rated.names, rename)
    rows = analysis.table.values[found.known]
    if not rows.any():
        raise InputError("the rated items have no features, so none is more typical than another.")
    modes = estimate_modes(rows.T)
    v = modes.v[:, 0]
    if modes.ties and modes.ties[0][0] == 0:
        raise InputError(
            "the rated items' first mode is tied with the next, so the theory gives them no "
            "typicality. Rate the members of one category."
        )
    if v.min() < -1e-9:
        ends = " and ".join(quoted(found.names[at]) for at in (v.argmax(), v.argmin()))
        raise InputError(
            f"{ends} lie at opposite ends of the rated items' first mode, so it sets them against "
            "each other and is no typicality. Rate the members of one category, and do not centre."
        )
    predicted, seed = {"typicality |v₁|": np.abs(v)}, analysis.settings.seed
    baseline_values = _centrality(analysis, found)
    comparison = _compare("typicality", seed, rated, found, predicted, baseline_values)
    ceiling = noise_ceiling(ratings, keys, rated, found, seed)
    return replace(comparison, ceiling=ceiling, column=column)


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
        Spearman's ρ of the prediction and of the baselines, with intervals.

    Example:
        >>> compare_acquisition(analyze("animals.csv"), "ages.csv", column="age").rho
    """
    rated = load_ratings(ages, column, keys)
    found = match(analysis.items, rated.names, rename)
    learning = analysis.learning
    if not learning.timed:
        raise InputError(
            "the table's inputs couple its modes, so the theory gives no times to compare with "
            "ages. Train networks in a sweep, with the measure errors."
        )
    rises = np.isfinite(learning.times.t_half)
    shares = (learning.v[found.known] * learning.final)[:, rises] ** 2
    totals = shares.sum(axis=1)
    empty = totals <= 1e-20 * totals.max()
    if empty.any():
        raise InputError(
            f"{found.names[int(empty.argmax())]!r} has no features, so there is no time at which "
            "it is learned. Leave it out.",
            key="omit_items",
        )
    predicted = {"mean learning time": shares @ learning.times.t_half[rises] / totals}
    baseline_values = {
        f"{name}, negated": -values for name, values in _centrality(analysis, found).items()
    }
    seed = analysis.settings.seed
    comparison = _compare("acquisition", seed, rated, found, predicted, baseline_values)
    return replace(comparison, ceiling=noise_ceiling(ages, keys, rated, found, seed), column=column)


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
        Spearman's ρ of both cosines and of the baselines, with intervals.

    Example:
        >>> compare_similarity(analyze("animals.csv"), "people.csv").predictions
    """
    rated = load_similarity(similarity, **keys)
    check_pairing(len(analysis.items), analysis.table.item_names is not None, rated)
    found = match(analysis.items, rated.names, rename)
    learning, table, read = analysis.learning, analysis.table, analysis.as_read[found.known]
    if table.inputs is None:
        outputs = table.values[found.known]
        hidden = learning.v[found.known] * np.sqrt(learning.final)
    else:  # the network ends at the least-squares map, split evenly between its layers
        final = np.linalg.lstsq(table.inputs, table.values, rcond=None)[0]
        directions, strengths, _ = np.linalg.svd(final, full_matrices=False)
        inputs = table.inputs[found.known]
        outputs, hidden = inputs @ final, inputs @ directions * np.sqrt(strengths)
    predicted = {"output cosine": _cosines(outputs), "hidden cosine": _cosines(hidden)}
    if analysis.from_similarities:
        given = read[:, found.known]
        lengths = np.sqrt(np.maximum(np.diag(given), 0))
        cosines = _safe_divide(given, np.outer(lengths, lengths))
        baseline_values = {"similarity as read": given, "raw cosine": cosines}
    else:
        present = (read > 0).astype(float)
        baseline_values = {"shared features": present @ present.T, "raw cosine": _cosines(read)}
    return _compare("similarity", analysis.settings.seed, rated, found, predicted, baseline_values)


def _centrality(analysis: Analysis, found: Match) -> dict[str, Array]:
    """Return the usual measures of how central each rated item is, from the table as read."""
    rows = analysis.as_read[found.known]
    if analysis.from_similarities:
        resemblance, squares = rows[:, found.known].sum(axis=1), np.diag(rows[:, found.known])
    else:
        # Rosch and Mervis: each of an item's features counts by how much of it the category has.
        resemblance, squares = rows @ rows.sum(axis=0), np.sum(rows**2, axis=1)
    lengths = np.sqrt(np.maximum(squares * resemblance.sum(), 0))
    return {
        "row sum": rows.sum(axis=1),
        "family resemblance": resemblance,
        "cosine to the centroid": _safe_divide(resemblance, lengths),
    }


def _safe_divide(values: Array, lengths: Array) -> Array:
    """Divide values by lengths, but give 0 where a length is only rounding."""
    known = lengths > 1e-10 * lengths.max()
    return np.asarray(np.divide(values, lengths, out=np.zeros(values.shape), where=known))


def _cosines(rows: Array) -> Array:
    units = _safe_divide(rows, np.linalg.norm(rows, axis=1, keepdims=True))
    return np.asarray(units @ units.T)


def _compare(
    kind: Kind,
    seed: int,
    rated: Judgements,
    found: Match,
    predicted: dict[str, Array],
    baseline_values: dict[str, Array],
) -> Comparison:
    """Correlate the judgements with each prediction and baseline.

    The first baseline must be the simplest.
    """
    observed, owners, sampled = observations(rated, found, seed, fewest=3)
    values = {name: each[tuple(owners)] for name, each in (predicted | baseline_values).items()}
    correlations = rank_correlations(observed, [*values.values()], owners, seed).T
    rhos = dict(zip(values, correlations, strict=True))
    ranks = {name: tie_groups(each) for name, each in values.items()}
    # Each resample has its own best baseline, so the lead's interval allows for that choice.
    simplest, best = correlations[len(predicted)], np.fmax.reduce(correlations[len(predicted) :])
    theory = tuple(
        Predictor(
            name,
            values[name],
            interval(rhos[name]),
            interval(rhos[name] - simplest),
            interval(rhos[name] - best),
            next(
                (other for other in baseline_values if np.array_equal(ranks[name], ranks[other])),
                None,
            ),
        )
        for name in predicted
    )
    baselines = tuple(
        Predictor(name, values[name], interval(rhos[name])) for name in baseline_values
    )
    flat = [name for name, rho in rhos.items() if np.isnan(rho[0])]
    notes = [*rated.notes, *sampled]
    notes += [f"There is no correlation for “{name}”: it does not vary." for name in flat]
    notes += [
        f"“{one.name}” has just the ranks of the baseline “{one.same_as}”, so it tests nothing."
        for one in theory
        if one.same_as and one.name not in flat
    ]
    return Comparison(
        kind=kind,
        source=rated.source,
        match=found,
        observed=observed,
        predictions=theory,
        baseline=baselines[0],
        resamples=len(best) - 1,
        notes=tuple(notes),
        baselines=baselines,
    )
