"""What a shard records of the code, the device and the job that trained it."""

import json
import os
import platform
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
import xarray as xr
from driving import CHECKOUT, fill, fill_in_rounds, opened, results, write

import semdyn
from semdyn.job import runner
from semdyn.planning.options import JobOptions
from semdyn.store.checkpoint import salvage
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.store.origins import NUMERIC, UNRECORDED, Origin, this_code
from semdyn.store.shards import read_sidecar
from semdyn.summary.provenance import trained_by_rows

OLDER = Origin("0.0.9", "a" * 40, "0123abcd")
TINY = """
data: {model: four_items}
network: {eps0: [1e-3, 1e-6]}
train: {algorithm: gd, learning_rate: 0.05, epochs: 60}
record: {snapshots: 5}
seeds: 3
"""


def as_release(monkeypatch, origin):
    monkeypatch.setattr(runner, "this_code", lambda: origin)


def test_a_summary_names_the_code_the_device_the_host_and_the_job(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "4711")
    root = tmp_path / "out"
    fill(write(tmp_path, TINY), root, runs_per_job=3)
    for dataset in (semdyn.open_summary(root), semdyn.open_trajectories(root)):
        (entry,) = json.loads(dataset.attrs["trained_by"])
        assert (entry["version"], entry["host"]) == (version("semdyn"), platform.node())
        assert (entry["path"], entry["device"], entry["jobs"]) == ("compiled", "cpu", ["4711"])
        assert entry["shards"] == sorted(path.stem for path in root.glob("shards/*.nc"))
        assert dataset.attrs["git_commit"] == entry["commit"]
        assert "remarks" not in dataset.attrs
    assert trained_by_rows(dataset.attrs)[1][0][-3:] == [platform.node(), "4711", 2]


@pytest.mark.parametrize("same_code", [False, True])
def test_two_versions_do_not_mix_under_one_commit(same_code, tmp_path, monkeypatch):
    path, root = write(tmp_path, TINY), tmp_path / "out"
    with monkeypatch.context() as patch:
        as_release(patch, OLDER._replace(code=this_code().code) if same_code else OLDER)
        fill(path, root)
    assert semdyn.open_summary(root).attrs["git_commit"] == OLDER.commit
    fill(path, root, ["seeds=4"])
    attributes = semdyn.open_summary(root).attrs
    assert set(attributes["git_commit"].split(", ")) == {OLDER.commit, this_code().commit}
    assert "1 shard by 0.0.9 (commit aaaaaaaaaa" in attributes["remarks"]
    assert ("is the same" in attributes["remarks"]) == same_code


def test_a_phase_names_the_code_that_trained_the_weights_it_began_with(tmp_path, monkeypatch):
    path, root = write(tmp_path, TINY), tmp_path / "out"
    with monkeypatch.context() as patch:
        as_release(patch, OLDER)
        fill(path, root, ["keep=final"])
    round_, (job,) = opened(path, root, ["keep=final", "phases={first: {}, then: {}}"])
    runner.run_shard(round_, job.name)
    origins = read_sidecar(round_.store, job.name).origins
    assert [origin.commit for origin in origins] == [OLDER.commit, this_code().commit]


def stopped_half_way(folder, monkeypatch):
    """A round, and a shard whose first batch an older release has trained."""
    monkeypatch.setattr("semdyn.planning.cost.COMPILED_BATCH_RUNS", 3)
    round_, (job,) = opened(write(folder, TINY), folder / "out")
    real = runner._work

    def stopping(round_, manifest, cores, _, report):
        left = [manifest.n_runs]
        tell = lambda *numbers: left.append(numbers[1])  # noqa: E731
        return real(round_, manifest, cores, lambda: left[-1] < left[0], tell)

    with monkeypatch.context() as patch:
        as_release(patch, OLDER)
        patch.setattr(runner, "_work", stopping)
        assert not runner.run_shard(round_, job.name)
    return round_, job


def test_a_shard_names_every_job_that_worked_on_it(tmp_path, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    round_, job = stopped_half_way(tmp_path, monkeypatch)
    assert runner.run_shard(round_, job.name)
    older, newer = read_sidecar(round_.store, job.name).origins
    assert (older.version, newer.job) == ("0.0.9", f"pid {os.getpid()}")


def test_salvage_stores_what_is_finished_under_its_own_origin(tmp_path, monkeypatch):
    round_, job = stopped_half_way(tmp_path, monkeypatch)
    store = round_.store
    rest = salvage(store, job)
    ledger = Ledger.read(store, store.sweep())
    assert ledger.finished.sum() == rest.n_runs == 3
    assert [origin.version for origin in ledger.used[0].origins] == ["0.0.9"]
    assert not store.checkpoint(job.name).exists()
    rest.write(store)
    assert runner.run_shard(round_, rest.name)
    assert Ledger.read(store, store.sweep()).complete


@pytest.mark.parametrize("release", ["format1", "format2"])
def test_older_shards_are_not_credited_to_this_code(release, tmp_path):
    old = CHECKOUT / "tests" / "pipeline" / release / "results" / "tiny"
    attributes = semdyn.open_summary(shutil.copytree(old, tmp_path / "tiny")).attrs
    assert attributes["git_commit"] == attributes["semdyn_version"] == UNRECORDED
    assert attributes["summarised_by"] == this_code().release


def test_a_folder_of_format_3_opens_whole_and_needs_no_training(tmp_path):
    folder = shutil.copytree(CHECKOUT / "tests" / "pipeline" / "format3", tmp_path / "format3")
    root = folder / "results" / "tiny"
    opened = results(root)
    xr.testing.assert_equal(opened.drop_vars("epoch"), xr.load_dataset(folder / "expected.nc"))
    assert opened.epoch.values.tolist() == [[0, 15, 30, 45, 60]] * 2
    (entry,) = json.loads(semdyn.open_summary(root).attrs["trained_by"])
    assert (entry["version"], entry["host"], entry["jobs"]) == ("0.1.0", "node1", ["4711"])
    assert JobOptions.read(Store(root)).device == "cpu"
    assert fill_in_rounds(folder / "tiny.yaml", root)[0] == 0


def test_the_code_digest_covers_packages_that_exist():
    package = Path(semdyn.__file__).parent
    assert [name for name in NUMERIC if not (package / name).is_dir()] == []
