"""People's ratings and similarities, from a file or from memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.analysis.settings import checked
from semdyn.analysis.source import check_distinct
from semdyn.arrays import Array
from semdyn.data.reading import Options
from semdyn.data.reading.names import tidy
from semdyn.errors import InputError

# Keys of a table that nothing in a file of judgements answers to.
UNUSED_KEYS = (
    *("content", "missing", "asymmetric", "indefinite", "binarize_above"),
    *("input_columns", "input_names_from", "feature_names_from", "keep_features", "omit_features"),
)


@dataclass(frozen=True, eq=False)
class Judgements:
    """One number for each item, or a symmetric matrix that is NaN where a pair is not rated."""

    source: str
    names: tuple[str, ...]
    values: Array
    notes: tuple[str, ...] = ()
    named: bool = True


def load_ratings(source: Any, column: str | None, keys: Mapping[str, Any]) -> Judgements:
    """`source` is a path, a mapping from names to numbers, or a pandas Series."""
    options, name = _options(source, keys), "ratings"
    if isinstance(source, str | PathLike):
        from semdyn.data.reading import read_ratings

        name = Path(source).name
        source = read_ratings(Path(source), column, options, keep_missing=True)
    if not hasattr(source, "items"):
        raise InputError("give ratings as a file, a pandas Series or a dict of names and numbers.")
    pairs = list(source.items())
    names, values = [str(pair[0]) for pair in pairs], _numbers([pair[1] for pair in pairs])
    if values.ndim != 1:
        raise InputError("give one rating for each name, such as one column of a DataFrame.")
    rated = np.isfinite(values)
    blank = [item for item, known in zip(names, rated, strict=True) if not known]
    notes = [f"Left out for a missing rating: {', '.join(blank[:20])}{', …' * (len(blank) > 20)}."]
    kept = tuple(item for item, known in zip(names, rated, strict=True) if known)
    return Judgements(name, kept, values[rated], tuple(notes if blank else ()))


def load_similarity(source: Any, /, **keys: Any) -> Judgements:
    """`source` is a path, a square pandas DataFrame, or a square array, which has no names."""
    options, name, names = _options(source, keys), "similarities", None
    if isinstance(source, str | PathLike):
        from semdyn.data.reading import read_similarity

        name = Path(source).name
        names, source = read_similarity(Path(source), options, allow_missing=True)
    elif hasattr(source, "columns"):
        names, columns = (tuple(tidy(str(label)) for label in axis) for axis in source.axes)
        check_distinct(names)
        if sorted(names) != sorted(columns):
            raise InputError("similarities need the same names on their rows and their columns.")
        source = source.iloc[:, [columns.index(item) for item in names]]
    matrix = _numbers(source)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise InputError(f"similarities must be square, and these have the shape {matrix.shape}.")
    matrix = np.where(np.isfinite(matrix), matrix, np.nan)
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    labels = names or tuple(str(at + 1) for at in range(len(matrix)))
    found = Judgements(name, labels, (matrix + matrix.T) / 2, named=names is not None)
    return replace(found, notes=_doubts(matrix, name))


def check_pairing(known: int, named: bool, judgements: Judgements) -> None:
    """A matrix without names goes by position, which is safe only beside its like."""
    if judgements.named or (not named and known == len(judgements.names)):
        return
    raise InputError(
        f"{judgements.source} does not name its {len(judgements.names)} items, so they cannot be "
        f"paired with the {known} others. Give their names.",
        key="item_names_from",
    )


def _doubts(matrix: Array, name: str) -> tuple[str, ...]:
    pairs, own = matrix[~np.eye(len(matrix), dtype=bool)], np.diag(matrix)
    gaps, known = int(np.isnan(pairs).sum()) // 2, pairs[np.isfinite(pairs)]
    if not len(known):
        raise InputError(f"{name} has no similarity between two items.")
    notes = {
        f"{gaps:,} of the pairs in {name} have no value, and are left out.": gaps > 0,
        f"In {name} the two orders of a pair can differ, and are averaged.": (
            np.nanmax(np.abs(matrix - matrix.T)) > 1e-9 * np.abs(known).max()
        ),
        f"In {name} items are less like themselves than like others. If it holds distances, "
        "the correlations have the opposite sign.": bool(np.all(own < known.mean())),
    }
    return tuple(note for note, holds in notes.items() if holds)


def _options(source: Any, keys: Mapping[str, Any]) -> Options:
    values = checked(Options, keys)
    for name in values:
        if name in UNUSED_KEYS:
            raise InputError("has no meaning for people's judgements. Remove it.", key=name)
        if not isinstance(source, str | PathLike):
            raise InputError("says how to read a file, and these values are in memory.", key=name)
    return Options(**values)


def _numbers(values: Any) -> Array:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("the judgements hold more than numbers.") from None
