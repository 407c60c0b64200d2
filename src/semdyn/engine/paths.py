"""Chooses the back end, or path, on which a batch trains.

`compiled` is machine code for small networks on a CPU, `kernel` is the same code on a GPU, and
`torch` takes the rest. A back end's libraries are imported only once a batch needs them.
"""

import os
from collections.abc import Hashable
from functools import cache
from importlib.util import find_spec

from semdyn.engine.batch import Batch, Trainer
from semdyn.engine.cuda.sizing import threads_per_run
from semdyn.engine.dynamics.layout import Layout

MAX_MULTIPLICATIONS = 2e7  # above it, BLAS's blocked and threaded products are faster
MAX_DEPTH = 8  # above it, compiling takes seconds

# By signature and device: whether the kernel is used, and the reason if it failed its check.
_verdicts: dict[Hashable, tuple[bool, str | None]] = {}


def path_of(layout: Layout, device: str) -> str:
    """Return the path of a layout on a device: `compiled`, `kernel` or `torch`.

    `SEMDYN_COMPILED=0` sends every layout to torch.
    """
    if layout.depth > MAX_DEPTH or os.environ.get("SEMDYN_COMPILED") == "0" or not _has_llvmlite():
        return "torch"
    if device.startswith("cuda"):
        return "kernel" if threads_per_run(layout) else "torch"
    small = layout.multiplications <= MAX_MULTIPLICATIONS
    return "compiled" if device == "cpu" and small else "torch"


def kernel_refusals() -> list[str]:
    """Return the reasons for which this process has refused a kernel and trained with torch."""
    return list(dict.fromkeys(reason for _, reason in _verdicts.values() if reason))


def _kernel_serves(batch: Batch, device: str) -> bool:
    """Return whether a batch's kernel fits the GPU and passes its check, which is made once."""
    from semdyn.engine.compiler.context import Signature
    from semdyn.engine.cuda import check

    key = Signature.of(batch), device
    if key not in _verdicts:
        try:
            fits = check.fits(batch, device)
            reason = check.objection(batch, device) if fits else None
        except (RuntimeError, OSError) as error:  # the driver's, LLVM's or the child's
            fits, reason = False, str(error)
        _verdicts[key] = fits and not reason, reason
    return _verdicts[key][0]


@cache
def _has_llvmlite() -> bool:
    return find_spec("llvmlite") is not None


def trainer_for(batch: Batch, device: str) -> Trainer:
    """Return a trainer for a batch. Its path depends on the layout, never on the other runs."""
    path = path_of(batch.layout, device)
    if path == "kernel" and _kernel_serves(batch, device):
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
