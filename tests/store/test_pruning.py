"""`prune` frees what a sweep does not use, keeps all else, and may be killed at any step."""

import json
import os
import random
import shutil
from itertools import count
from pathlib import Path

import pytest
import xarray as xr
from driving import CHECKOUT, PHASED, TINY, fill, flip_a_byte, opened, planned, results, write

import semdyn
from semdyn.cli import main
from semdyn.cli import prune as command
from semdyn.cluster.queue import SlurmJob
from semdyn.job.runner import run_shard
from semdyn.job.work import ShardWork
from semdyn.store.files import write_record
from semdyn.store.folder import Store
from semdyn.store.job_records import hours_used, metered
from semdyn.store.lease import Lease
from semdyn.store.ledger import Ledger
from semdyn.store.pruning import Unused
from semdyn.summary import build
from semdyn.sweep.expansion import load


def ledger_of(root):
    store = Store(root)
    return Ledger.read(store, store.sweep())


def hours(root):
    return hours_used(Store(root), ledger_of(root).shards)


def content(root):
    files = (path for path in sorted(root.rglob("*")) if path.is_file())
    return {str(p.relative_to(root)): p.read_bytes() for p in files if p.parent.name != "lease"}


def prune(root, expect=0):
    assert main(["prune", str(root), "--yes"]) == expect


def stored_runs(root):
    blocks = (block for shard in ledger_of(root).shards for block in shard.blocks)
    return sum(len(seeds) for block in blocks for _, seeds in block["runs"])


@pytest.fixture(scope="module")
def narrowed(tmp_path_factory):
    """A folder with a shard that is used, one that is partly used, and one of an earlier table."""
    folder = tmp_path_factory.mktemp("narrowed")
    root, text = folder / "r", TINY.replace("four_items", "table, path: t.csv")
    write(folder, "item,a,b\nx,1,0\ny,0,2\n", "t.csv")
    path = write(folder, text)
    fill(path, root)
    write(folder, "item,a,b\nx,1,0\ny,0,3\n", "t.csv")
    fill(path, root)
    fill(path, root, ["eps0=[1e-6,1e-9]", "seeds=[0,2]"])
    shutil.rmtree(root / "usage")  # as in formats 1 to 3, where only shards tell the hours
    for round_ in (root / "work").iterdir():
        for name in json.loads((round_ / "shards.json").read_text())["content"]:
            write(root, "log", f"logs/{round_.name}/{name}.log")
        write(root, "log", f"logs/{round_.name}/snakemake.log")
    Store(root).tidy()
    write(root, "cut", "damaged/shards-0123456789abcdef.nc")
    write(root, "cut", "shards/.0123456789abcdef.nc.0123456789ab.tmp")
    return root


@pytest.fixture
def root(narrowed, tmp_path):
    return shutil.copytree(narrowed, tmp_path / "r")


def test_it_only_tells_without_yes_and_then_frees_about_that_much(root, capsys):
    own = ["shards/mine.nc", "inputs/mine.npz", "logs/mine/a.log", "damaged/a.nc", ".mine.tmp"]
    for name in own:
        write(root, "mine", name)
    before, summary, used = content(root), semdyn.open_summary(root), hours(root)
    main(["status", str(root), "--json"])
    promised = json.loads(capsys.readouterr().out)["unused_bytes"]
    assert main(["prune", str(root)]) == 0
    assert "10 results" in capsys.readouterr().out
    assert content(root) == before

    prune(root)
    after = content(root)
    assert sum(map(len, before.values())) - sum(map(len, after.values())) == pytest.approx(
        promised, rel=0.1
    )
    assert stored_runs(root) == 4
    assert all(after[name] == b"mine" for name in own)
    assert [len(list(root.glob(each))) for each in ("inputs/*", "logs/2*", "damaged/*")] == [
        2,
        2,
        1,
    ]
    xr.testing.assert_identical(semdyn.open_summary(root), summary)  # with its `state`
    assert used.core_hours > 0
    assert hours(root) == pytest.approx(used)
    prune(root)
    assert content(root) == after


class Killed(BaseException):
    pass


