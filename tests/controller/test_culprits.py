"""Runs that kill their job. The real loop and real jobs, each in a fork in place of Snakemake."""

import os
import signal
import traceback

import pytest
from driving import PHASED, fill, write

from semdyn.controller import loop, post_mortem, rules
from semdyn.controller.recovery import freeze, take_control
from semdyn.controller.watchdog import RoundEnd
from semdyn.engine.cuda.driver import GpuMemoryError
from semdyn.job import runner
from semdyn.planning.options import JobOptions
from semdyn.store.block import Status
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.sweep.expansion import load

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork")]

SWEEP = """
data: {model: four_items}
network: {eps0: [1e-3, 1e-6]}
record: {snapshots: 5, extra: [mine.py:own]}
seeds: 5
"""
MEASURE = """
import os
def own(seed, time):
    with open({tally!r}, "a") as tally:
        tally.write("." * (seed == 0))
    if {when}:
        {how}
    return seed
"""


def forked_round(round_, plan, options, say):
    for manifest in plan.manifests:
        job = os.fork()
        if job == 0:
            status = 1
            try:
                rules.train(round_, manifest.name, 1)
                status = 0
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)
        os.waitpid(job, 0)
    return RoundEnd()


@pytest.fixture
def finished(tmp_path, monkeypatch):
    """The ledger of a sweep whose own measure does something fatal in some runs."""
    monkeypatch.setattr(loop, "run_round", forked_round)
    monkeypatch.setattr(Ledger, "is_published", lambda *_, **__: True)
    monkeypatch.setattr("faulthandler.enable", lambda: None)
    monkeypatch.setattr("semdyn.job.work.MEASURING_SECONDS", 0)
    monkeypatch.setattr("semdyn.job.runner.CHECKPOINT_SHARE", 1e9)

    def finished(when, how, text=SWEEP, **options):
        code = MEASURE.format(when="False", how="pass", tally=os.devnull)
        write(tmp_path, code, "mine.py")
        fill(write(tmp_path, text), tmp_path / "warm")  # so that no fork has to compile
        write(tmp_path, MEASURE.format(when=when, how=how, tally=str(tmp_path / "n")), "mine.py")
        store, options = Store(tmp_path / "r"), JobOptions(**options)
        with take_control(store, print) as lease:
            freeze(store, load(tmp_path / "sweep.yaml"), options)
            return loop.run_to_the_end(store, lease, options, print)

    return finished


def errors(ledger):
    return sorted(failure.error for failure, _ in ledger.standing_failures())


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        (f"os.kill(os.getpid(), {signal.SIGKILL:d})", "SIGKILL (signal 9, killed)"),
        ("os._exit(0)", "an abrupt exit with status 0"),
        ("os.kill(os.getppid(), 9); os._exit(0)", "a signal, most likely SIGKILL"),
    ],
)
def test_the_culprits_are_named_and_all_other_runs_are_kept(finished, how, cause):
    ledger = finished("seed == 3", how)
    assert ledger.count(Status.DONE) == 8
    for error, eps0 in zip(errors(ledger), ("0.001", "1e-06"), strict=True):
        assert error.startswith(f"the run eps0={eps0}, seed=3 kills its job with {cause}")


def test_runs_that_a_checkpoint_holds_are_not_trained_again(finished, tmp_path):
    ledger = finished("seed == 4", "os._exit(3)", checkpoint_seconds=0)
    assert ledger.count(Status.DONE) == 8
    assert (tmp_path / "n").read_text() == ".."


def test_the_other_phases_of_a_culprit_are_kept(finished):
    text = PHASED.replace("{snapshots: 5}", "{snapshots: 5, extra: [mine.py:own]}") + "seeds: 2"
    ledger = finished("seed == 1 and time[-1] > 5", "os._exit(3)", text)
    assert (ledger.status == Status.DONE).sum() == ledger.status.size - 1
    [error] = errors(ledger)
    assert "phase=first, seed=1 kills" in error


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        GpuMemoryError("cuMemAlloc gave CUDA_ERROR_OUT_OF_MEMORY."),
        RuntimeError("CUDA error: out of memory"),
    ],
)
def test_a_shard_that_runs_out_of_memory_is_split(finished, monkeypatch, error):
    def within_memory(round_, manifest, *more):
        if round_.store.root.name == "r" and manifest.n_runs > 2:
            raise error
        return work(round_, manifest, *more)

    work = runner._work
    monkeypatch.setattr(runner, "_work", within_memory)
    assert finished("False", "pass").complete


def test_one_death_splits_nothing(finished, tmp_path):
    once = f"not os.path.exists({str(tmp_path / 'once')!r})"
    ledger = finished(once, f"os.mkdir({str(tmp_path / 'once')!r}); os._exit(3)")
    assert ledger.complete
    assert len(ledger.shards) == 1


def test_no_run_is_blamed_for_a_preemption(finished, monkeypatch):
    def preempted(round_, plan, *more):
        line = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 03:00 DUE TO PREEMPTION ***"
        for manifest in plan.manifests:
            write(round_.store.slurm_logs(round_.name), line, f"rule_train/{manifest.name}/7.log")
            round_.report(manifest.name, 0, 0, 0)
        return RoundEnd()

    monkeypatch.setattr(loop, "run_round", preempted)
    monkeypatch.setattr(loop, "stop_jobs", lambda *_: None)
    [error] = errors(finished("False", "pass"))
    assert error.startswith("*** JOB 7")


def test_splitting_ends_where_every_run_is_fatal(finished, monkeypatch):
    monkeypatch.setattr(post_mortem, "MAX_PARTS", 8)
    ledger = finished("True", "os._exit(3)")
    assert ledger.count(Status.FAILED) == 10
    assert "some of these runs kill their job with an abrupt exit with status 3" in errors(ledger)
