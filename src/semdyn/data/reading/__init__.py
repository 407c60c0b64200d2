"""Readers of people's own tables, ratings and similarities.

`formats` loads a text file, a sheet or Parquet as `Cells`, in which `region` finds the header and
the data. `layouts`, or `matrices` for an array file, gives a `LazyTable`, which knows its names but
has read no numbers yet. The chosen part of it is then read and cleaned into a `Table`.
"""

from semdyn.data.reading.options import Options, SideFile
from semdyn.data.reading.readers import read_ratings, read_similarity, read_table

__all__ = ["Options", "SideFile", "read_ratings", "read_similarity", "read_table"]
