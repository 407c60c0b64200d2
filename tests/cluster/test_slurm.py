"""Against a real SLURM. Stubs stand in only for what this cluster cannot be made to do."""

import os
import shutil
import signal
import subprocess

import matplotlib
import psutil
import pytest
import xarray as xr
from driving import (
    COMMAND,
    PHASED,
    SLOW_OPTIONS,
    TINY,
    ask,
    assert_same_bits,
    begin,
    call,
    call_here,
    checkpointed,
    job_logs,
    lives,
    networks_guide,
    results,
    slow_sweep,
    until,
    without_pauses,
    write,
)

import semdyn
from semdyn.controller.status import SweepStatus
from semdyn.store.folder import Store

pytestmark = pytest.mark.usefixtures("slurm", "one_figure")

QUICK = """
slurm-init-seconds-before-status-checks: 1
seconds-between-status-checks: 1
latency-wait: 1
"""
QUOTA = """\
sbatch: error: QOSMaxSubmitJobPerUserLimit
sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit)
"""
KILLER = """
import ctypes, time
def kill(seed):
    time.sleep(0.6)  # so that a checkpoint follows each run
    return ctypes.string_at(0) if seed == 1 else seed
"""
SUBMIT = ["submit", "sweep.yaml", "--profile", "site"]


@pytest.fixture
def root(tmp_path):
    slow_sweep(tmp_path)
    write(tmp_path, QUICK, "site/config.yaml")
    yield tmp_path / "results/sweep"
    call_here(tmp_path, "cancel", "results/sweep", expect=None)


def jobs(root, states="all"):
    """The sweep's jobs, each as `scontrol` shows it."""
    lines = subprocess.check_output(["scontrol", "show", "job", "--oneliner"], text=True)
    found = [dict(f.partition("=")[::2] for f in line.split()) for line in lines.splitlines()]
    ours = [job for job in found if job.get("WorkDir") == str(root)]
    return [job for job in ours if states == "all" or job["JobState"] in states]


def stub(tmp_path, monkeypatch, name, script):
    write(tmp_path, f"#!/bin/sh\nreal={shutil.which(name)}\n{script}\n", f"bin/{name}").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)


def test_a_detached_sweep_asks_for_gpus_and_equals_the_local_one(tmp_path, root, slow_reference):
    write(
        tmp_path, QUICK + "jobs: 1\ndefault-resources: [slurm_partition=gpu]\n", "site/config.yaml"
    )
    call(tmp_path, *SUBMIT, *SLOW_OPTIONS)
    assert ask(tmp_path, "status", root)["active"]
    assert "already running" in call(tmp_path, *SUBMIT, expect=2).stderr
    (tmp_path / "slow.py").write_text("raise SystemExit")
    (tmp_path / "sweep.yaml").write_text("edited while jobs wait")

    checkpointed(root)
    status = ask(tmp_path, "status", root)
    assert status["running"] + status["queued"] + status["done"] == 16
    assert status["queued"] + status["done"] >= 8
    assert status["seconds_left"] > 0
    until(lambda: list(root.glob("shards/*.json")))
    call_here(tmp_path, "pull", root, "--to", "partial.nc")
    partial = xr.load_dataset(tmp_path / "partial.nc")
    assert (partial.status == 1).sum() == partial.final_loss.isnull().sum() == 8

    assert "16 of 16 runs done" in call(tmp_path, "status", root, "--watch", "1").stdout
    assert "report.html" in (root / "logs/controller.log").read_text()
    asked = [(job["Partition"], job["TresPerJob"]) for job in jobs(root)]
    assert asked == [("gpu", "gres:gpu:1")] * 2
    assert_same_bits(root, slow_reference)


def test_scancel_and_requeue_in_mid_training(tmp_path, root, slow_reference, monkeypatch):
    hold = write(tmp_path, "", "hold")
    monkeypatch.setenv("HOLD", str(hold))
    monkeypatch.setenv("PAUSE", "0")
    # Checkpoints come only from the signal here, and not from the timer.
    process = begin(tmp_path, *SUBMIT, "--runs-per-job", "8", "--device", "cpu", "--wait")
    until(lambda: job_logs(root).count("Training 8 runs") == 2)
    cancelled, requeued = (job["JobId"] for job in jobs(root))
    subprocess.run(["scancel", cancelled], check=True)
    subprocess.run(["scontrol", "requeue", requeued], check=True)
    until(lambda: [job for job in jobs(root, ["PENDING"]) if job["JobId"] == requeued])
    hold.unlink()
    subprocess.run(["scontrol", "update", f"JobId={requeued}", "StartTime=now"], check=True)
    assert process.wait(300) == 0

    assert job_logs(root).count("Resuming from a checkpoint") == 2
    by_id = {job["JobId"]: job for job in jobs(root)}
    retry = by_id[max(by_id, key=int)]
    assert len(by_id) == 3
    assert retry["TimeLimit"] > by_id[cancelled]["TimeLimit"]
    assert int(retry["MinMemoryNode"][:-1]) > int(by_id[cancelled]["MinMemoryNode"][:-1])
    assert_same_bits(root, slow_reference)


