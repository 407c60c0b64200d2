"""Slow disks, full disks, refusals and the queue's patience, without a cluster."""

import errno
import os
import threading
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from driving import PHASED, TINY, fill, opened, write

from semdyn import open_summary
from semdyn.cli import main
from semdyn.cli.status import describe
from semdyn.cluster import queue, submission
from semdyn.cluster.queue import SlurmJob, announce_jobs, slurm_jobs
from semdyn.cluster.submission import is_quota, will_pass
from semdyn.controller import rules, watchdog
from semdyn.controller.convergence import convergence_note
from semdyn.controller.recovery import await_shards
from semdyn.controller.status import SweepStatus
from semdyn.planning.options import JobOptions
from semdyn.store.folder import Store
from semdyn.store.job_records import Failure, write_failures
from semdyn.store.lease import Lease
from semdyn.store.shards import scan

POLICY = "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job su"


@pytest.fixture
def round_(tmp_path):
    round_, _ = opened(write(tmp_path, TINY), tmp_path / "r")
    round_.receipt("started").touch()
    return round_


@pytest.mark.parametrize(
    ("refusal", "quota", "passes"),
    [
        (f"sbatch: error: QOSMaxSubmitJobPerUserLimit\n{POLICY}", True, True),
        (f"sbatch: error: AssocGrpSubmitJobsLimit\n{POLICY}", True, True),
        (POLICY, True, True),
        (f"sbatch: error: QOSMaxWallDurationPerJobLimit\n{POLICY}", False, False),
        ("sbatch: error: Socket timed out on send/recv operation", False, True),
        ("sbatch: error: Unable to contact slurm controller (connect failure)", False, True),
        ("sbatch: error: invalid partition specified: gpuu", False, False),
    ],
)
def test_only_a_refusal_that_ends_by_itself_is_waited_out(refusal, quota, passes):
    assert (is_quota(refusal), will_pass(refusal)) == (quota, passes)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".nc", ".json"])
def test_a_file_that_shows_late_is_waited_for(tmp_path, suffix):
    store = Store(tmp_path / "r")
    fill(write(tmp_path, TINY), store.root)
    [path] = store.shards.glob(f"*{suffix}")
    hidden = path.rename(tmp_path / "hidden")
    with Lease(store):
        assert SweepStatus.read(store).to_json()["damaged"] == []
    timer = threading.Timer(0.1, hidden.rename, [path])
    await_shards(store, 60, lambda _: timer.start(), {path.stem})
    assert [len(found) for found in scan(store)] == [1, 0]


def night(round_, monkeypatch, jobs, *, hours=1, beating=False):
    """The watchdog's verdict, when it came, and the times at which it asked the queue."""
    clock, asked = SimpleNamespace(now=0), []
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(watchdog, "slurm_jobs", lambda _: asked.append(clock.now) or jobs)
    dog = watchdog.Watchdog(round_, JobOptions(), 10, print)
    round_.report("a", 0, 0, 0)
    for clock.now in range(0, 3600 * hours, 20):
        if beating:
            os.utime(round_.heartbeats, (clock.now, clock.now))
        ending = dog.check(all_stored=False)
        if ending:
            break
    return ending, clock.now, asked


def test_the_queue_is_not_asked_while_jobs_work_and_seldom_while_they_wait(round_, monkeypatch):
    waiting = [SlurmJob("1", "PENDING", "Priority")]
    assert night(round_, monkeypatch, waiting, beating=True)[::2] == (None, [])
    ending, _, asked = night(round_, monkeypatch, waiting)
    assert ending is None
    assert 0 < sum(time > 600 for time in asked) <= 25


def test_an_empty_queue_ends_the_round_unless_a_job_waits_to_be_submitted(round_, monkeypatch):
    ending, when, _ = night(round_, monkeypatch, [])
    assert (ending, when < 200) == (watchdog.RoundEnd(), True)
    write(round_.refusals, "QOSMaxSubmitJobPerUserLimit", "1.txt")
    ending, when, _ = night(round_, monkeypatch, [], hours=13)
    assert when // 3600 == 12
    assert "QOSMaxSubmitJobPerUserLimit" in ending.obstacle


@pytest.mark.parametrize(
    ("reason", "blocked", "never_starts"),
    [
        ("Priority", False, False),
        ("QOSMaxJobsPerUserLimit", False, False),
        ("AssocGrpGRES", False, False),
        ("BeginTime", False, False),
        ("AssocGrpCPUMinutesLimit", True, False),
        ("ReqNodeNotAvail, Reserved for maintenance", True, False),
        ("PartitionDown", True, False),
        ("PartitionTimeLimit", True, True),
        ("QOSMaxMemoryPerJob", True, True),
    ],
)
def test_there_is_no_time_left_where_no_job_can_start(round_, reason, blocked, never_starts):
    job = SlurmJob("1", "PENDING", reason)
    status = SweepStatus(**vars(SweepStatus.read(round_.store)) | {"jobs": [job]})
    assert (status.seconds_left is None, job.never_starts) == (blocked, never_starts)
    assert (f"no job can start: {reason}" in describe(status)) == blocked


def test_a_failure_counts_whole_runs_and_not_their_phases(tmp_path):
    round_, [manifest] = opened(write(tmp_path, PHASED + "seeds: 2"), tmp_path / "r")
    write_failures(round_.store, manifest.name, [Failure(manifest.runs, "no", "log", of_job=True)])
    status = SweepStatus.read(round_.store).to_json()
    assert status["failures"][0]["runs"] == status["failed"] == 3 * 2


