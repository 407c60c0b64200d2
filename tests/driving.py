"""Drives semdyn as a user does: sweep files in a folder, and commands in their own processes."""

import io
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import xarray as xr

import semdyn
from semdyn.cli import main
from semdyn.job import work
from semdyn.job.runner import run_shard
from semdyn.planning.options import JobOptions
from semdyn.planning.plan import make_plan
from semdyn.planning.refinement import latest_round
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.store.rounds import Round
from semdyn.sweep.expansion import load

CHECKOUT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "semdyn"]
TINY = """
data: {model: four_items}
network: {eps0: [1e-3, 1e-6]}
record: {snapshots: 5}
seeds: 3
"""
PHASED = """
data: {model: four_items}
train: {algorithm: gd, learning_rate: 0.05, epochs: 200}
record: {snapshots: 5}
phases: {first: {}, relearn: {lesion_units: [0.25, 0.5, 0.75], optimizer: adam, epochs: 20}}
"""


def write(folder, text, name="sweep.yaml"):
    path = Path(folder) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def networks_guide(folder):
    """Write the guide's blocks that begin with a file's name, and return the other blocks."""
    page, others = (CHECKOUT / "docs/guide/networks.md").read_text(), []
    for block in re.findall(r"```\w+\n(.*?)```", page, re.DOTALL):
        if block.startswith("# "):
            write(folder, block, block.split()[1])
        else:
            others.append(block)
    return others


def call(folder, *arguments, expect=0, **more):
    """Run a command in a process of its own, and check its exit status unless `expect` is None."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=400,
        **more,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert expect is None or done.returncode == expect, done.stdout + done.stderr + logs(folder)
    return done


def call_here(folder, *arguments, expect=0):
    """Like `call`, but in this process, which saves a second. It is not for starting sweeps."""
    stdout, stderr = io.StringIO(), io.StringIO()
    on_sigterm = signal.getsignal(signal.SIGTERM)
    with chdir(folder), redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as refusal:  # by argparse
            status = refusal.code
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)
    done = subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())
    assert expect is None or status == expect, done.stdout + done.stderr + logs(folder)
    return done


def logs(folder):
    return "".join(
        f"\n--- {p}\n{p.read_text()[-1500:]}" for p in sorted(Path(folder).rglob("*.log"))[-8:]
    )


def ask(folder, *arguments):
    """Return the JSON that a command prints."""
    return json.loads(call_here(folder, *arguments, "--json", expect=None).stdout)


def begin(folder, *arguments):
    """Start a command in a process group of its own, as a shell would start it."""
    with (Path(folder) / "terminal.log").open("a") as output:
        return subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            cwd=folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )


def kill_all(process):
    """`kill -9` of a command that `begin` started, and of all that it started."""
    members = []
    with suppress(psutil.NoSuchProcess):
        members = psutil.Process(process.pid).children(recursive=True)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    until(lambda: not any(lives(member) for member in members))


def lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def until(condition, seconds=180):
    """Wait for a condition, and return its value. A costly one is tried less often."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        result = condition()
        if result:
            return result
        now = time.monotonic()
        assert now < deadline, "waited in vain"
        time.sleep(min(0.05 + 10 * (now - began), 0.3))


def results(folder):
    """The summary and the trajectories, without what tells how they came about."""
    both = [semdyn.open_summary(folder), semdyn.open_trajectories(folder).compute()]
    return xr.merge(both, compat="no_conflicts", join="exact", combine_attrs="drop")


def assert_same_bits(folder, other):
    found = results(folder)
    assert (found.status == 0).all()
    xr.testing.assert_equal(found, results(other))


def planned(path, root, settings=(), **options):
    """A sweep's store and its plan. Nothing is written."""
    store = Store(Path(root))
    return store, make_plan(
        store, Ledger.read(store, latest_round(store, load(path, settings))), JobOptions(**options)
    )


def opened(path, root, settings=(), **options):
    """A frozen round of a sweep, and its manifests."""
    store, plan = planned(path, root, settings, **options)
    JobOptions(**options).write(store)
    store.freeze(plan.ledger.sweep)
    round_ = Round.new(store)
    round_.open(plan.manifests, JobOptions(**options).job_settings())
    return round_, plan.manifests


def fill(path, root, settings=(), jobs=None, **options):
    """Run the first `jobs` jobs in this process, without Snakemake. Returns the runs trained."""
    round_, manifests = opened(path, root, settings, **options)
    for manifest in manifests[:jobs]:
        assert run_shard(round_, manifest.name)
    return sum(manifest.n_runs for manifest in manifests[:jobs])


def fill_in_rounds(path, root, settings=(), **options):
    """Run a sweep to its end. Returns the phases of runs that took steps, and each round's jobs."""
    trained, jobs, begin = [], [], work.begin

    def counting(problems, *arguments):
        trained.extend(problem for problem in problems if problem.settings.end)
        return begin(problems, *arguments)

    promised = planned(path, root, settings, **options)[1].trainings
    with patch.object(work, "begin", counting):
        while True:
            round_, manifests = opened(path, root, settings, **options)
            if not manifests:
                break
            assert len(jobs) < 4
            for manifest in manifests:
                run_shard(round_, manifest.name)
            jobs.append(len(manifests))
    assert len(trained) == promised
    return len(trained), jobs


def flip_a_byte(path, share=0.5):
    data = bytearray(path.read_bytes())
    data[int(share * len(data))] ^= 0x10
    path.write_bytes(data)


# However fast training gets, each run of this sweep takes a while, in a batch of its own.
SLOW = """
data: {model: tree, n_features: 20}
network: {hidden: {linspace: [2, 17, 16]}}
train: {algorithm: gd, learning_rate: 0.01, t_max: 8}
record: {snapshots: 5, extra: [slow.py:pause]}
"""
# While the file that $HOLD names exists, a job can be caught at work even on a busy machine.
# PAUSE=0 is for the stretches in which no test interrupts it.
SLOW_CODE = """
import os, time
def pause(loss):
    held = os.path.exists(os.environ.get("HOLD", ""))
    time.sleep(4 if held else float(os.environ.get("PAUSE", 0.3)))
    return loss[-1]
"""
SLOW_OPTIONS = ["--runs-per-job", "8", "--checkpoint-seconds", "0.1", "--device", "cpu"]


def slow_sweep(folder):
    write(folder, SLOW_CODE, "slow.py")
    return write(folder, SLOW)


def without_pauses():
    return os.environ | {"PAUSE": "0"}


def checkpointed(root):
    return until(lambda: list(Path(root).glob("checkpoints/*.npz")))


def job_logs(root):
    return "".join(path.read_text() for path in sorted(Path(root).glob("logs/*/*.log")))
