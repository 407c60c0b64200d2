"""What the theory says about a table, and how that compares with people.

See docs/guide/analyze.md.
"""

from semdyn.analysis.exponent import ExponentFit, fit_exponent
from semdyn.analysis.item_bootstrap import Interval
from semdyn.analysis.loading import load_similarity
from semdyn.analysis.people import (
    Comparison,
    compare_acquisition,
    compare_similarity,
    compare_typicality,
)
from semdyn.analysis.plots import draw
from semdyn.analysis.report import describe, to_record, write_report
from semdyn.analysis.settings import AnalysisKeys
from semdyn.analysis.table_analysis import Analysis, analyze

__all__ = ["Analysis", "AnalysisKeys", "analyze"]  # a table
__all__ += ["Comparison", "compare_acquisition", "compare_similarity", "compare_typicality"]
__all__ += ["ExponentFit", "Interval", "fit_exponent", "load_similarity"]  # the squared relation
__all__ += ["describe", "draw", "to_record", "write_report"]  # output
