"""The figures of a sweep, and the pieces for drawing your own in the same style.

docs/guide/figures.md introduces them. Inside the package, a figure is made in four steps:

1. `results` opens a sweep's datasets, and `slicing` picks the part that one panel shows.
2. `means` averages that part over seeds. It gives plain arrays, and draws nothing.
3. `painter` draws the means with `marks`, and `compose` adds the panels, legend and caption.
4. `plot` renders the files, and `report` puts them on a `page`.

`registry` lists the automatic figures, and `requested` draws those that a user asks for.
"""

from semdyn.figures.labels import label, name_axis
from semdyn.figures.marks import Look, points, theory_handle, theory_line
from semdyn.figures.page import Code, Notice, Section, Table, write_page
from semdyn.figures.plot import Plot, save_plots
from semdyn.figures.registry import draw
from semdyn.figures.report import FigureWarning
from semdyn.figures.results import Results
from semdyn.figures.scales import Scale, use_log
from semdyn.figures.style import PALETTE, legend, panels, style
from semdyn.wording import value_text

__all__ = [
    "PALETTE",
    "Code",
    "FigureWarning",
    "Look",
    "Notice",
    "Plot",
    "Results",
    "Scale",
    "Section",
    "Table",
    "draw",
    "label",
    "legend",
    "name_axis",
    "panels",
    "points",
    "save_plots",
    "style",
    "theory_handle",
    "theory_line",
    "use_log",
    "value_text",
    "write_page",
]
