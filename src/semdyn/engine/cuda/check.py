"""The check of a kernel on a card: a few short runs must match the CPU's.

The card's side runs in a process of its own, so that a crash or a hang costs the job nothing.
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
from semdyn.engine.cuda.driver import DriverError, cards
from semdyn.engine.cuda.sizing import WARP, threads_per_run
from semdyn.engine.cuda.trainer import KernelTrainer, card_index, kernel_of

CHILD = (sys.executable, "-P", "-m", __name__)
STOP_SIGNALS = signal.SIGTERM, signal.SIGINT, signal.SIGHUP
# For the child to start, for the driver to compile the kernel, and for the runs.
SECONDS = 180
# The runs are too short for training to magnify a rounding: so many epochs, or first steps.
EPOCHS, FIRST_STEPS = 40, 300
# The largest difference that counts as none, relative to the largest of a run's like numbers.
TOLERANCES = {"float64": 1e-9, "float32": 1e-3}


def fits(batch: Batch, device: str) -> bool:
    """Whether a block of the card has the shared memory for a batch's kernel."""
    return kernel_of(batch).shared_bytes <= cards()[card_index(device)].shared_memory


def objection(batch: Batch, device: str) -> str | None:
    """Why a batch's kernel is not to be trusted on a card; None if it matches the CPU."""
    trial = _trial(batch)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "trial").write_bytes(pickle.dumps((trial, device)))
        # A signal that stops the job is the job's to answer, and says nothing about the kernel.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            child = subprocess.Popen([*CHILD, file], stderr=subprocess.PIPE, errors="replace")
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            said = child.communicate(timeout=SECONDS)[1].strip().rpartition("\n")[2]
        except subprocess.TimeoutExpired:
            return f"the kernel's check had not ended after {SECONDS} s."
        finally:
            child.kill()  # it is not waited for: a hung driver may never let it go
        if child.returncode < 0:
            return f"the kernel's check was killed by {signal.Signals(-child.returncode).name}."
        if child.returncode or not (answer := file.with_name("record")).exists():
            return f"the kernel's check failed: {said or 'it gave no answer.'}"
        return _difference(trial, pickle.loads(answer.read_bytes()), _on_cpu(trial))


def _trial(batch: Batch) -> Batch:
    """Runs for more than one block, cut short, with levels that they cross in that time."""
    count = WARP + 2 if threads_per_run(batch.layout) == 1 else 3
    rows = np.linspace(0, len(batch.state) - 1, count).astype(int)
    if "ties" in batch.controls:  # the largest decides which kernel it is
        rows[1] = batch.controls["ties"].max((1, 2)).argmax()
    if "frequency" in batch.controls:  # and so does the longest epoch
        rows[2] = batch.epoch_lengths.argmax()
    trial = batch.part(rows)
    controls, flow = dict(trial.controls), batch.layout.algorithm == "flow"
    end = np.minimum(controls["end"], FIRST_STEPS * controls["first_step"] if flow else EPOCHS)
    schedule = end[:, None, None] * np.linspace(0, 1, batch.layout.snapshots)
    controls |= {"end": end, "schedule": schedule if flow else np.round(schedule)}
    strength = _on_cpu(replace(trial, controls=controls))["strength"]
    first, rise = strength[:, 0], strength[:, -1] - strength[:, 0]
    clear = rise > 0.1 * np.abs(strength).max((1, 2))[:, None]
    levels = np.where(clear, first, np.nan)[..., None] + rise[..., None] * [0.25, 0.5, 0.75]
    return replace(trial, controls=controls | {"levels": levels})


def _on_cpu(batch: Batch) -> dict[str, Array]:
    trainer = CompiledTrainer(batch)
    while not trainer.finished:
        trainer.advance()
    return trainer.record()


def _difference(
    trial: Batch, found: Mapping[str, Array], wanted: Mapping[str, Array]
) -> str | None:
    if (found["diverged"] != wanted["diverged"]).any():
        return "the kernel and the CPU differ in which runs diverge."
    # The flow may choose other steps, and then differs by its own error.
    rtol = np.max(trial.controls.get("rtol", 0))
    tolerance, sound = max(TOLERANCES[trial.layout.dtype], 100 * rtol), ~wanted["diverged"]
    for name in (*trial.recorded, "state"):
        ours, theirs = (record[name].reshape(len(sound), -1)[sound] for record in (found, wanted))
        if name == "least":  # its time is left to rounding wherever the test loss is flat
            ours, theirs = ours[:, :1], theirs[:, :1]
        scale = np.abs(np.nan_to_num(theirs)).max(axis=1, keepdims=True, initial=1e-300)
        if name in ("loss", "least"):  # a difference of numbers of the table's size, however small
            table = trial.constants.get("targets", trial.constants.get("values", np.empty(0)))
            scale += np.sum(table[sound] ** 2, axis=(1, 2))[:, None]
        gaps = np.where(np.isnan(ours) & np.isnan(theirs), 0, np.abs(ours - theirs) / scale)
        if not (worst := gaps.max(initial=0)) <= tolerance * (10 if name == "crossing" else 1):
            return f"the kernel's {name} differs from the CPU's by {worst:.1e} of its size."
    return None


def main() -> None:
    """The card's side: train the batch in a file on its device, and leave the record beside it."""
    signal.alarm(2 * SECONDS)  # in case the job is gone by then
    batch, device = pickle.loads((file := Path(sys.argv[1])).read_bytes())
    try:
        trainer = KernelTrainer(batch, device)
        trainer.steps_a_launch = 2  # so that a launch has to take up another's work
        while not trainer.finished:
            trainer.advance()
        file.with_name("record").write_bytes(pickle.dumps(trainer.record()))
    except DriverError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
