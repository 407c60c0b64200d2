"""What `pull` selects, averages and writes, as other programs then read it."""

import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from driving import fill, write
from hypothesis import given, settings
from hypothesis import strategies as st

import semdyn
from semdyn.cli import main
from semdyn.data import MODELS
from semdyn.keys import declared
from semdyn.summary import export
from semdyn.summary.seed_means import reduced
from semdyn.sweep.where import matches

NAMES = ["Bär", "=1+1", "#N/A", "001", 'a "true" cat']
SEEDS = [1766739601000, 2**62 + 1]
SWEEP = f"""
data: {{model: table, path: [t.csv]}}
record: {{snapshots: 2, extra: [weights, illusions]}}
seeds: {SEEDS}
"""


@pytest.fixture(scope="module")
def pull(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pulled")
    pd.DataFrame({"name": NAMES, "a": [1, 0, 2, 0, 1], "b": [0, 3, 0, 1, 1]}).to_csv(
        folder / "t.csv", index=False
    )
    fill(write(folder, SWEEP), folder / "r")

    def pulled(name, *options, status=0):
        assert main(["pull", str(folder / "r"), "--to", str(folder / name), *options]) == status
        return folder / name

    return pulled


def test_a_csv_has_flags_as_r_reads_them_and_leaves_text_alone(pull):
    text = pull("a.csv", "--trajectories", "--variables", "converged,table").read_text()
    assert text.count(",TRUE,") == 2 * 5 * 2
    assert NAMES[-1] in {row["item_name"] for row in csv.DictReader(text.splitlines())}


def test_a_workbook_keeps_text_as_text_and_long_seeds_whole(pull):
    path = pull("a.xlsx", "--trajectories", "--variables", "converged,table")
    columns = {
        column[0].value: column[1:] for column in openpyxl.load_workbook(path).active.columns
    }
    assert {(c.value, c.data_type) for c in columns["item_name"]} == {(n, "s") for n in NAMES}
    assert {cell.value for cell in columns["seed"]} == {SEEDS[0], str(SEEDS[1])}
    assert {cell.value is True for cell in columns["converged"]} == {True}
    table = xr.load_dataset(pull("a.nc", "--trajectories")).table
    assert sorted(c.value for c in columns["table"]) == sorted(table.values.ravel())


def test_a_table_too_long_for_a_sheet_is_refused(pull, monkeypatch, capsys):
    monkeypatch.setattr(export, "MAX_SHEET_ROWS", 3)
    assert not pull("long.xlsx", status=2).exists()
    assert "has 4 rows" in capsys.readouterr().err


def test_the_means_of_a_single_point_are_one_row(pull):
    [row] = pd.read_csv(pull("one.csv", "--variables", "final_loss", "--reduce")).itertuples()
    assert row.final_loss_count == 2


def test_a_key_is_described_as_the_sweeps_own_model_declares_it(pull):
    description = xr.load_dataset(pull("b.nc")).path.description
    assert description == declared(MODELS["table"])["path"].metadata["doc"]


def test_identifiers_are_not_averaged(pull, capsys):
    means = xr.load_dataset(pull("c.nc", "--reduce", "--trajectories"))
    assert "illusion_size" in means
    assert not [name for name in means if name.startswith(("illusion_item", "illusion_feature"))]
    assert "no mean: illusion_item, illusion_feature" in capsys.readouterr().out


def test_pulled_illusions_have_names(tmp_path):
    text = "data: {model: four_items}\nrecord: {snapshots: 30, extra: [illusions]}"
    fill(write(tmp_path, text), tmp_path / "r")
    table = semdyn.simulate(tmp_path / "sweep.yaml", record={"extra": ["illusions", "weights"]})
    variables = "illusion_item_name,illusion_feature"
    for name, read in (
        ("a.csv", pd.read_csv),
        ("a.parquet", pd.read_parquet),
        ("a.xlsx", pd.read_excel),
    ):
        target = tmp_path / name
        assert (
            main(["pull", str(tmp_path / "r"), "--to", str(target), "--variables", variables]) == 0
        )
        found = read(target).dropna(subset="illusion_item")
        assert len(found)
        for dim in ("item", "feature"):
            names = table[f"{dim}_name"].sel({dim: found[f"illusion_{dim}"].values})
            assert found[f"illusion_{dim}_name"].tolist() == names.values.tolist()


def test_a_mean_over_only_the_seeds_that_crossed_is_no_plain_mean():
    sweep = {"data": {"model": "four_items"}, "record": {"modes": 1}, "seeds": 6}
    times = np.sort(semdyn.simulate(sweep, train={"t_max": 9}).t_half.values.ravel())
    runs = semdyn.simulate(sweep, train={"t_max": [0.1, times[3:5].mean(), 9]})
    means = reduced(runs).squeeze("mode")
    assert means.t_half_count.values.tolist() == [0, 4, 6]
    np.testing.assert_allclose(means.t_half, [np.nan, np.nan, times.mean()], 1e-6)
    np.testing.assert_allclose(means.t_half_partial, [np.nan, times[:4].mean(), np.nan], 1e-6)
    assert means.t_half_low.notnull().values.tolist() == [False, False, True]
    assert "final_loss_partial" not in means


@settings(max_examples=30, derandomize=True)
@given(st.integers(1, 2**63 - 3))
def test_where_tells_any_seed_from_its_neighbours(seed):
    seeds = np.array([seed - 1, seed, seed + 1])
    assert matches(seeds, str(seed)).tolist() == [False, True, False]
    assert matches(seeds, f"{seed}..").tolist() == [False, True, True]