def test_a_killed_controller_leaves_jobs_that_resume_takes_over(tmp_path, root, slow_reference):
    write(tmp_path, QUICK + "set-resources: {train: {gres: 'gpu:2'}}\n", "site/config.yaml")
    call(tmp_path, *SUBMIT, *SLOW_OPTIONS)
    controller = ask(tmp_path, "status", root)["controller"]["pid"]
    checkpointed(root)
    os.kill(controller, signal.SIGKILL)
    status = ask(tmp_path, "status", root)
    assert status["active"]
    assert status["controller"] is None
    orphans = {job["JobId"] for job in jobs(root)}

    assert "Stopping" in call(tmp_path, "resume", root, "--wait", env=without_pauses()).stdout
    old, new = (
        [j for j in jobs(root) if (j["JobId"] in orphans) == kind] for kind in (True, False)
    )
    assert min(job["SubmitTime"] for job in new) >= max(job["EndTime"] for job in old)
    assert {(job.get("TresPerNode"), job.get("TresPerJob")) for job in new} == {
        ("gres:gpu:2", None)
    }
    assert_same_bits(root, slow_reference)


def test_a_job_without_its_cuda_fails_clearly_and_cancel_empties_the_queue(
    tmp_path, root, monkeypatch
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    write(tmp_path, TINY)
    write(tmp_path, QUICK + "retries: 0\ndefault-resources: {gpu: 1}\n", "site/config.yaml")
    done = call(tmp_path, *SUBMIT, "--wait", expect=1)
    assert "6 failed: RuntimeError: this job was meant for CUDA" in done.stdout

    write(tmp_path, QUICK + "default-resources: {slurm_extra: \"'--hold'\"}\n", "site/config.yaml")
    monkeypatch.setenv("SQUEUE_PARTITION", "gpu")  # which would hide the job from a plain squeue
    call(tmp_path, *SUBMIT)
    until(lambda: jobs(root, ["PENDING"]))
    told = call_here(tmp_path, "status", root, expect=1).stdout
    assert "no job can start: JobHeldUser" in told
    assert "time left" not in told
    call_here(tmp_path, "cancel", shutil.copytree(root, tmp_path / "copy", symlinks=True))
    assert jobs(root, ["PENDING"])
    os.kill(ask(tmp_path, "status", root)["controller"]["pid"], signal.SIGKILL)
    moved = root.rename(tmp_path / "moved")
    call_here(tmp_path, "cancel", moved)
    assert not jobs(root, ["PENDING", "RUNNING"])
    assert not ask(tmp_path, "status", moved)["active"]


def test_a_controller_in_a_job_outlasts_a_refusal_and_a_misleading_sacct(
    tmp_path, root, monkeypatch
):
    write(tmp_path, TINY)
    site = QUICK + "slurm-status-command: sacct\nretries: 0\ndefault-resources: {gpu: 0}\n"
    write(tmp_path, site, "site/config.yaml")
    sbatch = shutil.which("sbatch")
    # The first job is refused. The second is accepted and lost, and sacct calls it cancelled.
    stub(tmp_path, monkeypatch, "sacct", "echo '999999|CANCELLED by 0'")
    stub(
        tmp_path,
        monkeypatch,
        "sbatch",
        'case "$*" in *--test-only*) exec "$real" "$@";; esac\n'
        f"mkdir {tmp_path}/1 2>&- && echo 'sbatch: error: a plugin has failed' >&2 && exit 1\n"
        f'mkdir {tmp_path}/2 2>&- && echo 999999 && exit 0\nexec "$real" "$@"',
    )
    command = " ".join([*COMMAND, *SUBMIT, "--wait"])
    subprocess.run(
        [sbatch, "--mem=2000", "--wrap", f"{command}; echo ended $?"], cwd=tmp_path, check=True
    )
    until(lambda: any("ended" in log.read_text() for log in tmp_path.glob("slurm-*.out")), 300)
    [log] = tmp_path.glob("slurm-*.out")
    assert "ended 0" in log.read_text()
    [job] = jobs(root)
    assert "gpu" not in job["TRES"] + job.get("TresPerJob", "")


@pytest.mark.soak
def test_a_bad_night(tmp_path, monkeypatch):
    """A short partition, a full quota, a run that crashes, an odd folder and no HOME, at once."""
    write(tmp_path, KILLER, "killer.py")
    write(tmp_path, "data: {model: four_items}\nrecord: {extra: [killer.py:kill]}\nseeds: 2")
    job = "{slurm_partition: short, gpu_model: a100-80gb}"
    write(tmp_path, QUICK + f"retries: 1\ndefault-resources: {job}\n", "site/config.yaml")
    full = write(tmp_path, QUOTA, "full")
    stub(tmp_path, monkeypatch, "sbatch", f'cat {full} >&2 2>&- && exit 1\nexec "$real" "$@"')
    monkeypatch.setenv("MPLCONFIGDIR", matplotlib.get_cachedir())
    monkeypatch.setenv("HOME", str(full))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    root = tmp_path / "it's$(a)%j$b/sweep"
    hook = '{ echo "$SEMDYN_SWEEP $SEMDYN_OUTCOME"; cat; } > draft; mv draft mail'
    options = ["--results", root.parent, "--device", "cpu", "--checkpoint-seconds", "0.01"]
    try:
        assert "quota of jobs is full" in call(tmp_path, *SUBMIT, *options, "--on-end", hook).stdout
        until(lambda: SweepStatus.read(Store(root)).refusal)
        status = SweepStatus.read(Store(root)).to_json()
        assert "QOSMaxSubmitJobPerUserLimit" in status["obstacle"]
        assert (status["failed"], status["seconds_left"]) == (0, None)
        full.unlink()
        until((tmp_path / "mail").exists, 400)
    finally:
        call_here(tmp_path, "cancel", root)

    mail = (tmp_path / "mail").read_text()
    assert mail.startswith("sweep incomplete\nsweep: 1 of 2 runs done, 1 failed")
    assert "the run seed=1 kills its job with SIGSEGV" in mail
    assert "killer.py" in job_logs(root)  # the line that crashed
    asked = sorted(jobs(root), key=lambda job: int(job["JobId"]))
    assert {(j["TimeLimit"], j["TresPerJob"]) for j in asked} == {
        ("00:04:00", "gres:gpu:a100-80gb:1")
    }
    assert max(int(job["MinMemoryNode"][:-1]) for job in asked) == 1000
    assert job_logs(root).count("Training 2 runs") == 2  # so the refusals cost no try


@pytest.mark.soak
def test_later_phases_go_on_from_the_weights_that_another_job_kept(tmp_path, root):
    path = write(tmp_path, PHASED)
    call(tmp_path, *SUBMIT, "--runs-per-job", "2", "--device", "cpu", "--wait")
    assert len(jobs(root)) == 3
    xr.testing.assert_equal(results(root).loss.variable, semdyn.simulate(path).loss.variable)


def test_a_stall_a_full_cluster_and_a_failed_prolog_cost_one_more_job(tmp_path, root, slurm):
    write(tmp_path, TINY)
    write(slurm, "MaxJobCount limit reached", "refuse")
    write(slurm, "5 1", "stall")
    write(slurm, "", "fail-prolog")
    process = begin(tmp_path, *SUBMIT, "--device", "cpu", "--wait")
    try:
        until(lambda: "could not launch" in (tmp_path / "terminal.log").read_text())
    finally:
        subprocess.run(["scontrol", "update", "NodeName=node1", "State=RESUME"], check=True)
    until(lambda: jobs(root, ["COMPLETED"]))
    process.terminate()  # to spare the figures
    process.wait(60)
    assert SweepStatus.read(Store(root)).ledger.complete
    assert "launch failed requeued held" in (tmp_path / "terminal.log").read_text()
    assert not {"refuse", "stall"} & {path.name for path in slurm.iterdir()}
    assert [job["JobState"] for job in jobs(root)] == ["CANCELLED", "COMPLETED"]
    assert job_logs(root).count("Training 6 runs") == 1


def test_status_says_why_jobs_fail_and_deleting_the_folder_cancels_them(
    tmp_path, root, monkeypatch
):
    write(tmp_path, TINY)
    write(tmp_path, QUICK + "retries: 0\n", "site/config.yaml")
    stub(tmp_path, monkeypatch, "srun", "echo 'srun: fatal: no such plugin' >&2; exit 1")
    # Only the first job starts.
    script = f'case "$*" in *--parsable*) mkdir {tmp_path}/1 2>&- || set -- --hold "$@";; esac'
    stub(tmp_path, monkeypatch, "sbatch", f'{script}\nexec "$real" "$@"')
    call(tmp_path, *SUBMIT, "--device", "cpu")
    until(lambda: len(jobs(root)) == 2)
    assert (
        "6 failed: srun: fatal: no such plugin"
        in call_here(tmp_path, "status", root, expect=1).stdout
    )
    assert " sweep-se " in subprocess.check_output(["squeue"], text=True)

    controller = psutil.Process(ask(tmp_path, "status", root)["controller"]["pid"])
    shutil.rmtree(root)
    until(lambda: not lives(controller))
    assert [job["JobState"] for job in jobs(root)] == ["FAILED", "CANCELLED"]
    assert not root.exists()


def test_the_guides_module_trains_as_it_does_here(tmp_path):
    *_, commands = networks_guide(tmp_path)
    write(tmp_path, QUICK, "profiles/site/config.yaml")
    for command in commands.splitlines():
        call(tmp_path, *command.split()[1:])
    assert jobs(tmp_path / "results/hub", ["COMPLETED"])
    pulled, here = xr.load_dataset(tmp_path / "hub.nc"), semdyn.simulate(tmp_path / "hub.yaml")
    assert (pulled.t_half.values == here.t_half.values).all()
