"""The faults. Each takes a trial and one of its jobs, or None, and returns whether it hit.

Some only leave an order for the site's next job, and hit once `sprung` finds it taken.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from itertools import count

import psutil
from driving import lives
from soak.trial import DISK_BYTES, SITE_SCRIPT, command

from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.lease import holder
from semdyn.store.ledger import Ledger


def within(seconds, condition):
    """Whether a condition comes to hold in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.05)
    return True


def _send(process, number):
    with suppress(psutil.NoSuchProcess):
        if lives(process):
            process.send_signal(number)
            return True
    return False


def _unharmed(job):
    return job is not None and not job.struck and lives(job.process)


def _below(process):
    with suppress(psutil.NoSuchProcess):
        return process.children(recursive=True)
    return []


def _running(trial, word):
    """The controller's descendants that have a word in their command line."""
    found = []
    for process in _below(trial.controller):
        with suppress(psutil.Error):
            found += [process] * (word in process.cmdline())
    return found


def kill_job(trial, job):
    """kill -9, also of a job that is just writing its last checkpoint."""
    return job is not None and _send(job.process, signal.SIGKILL) and within(5, _ended(job))


def _ended(job):
    return lambda: not lives(job.process)


def terminate_job(trial, job):
    return _unharmed(job) and _send(job.process, signal.SIGTERM)


def kill_controller(trial, job):
    """kill -9 of the controller alone, which leaves its jobs running."""
    killed = _send(trial.controller, signal.SIGKILL)
    return killed and trial.controller.wait() == -signal.SIGKILL


def interrupt_controller(trial, job):
    """Ctrl-C, or a terminal that closes. Both reach the whole process group."""
    # While Python itself starts, Ctrl-C gives a traceback that no program can prevent.
    alive = lives(trial.controller) and sum(trial.controller.cpu_times()[:2]) > 0.2
    if not alive or trial.signalled:
        return False
    os.killpg(trial.controller.pid, trial.rng.choice([signal.SIGINT, signal.SIGHUP]))
    return True


def kill_everything(trial, job):
    """kill -9 of the controller's whole process group, as when its machine dies."""
    if not lives(trial.controller):
        return False
    os.killpg(trial.controller.pid, signal.SIGKILL)
    return trial.controller.wait() == -signal.SIGKILL


def kill_snakemake(trial, job):
    return any(_send(process, signal.SIGKILL) for process in _running(trial, "--snakefile"))


def fill_disk(trial, job):
    """No room, or too little, until a job or the controller says so."""
    if not (_unharmed(job) or (lives(trial.controller) and not trial.signalled)):
        return False
    trial.disk_filled = True  # even where no log has room to say so
    before, slack = trial.complaints_of_a_full_disk(), trial.rng.choice([0, 4096, 16384])

    def noticed():
        size = psutil.disk_usage(str(trial.disk)).used + slack
        # This is refused if a write came in between; the next call fixes that.
        subprocess.run(["mount", "-o", f"remount,size={size}", trial.disk], capture_output=True)
        time.sleep(0.3)
        return trial.complaints_of_a_full_disk() > before

    try:
        return within(6, noticed)
    finally:
        command("mount", "-o", f"remount,size={DISK_BYTES}", trial.disk)


def prune_during_a_run(trial, job):
    """It must be refused, unless the controller has ended meanwhile."""
    controller = holder(trial.store)
    if not controller:
        return False
    status = trial.on_folder("prune", "--yes")
    assert status == 2 or holder(trial.store) != controller, "prune ran beside a controller"
    return status == 2


