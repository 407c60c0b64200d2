"""The former home of `overlap`."""

from semdyn.figures.phase_diagrams import overlap

__all__ = ["overlap"]
