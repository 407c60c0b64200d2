"""Nothing is trained twice, and nothing damaged is read as data."""

import json
import os
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from driving import TINY, assert_same_bits, fill, flip_a_byte, opened, planned, results, write

import semdyn
from semdyn.cli import main
from semdyn.controller.recovery import audit
from semdyn.engine.training.settings import ALGORITHM_VERSIONS
from semdyn.job import work
from semdyn.job.runner import run_shard
from semdyn.planning.reasons import reasons
from semdyn.store import block, shards
from semdyn.store.files import read_arrays
from semdyn.store.folder import Store
from semdyn.sweep import auto


@pytest.fixture
def sweep(tmp_path):
    return write(tmp_path, TINY)


def test_only_new_runs_are_trained(sweep, tmp_path):
    root = tmp_path / "r"
    assert fill(sweep, root) == 6
    first = results(root)
    assert fill(sweep, root) == 0
    assert fill(sweep, root, runs_per_job=1, cores=8, device="cuda", job_minutes=1) == 0
    assert fill(sweep, root, ["seeds=5"]) == 4
    assert fill(sweep, root, ["seeds=5", "eps0=[1e-6,1e-9,0.001]"]) == 5
    grown = results(root).sel(eps0=first.eps0, seed=first.seed)
    xr.testing.assert_equal(grown, first)
    assert fill(sweep, root, ["seeds=[4]", "eps0=1e-9"]) == 0
    assert results(root).status.shape == (1,)
    assert fill(sweep, shutil.move(root, tmp_path / "moved")) == 0


def test_a_changed_parameter_is_retrained_and_the_plan_says_why(sweep, tmp_path):
    fill(sweep, tmp_path / "r")
    _, plan = planned(sweep, tmp_path / "r", ["hidden=5"])
    assert (plan.done, plan.todo) == (0, 6)
    assert reasons(plan.ledger)[0].endswith("in: hidden")


def test_a_table_counts_by_its_content(tmp_path):
    sweep, root = write(tmp_path, "data: {model: table, path: t.csv}"), tmp_path / "r"
    write(tmp_path, "item,a,b\nx,1,0\ny,0,2\n", "t.csv")
    assert fill(sweep, root) == 1
    write(tmp_path, "\ufeffitem;a;b\r\nx;1.0;0\r\ny;0;2\r\n", "t.csv")
    assert fill(sweep, root) == 0
    write(tmp_path, "item,a,b\nx,1,0\ny,0,3\n", "t.csv")
    assert "content of an input file" in reasons(planned(sweep, root)[1].ledger)[0]

    round_, [manifest] = opened(sweep, root)
    (tmp_path / "t.csv").unlink()
    sweep.unlink()
    assert run_shard(round_, manifest.name)
    assert results(root).singular_value.values.tolist() == [[3, 1]]


def test_added_seeds_keep_the_auto_values_of_the_first(sweep, tmp_path, monkeypatch):
    fill(sweep, tmp_path / "r")
    resolve = auto.resolve

    def later_release(*arguments, **options):
        settings = resolve(*arguments, **options)
        return replace(settings, train=replace(settings.train, t_max=99.0))

    monkeypatch.setattr(auto, "resolve", later_release)
    assert fill(sweep, tmp_path / "r", ["seeds=4"]) == 2
    ends = results(tmp_path / "r").time.isel(snapshot=-1)
    assert (ends == ends.sel(seed=0)).all()
    assert (ends < 99).all()


def test_results_do_not_depend_on_how_runs_are_cut(sweep, tmp_path):
    fill(sweep, tmp_path / "one")
    fill(sweep, tmp_path / "many", runs_per_job=1)
    assert len(list((tmp_path / "many/shards").glob("*.nc"))) == 6
    xr.testing.assert_allclose(results(tmp_path / "one"), results(tmp_path / "many"), atol=1e-7)


def test_a_job_whose_shard_is_stored_ends_at_once(sweep, tmp_path, monkeypatch):
    round_, [manifest] = opened(sweep, tmp_path / "r")
    run_shard(round_, manifest.name)
    monkeypatch.delattr(work, "ShardWork")
    assert run_shard(round_, manifest.name)


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "flipped": flip_a_byte,
}


@pytest.mark.parametrize("suffix", [".nc", ".json"])
@pytest.mark.parametrize("harm", DAMAGE)
def test_a_damaged_shard_is_named_and_redone(sweep, tmp_path, harm, suffix):
    store = Store(tmp_path / "r")
    fill(sweep, store.root, runs_per_job=2)
    shutil.copytree(store.root, tmp_path / "clean")
    victim = sorted(store.shards.glob(f"*{suffix}"))[1]
    DAMAGE[harm](victim)

    with pytest.warns(UserWarning, match=victim.name):
        summary = semdyn.open_summary(store.root)
    assert (summary.status == 1).sum() == 2
    assert (summary.final_loss.isnull() == (summary.status == 1)).all()
    said = []
    audit(store, store.sweep(), said.append, every_byte=True)
    assert victim.name in said[0]
    assert fill(sweep, store.root, runs_per_job=2) == 2
    assert_same_bits(store.root, tmp_path / "clean")


