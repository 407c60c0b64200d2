"""What the theory says about a table, and how that compares with people.

See docs/guide/analyze.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from semdyn.analysis.exponent import ExponentFit, fit_exponent
from semdyn.analysis.item_bootstrap import Interval
from semdyn.analysis.loading import load_similarity
from semdyn.analysis.people import (
    Comparison,
    compare_acquisition,
    compare_similarity,
    compare_typicality,
)
from semdyn.analysis.settings import Settings
from semdyn.analysis.table_analysis import Analysis, analyze

if TYPE_CHECKING:
    from semdyn.figures.analysis_plots import draw
    from semdyn.reports.analysis_json import to_record
    from semdyn.reports.analysis_report import describe, write_report

__all__ = ["Analysis", "Settings", "analyze"]  # a table
__all__ += ["Comparison", "compare_acquisition", "compare_similarity", "compare_typicality"]
__all__ += ["ExponentFit", "Interval", "fit_exponent", "load_similarity"]  # the squared relation
__all__ += ["describe", "draw", "to_record", "write_report"]  # output


def __getattr__(name: str) -> Any:
    # These show an analysis, and live in the packages that import this one.
    homes = {"draw": "figures.analysis_plots", "to_record": "reports.analysis_json"}
    if name in __all__:
        return getattr(import_module(f"semdyn.{homes.get(name, 'reports.analysis_report')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