def test_running_and_queued_count_whole_runs_too(tmp_path):
    sweep = write(tmp_path, PHASED.replace("[0.25, 0.5, 0.75]", "0.5") + "seeds: 6")
    round_, manifests = opened(sweep, tmp_path / "r", runs_per_job=4)
    round_.report(manifests[0].name, 0, 0, 0)
    seeds = {seed for _, own in manifests[0].runs for seed in own}
    assert len(seeds) < manifests[0].n_runs
    with Lease(round_.store):
        status = SweepStatus.read(round_.store).to_json()
    assert (status["running"], status["queued"]) == (len(seeds), 6 - len(seeds))


def test_status_says_why_a_job_does_not_use_its_kernel(round_):
    round_.report("a", 0, 0, 0, ["the kernel did not match the CPU"])
    assert "did not match the CPU (1 running job)" in describe(SweepStatus.read(round_.store))


@pytest.mark.parametrize(("then", "now"), [("north", None), (None, "south")])
def test_a_fresh_shell_asks_the_cluster_that_has_the_jobs(round_, monkeypatch, then, now):
    monkeypatch.setattr(os, "environ", {"SLURM_CLUSTERS": then} if then else {})
    line = f"7|RUNNING|None|me|{announce_jobs(round_.store)}_x"
    monkeypatch.setattr(os, "environ", {"SLURM_CLUSTERS": now} if now else {})
    monkeypatch.setattr(queue.shutil, "which", lambda name: name)
    monkeypatch.setattr(queue, "ask", lambda _, env: line * (env.get("SLURM_CLUSTERS") == then))
    assert [job.id for job in slurm_jobs(round_.store)] == ["7"]


def test_cancel_needs_no_space_on_the_disk(round_, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    stopped = []
    monkeypatch.setattr("semdyn.controller.recovery.cancel_jobs", lambda *_: stopped.append(1))
    monkeypatch.setattr(Path, "write_text", full)
    assert main(["cancel", str(round_.store.root)]) == 0
    assert stopped


def test_cancel_without_squeue_neither_claims_nor_forgets_the_jobs(round_, monkeypatch, capsys):
    announce_jobs(round_.store)
    monkeypatch.setenv("PATH", "")
    assert main(["cancel", str(round_.store.root)]) == 1
    assert "no squeue on this machine" in capsys.readouterr().err
    assert round_.store.submitted.exists()


def test_jobs_are_cancelled_though_the_terminal_has_gone(round_, monkeypatch):
    def gone(_):
        raise BrokenPipeError

    asked, line = [], f"7|RUNNING|None|me|{announce_jobs(round_.store)}"
    monkeypatch.setattr(queue.shutil, "which", lambda name: name)
    monkeypatch.setattr(queue, "ask", lambda command, _: asked.append(command) or line)
    with pytest.raises(BrokenPipeError):
        queue.cancel_jobs(round_.store, gone, 0)
    assert ["scancel", "7"] in asked


def test_jobs_are_submitted_where_other_users_processes_are_hidden(monkeypatch):
    def parent(process):
        if process.pid != os.getpid():
            raise psutil.AccessDenied
        return psutil.Process(os.getppid())

    monkeypatch.setattr(psutil.Process, "parent", parent)
    assert submission._descends_from(os.getppid())
    assert not submission._descends_from(os.getpid())


def test_submit_refuses_an_install_whose_sbatch_cannot_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(queue.shutil, "which", lambda name: name)
    monkeypatch.setattr("semdyn.cli.start.SLURM_COMMANDS", write(tmp_path, "", "sbatch").parent)
    assert main(["submit", str(write(tmp_path, TINY)), "--results", str(tmp_path / "r")]) == 2
    assert "chmod +x" in capsys.readouterr().err


def note_on(folder, text):
    sweep = write(folder, f"data: {{model: four_items}}\nseeds: 2\n{text}")
    store = Store(folder / "r")
    fill(sweep, store.root)
    rules.summarise(store, 1)
    return convergence_note(store), open_summary(store.root).converged


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("train: {t_max: [1, 20]}", "t_max (now up to 1)"),
        ("train: {algorithm: gd, learning_rate: 0.1, epochs: [1, 200]}", "epochs (now up to 1)"),
        ("train: {t_max: [6, 20]}\nrecord: {modes: 1, extra: [illusions]}", "t_max (now up to 6)"),
        ("phases: {a: {t_max: [1e-9, 20]}, b: {frozen: [1]}}", "b_t_max"),
    ],
)
def test_runs_that_were_cut_short_are_counted(tmp_path, text, advice):
    note, _ = note_on(tmp_path, text)
    assert note.startswith("2 of 4 runs had not converged")
    assert f"Raise {advice}" in note


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "record: {modes: 1}",
        "train: {weight_decay: 0.2}\nrecord: {modes: 1}",
        "phases: {a: {}, b: {lesion_weights: 0.8}}",
        "phases: {a: {t_max: 1}, b: {t_max: 1}}",
    ],
)
def test_those_that_lack_nothing_that_was_asked_for_are_not(tmp_path, text):
    note, converged = note_on(tmp_path, text)
    assert note is None and not converged.all()
