"""The checks of `semdyn doctor`: whether a machine's devices train correctly, and how fast."""

import multiprocessing
import platform
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from semdyn.engine.batch import Batch, Trainer
from semdyn.engine.cuda.driver import Gpu
from semdyn.engine.paths import path_of, trainer_for
from semdyn.engine.training.batching import batch_of
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import start_runs
from semdyn.engine.training.task import Task
from semdyn.errors import last_line
from semdyn.job.device import cpu_name
from semdyn.planning.cost import KERNEL_START_SECONDS, Cost, Machine
from semdyn.planning.gpus import float64_speed, survey
from semdyn.planning.options import usable_cores
from semdyn.store.folder import Store
from semdyn.store.job_records import Diagnosis, write_findings
from semdyn.store.origins import this_code
from semdyn.sweep.expansion import expand
from semdyn.sweep.point import Point
from semdyn.wording import counted, listed

# The numbers of runs that are timed. The GPU's runs are copies of the core's.
CORE_RUNS, GPU_RUNS = 64, 16384
# A table whose loss falls to this share of its first value has been learned.
LEARNED = 1e-9
# If a GPU is this many times slower than assumed, the plan may give it too much work.
TOLERATED_SLOWNESS = 3
_DESCENT = {"learning_rate": 0.02, "epochs": 4000}
# The first is timed. All are checked on a GPU, where each exercises another part of the kernel.
PROBES: dict[str, dict[str, Any]] = {
    "gd": {"network": {"hidden": 4}, "train": {"algorithm": "gd", **_DESCENT}},
    "sgd": {
        "network": {"hidden": 32, "activation": "tanh"},
        "train": {"algorithm": "sgd", **_DESCENT},
    },
    "flow": {"network": {"hidden": 8}, "train": {"algorithm": "flow", "t_max": 20}},
}


def examine(*, needs_gpu: bool | None) -> Iterator[Diagnosis]:
    """Yield the findings on this machine. `needs_gpu` is None where that is unknown."""
    yield Diagnosis("semdyn", f"{this_code().release} on {platform.node()}")
    point, batch = _probe("gd")
    seconds, trainer = _timed(batch, "cpu")
    memory = psutil.virtual_memory().total / 1e9
    about = f"{counted(usable_cores(), 'core')} of {cpu_name()}, and {memory:,.0f} GB"
    if not _learned(trainer):
        fault = f"the {trainer.path} path does not learn a small table. Try SEMDYN_COMPILED=0"
        yield Diagnosis("CPU", f"{about}: {fault}, and report this.", sound=False)
    else:
        pace = f"a core trains {1 / seconds:,.0f} test runs a second on the {trainer.path} path"
        yield Diagnosis("CPU", f"{about}; {pace}")
    if needs_gpu is False:
        return
    verdicts = survey()
    if not verdicts and needs_gpu:
        absent = "the job sees none. Check how the profile asks for one, and its partition."
        yield Diagnosis("GPU", absent, sound=False)
    elif not verdicts:
        yield Diagnosis("GPU", "none; sweeps train on the CPU")
    for verdict in verdicts:
        gpu, topic = verdict.gpu, f"GPU {verdict.gpu.index}"
        objection = verdict.objection("auto")
        if objection:
            yield Diagnosis(topic, f"{objection} `--device auto` leaves it out.", sound=False)
            continue
        yield Diagnosis(topic, f"{gpu.name}, {gpu.memory / 1e9:.0f} GB; torch computes on it")
        try:
            yield _kernel_finding(topic, gpu)
            yield _speed_finding(topic, gpu, point, batch, seconds)
        except RuntimeError as error:  # as torch and the driver raise
            yield Diagnosis(topic, f"training on it failed: {last_line(error)}", sound=False)


def examine_apart(store: Store, *, needs_gpu: bool) -> None:
    """Examine the machine in a child process, and store the findings.

    The examination creates a CUDA context, and a GPU in exclusive-process mode admits only one. The
    child's context is gone before the caller starts its own work on the GPU.
    """
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=lambda: write_findings(store, examine(needs_gpu=needs_gpu)))
    child.start()
    child.join()
    if child.exitcode:
        text = f"its examination ended with status {child.exitcode}. Run `semdyn doctor` there."
        write_findings(store, [Diagnosis(platform.node(), text, sound=False)])


def _kernel_finding(topic: str, gpu: Gpu) -> Diagnosis:
    from semdyn.engine.cuda.check import objection

    device, batches = f"cuda:{gpu.index}", {name: _probe(name)[1] for name in PROBES}
    fused = {n: batch for n, batch in batches.items() if path_of(batch.layout, device) == "kernel"}
    if not fused:
        return Diagnosis(topic, "the fused kernel is switched off here, so it trains with torch")
    for name, batch in fused.items():
        why = objection(batch, device)
        if why:
            text = f"the fused kernel for {name} is refused, so jobs train with torch: {why}"
            return Diagnosis(topic, text, sound=False)
    return Diagnosis(topic, f"the fused kernel matches the CPU for {listed(fused)}")


def _speed_finding(topic: str, gpu: Gpu, point: Point, batch: Batch, core: float) -> Diagnosis:
    many = batch.part(np.arange(GPU_RUNS) % CORE_RUNS)
    seconds, trainer = _timed(many, f"cuda:{gpu.index}")
    if not _learned(trainer):
        text = f"its {trainer.path} path does not learn a small table. Use --device cpu."
        return Diagnosis(topic, text, sound=False)
    on_core = Cost.of(point, Machine("cpu"))
    on_gpu = Cost.of(point, Machine("cuda", speed=float64_speed(gpu)))
    latency = max(on_gpu.batch_seconds - KERNEL_START_SECONDS, 0)
    assumed = on_core.training_seconds / (on_gpu.training_seconds + latency / GPU_RUNS)
    text = (
        f"it trains {GPU_RUNS:,} test runs {core / seconds:,.3g} times as fast as a core, on the "
        f"{trainer.path} path; the plan assumes {assumed:,.3g} times"
    )
    if core / seconds < assumed / TOLERATED_SLOWNESS:
        text += ", so it may give this GPU too much. Compare with --device cpu."
    return Diagnosis(topic, text)


def _probe(name: str) -> tuple[Point, Batch]:
    document = {"name": "probe", "data": {"model": "four_items"}, "record": {"snapshots": 5}}
    point = expand(document | PROBES[name], Path()).points[0]
    phase = Phase(Task(point.build_model().table(0)), point.settings)
    return point, batch_of(start_runs([(phase, seed) for seed in range(CORE_RUNS)]), False)


def _timed(batch: Batch, device: str) -> tuple[float, Trainer]:
    """Train a batch, and return the seconds per run (without compilation) and the trainer."""
    trainer_for(batch.part(np.arange(CORE_RUNS)), device).advance()
    began, trainer = time.perf_counter(), trainer_for(batch, device)
    while not trainer.finished:
        trainer.advance()
    return (time.perf_counter() - began) / len(batch.state), trainer


def _learned(trainer: Trainer) -> bool:
    loss = trainer.record()["loss"]
    return bool((loss[:, -1] < LEARNED * loss[:, 0]).all())
