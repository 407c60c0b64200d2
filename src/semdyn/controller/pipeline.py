"""The former home of `ROOT`."""

from semdyn.bundled import ROOT

__all__ = ["ROOT"]
