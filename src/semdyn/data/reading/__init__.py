"""Readers of people's own tables, ratings and similarities.

`formats` loads a text file, a sheet or Parquet as `Cells`, in which `region` finds the header and
the data. `layouts`, or `matrices` for an array file, gives a `LazyTable`, which knows its names but
has read no numbers yet. The chosen part of it is then read and cleaned into a `Table`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from semdyn.data.reading.options import Options, SideFile

if TYPE_CHECKING:
    from semdyn.data.reading.readers import read_ratings, read_similarity, read_table

__all__ = ["Options", "SideFile", "read_ratings", "read_similarity", "read_table"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.readers"), name)
