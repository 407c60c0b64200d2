"""The back ends, which run the maths of `semdyn.dynamics` on batches of runs.

`eager` trains with torch, on any device. `compiled` writes machine code for small networks on a
CPU. Neither library is loaded until a batch takes its path.
"""

import os
from functools import cache
from importlib.util import find_spec

from semdyn.backends.batch import Batch, Trainer
from semdyn.dynamics.layout import Layout

# Beyond these, BLAS's blocked and threaded products win, or compiling would take seconds.
MAX_MULTIPLICATIONS = 2e7
MAX_DEPTH = 8


def compiles(layout: Layout, device: str) -> bool:
    """Whether a layout takes the compiled path. `SEMDYN_COMPILED=0` leaves all to torch."""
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


def trainer_for(batch: Batch, device: str) -> Trainer:
    """A batch on its back end. The choice depends on the layout, never on the other runs."""
    if compiles(batch.layout, device):
        from semdyn.backends.compiled.trainer import CompiledTrainer

        return CompiledTrainer(batch)
    if batch.layout.algorithm == "flow":
        from semdyn.backends.eager.flow import TorchFlow

        return TorchFlow(batch, device)
    from semdyn.backends.eager.descent import TorchDescent

    return TorchDescent(batch, device)
