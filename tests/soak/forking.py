"""semdyn's controller and jobs as forks of this process, so that a restart costs next to nothing.

Starting Python, Snakemake and the compiler takes most of a disturbed sweep's time. Here the
controller, the jobs and the store are the real ones, and only Snakemake and the figures are
left out.
"""

import os
import signal
import sys
import traceback
from functools import partial
from unittest.mock import patch

import psutil

from semdyn.cli import main
from semdyn.controller import rules
from semdyn.controller.watchdog import RoundEnd
from semdyn.job.supervisor import STOP_SIGNALS

JOBS_AT_ONCE = 2


def forked(function, log):
    """A child process that calls `function`, prints to `log`, and exits with what it returns."""
    sys.stdout.flush()
    # Python prints and drops a KeyboardInterrupt that comes while it forks.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    pid = os.fork()
    if pid:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        return psutil.Process(pid)
    status = 1
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        with log.open("a") as output:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(output.fileno(), stream.fileno())
        status = function() or 0
    except SystemExit as stop:
        status = stop.code
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
        finally:
            os._exit(status)


def control(words):
    """Run a command of semdyn's, with forks in the place of Snakemake."""
    with patch("semdyn.controller.loop.run_round", _run_round):
        return main(words)


def _run_round(round_, plan, *_):
    store, running = round_.store, []
    steps = {m.name: partial(rules.train, round_, m.name, 1) for m in plan.manifests}
    store.log(round_.name, "report").parent.mkdir(parents=True, exist_ok=True)
    try:
        for name, step in (steps or {"report": partial(_publish, store)}).items():
            while len(running) >= JOBS_AT_ONCE:
                running = psutil.wait_procs(running, timeout=0.05)[1]
            running.append(forked(step, store.log(round_.name, name)))
        running = psutil.wait_procs(running)[1]
    finally:
        for process in psutil.wait_procs(running, timeout=0)[1]:
            process.terminate()
        psutil.wait_procs(running)
    return RoundEnd()


def _publish(store):
    rules.summarise(store, 1)
    with patch("semdyn.figures.report.FIGURES", []):
        rules.draw(store)
