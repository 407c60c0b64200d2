import json
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from driving import TINY, fill, results, write
from numpy.testing import assert_allclose
from scipy import stats

import semdyn
from semdyn.cli import main
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.summary import build, export, trajectories
from semdyn.summary.netcdf import read_netcdf
from semdyn.summary.seed_means import reduced as reduce_seeds

RAGGED = """
data: {model: [four_items, tree, table], n_features: 12, path: t.csv}
network: {depth: [1, 2], eps0: 1e-3}
record: {snapshots: [3, 5], extra: [weights]}
exclude: [{model: tree, depth: 1}]
seeds: [4, 1]
"""
TABLE = "item,flies,=1+1,é\nNA,1,0,2\n001,0,1,0\n"


@pytest.fixture(scope="module")
def ragged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ragged")
    write(folder, TABLE, "t.csv")
    fill(write(folder, RAGGED), folder / "r", runs_per_job=3)
    return folder


@pytest.fixture(scope="module")
def partial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("partial")
    fill(write(folder, TINY), folder / "r", ["seeds=4"], jobs=3, runs_per_job=2)
    return folder / "r"


def test_points_of_different_shapes_are_padded_and_placed(ragged):
    stored = results(ragged / "r")
    assert stored.strength.dims == ("model", "depth", "snapshots", "seed", "snapshot", "mode")
    assert stored.mode.values.tolist() == list(range(1, 9))
    four = stored.sel(model="four_items", depth=2, snapshots=3, seed=1)
    assert_allclose(four.singular_value, [7**0.5, 3**0.5, 1, 1] + [np.nan] * 4)
    assert four.time.notnull().values.tolist() == [True] * 3 + [False] * 2
    assert four.item_name.values.tolist() == ["canary", "salmon", "oak", "rose"] + [""] * 4
    assert set(stored.item_name.sel(model="tree").values) == {""}
    skipped = stored.sel(model="tree", depth=1)
    assert (skipped.status == 4).all()
    assert skipped.loss.isnull().all()
    assert stored.n_items.values.tolist() == [4, 8, 2]


def test_simulate_gives_what_the_store_gives(ragged):
    xr.testing.assert_allclose(
        semdyn.simulate(ragged / "sweep.yaml"), results(ragged / "r"), atol=1e-7
    )


def test_shared_names_are_selectable(ragged):
    result = semdyn.simulate(
        data={"model": "table", "path": ragged / "t.csv"}, record={"extra": ["weights"]}
    )
    assert result.table.sel(item_name="NA", feature_name="é").item() == 2


@pytest.mark.slow
def test_four_worker_processes_give_the_same_summary(ragged):
    store = Store(ragged / "r")
    alone, together = (
        build.from_shards(store, Ledger.read(store, store.sweep()), n)[0] for n in (1, 4)
    )
    xr.testing.assert_identical(alone, together)


def test_small_chunks_on_many_threads_give_the_same_trajectories(ragged, monkeypatch):
    whole = semdyn.open_trajectories(ragged / "r").compute()
    monkeypatch.setattr(trajectories, "CHUNK_BYTES", 1)
    lazy = semdyn.open_trajectories(ragged / "r")
    assert lazy.strength.data.npartitions == 24
    xr.testing.assert_identical(lazy.compute(scheduler="threads", num_workers=8), whole)


def pull(folder, target, *options):
    assert main(["pull", str(folder), "--to", str(target), *options]) == 0
    return target


def test_a_pulled_file_is_plain_labelled_netcdf(ragged, tmp_path):
    pulled = xr.load_dataset(pull(ragged / "r", tmp_path / "a.nc", "--trajectories"))
    xr.testing.assert_equal(pulled, results(ragged / "r"))
    assert all({"long_name", "units"} <= set(v.attrs) for v in pulled.variables.values())
    assert pulled.status.flag_meanings == "done missing diverged failed skipped"
    assert json.loads(pulled.sweep)["network"] == {"depth": [1, 2], "eps0": 1e-3}
    assert {"format_version", "torch_version", "git_commit"} <= set(pulled.attrs)


@pytest.mark.parametrize("change", [xr.Dataset.copy, reduce_seeds])
@pytest.mark.slow
def test_an_export_reads_each_chunk_once_and_lets_it_go(ragged, tmp_path, monkeypatch, change):
    expected = change(semdyn.open_trajectories(ragged / "r").compute())
    monkeypatch.setattr(trajectories, "CHUNK_BYTES", 1)
    lazy = semdyn.open_trajectories(ragged / "r")
    load, chunks, held = trajectories._Loader.__call__, [], []

    def watched(*arguments):
        held.append(sum(chunk() is not None for chunk in chunks))
        chunks.append(weakref.ref(values := load(*arguments)))
        return values

    monkeypatch.setattr(trajectories._Loader, "__call__", watched)
    export.export(change(lazy), tmp_path / "a.nc")
    assert len(chunks) == sum(v.data.npartitions for v in lazy.values() if v.chunks)
    assert max(held) <= 8
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "a.nc"), expected)


