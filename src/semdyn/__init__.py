"""Sweeps of the learning dynamics of deep linear networks."""

import os
from typing import TYPE_CHECKING, Any

from semdyn.errors import InputError

if TYPE_CHECKING:
    from semdyn.api import open_summary, open_trajectories, simulate

__all__ = ["InputError", "open_summary", "open_trajectories", "simulate"]

# Files are written under another name and renamed, so they need no lock. Some disks have none.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")


def __getattr__(name: str) -> Any:
    # xarray loads only once it is needed: every cluster job imports this package three times.
    if name in __all__:
        from semdyn import api

        return getattr(api, name)
    raise AttributeError(f"module 'semdyn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
