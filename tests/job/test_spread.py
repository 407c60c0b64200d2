"""A GPU job's helpers. The CPU stands in for the GPU: the job only hands it whole batches."""

import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from multiprocessing import Pipe

import numpy as np
import psutil
import pytest
from driving import opened, write
from numpy.testing import assert_array_equal

from semdyn.engine.networks.architecture import Architecture
from semdyn.job import spread
from semdyn.job.helper import Helper, serve
from semdyn.job.work import ShardWork
from semdyn.store.block import merge, pairs
from semdyn.store.checkpoint import Checkpoint

GD = """
data: {model: four_items}
train: {algorithm: gd, learning_rate: 0.05, epochs: 60}
record: {snapshots: 5}
"""
PHASES = """phases:
  first: {}
  noise: {weight_noise: [0.1, 0.2]}
  look: {weight_noise: 0.3, epochs: 0}
"""
OWN = """
import os
def process(seed):
    if seed == 2:
        raise ValueError("not this one")
    return os.getpid()
"""
BOUNDED = """
def bounded(outputs, targets):
    assert outputs.abs().max() < 50, "too far"
    return (outputs - targets) ** 2
"""
# Which of the helpers at work a step hears. It gives them no time while it has a batch to train.
HEARD = {
    "all at once": lambda working, seconds: list(working),
    "one by one, after training": lambda working, seconds: list(working)[:1] if seconds else [],
}


class ThreadHelper(Helper):
    """A helper that starts at once."""

    def __init__(self):
        self.connection, self._theirs = Pipe()
        self._thread = threading.Thread(target=serve, args=[self._theirs])
        self._thread.start()

    def close(self):
        self.connection.close()
        self._thread.join()
        self._theirs.close()


@contextmanager
def in_threads(count, job, saved=None):
    with ExitStack() as stack:
        helpers = [stack.enter_context(closing(ThreadHelper())) for _ in range(count)]
        yield spread.SpreadWork(helpers, job, "cpu", saved, None, None)


def finished(work):
    while not work.finished:
        work.step()
    return work


def assert_same(work, other):
    blocks = [sorted(merge(each.blocks), key=lambda b: b.header.runs) for each in (work, other)]
    assert blocks[0]
    for ours, theirs in zip(*blocks, strict=True):
        assert ours.header.runs == theirs.header.runs
        for name, values in theirs.values.items():
            assert_array_equal(ours.values[name], values)


class Stepwise:
    """A trainer that takes three calls, and counts how often a run gets one."""

    def __init__(self, trainer, runs, calls):
        self._trainer, self._runs, self._calls, self._done = trainer, runs, calls, 0
        self.path, self.record = trainer.path, self._record

    finished = property(lambda self: self._done == 3)
    progress = property(lambda self: self._done / 3)

    def advance(self):
        self._done += 1
        self._calls.append(self._runs)

    def save(self):
        return {"done": [self._done]}

    def restore(self, saved):
        self._done = saved["done"][0] if saved else 0

    def _record(self):
        while not self._trainer.finished:
            self._trainer.advance()
        return self._trainer.record()


@pytest.fixture
def calls(monkeypatch):
    """The number of runs in each call of a trainer."""
    made, real = [], spread.trainer_for
    monkeypatch.setattr(
        spread, "trainer_for", lambda batch, on: Stepwise(real(batch, on), len(batch.state), made)
    )
    return made


@pytest.mark.parametrize("count", [2, 3, 9])
def test_the_gpu_gets_whole_batches_and_no_bit_changes(count, tmp_path, calls):
    _, (job,) = opened(write(tmp_path, GD + PHASES), tmp_path / "out", ["seeds=7"])
    with in_threads(count, job) as work:
        assert_same(finished(work), finished(ShardWork(job, "cpu")))
    assert set(calls) == {7, 14}
    assert (work.progress, work.unmeasured) == (job.n_runs, 0)


def test_slices_with_other_arrays_train_apart(tmp_path, calls):
    settings = ["seeds=2", "weight_decay=[0,0.1]", "data_seed=0"]
    _, (job,) = opened(write(tmp_path, GD), tmp_path / "out", settings)
    with in_threads(4, job) as work:
        assert_same(finished(work), finished(ShardWork(job, "cpu")))
    assert calls == [2] * 6


@pytest.mark.slow
@pytest.mark.parametrize("more", [PHASES, ""], ids=["phases", "unlike slices"])
@pytest.mark.parametrize("heard", HEARD)
def test_a_stop_at_any_step_loses_no_training_and_changes_no_bit(
    heard, more, tmp_path, calls, monkeypatch
):
    monkeypatch.setattr(spread, "wait", HEARD[heard])
    settings = ["seeds=3", "data_seed=0"] + ["weight_decay=[0,0.1]"] * (not more)
    round_, (job,) = opened(write(tmp_path, GD + more), tmp_path / "out", settings)
    with in_threads(2, job) as straight:
        finished(straight)
    needed, saved, stops = calls.copy(), None, []
    while True:
        with in_threads(2, job, saved) as work:
            before = len(calls), work.unmeasured
            while not work.finished and (len(calls), work.unmeasured) == before:
                work.step()
            if work.finished:
                break
            work.checkpoint(0).write(round_.store, job.name)
            stops.append((len(calls) - len(needed), work.unmeasured))
        saved = Checkpoint.read(round_.store, job.name)
    # Heard at once, the first slice's results come in the same step as a call of the trainer.
    assert len(stops) >= (6 if heard == "all at once" and not more else 7)
    assert {made for made, _ in stops} >= set(range(1, len(needed) + 1))
    assert any(0 < unmeasured < job.n_runs for _, unmeasured in stops)
    assert sum(calls) == 2 * sum(needed)
    assert_same(work, straight)


