"""What sites say and do, with stand-ins for SLURM. test_slurm.py has the real one."""

import os
import random
import re
import shlex
import subprocess
from types import SimpleNamespace

import pytest
from driving import write

from semdyn import InputError
from semdyn.cluster import queue, submission
from semdyn.cluster.admission import sbatch_options
from semdyn.cluster.queue import SlurmJob, announce_jobs, cancel_orphans, slurm_jobs
from semdyn.cluster.resources import for_the_plugin, unquoted
from semdyn.cluster.submission import RefusalError, one_line, will_pass
from semdyn.planning.options import Request
from semdyn.store.files import write_record
from semdyn.store.folder import Store

FAILED = "sbatch: error: Batch job submission failed: "
TIMED_OUT = FAILED + "Socket timed out on send/recv operation"
NOTICE = "sbatch: error: Scratch is temporarily away: Connection refused, Socket timed out\n"
CALL = ["--parsable", "--job-name", "pets", "--comment", "rule_train_abc", "/dev/stdin"]


@pytest.mark.parametrize("notice", ["", NOTICE * 9], ids=["plain", "after a notice"])
@pytest.mark.parametrize("failed", [FAILED, "allocation failure: "])
@pytest.mark.parametrize(
    ("reason", "passes"),
    [
        ("MaxJobCount limit reached", True),
        ("Rate limit exceeded, please retry later", True),
        ("Unable to create job record, try again", True),
        ("Resource temporarily unavailable", True),
        ("System submissions disabled", True),
        ("Invalid account or account/partition combination specified", False),
        ("Unspecified error", False),
    ],
)
def test_only_slurms_own_reason_counts(notice, failed, reason, passes):
    said = notice + failed + reason
    assert will_pass(said) == passes
    assert one_line(said).endswith(reason)


@pytest.fixture
def submit(tmp_path, monkeypatch, capsys):
    """Submits a job to a SLURM that gives some answers in turn. Gives the id and the commands."""

    def call(*answers):
        def run(command, script=b""):
            asked.append(command[0] if command[0] != "scancel" else " ".join(command))
            answer = left.pop(0)
            if "error" in answer:
                raise RefusalError(answer)
            return answer

        asked, left = [], list(answers)
        monkeypatch.setattr(submission, "_run", run)
        status = submission.main(CALL, b"#!/bin/sh\ntrue")
        printed = capsys.readouterr()
        assert not left
        return printed.err if status else printed.out.strip(), asked

    monkeypatch.setattr(submission, "FIRST_PAUSE", 0)
    monkeypatch.setenv("SEMDYN_REFUSALS", str(tmp_path))
    monkeypatch.setenv("SEMDYN_CONTROLLER", str(os.getppid()))
    return call


@pytest.mark.parametrize(
    "printed",
    ["41\n", "Cluster 3; 2 days left\n41;north\n50 % used\n", "5 SUs\nSubmitted batch job 41\n"],
)
def test_the_id_is_found_in_a_banner(submit, printed):
    assert submit(printed) == ("41", ["sbatch"])


@pytest.mark.parametrize("printed", ["Hours left:\n5000\n41\n", "Your job is number 41.\n"])
def test_the_queue_tells_the_id_where_a_banner_hides_it(submit, printed):
    listed = "40|RUNNING|rule_train_xyz\n41|PENDING|rule_train_abc\n"
    assert submit(printed, listed, listed) == ("41", ["sbatch", "squeue", "squeue"])


def test_a_wrapper_that_queues_nothing_has_failed(submit):
    assert "No allocation left" in submit("No allocation left\n", "")[0]


def test_a_request_that_timed_out_and_was_queued_is_not_sent_again(submit):
    silent = "slurm_load_jobs error: Socket timed out on send/recv operation"
    listed = "39|COMPLETING|rule_train_abc\n41|RUNNING|rule_train_abc\n"
    assert submit(TIMED_OUT, silent, listed, listed) == ("41", ["sbatch", *["squeue"] * 3])


def test_a_request_that_is_queued_later_still_is_cancelled(submit):
    both = "41|PENDING|rule_train_abc\n42|PENDING|rule_train_abc\n"
    job, asked = submit(TIMED_OUT, "", "42\n", both, "")
    assert (job, asked[-1]) == ("42", "scancel 41")


def test_a_full_cluster_is_waited_for_without_a_question_to_the_queue(submit):
    assert submit(FAILED + "MaxJobCount limit reached", "41") == ("41", ["sbatch"] * 2)


@pytest.mark.parametrize("given", [{}, {"SLURM_CONF": "/a b/$c", "SLURM_CONF_SERVER": "ctl:1"}])
def test_srun_gets_back_what_the_plugin_removes_and_nothing_else(tmp_path, given):
    write(tmp_path, "#!/bin/sh\nenv | grep ^SLURM_", "srun").chmod(0o755)
    script = f"#!/bin/sh\nunset {' '.join(submission.CONNECTION_VARIABLES)}; srun".encode()
    environment = given | {"PATH": f"{tmp_path}:{os.defpath}"}
    done = subprocess.run(
        "sh", input=submission._with_our_srun(script), env=environment, capture_output=True
    )
    assert dict(line.split("=") for line in done.stdout.decode().splitlines()) == given
    assert not done.stderr


