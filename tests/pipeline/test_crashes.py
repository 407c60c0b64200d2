"""Whatever stops a sweep, the same command finishes it, with the same bits."""

import os
import random
import re
import resource
import signal
import subprocess
from contextlib import suppress

import pytest
from driving import (
    SLOW_OPTIONS,
    ask,
    assert_same_bits,
    begin,
    call,
    call_here,
    checkpointed,
    job_logs,
    kill_all,
    slow_sweep,
    until,
    without_pauses,
)

pytestmark = pytest.mark.usefixtures("one_figure")

RUN = ["run", "sweep.yaml", *SLOW_OPTIONS, "--cores", "2"]


@pytest.fixture
def root(tmp_path):
    slow_sweep(tmp_path)
    return tmp_path / "results/sweep"


def test_killing_everything_at_random_moments(tmp_path, root, slow_reference):
    rng, kills = random.Random(0), 0
    for attempt in range(40):
        resumable = (root / "sweep.json").exists() and attempt % 2
        process = begin(tmp_path, *(["resume", root] if resumable else RUN))
        with suppress(subprocess.TimeoutExpired):
            # Waits grow, so that a slow machine gets through too.
            assert process.wait(rng.uniform(0.2, 1) * (4 + 1.5 * attempt)) == 0
            break
        kill_all(process)
        kills += 1
    assert 3 <= kills < 40
    assert_same_bits(root, slow_reference)
    assert not list(root.rglob("*.tmp"))


def test_ctrl_c_then_a_killed_controller_then_cancel(tmp_path, root, slow_reference):
    process = begin(tmp_path, *RUN)
    checkpointed(root)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait() == 1
    assert "semdyn resume" in (tmp_path / "terminal.log").read_text()
    assert "Traceback" not in (tmp_path / "terminal.log").read_text()
    assert not ask(tmp_path, "status", root)["active"]

    # What is frozen no longer depends on the user's files.
    (tmp_path / "slow.py").unlink()
    (tmp_path / "sweep.yaml").write_text("nonsense")
    process = begin(tmp_path, "resume", root)
    until(lambda: list(root.glob("work/*/progress/*.json")))
    assert "already running" in call(tmp_path, "resume", root, expect=2).stderr
    process.kill()
    process.wait()

    process = begin(tmp_path, "resume", root)
    until(lambda: ask(tmp_path, "status", root)["controller"] or process.poll() is not None)
    call_here(tmp_path, "cancel", root)
    assert not ask(tmp_path, "status", root)["active"]
    process.wait()

    call(tmp_path, "resume", root, env=without_pauses())
    assert "Resuming from a checkpoint" in job_logs(root)
    assert_same_bits(root, slow_reference)


def test_a_disk_that_takes_no_more(tmp_path, root, slow_reference):
    def limit():  # records fit, and neither a shard nor a late checkpoint does
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    done = call(tmp_path, *RUN, expect=1, preexec_fn=limit)
    assert re.search("File too large|quota is full", done.stdout + done.stderr)
    assert "HDF" not in done.stdout + done.stderr
    assert ask(tmp_path, "status", root)["done"] == 0
    call(tmp_path, "resume", root, env=without_pauses())
    assert_same_bits(root, slow_reference)