def test_a_checkpoint_goes_on_with_another_number_of_cores(tmp_path, calls):
    _, (job,) = opened(write(tmp_path, GD + PHASES), tmp_path / "out", ["seeds=4"])
    with in_threads(2, job) as work:
        while len(calls) < 5:
            work.step()
        saved = work.checkpoint(0)
    straight = finished(ShardWork(job, "cpu"))
    assert_same(finished(ShardWork(job, "cpu", saved)), straight)
    with in_threads(3, job, saved) as work:
        assert_same(finished(work), straight)


def test_helpers_report_the_fingerprints_of_all_own_tables(tmp_path):
    write(tmp_path, "def table(rng): return rng.normal(size=(3, 4))", "model.py")
    _, (job,) = opened(write(tmp_path, "data: {model: model.py:table}\nseeds: 7"), tmp_path / "out")
    alone = finished(ShardWork(job, "cpu")).draws
    assert len(alone[job.points[0].data_id]) == 7
    with in_threads(3, job) as work:
        assert finished(work).draws == work.checkpoint(0).draws == alone


@pytest.mark.slow
def test_measures_run_in_other_processes_and_fail_one_by_one(tmp_path):
    write(tmp_path, OWN, "own.py")
    _, (job,) = opened(write(tmp_path, GD), tmp_path / "out", ["seeds=6", "extra=[own.py:process]"])
    before = set(psutil.Process().children())
    with spread.spread(2, job, "cpu") as work:
        helpers = set(psutil.Process().children()) - before
        for helper in helpers:  # SLURM warns every process of a job
            helper.terminate()
        finished(work)
    block, failed = sorted(work.blocks, key=lambda block: len(block.header.failed))
    assert set(block.values["process"]) == {helper.pid for helper in helpers}
    assert [seed for _, seed in pairs(block.header.runs)] == [0, 1, 3, 4, 5]
    assert [runs[0][1] for runs in failed.header.failed["own.py:process"].values()] == [[2]]
    assert not any(helper.is_running() for helper in helpers)


@pytest.mark.slow
def test_a_job_dies_of_the_signal_that_kills_its_helper():
    script = (
        "import os, semdyn.job.helper as h\n"
        "helper = h.Helper(1)\n"
        "os.kill(helper._process.pid, 11)\n"
        "helper.receive()"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGSEGV


def test_code_that_raises_in_training_fails_only_its_own_runs(tmp_path, capsys):
    write(tmp_path, BOUNDED, "own.py")
    rates = "learning_rate=[0.01, 0.02, 100, 0.03, 0.04]"
    settings = ["seeds=1", rates, "epochs=4", "objective=own.py:bounded"]
    _, (job,) = opened(write(tmp_path, GD), tmp_path / "out", settings)
    (wild,) = (point.id for point in job.points if point.settings.train.learning_rate == 100)
    with in_threads(2, job) as work:
        finished(work)
    assert work.errors == {"AssertionError: too far (own.py, line 3)": [(wild, 0)]}
    assert "in bounded" in capsys.readouterr().out  # the traceback
    assert_same(work, finished(ShardWork(job, "cpu")))


def test_another_error_in_training_ends_the_job(tmp_path, monkeypatch):
    _, (job,) = opened(write(tmp_path, GD), tmp_path / "out", ["seeds=2"])
    monkeypatch.setattr(spread, "trainer_for", lambda batch, device: 1 / 0)
    with in_threads(2, job) as work, pytest.raises(ZeroDivisionError):
        finished(work)


@pytest.mark.parametrize("tables", [1, 2])
def test_a_table_that_runs_share_is_held_once(tables, tmp_path, monkeypatch):
    seen, real = [], spread.trainer_for
    monkeypatch.setattr(Architecture, "shares_tables", True)
    monkeypatch.setattr(spread, "trainer_for", lambda *given: seen.append(given[0]) or real(*given))
    settings = ["seeds=2", f"data_seed={list(range(tables))}", "model=tree", "n_items=4"]
    path = write(tmp_path, GD)
    _, (job,) = opened(path, tmp_path / "out", [*settings, "n_features=50", "activation=tanh"])
    with in_threads(2, job) as work:
        assert_same(finished(work), finished(ShardWork(job, "cpu")))
    (targets,) = (batch.constants["targets"] for batch in seen)
    assert np.shares_memory(targets[0], targets[-1]) == (tables == 1)
