"""A sweep's figures and report, and the pieces that they are made of. See docs/figures.md."""

from semdyn.figures.chart import Chart, View
from semdyn.figures.heat_map import cells
from semdyn.figures.labels import label, name_axis, value_text
from semdyn.figures.marks import Look, points, theory_handle, theory_line
from semdyn.figures.page import Code, Notice, Section, Table, write_page
from semdyn.figures.plot import Plot, save_plots
from semdyn.figures.publishing import FigureWarning, draw, publish
from semdyn.figures.results import Results
from semdyn.figures.scales import Scale, use_log
from semdyn.figures.style import PALETTE, legend, panels, style

__all__ = [
    "PALETTE",
    "Chart",
    "Code",
    "FigureWarning",
    "Look",
    "Notice",
    "Plot",
    "Results",
    "Scale",
    "Section",
    "Table",
    "View",
    "cells",
    "draw",
    "label",
    "legend",
    "name_axis",
    "panels",
    "points",
    "publish",
    "save_plots",
    "style",
    "theory_handle",
    "theory_line",
    "use_log",
    "value_text",
    "write_page",
]
