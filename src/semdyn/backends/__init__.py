"""The back ends, which run the maths of `semdyn.dynamics` on batches of runs.

`eager` trains with torch, on any device. `compiled` writes machine code for small networks on a
CPU. Neither library is loaded until a batch takes its path.
"""

import os
from functools import cache
from importlib.util import find_spec

from semdyn.backends.batch import Batch, Trainer
from semdyn.backends.cuda.sizing import threads_per_run
from semdyn.dynamics.layout import Layout

# Or torch's CUDA build sends outer products to Triton, which needs a C compiler on the node.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")

# Beyond these, BLAS's blocked and threaded products win, or compiling would take seconds.
MAX_MULTIPLICATIONS = 2e7
MAX_DEPTH = 8


def path_of(layout: Layout, device: str) -> str:
    """What trains a layout on a device: `compiled` code on a CPU, a fused `kernel`, or `torch`.

    `SEMDYN_COMPILED=0` leaves all to torch.
    """
    if layout.depth > MAX_DEPTH or os.environ.get("SEMDYN_COMPILED") == "0" or not _installed():
        return "torch"
    if device.startswith("cuda"):
        return "kernel" if threads_per_run(layout) else "torch"
    small = layout.multiplications <= MAX_MULTIPLICATIONS
    return "compiled" if device == "cpu" and small else "torch"


def compiles(layout: Layout, device: str) -> bool:
    """Whether a layout takes the compiled path."""
    return path_of(layout, device) == "compiled"


def distrust() -> list[str]:
    """The reasons for which this process has refused a kernel, and trained with torch."""
    return []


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
