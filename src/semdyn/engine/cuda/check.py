"""Checks a kernel before it is used: a few short runs on the GPU must match those on the CPU.

The GPU's side runs in a child process, so that a crash or a hang costs the job nothing.
"""

import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.batch import Batch
from semdyn.engine.compiler.trainer import CompiledTrainer
from semdyn.engine.cuda.driver import DriverError, gpus
from semdyn.engine.cuda.sizing import WARP, threads_per_run
from semdyn.engine.cuda.trainer import KernelTrainer, gpu_index, kernel_of

CHILD = (sys.executable, "-P", "-m", __name__)
STOP_SIGNALS = signal.SIGTERM, signal.SIGINT, signal.SIGHUP
# The time allowed for the child to start, the driver to compile the kernel, and the runs to train.
SECONDS = 180
# The length of a trial, in epochs or in multiples of the flow's first step. It is too short for
# training to magnify rounding errors.
EPOCHS, FIRST_STEPS = 40, 300
# The largest difference allowed, relative to the largest entry of the same array in that run.
TOLERANCES = {"float64": 1e-9, "float32": 1e-3}


def fits(batch: Batch, device: str) -> bool:
    """Return whether a block on the GPU has enough shared memory for a batch's kernel."""
    return kernel_of(batch).shared_bytes <= gpus()[gpu_index(device)].shared_memory


def objection(batch: Batch, device: str) -> str | None:
    """Return why a batch's kernel cannot be trusted on a GPU, or None if it matches the CPU."""
    trial = _trial(batch)
    with tempfile.TemporaryDirectory() as folder:
        file, answer = Path(folder) / "trial", Path(folder) / "record"
        file.write_bytes(pickle.dumps((trial, device)))
        # The child inherits this mask. Otherwise a signal for the job would look like a crash.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            child = subprocess.Popen([*CHILD, file], stderr=subprocess.PIPE, errors="replace")
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            last_line = child.communicate(timeout=SECONDS)[1].strip().rpartition("\n")[2]
        except subprocess.TimeoutExpired:
            return f"the kernel's check had not ended after {SECONDS} s."
        finally:
            child.kill()  # it is not waited for: a hung driver may never let it go
        if child.returncode < 0:
            return f"the kernel's check was killed by {signal.Signals(-child.returncode).name}."
        if child.returncode or not answer.exists():
            return f"the kernel's check failed: {last_line or 'it gave no answer.'}"
        return _difference(trial, pickle.loads(answer.read_bytes()), _on_cpu(trial))


def _trial(batch: Batch) -> Batch:
    """Return a short trial that has the batch's signature, and fills more than one block.

    Its levels are set from a first pass on the CPU, so that the runs cross them in that short time.
    """
    count = WARP + 2 if threads_per_run(batch.layout) == 1 else 3
    rows = np.linspace(0, len(batch.state) - 1, count).astype(int)
    if "ties" in batch.controls:  # the largest tie is part of the signature
        rows[1] = batch.controls["ties"].max((1, 2)).argmax()
    if "frequency" in batch.controls:  # and so is the longest epoch
        rows[2] = batch.epoch_lengths.argmax()
    trial = batch.part(rows)
    spacing = np.linspace(0, 1, batch.layout.snapshots)
    if batch.layout.algorithm == "flow":
        end = np.minimum(trial.controls["end"], FIRST_STEPS * trial.controls["first_step"])
        trial = trial.with_snapshots(end[:, None] * spacing)
    else:
        end = np.minimum(trial.controls["end"], EPOCHS)
        trial = trial.with_snapshots(np.round(end[:, None] * spacing))
    strength = _on_cpu(trial)["strength"]
    first, rise = strength[:, 0], strength[:, -1] - strength[:, 0]
    clear = rise > 0.1 * np.abs(strength).max((1, 2))[:, None]
    levels = np.where(clear, first, np.nan)[..., None] + rise[..., None] * [0.25, 0.5, 0.75]
    return replace(trial, controls={**trial.controls, "levels": levels})


def _on_cpu(batch: Batch) -> dict[str, Array]:
    trainer = CompiledTrainer(batch)
    while not trainer.finished:
        trainer.advance()
    return trainer.record()


def _difference(
    trial: Batch, found: Mapping[str, Array], wanted: Mapping[str, Array]
) -> str | None:
    """Describe the first difference between the GPU's record and the CPU's, if there is one."""
    if (found["diverged"] != wanted["diverged"]).any():
        return "the kernel and the CPU differ in which runs diverge."
    # The flow may choose other steps, and then differs by its own error.
    rtol = np.max(trial.controls.get("rtol", 0))
    tolerance, healthy = max(TOLERANCES[trial.layout.dtype], 100 * rtol), ~wanted["diverged"]
    for name in (*trial.recorded, "state"):
        on_gpu, on_cpu = (
            record[name].reshape(len(healthy), -1)[healthy] for record in (found, wanted)
        )
        if name == "least":  # where the test loss is flat, rounding decides the time of its minimum
            on_gpu, on_cpu = on_gpu[:, :1], on_cpu[:, :1]
        scale = np.abs(np.nan_to_num(on_cpu)).max(axis=1, keepdims=True, initial=1e-300)
        if name in ("loss", "least"):  # even a tiny loss has rounding errors of the table's size
            table = trial.constants.get("targets", trial.constants.get("values", np.empty(0)))
            scale += np.sum(table[healthy] ** 2, axis=(1, 2))[:, None]
        gaps = np.where(np.isnan(on_gpu) & np.isnan(on_cpu), 0, np.abs(on_gpu - on_cpu) / scale)
        worst = gaps.max(initial=0)
        if not worst <= tolerance * (10 if name == "crossing" else 1):  # NaN fails too
            return f"the kernel's {name} differs from the CPU's by {worst:.1e} of its size."
    return None


def main() -> None:
    """Be the child: train the pickled batch on its GPU, and write the record beside it."""
    signal.alarm(2 * SECONDS)  # in case the job is gone by then
    file = Path(sys.argv[1])
    batch, device = pickle.loads(file.read_bytes())
    try:
        trainer = KernelTrainer(batch, device)
        trainer.steps_per_launch = 2  # so that resuming between launches is checked too
        while not trainer.finished:
            trainer.advance()
        file.with_name("record").write_bytes(pickle.dumps(trainer.record()))
    except DriverError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
