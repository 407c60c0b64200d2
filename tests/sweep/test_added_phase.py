"""A phase that is added to a sweep without any goes on from the sweep's own run."""

import xarray as xr
from driving import fill, planned, results, write
from numpy.testing import assert_allclose, assert_array_equal

import semdyn
from semdyn.sweep.expansion import load

SWEEP = """
data: {model: four_items}
network: {hidden: 16, eps0: 1e-4}
train: {algorithm: gd, learning_rate: 0.01, epochs: 150}
record: {keep: final, snapshots: 3}
seeds: 2
"""
REST = "phases.rest={epochs: 100}"


def test_the_stored_run_is_trained_further_and_stays_what_it_was(tmp_path):
    path, root = write(tmp_path, SWEEP), tmp_path / "r"
    fill(path, root)
    alone = results(root)
    plan = planned(path, root, [REST])[1]
    assert {point.previous is None for job in plan.manifests for point in job.points} == {False}

    fill(path, root, [REST])
    both = results(root)
    assert both.phase.values.tolist() == ["first", "rest"]
    assert_array_equal(both.loss.sel(phase="first"), alone.loss)
    longer = semdyn.simulate(path, train={"epochs": 250})
    assert_allclose(both.final_loss.sel(phase="rest"), longer.final_loss, rtol=1e-12)
    added = semdyn.simulate(path, phases={"rest": {"epochs": 100}})
    assert_allclose(added.final_loss, both.final_loss, rtol=1e-12)

    assert fill(path, root) == 0
    xr.testing.assert_equal(results(root), alone)
    assert fill(path, root, [REST]) == 0


def test_several_follow_each_other_and_the_first_can_be_changed(tmp_path):
    settings = [REST, "phases.cut={lesion_units: 0.5, epochs: 0}", "first_epochs=20"]
    phases = load(write(tmp_path, SWEEP), settings).document["phases"]
    assert [(name, keys["epochs"]) for name, keys in phases.items()] == [
        ("first", 20),
        ("rest", 100),
        ("cut", 0),
    ]


def test_without_a_sweep_to_add_to_the_phases_are_those_given():
    runs = semdyn.simulate(data={"model": "four_items"}, phases={"only": {"t_max": 1}})
    assert runs.phase.values.tolist() == ["only"]
