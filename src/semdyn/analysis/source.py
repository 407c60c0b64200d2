"""The data model for a file, or for a table that is already in memory."""

from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.analysis.settings import checked
from semdyn.data import Model, Table
from semdyn.data.from_file import FromFile
from semdyn.data.reading.names import quoted, tidy
from semdyn.errors import InputError
from semdyn.keys import declared


def open_model(source: Any, keys: Mapping[str, Any]) -> FromFile:
    """`source` is a path, a `Table`, a pandas DataFrame or an array of items × features."""
    values = checked(FromFile, keys)
    if isinstance(source, str | PathLike):
        values["path"] = fspath(source)
        return FromFile(**values).settle(Path())
    if unused := [name for name in values if name not in declared(Model)]:
        raise InputError("says how to read a file, and this table is in memory.", key=unused[0])
    return FromFile(**values, attachment=_table(source).to_arrays()).settle(Path())


def _table(source: Any) -> Table:
    if isinstance(source, Table):
        table = source
    elif hasattr(source, "columns"):
        items, features = (tuple(tidy(str(name)) for name in axis) for axis in source.axes)
        table = Table(source.to_numpy(), items, features)
    else:
        table = Table(source)
    try:
        values = np.asarray(table.values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "the table holds more than numbers. In a DataFrame, make the names its index."
        ) from None
    if values.ndim != 2 or not values.size:
        raise InputError(f"the table has the shape {values.shape}. Give items × features.")
    if len(gaps := np.argwhere(~np.isfinite(values))):
        row, column = gaps[0] + 1
        raise InputError(f"the value at row {row}, column {column} is missing. Fill it in.")
    for names in (table.item_names, table.feature_names):
        check_distinct(names or ())
    return Table(values, table.item_names, table.feature_names, table.inputs)


def check_distinct(names: tuple[str, ...]) -> None:
    """Refuse a name that occurs twice."""
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InputError(f"the name {quoted(name)} occurs twice. Merge or rename the two.")
        seen.add(name)
