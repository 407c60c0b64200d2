"""Chooses the back end, or path, on which a batch trains.

`compiled` is machine code for small networks on a CPU, `kernel` is the same code on a GPU, and
`torch` takes the rest. `loop` is torch too, for a module that must be called for one run after
another. A back end's libraries are imported only once a batch needs them.
"""

import os
from collections.abc import Hashable
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import numpy as np

from semdyn.engine.batch import Batch, Trainer
from semdyn.engine.cuda.sizing import threads_per_run
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.graph import Unsupported

MAX_MULTIPLICATIONS = 2e7  # above it, BLAS's blocked and threaded products are faster

# By signature and device: whether the kernel is used, and the reason if it failed its check.
_verdicts: dict[Hashable, tuple[bool, str | None]] = {}


def path_of(layout: Layout, device: str) -> str:
    """Return the path of a layout on a device: `compiled`, `kernel`, `torch` or `loop`."""
    return path_and_reason(layout, device)[0]


def path_and_reason(layout: Layout, device: str) -> tuple[str, str]:
    """Return the path of a layout, and for `torch` and `loop` why no faster one can take it."""
    parts = [layout.network.path, *(own.path for own in layout.own_functions.values())]
    path, reason = max(parts, key=lambda part: ("compiled", "torch", "loop").index(part[0]))
    if path == "compiled":
        path, reason = _compiled_path(layout, device)
    # A function that has a graph may still be beyond `vmap`.
    unbatched = [own for own in layout.own_functions.values() if not own.facts.batches]
    if path == "torch" and unbatched:
        return "loop", unbatched[0].path[1]
    return path, reason


def _compiled_path(layout: Layout, device: str) -> tuple[str, str]:
    if os.environ.get("SEMDYN_COMPILED") == "0":
        return "torch", "SEMDYN_COMPILED=0 is set"
    if not _has_llvmlite():
        return "torch", "llvmlite is not installed"
    if device.startswith("cuda"):
        if threads_per_run(layout):
            return "kernel", ""
        return "torch", "it does not fit in a GPU's shared memory"
    if device != "cpu":
        return "torch", f"there is no compiler for {device}"
    if layout.multiplications > MAX_MULTIPLICATIONS:
        return "torch", "its products are large, and faster in BLAS"
    return "compiled", ""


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


def traced_batch(batch: Batch) -> Batch | None:
    """Return a batch as the compiler takes it, or None if its graph fails on this machine."""
    from semdyn.engine.compiler.context import Signature

    layout, minibatches = batch.layout, set()
    if layout.algorithm == "sgd":
        size = min(layout.batch_size, Signature.of(batch).most_shown)
        minibatches = {size} if layout.resampled else {size, layout.n_items % size} - {0}
    try:
        traced, rows = layout.traced(sorted(minibatches))
    except Unsupported:
        return None
    shared = {name: np.tile(row, (len(batch.state), 1, 1)) for name, row in rows.items()}
    return replace(batch, layout=traced, constants={**batch.constants, **shared})


def trainer_for(batch: Batch, device: str) -> Trainer:
    """Return a trainer for a batch. Its path depends on the layout, never on the other runs."""
    path = path_of(batch.layout, device)
    traced = traced_batch(batch) if path in ("compiled", "kernel") else None
    if traced and path == "kernel" and _kernel_serves(traced, device):
        from semdyn.engine.cuda.trainer import KernelTrainer

        return KernelTrainer(traced, device)
    if traced and path == "compiled":
        from semdyn.engine.compiler.trainer import CompiledTrainer

        return CompiledTrainer(traced)
    from semdyn.engine.eager.descent import TorchDescent
    from semdyn.engine.eager.flow import TorchFlow

    batch = batch.with_network(*batch.layout.network.on_torch(batch.seeds.tolist(), device))
    trainer = (TorchFlow if batch.layout.algorithm == "flow" else TorchDescent)(batch, device)
    if path == "loop":
        trainer.path = path
    return trainer
