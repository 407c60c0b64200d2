"""The theory's predictions against people's judgements of the same items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from semdyn.analysis import bootstrap
from semdyn.analysis.bootstrap import Interval, interval
from semdyn.analysis.core import Analysis
from semdyn.analysis.judgements import Judgements, check_pairing, load_ratings, load_similarity
from semdyn.analysis.matching import Match, match
from semdyn.analysis.spectrum import modes_of
from semdyn.arrays import Array
from semdyn.errors import InputError

Kind = Literal["typicality", "acquisition", "similarity"]


@dataclass(frozen=True, eq=False)
class Predictor:
    """Spearman's `rho` with the judgements, and by how much it beats the baseline's."""

    name: str
    values: Array = field(repr=False)
    rho: Interval
    advantage: Interval | None


@dataclass(frozen=True, eq=False)
class Comparison:
    """The first of `predictions` is the theory's own. Positive correlations agree with it."""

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
    """Ratings of one category's members against |v₁| of their rows of the table (Eq. 12).

    `ratings` is a file, which `column` and `keys` say how to read, a mapping or a pandas Series.
    `rename` takes its names to the table's.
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
    return _compare("typicality", analysis, rated, found, predicted, notes)


def compare_acquisition(
    analysis: Analysis,
    ages: Any,
    *,
    column: str | None = None,
    rename: Mapping[str, str] | None = None,
    **keys: Any,
) -> Comparison:
    """Ages of acquisition against the time at which each item is learned, with the whole table.

    That time is the mean `t_half` of the modes, each weighted by its share of the item's squared
    features. The arguments are those of `compare_typicality`.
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
    return _compare("acquisition", analysis, rated, found, predicted, [])


def compare_similarity(
    analysis: Analysis, similarity: Any, *, rename: Mapping[str, str] | None = None, **keys: Any
) -> Comparison:
    """Similarities of pairs against the cosines of the final outputs and hidden vectors.

    `similarity` is a file, which `keys` say how to read, a square pandas DataFrame or an array.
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
    return _compare("similarity", analysis, rated, found, predicted, [])


def _cosines(rows: Array) -> Array:
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    units = np.divide(rows, norms, out=np.zeros(rows.shape), where=norms > 1e-10 * norms.max())
    return np.asarray(units @ units.T)


def _compare(
    kind: Kind,
    analysis: Analysis,
    rated: Judgements,
    found: Match,
    predicted: Mapping[str, Array],
    notes: Sequence[str],
) -> Comparison:
    """The last of `predicted` is the baseline."""
    seed, notes = analysis.settings.seed, [*rated.notes, *notes]
    if rated.values.ndim == 1:
        observed, owners = rated.values[found.rated], np.arange(len(found.names))[None]
    else:
        observed = rated.values[np.ix_(found.rated, found.rated)]
        owners = bootstrap.rated_pairs(observed, seed)
        if owners.shape[1] == bootstrap.MAX_PAIRS:
            notes.append(f"A random {bootstrap.MAX_PAIRS:,} of the pairs are used.")
    observed = observed[tuple(owners)]
    if len(observed) < 3 or not bootstrap.tie_groups(observed).any():
        raise InputError(f"the matched items have too few different values in {rated.source}.")
    values = [prediction[tuple(owners)] for prediction in predicted.values()]
    rhos = bootstrap.rank_correlations(observed, values, owners, seed).T
    *predictions, baseline = (
        Predictor(
            name, value, interval(rho), None if value is values[-1] else interval(rho - rhos[-1])
        )
        for name, value, rho in zip(predicted, values, rhos, strict=True)
    )
    for predictor in (*predictions, baseline):
        if np.isnan(predictor.rho.value):
            notes.append(f"There is no correlation for “{predictor.name}”: it does not vary.")
    resamples = rhos.shape[1] - 1
    return Comparison(
        kind, rated.source, found, observed, tuple(predictions), baseline, resamples, tuple(notes)
    )
