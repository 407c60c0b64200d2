"""The former home of `usable_cores`."""

from semdyn.planning.options import usable_cores

__all__ = ["usable_cores"]
