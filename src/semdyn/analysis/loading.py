"""Checks the keys of an analysis, and loads its tables, ratings and similarities."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model, Table
from semdyn.data.from_file import FromFile
from semdyn.data.reading import Options, read_ratings, read_similarity
from semdyn.data.reading.names import quoted, tidy
from semdyn.data.reading.similarity import rated_pairs
from semdyn.errors import InputError, suggest
from semdyn.keys import declared, key
from semdyn.sweep.values import Reader
from semdyn.sweep.yaml_file import parse_yaml


@dataclass(frozen=True, kw_only=True)
class AnalysisKeys:
    """The keywords of `analyze` that say what to describe, and where the network starts."""

    modes: int = key(8, "How many modes to describe.", ge=1, le=100)
    top: int = key(5, "How many items and features to name at each end of a mode.", ge=1, le=100)
    illusions: int = key(10, "How many illusory correlations to list.", ge=0, le=1000)
    eps0: float = key(1e-6, "The strength at which every mode starts.", ge=1e-100)
    shuffles: int | None = key(
        None,
        "Shuffled tables for the noise floor (default: 199, or fewer if large).",
        ge=0,
        le=9999,
    )
    seed: int = key(0, "Seeds the shuffles and the bootstrap.", ge=0)


def checked(owner: type, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Convert `keys` to the types that `owner` declares, with the checks of a sweep file."""
    known, values = declared(owner), {}
    for name, raw in keys.items():
        if name not in known:
            raise InputError(f"{name!r} is not a key. {suggest(name, known)}")
        if raw is None:
            continue
        reader = Reader.of(known[name])
        read = reader.read if isinstance(known[name].default, tuple) else reader.one
        if name.endswith("_names_from"):
            if isinstance(raw, list | tuple):
                raw = [_side_file(name, one) for one in raw]
            else:
                raw = _side_file(name, raw)
        try:
            values[name] = read(raw)
        except ValueError as error:
            raise InputError(str(error), key=name) from None
    return values


def _side_file(key: str, raw: Any) -> Any:
    """Return a side file's path or mapping. The command line gives a mapping as text in braces."""
    if isinstance(raw, str) and raw.startswith("{") and raw.endswith("}"):
        return parse_yaml(str(raw), key)
    return fspath(raw) if isinstance(raw, PathLike) else raw


# Keys of a table that have no meaning for a file of judgements.
UNUSED_KEYS = (
    *("content", "missing", "asymmetric", "binarize_above"),
    *("input_columns", "input_names_from", "feature_names_from", "keep_features", "omit_features"),
    "context_columns",
)
# Keys that say what similarities mean, and so apply to those in memory too.
_MEANINGS = ("self_similarity", "indefinite")
# Keys of a table that bear only on training, and so not on its analysis.
TRAINING_KEYS = (
    *("autoassociate", "frequency", "zipf", "frequency_from", "groups_from", "holdout"),
    *("test_items", "blocks", "block_epochs", "context_columns"),
)


@dataclass(frozen=True, eq=False)
class Judgements:
    """One number for each item, or a symmetric matrix that is NaN where a pair is not rated."""

    source: str
    names: tuple[str, ...]
    values: Array
    notes: tuple[str, ...] = ()
    named: bool = True
    may_clip: bool = False  # whether negative eigenvalues may be set to 0, however large


def load_ratings(source: Any, column: str | None, keys: Mapping[str, Any]) -> Judgements:
    """Load one number for each item, from a file, a mapping or a pandas Series."""
    options, name = _options(source, keys), "ratings"
    if isinstance(source, str | PathLike):
        name = Path(source).name
        # A row of totals does no harm here: it matches no item, and is listed as such.
        source = read_ratings(Path(source), column, options, keep_missing=True, keep_totals=True)
    if not hasattr(source, "items"):
        raise InputError("give ratings as a file, a pandas Series or a dict of names and numbers.")
    pairs = list(source.items())
    names, values = [str(pair[0]) for pair in pairs], _numbers([pair[1] for pair in pairs])
    if values.ndim != 1:
        raise InputError("give one rating for each name, such as one column of a DataFrame.")
    rated = np.isfinite(values)
    blank = list(compress(names, ~rated))
    notes = []
    if blank:
        listed = ", ".join(blank[:20])
        if len(blank) > 20:
            listed += ", …"
        notes.append(f"Left out for a missing rating: {listed}.")
    return Judgements(name, tuple(compress(names, rated)), values[rated], tuple(notes))


