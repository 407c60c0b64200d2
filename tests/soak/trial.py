"""A trial: one sweep, on a small disk of its own, which a patient user sees through to its end."""

import os
import random
import re
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
from driving import COMMAND, assert_same_bits, job_logs, lives, until, write
from soak.forking import control, forked

from semdyn.cli import main
from semdyn.store.files import checksum
from semdyn.store.folder import Store
from semdyn.store.rounds import Round

SITE_SCRIPT = Path(__file__).with_name("site.sh")
DISK_BYTES = 2**30
OPTIONS = [
    "--runs-per-job",
    "48",
    "--checkpoint-seconds",
    "0.05",
    "--device",
    "cpu",
    "--cores",
    "2",
]
PROFILE = """
jobs: 3
slurm-init-seconds-before-status-checks: 2
seconds-between-status-checks: 2
latency-wait: 2
set-resources: {{train: {{slurm_account: lab, qos: {qos}, gpu: 0}}}}
"""
# The site's limit, which a job's first try is within and a later one would exceed.
SITE_MEGABYTES = 1500
# The seeds of two earlier sweeps in the folder, whose shards go unused in whole or in part.
EARLIER_SEEDS = ("[1000, 1001]", "[0, 1, 1002, 1003]")
NO_ROOM = re.compile("No space left|quota is full")


def command(*words):
    """What a program prints. It must succeed, and so it outwaits a SLURM that has stalled."""
    patient = Path(os.environ["SLURM_CONF"]).with_name("patient.conf")
    environment = os.environ | {"SLURM_CONF": str(patient)} if patient.exists() else None
    return subprocess.check_output([*map(str, words)], text=True, env=environment)


def leave_earlier_sweeps(sweep, results):
    """Make the folder in which a sweep begins, so that `prune` has something to free."""
    results.mkdir(parents=True, exist_ok=True)
    for seeds in EARLIER_SEEDS:
        words = ["run", str(sweep), "--results", str(results), "--set", f"seeds={seeds}", *OPTIONS]
        assert forked(partial(control, words), results / "terminal.log").wait() == 0


@contextmanager
def site(folder):
    """The SLURM site of site.sh, which this process and its children then talk to."""
    os.environ["SITE_MEGABYTES"] = str(SITE_MEGABYTES)
    command(SITE_SCRIPT, "start", folder)
    write(folder, f"Include {folder}/slurm.conf\nMessageTimeout=60\n", "patient.conf")
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    os.environ["PATH"] = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    try:
        yield folder
    finally:
        command(SITE_SCRIPT, "stop", folder)
        os.environ["SLURM_CONF"] = os.devnull


@dataclass(eq=False)
class Job:
    """One attempt at a shard."""

    shard: str
    process: psutil.Process
    slurm_id: str | None
    node: str | None
    struck: bool = False


class Trial:
    """A sweep under way. `place` is forked, local or slurm; `site` is the latter's folder."""

    def __init__(self, sweep, earlier, folder, place, site, rng: random.Random):
        self.sweep, self.folder, self.place, self.site, self.rng = sweep, folder, place, site, rng
        self.disk, self.terminal = folder / "disk", folder / "terminal.log"
        self.store = Store(self.disk / sweep.stem)
        self.controller, self._earlier = None, Store(earlier)
        self.armed = {}  # the faults that wait for the next job, by the file that orders each
        self.signalled = self.disk_filled = False  # under the present controller
        self.tally = Counter()
        self._jobs, self._stored = {}, {}
        write(folder, PROFILE.format(qos=rng.choice(["normal", "scavenger"])), "site/config.yaml")

    def __enter__(self):
        self.disk.mkdir()
        command("mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "soak", self.disk)
        shutil.copytree(self._earlier.root, self.store.root, symlinks=True)
        return self

    def __exit__(self, failure, *_):
        for order in self.armed:
            order.unlink(missing_ok=True)
        if failure:
            if self.controller and lives(self.controller):
                os.killpg(self.controller.pid, signal.SIGKILL)
            subprocess.run([*COMMAND, "cancel", self.store.root], capture_output=True)
            command("cp", "-a", self.disk, self.folder / "kept")
        command("umount", "--lazy", self.disk)

    @property
    def begun(self):
        """Whether the sweep has taken the earlier one's place in the folder."""
        return checksum(self.store.sweep_file) != checksum(self._earlier.sweep_file)

    def on_folder(self, name, *options, before=lambda: None):
        """The exit status of one of semdyn's commands. `before` is first called in its process."""

        def call():
            before()
            return main([name, str(self.store.root), *options])

        return forked(call, self.terminal).wait()

    def start(self):
        """Start a controller: with the first command again, or with `resume`."""
        words = ["run", self.sweep]
        if self.place == "slurm":
            words = ["submit", self.sweep, "--wait", "--profile", self.folder / "site"]
        words += ["--results", self.disk, *OPTIONS]
        if self.begun and self.rng.random() < 0.7:
            words = ["resume", self.store.root, "--wait"]
        words = [*map(str, words)]

        def begin():
            os.setsid()
            if self.place == "forked":
                return control(words)
            return os.execv(COMMAND[0], [*COMMAND, *words])

        self.controller = forked(begin, self.terminal)
        self.signalled = self.disk_filled = False
        until(lambda: os.getpgid(self.controller.pid) == self.controller.pid)

    def exit_status(self):
        """The controller's, or None while it lives."""
        return None if lives(self.controller) else self.controller.wait()

    def jobs(self):
        """The jobs at work, by their heartbeats."""
        found = []
        for round_ in Round.all(self.store)[-2:]:
            for shard, progress in round_.progress().items():
                with suppress(psutil.Error):
                    process = progress.process.handle()
                    if process is None:
                        continue
                    if process not in self._jobs:
                        names = process.environ()
                        where = names.get("SLURM_JOB_ID"), names.get("SLURMD_NODENAME")
                        self._jobs[process] = Job(shard, process, *where)
                    found.append(self._jobs[process])
        return found

    def complaints_of_a_full_disk(self):
        return len(NO_ROOM.findall(self.terminal.read_text() + job_logs(self.store.root)))

    def check_nothing_lost(self):
        """A shard that the sweep has stored stays, with the same bytes."""
        earlier = tuple(path.stem for path in self._earlier.shards.glob("*.json"))
        for sidecar in self.store.shards.glob("*.json"):
            if sidecar.stem not in self._stored and not sidecar.stem.startswith(earlier):
                self._stored[sidecar.stem] = checksum(self.store.shard(sidecar.stem))
        for name, digest in self._stored.items():
            assert self.store.sidecar(name).exists(), f"the stored shard {name} is gone"
            assert checksum(self.store.shard(name)) == digest, f"the shard {name} has changed"

    def check_finished(self, reference):
        """The sweep is whole, equals the undisturbed one, and has left nothing running."""
        assert_same_bits(self.store.root, reference)
        resumed = job_logs(self.store.root).count("Resuming from a checkpoint")
        assert self.on_folder("prune", "--yes") == 0
        assert not any(self.store.shard(p.stem).exists() for p in self._earlier.shards.iterdir())
        self.check_nothing_lost()
        assert_same_bits(self.store.root, reference)
        assert self.store.report.exists()
        assert not (self.store.root / "damaged").exists(), "a fault damaged a file"
        assert "Traceback" not in self.terminal.read_text(), "the controller crashed"
        assert not [job for job in self._jobs.values() if lives(job.process)]
        self.tally["jobs"] = len(self._jobs)
        self.tally["jobs that went on from a checkpoint"] = resumed
