"""Gives every process of a test a GPU that is quick to start, and is really the CPU."""

import runpy
import sys
from pathlib import Path

# Python loads only the first sitecustomize on its path.
runpy.run_path(str(Path(__file__).parents[2] / "one_figure" / "sitecustomize.py"))

if any(word.endswith((".py", "semdyn")) for word in sys.orig_argv):  # a job, or the command
    from semdyn.engine import paths
    from semdyn.engine.cuda.driver import Gpu
    from semdyn.planning import cost, gpus

    CARD, real = Gpu(0, "Fake A100", (8, 0), 40 * 10**9, 108), paths.trainer_for
    refusals = []

    def trainer_for(batch, device):
        if device != "cpu":
            refusals.append("it differs from the CPU")
        return real(batch, "cpu")

    paths.trainer_for, paths.kernel_refusals = trainer_for, lambda: refusals
    gpus.visible_gpus, gpus.verdict = lambda: [CARD], lambda _: gpus.Verdict(CARD, None, None)
    gpus.survey = lambda: [gpus.verdict(CARD)]
    cost.CUDA_START_SECONDS = cost.KERNEL_START_SECONDS = cost.THREAD_EFFORT_SECONDS = 1e-12