def _die_at_change(number, store):
    """Have this process killed just before it deletes or renames a file for the nth time."""
    changes = count(1)

    def watch(event, arguments):
        changing = event in ("os.remove", "os.rename") and os.path.lexists(arguments[0])
        if changing and str(store.leases) not in str(arguments[0]) and next(changes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


def kill_prune(trial, job):
    """The user stops the sweep and prunes it, which kill -9 ends at a random step."""
    if not trial.begun:
        return False
    trial.signalled = True
    kill_controller(trial, job)
    assert trial.on_folder("cancel") == 0
    store = trial.store
    finished, held = Ledger.read(store, store.sweep()).finished, checkpointed_runs(store)
    dying = partial(_die_at_change, trial.rng.randint(1, 8), store)
    status = trial.on_folder("prune", "--yes", before=dying)
    assert Ledger.read(store, store.sweep()).finished[finished].all(), "prune has lost runs"
    lost = held.keys() - checkpointed_runs(store).keys()
    assert all(store.sidecar(name).exists() for name in lost), "prune has lost a checkpoint"
    return status == -signal.SIGKILL


def _queue(*filters):
    return command(
        "squeue", "--noheader", "--qos=normal,scavenger", "--format=%i", *filters
    ).split()


def _on_a_node(job):
    return _unharmed(job) and job.slurm_id in _queue("--states=RUNNING")


def _cancel(slurm_id):
    subprocess.run(["scancel", slurm_id], capture_output=True)
    return slurm_id in _queue("--states=CANCELLED,COMPLETING")


def cancel_running_job(trial, job):
    return _on_a_node(job) and _cancel(job.slurm_id)


def cancel_waiting_job(trial, job):
    waiting = _queue("--states=PENDING")
    return bool(waiting) and _cancel(trial.rng.choice(waiting))


def requeue_job(trial, job):
    words = ["scontrol", "requeue", job and job.slurm_id]
    return _on_a_node(job) and not subprocess.run(words, capture_output=True).returncode


def preempt_job(trial, job):
    """An urgent job takes the whole node. By its QOS, ours is requeued or cancelled."""
    if not _on_a_node(job):
        return False
    log = trial.site / "log/slurmctld.log"

    def preemptions():
        return log.read_text().count(f"preempted JobId={job.slurm_id} ")

    before = preemptions()
    urgent = ["--account=lab", "--qos=urgent", "--exclusive", f"--nodelist={job.node}"]
    command("sbatch", *urgent, "--output=/dev/null", "--wrap=true")
    return within(5, lambda: preemptions() > before)


def crash_node(trial, job):
    """A node's daemons and all that runs on it die at once. Then it boots again."""
    if not _on_a_node(job):
        return False
    command(SITE_SCRIPT, "down", trial.site, job.node)
    spool = str(trial.site / "spool" / job.node)
    steps = {c.pid for c in psutil.net_connections("unix") if c.pid and c.laddr.startswith(spool)}
    doomed = []
    for pid in steps:
        with suppress(psutil.NoSuchProcess):
            step = psutil.Process(pid)
            doomed += [step, *_below(step)]
    killed = [process for process in doomed if _send(process, signal.SIGKILL)]
    command("scontrol", "update", f"NodeName={job.node}", "State=DOWN", "Reason=soak")
    command(SITE_SCRIPT, "up", trial.site, job.node)
    return job.process in killed


def crash_slurm(trial, job):
    """slurmctld dies, and stays away for longer than a question of the controller's waits."""
    if not (_on_a_node(job) and lives(trial.controller)):
        return False
    command(SITE_SCRIPT, "down", trial.site, "slurmctld")
    asked = within(15, lambda: any(_running(trial, word) for word in ("squeue", "sbatch")))
    time.sleep(12 * asked)
    command(SITE_SCRIPT, "up", trial.site, "slurmctld")
    return asked


def _arm(trial, fault, order, text=""):
    """Leave one of the orders of tests/cluster/quirks."""
    if trial.site / order not in trial.armed:
        (trial.site / order).write_text(text)
        trial.armed[trial.site / order] = fault
    return False


def fail_prolog(trial, job):
    return _arm(trial, fail_prolog, "fail-prolog")


def stall_slurm(trial, job):
    """slurmctld stands still for 25 s, while sbatch gives up after the usual 10."""
    return _arm(trial, stall_slurm, "stall", "25 10\n")


def refuse_for_now(trial, job):
    """The words of later versions of SLURM, from a stand-in."""
    reasons = ["MaxJobCount limit reached", "Rate limit exceeded, please retry later"]
    return _arm(trial, refuse_for_now, "refuse", trial.rng.choice(reasons))


def _no_shard_has_two_jobs():
    shards = _queue("--states=PENDING,RUNNING", "--format=%k")
    return len(shards) == len(set(shards))


def sprung(trial):
    """The armed faults that have hit since the last call. The site then recovers."""
    faults = [trial.armed.pop(order) for order in list(trial.armed) if not order.exists()]
    if fail_prolog in faults:
        drained = partial(command, "sinfo", "--noheader", "--states=DRAIN", "--format=%N")
        if within(10, lambda: drained().strip()):
            command("scontrol", "update", f"NodeName={drained().strip()}", "State=RESUME")
        command("scancel", "--qos=urgent", "--state=PENDING")  # in case it met the fault
    if stall_slurm in faults:
        assert within(60, lambda: not (trial.site / "stalled").exists())
        time.sleep(3)
        assert within(5, _no_shard_has_two_jobs), "a job that timed out was submitted again"
    return faults


# How often each is drawn, by place.
_ANYWHERE = {
    kill_job: 4,
    terminate_job: 3,
    kill_controller: 2,
    interrupt_controller: 1,
    kill_everything: 1,
    fill_disk: 3,
    prune_during_a_run: 0.5,
    kill_prune: 1,
}
WEIGHTS = {
    "forked": _ANYWHERE,
    "local": _ANYWHERE | {kill_snakemake: 2},
    "slurm": _ANYWHERE
    | {
        terminate_job: 0,
        interrupt_controller: 0.5,
        kill_everything: 0.5,
        kill_snakemake: 0.5,
        cancel_running_job: 4,
        cancel_waiting_job: 5,
        requeue_job: 5,
        preempt_job: 5,
        crash_node: 4,
        crash_slurm: 1,
        fail_prolog: 1.5,
        stall_slurm: 1,
        refuse_for_now: 1.5,
    },
}
OF_THE_CONTROLLER = {kill_controller, interrupt_controller, kill_everything}
OF_A_JOB = {
    kill_job,
    terminate_job,
    fill_disk,
    cancel_running_job,
    requeue_job,
    preempt_job,
    crash_node,
}