def killed_at(step, root, monkeypatch):
    """Prune, with every change to the disk failing from the step-th on, as if it were dead."""
    steps = count()

    def mortal(function):
        def call(*arguments, **options):
            if next(steps) >= step:
                raise Killed
            return function(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("unlink", "replace", "rmdir", "mkdir"):
            patch.setattr(os, name, mortal(getattr(os, name)))
        try:
            command.free(Unused.find(ledger_of(root)))
        except Killed:
            return True
    return False


def test_a_kill_at_any_step_loses_nothing_and_a_second_prune_finishes(root, tmp_path, monkeypatch):
    summary, used = semdyn.open_summary(root), hours(root)
    whole = shutil.copytree(root, tmp_path / "whole")
    prune(whole)
    expected = {name for name in content(whole) if not name.startswith("usage")}
    for step in count():
        copy = shutil.copytree(root, tmp_path / str(step))
        if not killed_at(step, copy, monkeypatch):
            break
        xr.testing.assert_identical(semdyn.open_summary(copy), summary)
        assert hours(copy) == pytest.approx(used)
        prune(copy)
        assert {name for name in content(copy) if not name.startswith("usage")} == expected
        assert ledger_of(copy).state == summary.attrs["state"]
        assert hours(copy) == pytest.approx(used)
    assert step > 20


def test_a_sweep_that_grows_back_after_a_killed_prune_keeps_what_is_left(
    narrowed, root, monkeypatch
):
    delete = os.unlink
    [partly] = Unused.find(ledger_of(root)).partly

    def spare(path, **options):
        if Path(path) == Store(root).sidecar(partly.name):
            raise Killed
        delete(path, **options)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(os, "unlink", spare)
        prune(root)
    assert fill(narrowed.with_name("sweep.yaml"), root) == 0
    before = results(root)
    prune(root)
    assert stored_runs(root) == 6
    xr.testing.assert_identical(results(root), before)


@pytest.mark.parametrize("seed", range(3))
def test_whatever_the_edits_a_pruned_folder_holds_the_sweeps_runs_and_no_other(tmp_path, seed):
    draw, root = random.Random(seed), tmp_path / "r"
    path = write(tmp_path, TINY + "train: {algorithm: gd, learning_rate: 0.05, epochs: 20}")
    for _ in range(3):
        values, seeds = draw.sample([1e-2, 1e-3, 1e-4], 2), draw.sample(range(4), 3)
        fill(path, root, [f"eps0={values}", f"seeds={seeds}"], runs_per_job=draw.choice([4, 9]))
        before = results(root)
        prune(root)
        assert stored_runs(root) == 6
        xr.testing.assert_identical(results(root), before)


def test_the_only_copy_of_kept_weights_stays_for_later_measures_and_phases(tmp_path):
    path, root = write(tmp_path, TINY), tmp_path / "r"
    fill(path, root, ["keep=snapshots"])
    later = ["keep=none", "extra=[weight_norm]", "seeds=2"]
    opened(path, root, later)
    prune(root)  # while they are yet to be measured
    assert planned(path, root, later)[1].trainings == 0
    fill(path, root, later)
    prune(root)
    assert stored_runs(root) == 2 * 4
    assert planned(path, root, ["extra=[weights]", "seeds=2"])[1].trainings == 0

    path, root = write(tmp_path, PHASED), tmp_path / "phased"
    fill(path, root)
    fill(path, root, ["phases.relearn.lesion_units=0.5"])
    prune(root)
    assert stored_runs(root) == 2
    assert planned(path, root)[1].trainings == 2


def test_an_unfinished_sweep_keeps_its_checkpoint_and_a_stale_one_goes(tmp_path):
    path, store = write(tmp_path, TINY), Store(tmp_path / "r")
    _, [manifest] = opened(path, store.root)
    work = ShardWork(manifest, "cpu")
    work.step()
    work.checkpoint(3600).write(store, manifest.name)
    before = content(store.root)
    prune(store.root)
    assert content(store.root) == before
    opened(path, store.root, ["eps0=0.1"])
    prune(store.root)
    assert not store.checkpoint(manifest.name).exists()
    assert hours(store.root) == (1, 0)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_an_earlier_format_keeps_its_results_and_then_loses_only_outdated_ones(tmp_path, version):
    folder = shutil.copytree(CHECKOUT / "tests" / "pipeline" / f"format{version}", tmp_path / "f")
    [root], [path] = (folder / "results").iterdir(), folder.glob("*.yaml")
    before = results(root)
    prune(root)
    xr.testing.assert_identical(results(root), before)
    trainings = planned(path, root)[1].trainings
    opened(path, root)  # from here on its old results are outdated
    prune(root)
    assert planned(path, root)[1].trainings == trainings
    fill(path, root)
    before = results(root)
    prune(root)
    xr.testing.assert_identical(results(root), before)
    assert not Unused.find(ledger_of(root)).sizes


def test_it_touches_nothing_while_anything_is_alive_or_a_used_shard_is_damaged(
    narrowed, root, monkeypatch, capsys
):
    store = Store(root)
    round_, _ = opened(narrowed.with_name("sweep.yaml"), root, ["seeds=1"])

    def refused(cause, status=2):
        before = content(root)
        prune(root, status)
        assert cause in capsys.readouterr().err
        assert content(root) == before

    with Lease(store):
        refused("already running")
    round_.report("0123456789abcdef", 0, 0, 0)
    refused("queued or running")
    round_.retire("0123456789abcdef")
    with monkeypatch.context() as patch:
        patch.setattr(command, "slurm_jobs", lambda _: [SlurmJob("1", "PENDING", "Priority")])
        refused("queued or running")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        write_record(store.submitted, {"folder": store.identity(), "prefix": "semdyn-0"})
        refused("no squeue")
        store.submitted.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        refused("may not write", 1)
    flip_a_byte(store.shard(ledger_of(root).used[0].name))
    refused("Nothing was freed", 1)
    prune("login:results/a", 2)
    assert "ssh login semdyn prune results/a" in capsys.readouterr().err


def test_a_reader_that_a_prune_overtakes_still_gets_every_run(root, monkeypatch):
    expected, read = semdyn.open_summary(root), build.from_shards

    def overtaken(*arguments):
        prune(root)
        return read(*arguments)

    monkeypatch.setattr(build, "from_shards", overtaken)
    xr.testing.assert_identical(semdyn.open_summary(root), expected)


def test_the_hours_count_failed_jobs_by_their_cores_and_each_job_once(tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    root = tmp_path / "r"
    round_, [manifest] = opened(write(tmp_path, TINY), root)
    step = ShardWork.step

    def failing(work):
        clock[0] += 1800
        raise RuntimeError

    def slow(work):
        clock[0] += 3600
        while not work.finished:
            step(work)

    monkeypatch.setattr(ShardWork, "step", failing)
    with pytest.raises(RuntimeError):
        run_shard(round_, manifest.name, cores=4)
    assert hours(root) == (2, 0)
    monkeypatch.setattr(ShardWork, "step", slow)
    assert run_shard(round_, manifest.name)
    assert hours(root) == (3, 0)
    with metered(round_.store, manifest.name, 4, "cuda:1"):
        clock[0] += 900
    assert hours(root) == (4, 0.25)


def test_a_refined_sweep_keeps_its_candidates_runs_until_it_has_ended(tmp_path):
    text = TINY.replace("1e-6", "1e-6, 1e-9")
    text += "refine: {axis: eps0, measure: t_half, precision: 1e-9, max_runs: 40}"
    path, root = write(tmp_path, text), tmp_path / "r"
    while fill(path, root):
        pass
    runs = stored_runs(root)
    Store(root).freeze(load(path))  # its first round
    assert ledger_of(root).sweep.n_runs < runs
    prune(root)
    assert fill(path, root) == 0
    fill(write(tmp_path, TINY), root)
    prune(root)
    assert stored_runs(root) == 6
    assert not Store(root).candidates_file.exists()


@pytest.mark.parametrize("seeds", [3, 4, 5, 6])  # they decide the shards' names, and so their order
def test_a_measure_that_failed_once_leaves_the_summary_up_to_date(
    tmp_path, monkeypatch, capsys, seeds
):
    write(tmp_path, "import os\ndef m(seed): return 1 / (seed != int(os.environ['BAD']))", "m.py")
    path = write(tmp_path, TINY.replace("5}", "5, keep: none, extra: [m.py:m]}"))
    monkeypatch.setenv("BAD", "1")
    root = tmp_path / "r"
    fill(path, root, [f"seeds={seeds}"])
    main(["status", str(tmp_path)])
    assert "the measure m" in capsys.readouterr().out.splitlines()[-2]
    monkeypatch.setenv("BAD", "-1")
    fill(path, root, [f"seeds={seeds}"])
    before = semdyn.open_summary(root)
    prune(root)
    assert stored_runs(root) == 2 * seeds
    xr.testing.assert_identical(semdyn.open_summary(root), before)
