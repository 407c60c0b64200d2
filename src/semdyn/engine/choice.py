"""Which path trains a run. That depends on its layout and the installation, never on its batch."""

import os
from functools import cache
from importlib.util import find_spec

from semdyn.engine.layout import Layout

# Beyond these, BLAS's blocked and threaded products win, or compiling would take seconds.
MAX_MULTIPLICATIONS = 2e7
MAX_DEPTH = 8


def compiles(layout: Layout, device: str) -> bool:
    """Whether the compiled path takes a layout. `SEMDYN_COMPILED=0` leaves all to torch."""
    return (
        device == "cpu"
        and layout.dtype == "float64"
        and layout.depth <= MAX_DEPTH
        and layout.multiplications <= MAX_MULTIPLICATIONS
        and os.environ.get("SEMDYN_COMPILED") != "0"
        and _installed()
    )


@cache
def _installed() -> bool:
    return find_spec("llvmlite") is not None