def test_trajectories_refuse_a_shard_that_is_damaged_after_opening(sweep, tmp_path):
    fill(sweep, tmp_path / "r")
    lazy = semdyn.open_trajectories(tmp_path / "r")
    flip_a_byte(next((tmp_path / "r/shards").glob("*.nc")), 0.99)
    with pytest.raises(semdyn.InputError, match="checksum"):
        lazy.strength.compute()


def stop_every(monkeypatch, steps):
    """Send this process SIGTERM twice, as SLURM does, after so many steps of each job."""
    step = work.ShardWork.step

    def counted(self):
        step(self)
        self.steps = getattr(self, "steps", 0) + 1
        if self.steps == steps:
            signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(work.ShardWork, "step", counted)


MIXED = """
data: {model: [four_items, planted], n_items: 12, n_features: 16, coherence: 3}
train: {algorithm: [flow, gd], t_max: 6, learning_rate: 0.02}
record: {snapshots: 7, modes: 2, extra: [weights]}
seeds: 2
"""


@pytest.mark.parametrize(("steps", "held"), [(2, 1), (5, 5000), (5, block.HELD_BYTES)])
def test_a_shard_finished_over_many_jobs_equals_one_done_at_once(
    tmp_path, monkeypatch, steps, held
):
    sweep = write(tmp_path, MIXED)
    fill(sweep, tmp_path / "clean")
    monkeypatch.setattr(block, "HELD_BYTES", held)
    monkeypatch.setattr(shards, "HELD_BYTES", held)
    stop_every(monkeypatch, steps)
    for jobs in range(1, 200):
        # Other options would cut other shards, but one that has a checkpoint is kept as it is.
        round_, [manifest] = opened(sweep, tmp_path / "r", runs_per_job=1 if jobs > 1 else None)
        if run_shard(round_, manifest.name):
            break
        assert dict(read_arrays(round_.store.checkpoint(manifest.name)))  # which refuses pickles
    assert jobs > 2
    assert not list(round_.store.checkpoints.iterdir())
    assert_same_bits(tmp_path / "r", tmp_path / "clean")


def test_a_job_can_stop_between_two_runs_measures_and_repeats_none(tmp_path, monkeypatch):
    code = f"""
def noted(seed):
    with open({str(tmp_path / "calls")!r}, "a") as calls:
        calls.write(str(seed))
    return 1 / (seed - 1)
"""
    write(tmp_path, code, "mine.py")
    sweep = write(tmp_path, "data: {model: four_items}\nrecord: {extra: [mine.py:noted]}\nseeds: 5")
    monkeypatch.setattr(work, "MEASURING_SECONDS", 0)
    stop_every(monkeypatch, 2)
    round_, [manifest] = opened(sweep, tmp_path / "r")
    jobs = next(n for n in range(1, 200) if run_shard(round_, manifest.name))
    assert jobs >= 5
    assert (tmp_path / "calls").read_text() == "01234"
    stored = results(tmp_path / "r")
    np.testing.assert_array_equal(stored.noted, [-1, np.nan, 1, 1 / 2, 1 / 3])
    assert stored.status.values.tolist() == [0] * 5


@pytest.mark.parametrize("harm", DAMAGE)
def test_a_damaged_checkpoint_is_named_and_its_shard_starts_over(
    tmp_path, monkeypatch, capsys, harm
):
    sweep = write(tmp_path, MIXED)
    fill(sweep, tmp_path / "clean")
    round_, [manifest] = opened(sweep, tmp_path / "r")
    with monkeypatch.context() as patch:
        stop_every(patch, 2)
        assert not run_shard(round_, manifest.name)
    DAMAGE[harm](round_.store.checkpoint(manifest.name))
    assert run_shard(round_, manifest.name)
    assert f"{manifest.name}.npz" in capsys.readouterr().out
    assert_same_bits(tmp_path / "r", tmp_path / "clean")


def test_a_job_refuses_a_manifest_of_another_version(sweep, tmp_path):
    round_, [manifest] = opened(sweep, tmp_path / "r")
    path = round_.store.manifest(manifest.name)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(semdyn.InputError, match="format version 99"):
        run_shard(round_, manifest.name)


def test_a_job_meant_for_cuda_fails_clearly_without_it(sweep, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    round_, [manifest] = opened(sweep, tmp_path / "r", device="cuda")
    with pytest.raises(RuntimeError, match="--device cpu"):
        run_shard(round_, manifest.name)
    assert np.all(results(tmp_path / "r").status == 3)


def test_runs_planned_for_another_version_of_the_algorithm_are_not_stored(
    sweep, tmp_path, monkeypatch
):
    round_, [manifest] = opened(sweep, tmp_path / "r")
    monkeypatch.setitem(ALGORITHM_VERSIONS, "flow", 2)
    run_shard(round_, manifest.name)
    assert np.all(results(tmp_path / "r").status == 3)


def test_status_is_incomplete_until_the_summary_shows_all_runs(sweep, tmp_path, capsys):
    fill(sweep, tmp_path / "r")
    assert main(["status", str(tmp_path / "r")]) == 1
    assert "out of date" in capsys.readouterr().out
