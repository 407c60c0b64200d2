"""Figures of sweeps and of analyses, and the pieces that they are made of.

See docs/guide/figures.md.
"""

from semdyn.figures.chart import Chart, View
from semdyn.figures.heat_map import cells
from semdyn.figures.labels import label, name_axis
from semdyn.figures.marks import Look, theory_handle, theory_line
from semdyn.figures.means import points
from semdyn.figures.page import Notice, PageTable, Preformatted, Section, write_page
from semdyn.figures.plot import Plot, save_plots
from semdyn.figures.registry import draw
from semdyn.figures.report import FigureWarning, publish
from semdyn.figures.results import Results
from semdyn.figures.scales import Scale, use_log
from semdyn.figures.style import PALETTE, legend, panels, style
from semdyn.wording import value_text

__all__ = ["Chart", "Plot", "Results", "View", "draw", "save_plots"]  # whole figures
__all__ += ["PALETTE", "Look", "legend", "panels", "style"]  # their look
__all__ += ["cells", "points", "theory_handle", "theory_line"]  # marks
__all__ += ["Scale", "label", "name_axis", "use_log", "value_text"]  # axes
__all__ += [
    "FigureWarning",
    "Notice",
    "PageTable",
    "Preformatted",
    "Section",
    "publish",
    "write_page",
]  # pages