@pytest.mark.parametrize(
    ("reason", "launch_failed"),
    [
        ("launch failed requeued held", True),
        ("user env retrieval failed requeued held", True),
        ("JobHoldMaxRequeue", True),
        ("JobHeldUser", False),
        ("JobHeldAdmin", False),
        ("job requeued in held state", False),  # by `scontrol requeuehold`
    ],
)
def test_a_hold_that_somebody_meant_is_respected(reason, launch_failed):
    assert SlurmJob("1", "PENDING", reason).launch_failed == launch_failed


@pytest.fixture
def squeue(monkeypatch):
    """Sets what the queue shows. Gives the commands that were run."""
    asked = []
    monkeypatch.setattr(queue.shutil, "which", lambda name: name)

    def show(*lines):
        monkeypatch.setattr(queue, "ask", lambda words, *_: asked.append(words) or "\n".join(lines))
        return asked

    return show


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("coherence", "coherence-"),
        ("--Größe $(x)|y", "Gro_e_x_y-"),
        ("意味", "sweep-"),
        ("n" * 99, "n" * 32 + "-"),
    ],
)
def test_a_jobs_name_begins_with_the_sweeps(tmp_path, name, start):
    (tmp_path / name).mkdir()
    prefix = announce_jobs(Store(tmp_path / name))
    assert prefix.startswith(start)
    assert re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{,49}", prefix)


def test_jobs_under_the_earlier_form_of_name_are_found(tmp_path, squeue):
    store, prefix = Store(tmp_path), "semdyn-0123456789"
    write_record(store.submitted, {"prefix": prefix, "folder": store.identity()})
    squeue(f"7|PENDING|None|me|{prefix}_x", "8|PENDING|None|me|pets-semdyn-0123456789_x")
    assert [job.id for job in slurm_jobs(store)] == ["7"]


def test_only_our_jobs_of_an_earlier_folder_at_the_path_are_orphans(tmp_path, squeue):
    root = tmp_path / "a|b.c"
    root.mkdir()
    asked = squeue(
        f"1|semdyn-0123456789_x-y|{root}",
        f"2|pets-semdyn-0123456789_x|{root}",
        f"3|{announce_jobs(Store(root))}_x|{root}",
        f"4|semdyn-notebook|{root}",
        f"5|pets-semdyn-0123456789_x|{root}2",
        f"6|pets-semdyn-0123456789_x|{root}/inner",
    )
    assert cancel_orphans(Store(root), print)
    assert asked[1:] == [["scancel", "1", "2"]]


class Resources(dict):
    __getattr__ = dict.get


def by_the_plugin(profile, job):
    """The words that the installed plugin would give sbatch for a job of 5 minutes and 900 MB."""
    from snakemake_executor_plugin_slurm.submit_string import get_submit_command
    from snakemake_executor_plugin_slurm.utils import set_gres_string
    from snakemake_executor_plugin_slurm.validation import validate_slurm_extra

    given = {name: unquoted(v) if isinstance(v, str) else v for name, v in job.items()}
    trial = SimpleNamespace(resources=Resources({"runtime": 5, "mem_mb": 900} | given), threads=2)
    names = dict.fromkeys(["run_uuid", "slurm_logfile", "comment_str"], "x")
    names |= {"account": "", "partition": "-p cpu", "workdir": ""}
    keys = ("requeue", "no-requeue", "qos", "reservation")
    settings = SimpleNamespace(**{k.replace("-", "_"): profile.get(f"slurm-{k}") for k in keys})
    validate_slurm_extra(trial)
    text = get_submit_command(trial, names, settings) + set_gres_string(trial)
    text = text.partition("--comment x")[2]
    for short, long in {"-p": "partition", "-t": "time", "-C": "constraint"}.items():
        text = text.replace(f" {short} ", f" --{long}=")
    return shlex.split(re.sub(r"(--mem\S*) ", r"\1=", text))


def test_the_options_that_submit_tries_are_those_of_the_plugin():
    from snakemake.exceptions import WorkflowError

    choices = {
        "runtime": [0, 90],
        "mem_mb": [0, 4000],
        "mem_mb_per_cpu": [0, 300],
        "constraint": ["a|b"],
        "qos": ["long"],
        "nodes": [1],
        "tasks": [0, 2],
        "tasks_per_gpu": [0, 1],
        "cpus_per_task": [-1, 0, 3],
        "cpus_per_gpu": [-1, 6],
        "slurm_extra": ["'--hold --time-min=3'", "'--exclude=n1'", "'-t 5'", "'--gres=tmp:1'"],
    }
    gpus = [{"gpu": 0}, {"gpu": 2}, {"gpu_model": "v100"}, {"gpu_model": "a100-80gb"}]
    gpus += [{"gres": gres} for gres in ("gpu:v100:2", "gpu:1,tmp:9G", "tmp:1G,ssd:1")]
    profiles = [{}, {"slurm-qos": "x", "slurm-requeue": True}, {"slurm-reservation": "mine"}]
    rng, asked, refused = random.Random(0), Request("train", 2, 5, 900), 0
    for _ in range(500):
        job = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.4}
        job, profile = for_the_plugin(job | rng.choice(gpus)), rng.choice(profiles)
        try:
            theirs = by_the_plugin(profile, job)
        except WorkflowError:
            refused += 1
            with pytest.raises(InputError):
                sbatch_options(profile, job, asked, ["cpu"])
            continue
        ours = shlex.split(sbatch_options(profile, job, asked, ["cpu"]))
        # Of an option that is given twice, sbatch takes the last.
        assert dict(w.partition("=")[::2] for w in ours) == dict(
            w.partition("=")[::2] for w in theirs
        )
    assert 0 < refused < 250
