"""The noise ceiling: how well mean ratings can be predicted, given how their raters differ."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.analysis.loading import Judgements, checked
from semdyn.analysis.matching import Match
from semdyn.arrays import Array
from semdyn.data.reading import Options
from semdyn.data.reading.lazy_table import distinct_names, merge, select
from semdyn.data.reading.readers import open_ratings
from semdyn.errors import InputError
from semdyn.ranks import spearman
from semdyn.seeding import Stream, generator

SPLITS, FEWEST_RATERS, MOST_RATERS = 200, 4, 2000
# Words that mark a column as a statistic, and not as one rater's.
_SUMMARY = re.compile(
    r"mean|average|avg|median|std|stdev|deviation|sd|se|sem|var|variance|min|max|sum|total|"
    r"n|count|nonmissing|id|rank"
)


@dataclass(frozen=True)
class Ceiling:
    """The ρ that the items' true values would reach: the root of the ratings' reliability."""

    value: float
    reliability: float  # between random halves of the raters, with the Spearman–Brown correction
    raters: int


def noise_ceiling(
    source: Any, keys: Mapping[str, Any], rated: Judgements, found: Match, seed: int
) -> Ceiling | None:
    """Return the matched items' ceiling, or None unless the file also has each rater's column."""
    if not isinstance(source, str | PathLike):
        return None
    names = [rated.names[at] for at in found.rated]
    ratings = _other_columns(Path(source), Options(**checked(Options, keys)), names)
    means = rated.values[found.rated]
    ratings = ratings[:, ~np.all(ratings == means[:, None], axis=0)]
    # Headings only suggest who is a rater. The proof is that their mean is the rating, as rounded.
    gap = np.abs(_mean(ratings) - means)
    if ratings.shape[1] < FEWEST_RATERS or not np.all(gap <= 0.02 * np.ptp(means)):
        return None
    rng, agreement = generator(seed, Stream.HOLDOUT), []
    for _ in range(SPLITS):
        first, second = map(_mean, np.array_split(rng.permutation(ratings, axis=1), 2, axis=1))
        both = np.isfinite(first + second)
        agreement.append(spearman(first[both], second[both]) if both.sum() > 2 else np.nan)
    if np.isnan(agreement).all():
        return None
    half = max(float(np.nanmean(agreement)), 0)
    reliability = 2 * half / (1 + half)
    return Ceiling(reliability**0.5, reliability, ratings.shape[1])


@np.errstate(invalid="ignore")
def _mean(ratings: Array) -> Array:
    return np.asarray(np.nansum(ratings, axis=1) / np.isfinite(ratings).sum(axis=1))


def _other_columns(path: Path, options: Options, wanted: list[str]) -> Array:
    """Read the columns of numbers whose heading names no statistic, (item of `wanted`, column)."""
    lazy = open_ratings(path, options)
    items = select(lazy.rows, options)
    names, groups = distinct_names(lazy.rows, items, options)
    columns = [np.empty((len(items), 0))]
    for at, heading in enumerate(lazy.columns.names_or_blanks[:MOST_RATERS]):
        words = re.findall(r"[^\W_]+", heading.casefold())
        if any(map(str.isdigit, words)) or not any(map(_SUMMARY.fullmatch, words)):
            with suppress(InputError):  # a column of text
                columns.append(lazy.read(items, np.array([at])))
    values = np.hstack(columns)
    values = values[:, np.isfinite(values).any(axis=0)]
    if groups is not None:
        values = merge(values, groups, options.duplicates)
    row = {name: at for at, name in enumerate(names or ())}
    return np.asarray(values[[row[name] for name in wanted]])
