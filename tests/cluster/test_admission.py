"""What a real SLURM says of a profile before anything is submitted, and whose jobs are whose."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest
from driving import TINY, opened, planned, until, write

from semdyn import InputError
from semdyn.cli import main
from semdyn.cluster import limits
from semdyn.cluster.admission import admit, with_cluster_limits
from semdyn.cluster.limits import NodeKind
from semdyn.cluster.profile import cluster_options
from semdyn.cluster.queue import QueueError, announce_jobs, cancel_jobs, forget_jobs, slurm_jobs
from semdyn.controller.watchdog import RoundEnd, Watchdog
from semdyn.errors import SetbackError
from semdyn.planning.options import request
from semdyn.store.folder import Store

pytestmark = pytest.mark.usefixtures("slurm")


def run(*command):
    return subprocess.check_output(command, text=True)


def queued(store, *options):
    name = f"--job-name={announce_jobs(store)}_0"
    run("sbatch", name, "--output=/dev/null", "--wrap=true", *options)


def site(tmp_path, text, device="cpu"):
    options = cluster_options(write(tmp_path, text, "site/config.yaml").parent, device=device)
    return with_cluster_limits(options, print)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    return planned(write(folder, TINY), folder / "r")[1].manifests[0]


def test_submit_refuses_a_misspelt_partition_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "default-resources: {slurm_partition: gpuu}", "site/config.yaml")
    assert main(["submit", str(write(tmp_path, TINY)), "--profile", "site"]) == 2
    assert "no partition gpuu. Did you mean gpu?" in capsys.readouterr().err
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("default-resources: {gpu_model: v100}", "1 v100 GPU; .*gpu has gpu:a100-80gb:2"),
        ("default-resources: {gres: 'gpu:3'}", "has 3 GPUs"),
        ("default-resources: {constraint: fast}", "Invalid feature"),
        ("default-resources: {slurm_partition: short, runtime: '1:00:00'}", "above the 4 minutes"),
        ("default-resources: {slurm_partition: short, mem: 2G}", "above the 1,000 megabytes"),
        ("default-resources: {mem_mb: 13000}", "above the 12,000 megabytes"),
        ("default-resources: {slurm_account: expired}", "temporarily.*Invalid account"),
        ("default-resources: {slurm_extra: \"'--exclusiv=x'\"}", "--exclusiv"),
        ("default-resources: {slurm_extra: \"'--time=5'\"}", "--time is not allowed.* runtime"),
        ("slurm-reservation: mine", "reservation is invalid"),
        ("latency-wiat: 5", "Did you mean latency-wait"),
        ("latency-wait: long", "latency-wait: invalid int"),
        ("slurm_partition: gpu", "default-resources: {slurm_partition"),
    ],
)
def test_what_would_never_start_is_refused(tmp_path, manifest, text, words):
    with pytest.raises(InputError, match=words):
        admit(site(tmp_path, text), [manifest], print)


@pytest.mark.parametrize("job", ["slurm_partition: gpuu", "constraint: fast"])
def test_a_rule_that_this_plan_does_not_use_is_tried_too(tmp_path, manifest, job):
    options = site(tmp_path, f"set-resources: {{train: {{{job}}}, train_cpu: }}", "auto")
    assert options.rule(manifest) == "train_cpu"
    with pytest.raises(InputError, match=r"gpuu|feature"):
        admit(options, [manifest], print)


def test_without_gpus_in_the_default_partition_all_jobs_go_to_cpus(monkeypatch, manifest):
    monkeypatch.setattr(NodeKind, "has", lambda _, model, count: not count)
    options = with_cluster_limits(cluster_options(None, device="auto"), print)
    assert options.device == "cpu"
    admit(options, [manifest], pytest.fail)


@pytest.mark.parametrize("job", ["gres: 'gpu:a100-80gb:2'", "gpu: 1, runtime: attempt * 9"])
def test_what_would_start_is_admitted_in_silence(tmp_path, manifest, job):
    admit(site(tmp_path, f"default-resources: {{{job}}}"), [manifest], pytest.fail)


def test_sbatch_decides_where_a_site_reroutes_jobs_and_forbids_mem(tmp_path, manifest, monkeypatch):
    script = '#!/bin/sh\ncase "$*" in *--mem*) exit 1;; esac'
    write(tmp_path, script, "bin/sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    text = "default-resources: {slurm_partition: alias, mem_mb: 0}"
    admit(site(tmp_path, text), [manifest], pytest.fail)


def test_a_silent_database_hides_no_limit_of_the_partition(tmp_path, manifest, monkeypatch, capsys):
    def ask(command):
        if command[0] == "sacctmgr":
            raise QueueError("sacctmgr failed")
        return real(command).replace("accounting_storage/none", "slurmdbd")

    real = limits.ask
    monkeypatch.setattr(limits, "ask", ask)
    options = site(tmp_path, "default-resources: {slurm_partition: short, constraint: fast}")
    assert options.limits["train"]["minutes"] == 4
    assert "QOS and account are unknown" in capsys.readouterr().out
    with pytest.raises(InputError, match="Invalid feature"):
        admit(options, [manifest], print)
    known = replace(options, limits={"train": {"minutes": 2}})
    assert with_cluster_limits(known, print) == known


def test_plan_cuts_jobs_for_the_partition(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "data: {model: four_items}\ntrain: {algorithm: gd, epochs: 1e7}\nseeds: 2000")
    jobs = []
    for partition in ("cpu", "short"):
        write(tmp_path, f"default-resources: [slurm_partition={partition}, gpu=0]", "s/config.yaml")
        assert main(["plan", "sweep.yaml", "--profile", "s", "--json"]) == 0
        jobs.append(json.loads(capsys.readouterr().out)["jobs"])
    assert jobs[0] < jobs[1]


def test_nodes_that_are_out_of_service_are_no_fault_of_the_profile(tmp_path, manifest, capsys):
    run("scontrol", "update", "NodeName=node1", "State=DRAIN", "Reason=maintenance")
    try:
        admit(site(tmp_path, "jobs: 1"), [manifest], print)
    finally:
        run("scontrol", "update", "NodeName=node1", "State=RESUME")
    assert "will wait" in capsys.readouterr().out


def test_first_tries_and_retries_stay_within_the_partition(tmp_path, manifest):
    settings = site(tmp_path, "default-resources: {slurm_partition: short}").job_settings(2)
    long = replace(manifest, seconds=1800)
    assert {request(long, settings, attempt)[2:] for attempt in (1, 3)} == {(4, 1000)}


def test_the_largest_request_is_within_the_limit_of_the_whole_cluster(tmp_path, manifest):
    asked = request(replace(manifest, memory=10**10), site(tmp_path, "jobs: 1").job_settings())
    store = Store(tmp_path)
    queued(store, f"--mem={asked.megabytes + 1}")
    queued(store, f"--mem={asked.megabytes}")
    until(lambda: [job.reason for job in slurm_jobs(store)] == ["MaxMemPerLimit"], 30)
    cancel_jobs(store, print, 0)


def test_cancel_needs_neither_the_folder_nor_a_controller(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    deleted, kept = Store(tmp_path / "pets"), Store(tmp_path / "pets2")
    for store in (deleted, kept):
        store.root.mkdir()
        queued(store, "--hold", f"--chdir={store.root}")
    shutil.rmtree(deleted.root)
    assert main(["cancel", "pets"]) == 0
    assert "Cancelled 1 SLURM job" in capsys.readouterr().out
    assert run("squeue", "--noheader", "--format=%Z").split() == [str(kept.root)]
    assert main(["cancel", "pets"]) == 2
    assert not deleted.root.exists()
    cancel_jobs(kept, print, 0)


def test_a_limit_that_is_lowered_overnight_ends_the_round(tmp_path):
    round_, _ = opened(write(tmp_path, TINY), tmp_path / "r")
    run("scontrol", "create", "PartitionName=night", "Nodes=node1", "MaxTime=10")
    options = site(tmp_path, "default-resources: {slurm_partition: night}")
    run("scontrol", "update", "PartitionName=night", "MaxTime=5")
    queued(round_.store, "--partition=night", "--time=10")
    dog = Watchdog(round_, options, 0.05, print)
    assert until(lambda: dog.check(all_stored=False), 30) == RoundEnd()
    assert with_cluster_limits(options, print).limits["train"]["minutes"] == 5
    cancel_jobs(round_.store, print, 0)


def test_a_colleague_sees_the_jobs_and_can_neither_stop_nor_hide_them(tmp_path, monkeypatch):
    store = Store(tmp_path)
    queued(store, "--hold")
    with monkeypatch.context() as colleague:
        colleague.setattr(os, "getuid", lambda: 65534)
        scancel = shutil.which("scancel")
        script = f'#!/bin/sh\nexec setpriv --reuid=65534 {scancel} "$@"'
        write(tmp_path, script, "bin/scancel").chmod(0o755)
        colleague.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
        with pytest.raises(SetbackError, match="belong to root"):
            cancel_jobs(store, print, 0)
        forget_jobs(store)
    assert len(slurm_jobs(store)) == 1
    cancel_jobs(store, print, 0)
    forget_jobs(store)
    assert not store.submitted.exists()