def load_similarity(source: Any, /, **keys: Any) -> Judgements:
    """Load a matrix of similarities for `fit_exponent`.

    Args:
        source: A file, a square pandas DataFrame, or a square array, which has no names.
        **keys: How to read the file, as for a table. `self_similarity` and `indefinite` also
            apply to values in memory.

    Returns:
        The items' `names`, and symmetric `values` that are NaN where a pair is not rated.

    Example:
        >>> load_similarity("people.csv").values
    """
    options, name, names = _options(source, keys), "similarities", None
    if isinstance(source, str | PathLike):
        name = Path(source).name
        names, source = read_similarity(Path(source), options, allow_missing=True)
    elif hasattr(source, "columns"):
        names, columns = _labels(source)
        check_distinct(names)
        if sorted(names) != sorted(columns):
            raise InputError("similarities need the same names on their rows and their columns.")
        source = source.iloc[:, [columns.index(item) for item in names]]
    matrix = _numbers(source)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise InputError(f"similarities must be square, and these have the shape {matrix.shape}.")
    matrix = rated_pairs(matrix, options, name)
    labels = names or tuple(str(at + 1) for at in range(len(matrix)))
    notes, may_clip = _notes(matrix, name), options.indefinite == "clip"
    return Judgements(name, labels, (matrix + matrix.T) / 2, notes, bool(names), may_clip)


def check_pairing(known: int, named: bool, judgements: Judgements) -> None:
    """Refuse a matrix without names, unless it can be paired by position.

    That needs the `known` other items to have no names either, and to be just as many.
    """
    if judgements.named or (not named and known == len(judgements.names)):
        return
    raise InputError(
        f"{judgements.source} does not name its {len(judgements.names)} items, so they cannot be "
        f"paired with the {known} others. Give their names.",
        key="item_names_from",
    )


def _notes(matrix: Array, name: str) -> tuple[str, ...]:
    pairs, notes = matrix[~np.eye(len(matrix), dtype=bool)], []
    gaps = int(np.isnan(pairs).sum()) // 2
    if gaps:
        notes.append(f"{gaps:,} of the pairs in {name} have no value, and are left out.")
    if np.nanmax(np.abs(matrix - matrix.T)) > 1e-9 * np.nanmax(np.abs(pairs)):
        notes.append(f"In {name} the two orders of a pair can differ, and are averaged.")
    return tuple(notes)


def _options(source: Any, keys: Mapping[str, Any]) -> Options:
    values = checked(Options, keys)
    for name in values:
        if name in UNUSED_KEYS:
            raise InputError("has no meaning for people's judgements. Remove it.", key=name)
        if name not in _MEANINGS and not isinstance(source, str | PathLike):
            raise InputError("says how to read a file, and these values are in memory.", key=name)
    return Options(**values)


def open_model(source: Any, keys: Mapping[str, Any]) -> FromFile:
    """Return the data model for a file, a `Table`, a DataFrame or an array of items × features."""
    for name in TRAINING_KEYS:
        if keys.get(name):
            raise InputError("applies only to training. Remove it, or run a sweep.", key=name)
    values = checked(FromFile, keys)
    if values.get("missing") == "mask":
        raise InputError("an analysis needs a whole table. Use zero or mean.", key="missing")
    if isinstance(source, str | PathLike):
        values["path"] = fspath(source)
        return FromFile(**values).settle(Path())
    for name in values:
        if name not in declared(Model):
            raise InputError("says how to read a file, and this table is in memory.", key=name)
    return FromFile(**values, attachment=_table(source).to_arrays()).settle(Path())


def _table(source: Any) -> Table:
    """Check a table that is in memory, and return it as a `Table` of floats."""
    if hasattr(source, "columns"):
        source = Table(source.to_numpy(), *_labels(source))
    table = source if isinstance(source, Table) else Table(source)
    for name in ("frequencies", "observed", "context", "test_items", "entry_weights", "blocks"):
        if getattr(table, name) is not None:
            raise InputError(f"the table has {name}, which only a sweep can use. Leave it out.")
    advice = "the table holds more than numbers. In a DataFrame, make the names its index."
    values = _numbers(table.values, advice)
    if values.ndim != 2 or not values.size:
        raise InputError(f"the table has the shape {values.shape}. Give items × features.")
    gaps = np.argwhere(~np.isfinite(values))
    if len(gaps):
        row, column = gaps[0] + 1
        raise InputError(f"the value at row {row}, column {column} is missing. Fill it in.")
    for names in (table.item_names, table.feature_names):
        if names:
            check_distinct(names)
    return Table(values, table.item_names, table.feature_names, table.inputs)


def check_distinct(names: tuple[str, ...]) -> None:
    """Refuse a name that occurs twice."""
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InputError(f"the name {quoted(name)} occurs twice. Merge or rename the two.")
        seen.add(name)


def _labels(frame: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    rows, columns = (tuple(tidy(str(label)) for label in axis) for axis in frame.axes)
    return rows, columns


def _numbers(values: Any, problem: str = "the judgements hold more than numbers.") -> Array:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(problem) from None
