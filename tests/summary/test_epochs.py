"""What a dataset has without its shards storing it: `epoch`, and `final_test_loss` of old runs."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from driving import call_here, fill, results, write
from numpy.testing import assert_allclose, assert_array_equal

import semdyn
from semdyn.measures.item_errors import Generalisation

SWEEP = """
data: {model: four_items}
train: {algorithm: [flow, gd], learning_rate: 0.05, t_max: 2}
record: {snapshots: [3, 5]}
seeds: 2
"""


def test_epochs_are_those_of_the_runs_that_descend_and_have_a_result(tmp_path):
    path, root = write(tmp_path, SWEEP), tmp_path / "r"
    fill(path, root)
    stored = results(root)
    expected = [[0, 20, 40, np.nan, np.nan], [0, 10, 20, 30, 40]]
    assert_array_equal(stored.epoch.sel(algorithm="gd", seed=1), expected)
    assert stored.epoch.sel(algorithm="flow").isnull().all()
    xr.testing.assert_equal(semdyn.simulate(path).epoch, stored.epoch)

    fill(path, root, ["seeds=3"], jobs=0)
    assert results(root).epoch.sel(seed=2).isnull().all()
    where = ["--where", "algorithm=gd", "--where", "snapshots=5", "--where", "seed=0"]
    where += ["--where", "mode=1"]
    call_here(tmp_path, "pull", root, "--to", "t.csv", "--trajectories", *where)
    assert pd.read_csv(tmp_path / "t.csv").epoch.tolist() == expected[1]


def test_the_flow_has_no_epochs():
    assert "epoch" not in semdyn.simulate(data={"model": "four_items"}, record={"snapshots": 2})


def test_phases_join_on_one_clock():
    runs = semdyn.simulate(
        data={"model": "four_items"},
        train={"algorithm": "gd", "learning_rate": 0.05},
        record={"snapshots": 3},
        phases={"a": {"epochs": [10, 20]}, "b": {"epochs": 0}, "c": {"epochs": 4}},
    ).isel(seed=0)
    clock = runs.epoch + runs.phase_start_epoch
    assert clock.sel(a_epochs=20).values.tolist() == [[0, 10, 20], [20, 20, 20], [20, 22, 24]]
    assert_allclose(0.05 * clock, runs.time + runs.phase_start)


def test_a_users_epoch_wins(tmp_path):
    write(tmp_path, "def epoch(loss):\n    return 7\n", "mine.py")
    sweep = "data: {model: four_items}\ntrain: {algorithm: gd, epochs: 2}\n"
    runs = semdyn.simulate(write(tmp_path, sweep + "record: {extra: [mine.py:epoch]}"))
    assert runs.epoch.values.tolist() == [7]


@pytest.mark.parametrize("stored", [True, False])
def test_the_summary_has_the_final_test_loss_even_if_the_shard_lacks_it(
    stored, tmp_path, monkeypatch
):
    sweep = (
        "data: {model: teacher, signal: 3, n_items: 8, n_features: 8}\nnetwork: {init: decoupled}"
    )
    path, root = write(tmp_path, sweep), tmp_path / "r"

    def without(variables):
        return {name: value for name, value in variables.items() if not name.startswith("final")}

    with monkeypatch.context() as patch:
        if not stored:
            measure = Generalisation.measure
            patch.setattr(Generalisation, "variables", without(Generalisation.variables))
            patch.setattr(Generalisation, "measure", lambda *given: without(measure(*given)))
        fill(path, root)
    assert ("final_test_loss" in next(root.glob("shards/*.json")).read_text()) == stored
    summary, series = semdyn.open_summary(root), semdyn.open_trajectories(root)
    for name in ("test_loss", "test_loss_theory"):
        assert summary[f"final_{name}"].item() == series[name][0, -1].compute() > 0
    assert fill(path, root) == 0