def test_a_partial_pull_has_nan_for_what_is_missing_and_spares_an_open_file(partial, tmp_path):
    with xr.open_dataset(pull(partial, tmp_path / "a.nc")) as old:
        new = read_netcdf(pull(partial, tmp_path / "a.nc", "--where", "seed=0,1"))
        assert (old.sizes["seed"], new.sizes["seed"]) == (4, 2)
        assert (old.status == 1).sum() == 2
        assert (old.final_loss.isnull() == (old.status == 1)).all()
    assert [path.name for path in tmp_path.iterdir()] == ["a.nc"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.slow
def test_tables_hold_every_number_exactly_however_they_are_chunked(
    partial, tmp_path, monkeypatch, suffix
):
    monkeypatch.setattr(export, "ROWS_PER_CHUNK", 7)
    path = pull(partial, tmp_path / f"a.{suffix}", "--trajectories")
    frame = pd.read_parquet(path) if suffix == "parquet" else pd.read_csv(path, engine="pyarrow")
    stored = results(partial)
    back = frame.set_index(list(stored.strength.dims)).to_xarray().sel(eps0=stored.eps0)
    np.testing.assert_array_equal(back.strength, stored.strength)
    np.testing.assert_array_equal(back.t_half.isel(snapshot=0), stored.t_half)


def test_names_stay_text_in_a_spreadsheet(ragged, tmp_path):
    options = ["--trajectories", "--variables", "table", "--where", "model=table"]
    frame = pd.read_csv(pull(ragged / "r", tmp_path / "a.csv", *options))
    assert set(frame.feature_name.dropna()) == {"flies", "'=1+1", "é"}


def test_reducing_gives_students_interval_over_the_seeds_that_have_a_value(partial, tmp_path):
    reduced = xr.load_dataset(pull(partial, tmp_path / "a.nc", "--reduce", "--trajectories"))
    stored = results(partial)
    for eps0 in reduced.eps0.values:
        values = stored.t_half.sel(eps0=eps0, mode=2).dropna("seed").values
        ends = stats.t.interval(0.95, len(values) - 1, values.mean(), stats.sem(values))
        ours = reduced.sel(eps0=eps0, mode=2)
        assert_allclose([ours.t_half, ours.t_half_low, ours.t_half_high], [values.mean(), *ends])
        assert ours.t_half_count == ours.runs_done == 4 - ours.runs_missing == len(values)
    assert reduced.strength.dims == ("eps0", "snapshot", "mode")


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("eps0=0.001", [1e-3]),
        ("network.eps0=1e-6,1e-3", [1e-3, 1e-6]),
        ("eps0=..1e-4", [1e-6]),
        ("eps0=1e-6 network.eps0=1e-3", [1e-3, 1e-6]),
        ("eps0=1e-9.. eps0=..1e-4", [1e-6]),
    ],
)
def test_where_selects(partial, tmp_path, condition, kept):
    options = [f"--where={one}" for one in condition.split()]
    pulled = xr.load_dataset(pull(partial, tmp_path / "a.nc", *options))
    assert pulled.eps0.values.tolist() == kept


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--where", "eps0=5"], "has 0.001, 1e-06"),
        (["--where", "epso=5"], "Did you mean eps0"),
        (["--where", "eps0"], "key=value"),
        (["--where", "eps0=1e-4..", "--where", "eps0=..1e-5"], "list them as eps0=a,b"),
        (["--where", "seed=0-3"], "low..high"),
        (["--variables", "strength"], "--trajectories"),
        (["--to", "a.xls"], ".parquet"),
    ],
)
def test_a_bad_pull_says_why_and_writes_nothing(
    partial, tmp_path, monkeypatch, capsys, options, words
):
    monkeypatch.chdir(tmp_path)
    assert main(["pull", str(partial), *options]) == 2
    assert words in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_running_and_opening_a_sweep_load_no_matplotlib(tmp_path):
    fill(write(tmp_path, "data: {model: four_items}"), tmp_path / "out")
    script = """
import sys, semdyn
semdyn.simulate(data={"model": "four_items"}), semdyn.open_summary("out")
semdyn.open_trajectories("out")
sys.exit("matplotlib" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
