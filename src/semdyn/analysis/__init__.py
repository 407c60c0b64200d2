"""What the theory says about a table, and how that compares with people.

See docs/guide/analyze.md.
"""

from semdyn.analysis.exponent import ExponentFit, fit_exponent
from semdyn.analysis.loading import load_similarity
from semdyn.analysis.people import (
    Comparison,
    compare_acquisition,
    compare_similarity,
    compare_typicality,
)
from semdyn.analysis.report import draw, to_record, write_report
from semdyn.analysis.table_analysis import Analysis, analyze
from semdyn.analysis.text import describe
from semdyn.intervals import Interval

__all__ = [
    "Analysis",
    "Comparison",
    "ExponentFit",
    "Interval",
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
