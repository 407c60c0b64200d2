"""The back ends, which run the maths of `semdyn.engine.dynamics` on batches of runs.

`eager` trains with torch, on any device. `compiled` writes machine code for small networks on a
CPU, and `cuda` makes a kernel of the same code. No library is loaded until a batch takes its path.
"""

import os
from collections.abc import Hashable
from functools import cache
from importlib.util import find_spec

from semdyn.engine.batch import Batch, Trainer
from semdyn.engine.cuda.sizing import threads_per_run
from semdyn.engine.dynamics.layout import Layout

# Or torch's CUDA build sends outer products to Triton, which needs a C compiler on the node.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")

# Beyond these, BLAS's blocked and threaded products win, or compiling would take seconds.
MAX_MULTIPLICATIONS = 2e7
MAX_DEPTH = 8

_verdicts: dict[Hashable, tuple[bool, str | None]] = {}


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


def distrust() -> list[str]:
    """The reasons for which this process has refused a kernel, and trained with torch."""
    return list(dict.fromkeys(reason for _, reason in _verdicts.values() if reason))


def _kernel_serves(batch: Batch, device: str) -> bool:
    """Whether a batch's kernel fits the card and has passed its check there, which is made once."""
    from semdyn.engine.compiler.context import Signature
    from semdyn.engine.cuda import check

    if (key := (Signature.of(batch), device)) not in _verdicts:
        try:
            fits = check.fits(batch, device)
            reason = check.objection(batch, device) if fits else None
        except (RuntimeError, OSError) as error:  # the driver's, LLVM's or the child's
            fits, reason = False, str(error)
        _verdicts[key] = fits and not reason, reason
    return _verdicts[key][0]


@cache
def _installed() -> bool:
    return find_spec("llvmlite") is not None


def trainer_for(batch: Batch, device: str) -> Trainer:
    """A batch on its back end. The choice depends on the layout, never on the other runs."""
    if (path := path_of(batch.layout, device)) == "kernel" and _kernel_serves(batch, device):
        from semdyn.engine.cuda.trainer import KernelTrainer

        return KernelTrainer(batch, device)
    if path == "compiled":
        from semdyn.engine.compiler.trainer import CompiledTrainer

        return CompiledTrainer(batch)
    if batch.layout.algorithm == "flow":
        from semdyn.engine.eager.flow import TorchFlow

        return TorchFlow(batch, device)
    from semdyn.engine.eager.descent import TorchDescent

    return TorchDescent(batch, device)
