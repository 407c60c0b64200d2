"""Readers of people's own tables, ratings and similarities. See docs/tables.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from semdyn.data.reading.options import Options

if TYPE_CHECKING:
    from semdyn.data.reading.cells import Cells
    from semdyn.data.reading.formats import read_cells
    from semdyn.data.reading.judgements import read_ratings, read_similarity
    from semdyn.data.reading.tables import read_table

__all__ = ["Cells", "Options", "read_cells", "read_ratings", "read_similarity", "read_table"]

# The keys are declared wherever a sweep is parsed; the readers' libraries load on first use.
_MODULES = {
    "Cells": "cells",
    "read_cells": "formats",
    "read_ratings": "judgements",
    "read_similarity": "judgements",
    "read_table": "tables",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
