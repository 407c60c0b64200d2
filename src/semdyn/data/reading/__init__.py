"""Readers of people's own tables, ratings and similarities.

A text file or a sheet becomes `Cells`, in which `region` finds the header and the data. `wide`,
`long` or `matrices` then gives a `LazyTable`, from which `cleaning` or `similarity` makes a
`Table`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from semdyn.data.reading.options import Options
from semdyn.data.reading.side_file import SideFile

if TYPE_CHECKING:
    from semdyn.data.reading.cells import Cells
    from semdyn.data.reading.formats import read_cells
    from semdyn.data.reading.readers import read_ratings, read_similarity, read_table

__all__ = [
    "Cells",
    "Options",
    "SideFile",
    "read_cells",
    "read_ratings",
    "read_similarity",
    "read_table",
]


def __getattr__(name: str) -> Any:
    # The keys are declared wherever a sweep is parsed; the readers' libraries load on first use.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "formats" if name in ("Cells", "read_cells") else "readers"
    return getattr(import_module(f"{__name__}.{module}"), name)
