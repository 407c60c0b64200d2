"""Figures of sweeps and of analyses, and the pieces that they are made of.

See docs/guide/figures.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from semdyn.figures.chart import Chart, View
from semdyn.figures.heat_map import cells
from semdyn.figures.labels import label, name_axis
from semdyn.figures.marks import Look, theory_handle, theory_line
from semdyn.figures.means import points
from semdyn.figures.plot import Plot, save_plots
from semdyn.figures.registry import draw
from semdyn.figures.results import Results
from semdyn.figures.scales import Scale, use_log
from semdyn.figures.style import PALETTE, legend, panels, style
from semdyn.wording import value_text

if TYPE_CHECKING:
    from semdyn.reports.page import Code, Notice, Section, Table, write_page
    from semdyn.reports.sweep_report import FigureWarning, publish

__all__ = ["Chart", "Plot", "Results", "View", "draw", "save_plots"]  # whole figures
__all__ += ["PALETTE", "Look", "legend", "panels", "style"]  # their look
__all__ += ["cells", "points", "theory_handle", "theory_line"]  # marks
__all__ += ["Scale", "label", "name_axis", "use_log", "value_text"]  # axes
__all__ += ["Code", "FigureWarning", "Notice", "Section", "Table", "publish", "write_page"]  # pages


def __getattr__(name: str) -> Any:
    # These put figures on a page, and live in the package that imports this one.
    if name in __all__:
        home = "sweep_report" if name in ("FigureWarning", "publish") else "page"
        return getattr(import_module(f"semdyn.reports.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
