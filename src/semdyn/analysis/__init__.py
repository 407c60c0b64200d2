"""What the theory says about a table, and how that compares with people. See docs/analyze.md."""

from typing import TYPE_CHECKING, Any

from semdyn.analysis.bootstrap import Interval
from semdyn.analysis.core import Analysis, analyze
from semdyn.analysis.exponent import ExponentFit, fit_exponent
from semdyn.analysis.judgements import load_similarity
from semdyn.analysis.people import (
    Comparison,
    compare_acquisition,
    compare_similarity,
    compare_typicality,
)
from semdyn.analysis.records import to_record
from semdyn.analysis.settings import Settings

if TYPE_CHECKING:
    from semdyn.analysis.publishing import describe, draw, write_report

__all__ = [
    "Analysis",
    "Comparison",
    "ExponentFit",
    "Interval",
    "Settings",
    "analyze",
    "compare_acquisition",
    "compare_similarity",
    "compare_typicality",
    "describe",
    "draw",
    "fit_exponent",
    "load_similarity",
    "to_record",
    "write_report",
]


def __getattr__(name: str) -> Any:
    # Matplotlib takes longer to load than a small table takes to analyse.
    if name in __all__:
        from semdyn.analysis import publishing

        return getattr(publishing, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
