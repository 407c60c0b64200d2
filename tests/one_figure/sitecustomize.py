"""Cuts a report down to one figure. The fixture `one_figure` puts this folder on the path."""

import gc
import sys

if any(word.endswith("draw_figures.py") for word in sys.orig_argv):
    gc.set_threshold(100_000)  # as the script itself does before these imports
    from semdyn.figures.registry import FIGURES, time_course

    FIGURES[:] = [time_course]
