"""Sweeps of the learning dynamics of small neural networks.

docs/reference/surface.md lists what is public. Everything else is internal.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from semdyn.errors import InputError

if TYPE_CHECKING:
    from semdyn.api import explore, open_summary, open_trajectories, plot, simulate

__all__ = ["InputError", "explore", "open_summary", "open_trajectories", "plot", "simulate"]
_SUBPACKAGES = ["analysis", "data", "estimates", "figures", "measures", "studies", "theory"]

# Files are written under another name and renamed, so they need no lock. Some disks have none.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")


def __getattr__(name: str) -> Any:
    # Each part is imported on first use, since every cluster job imports this package three times.
    if name in _SUBPACKAGES:
        return import_module(f"semdyn.{name}")
    if name in __all__:
        return getattr(import_module("semdyn.api"), name)
    raise AttributeError(f"module 'semdyn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__ + _SUBPACKAGES
