"""Every twin is NaN, or within the error that docs/reference/measures.md states for it.

`SEMDYN_TWIN_DRAWS=300 pytest tests/measures/test_twins_hold.py` draws more sweeps.
"""

import os

import numpy as np
import pytest
import random_sweeps

import semdyn
from semdyn.data import Model
from semdyn.engine.training.settings import DamageKeys, NetworkKeys, RecordKeys, TrainKeys
from semdyn.errors import InputError
from semdyn.keys import declared

DRAWS = int(os.environ.get("SEMDYN_TWIN_DRAWS", "16"))
# The single seeds have a zero frequency on mixed inputs, a level that is a fixed point, inputs that
# make a later mode remove more error than an earlier one, and weights left in a null mode.
SEEDS = [1084, 1191, 2119, 3024, *range(2000, 2000 + DRAWS)]
# Twins of the model, and not of the run.
OF_THE_MODEL = {"singular_value", "level_singular_value", "effective_start"}
# Readings that are interpolated, or pick a snapshot, an axis or a count.
ROUGH = {
    *("level_t_half", "t_best_rank", "t_least_test_loss", "mds_path"),
    *("illusion_time", "illusion_count", "illusion_duration", "illusion_prediction"),
}
ENDS = {"t_half": "t_half", **dict.fromkeys(("t_tot", "t_trans", "transition_ratio"), "t_tot")}


def test_every_key_is_drawn():
    sections = Model, NetworkKeys, TrainKeys, RecordKeys, DamageKeys
    tables = *random_sweeps.SECTIONS.values(), random_sweeps.DAMAGE
    assert [set(declared(section)) for section in sections] == [set(table) for table in tables]


def stated_error(name, exact, rtol):
    if exact and name not in ROUGH:
        return max(1000 * rtol, 1e-7 if "best_rank" in name else 1e-8)
    return 0.25 if name in ("t_trans", "transition_ratio") else 0.1


def each_run(result):
    """Each run's variables and coordinates, as plain arrays."""
    status = result.status
    names = [*(name for name in result if set(status.dims) <= set(result[name].dims))]
    names += [name for name in ("init", "algorithm", "phase") if name in result.coords]
    arrays = {
        n: result[n].broadcast_like(status).transpose(*status.dims, ...).values for n in names
    }
    for place in np.ndindex(status.shape):
        yield {name: np.asarray(array[place]) for name, array in arrays.items()}


def excesses(run, rtol=1e-8):
    """For each twin that has a value, its error as a multiple of the stated one."""
    gaussian = run["init"] == "gaussian" and run.get("phase", "first") == "first"
    exact = run["algorithm"] == "flow" and not gaussian
    for name in {name.removesuffix("_theory") for name in run if "_theory" in name} - OF_THE_MODEL:
        measured, twin = run[name], run[f"{name}_theory"]
        known, allowed = ~np.isnan(twin), stated_error(name, exact, rtol)
        if name in ENDS:  # a closed form also gives times beyond t_max
            late = run[f"{ENDS[name]}_theory"] > run["time"][-1] * (1 - allowed)
            known &= ~(late & np.isnan(measured))
        if known.any():
            error = np.abs(measured - twin)[known].max() / np.nanmax(np.abs(measured), initial=1)
            yield name, error / allowed


def too_far(result):
    return [(name, x) for run in each_run(result) for name, x in excesses(run) if not x <= 1]


@pytest.mark.slow
def test_twins_of_random_sweeps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_sweeps.write_inputs(tmp_path)
    wrong, runs, held = [], 0, 0
    for seed in SEEDS:
        sweep = random_sweeps.draw(np.random.default_rng(seed))
        try:
            result = semdyn.simulate(sweep, device="cpu")
        except InputError:
            continue
        for run in each_run(result):
            found = dict(excesses(run, sweep["train"].get("rtol", 1e-8)))
            runs, held = runs + 1, held + ("loss" in found)
            wrong += [(seed, name, x) for name, x in found.items() if not x <= 1]
    assert not wrong, "\n".join(map(str, wrong))
    assert held > runs / 4, "too few runs have a twin for the test to mean much"


@pytest.mark.slow
@pytest.mark.parametrize("draw", range(DRAWS // 2))
def test_twins_of_random_sweeps_with_default_keys(draw):
    rng = np.random.default_rng(draw)
    table = random_sweeps.USUAL[rng.integers(len(random_sweeps.USUAL))]
    change = random_sweeps.CHANGES[draw % len(random_sweeps.CHANGES)]
    sweep = random_sweeps.usual(table, change, rng.integers(10**6, size=2).tolist())
    result = semdyn.simulate(sweep, device="cpu")
    assert not too_far(result)
    if change in random_sweeps.CHANGES[:3]:
        for name in ("strength", "loss", "t_half", "t_tot", "prediction"):
            assert (result[f"{name}_theory"].notnull() >= result[name].notnull()).all(), name
        assert result.new_item_projection_theory.notnull().mean() > 0.5


@pytest.mark.parametrize("model", ["tree", "clusters"])
def test_default_runs_keep_their_core_twins_however_close_their_modes(model):
    result = semdyn.simulate(data={"model": model, "n_items": 8}, seeds=100, device="cpu")
    assert not too_far(result)
    for name in ("strength", "loss", *ENDS):
        assert (result[f"{name}_theory"].notnull() >= result[name].notnull()).all(), name


@pytest.mark.parametrize("hidden", [2, 8])
def test_a_narrow_network_has_twins_just_for_the_seeds_and_modes_that_follow_them(hidden):
    data = {"model": "clusters", "n_items": 8}
    result = semdyn.simulate(data=data, network={"hidden": hidden}, seeds=100, device="cpu")
    assert not too_far(result)
    assert 0.3 < result.strength_theory.notnull().mean() < 0.95


def test_descent_has_twins_just_while_its_step_is_small():
    train = {"algorithm": "gd", "learning_rate": [0.001, 0.005, 0.05, 0.3]}
    network = {"init": ["decoupled", "gaussian", "balanced"], "hidden": 4}
    result = semdyn.simulate(data={"model": "four_items"}, network=network, train=train)
    assert not too_far(result)
    known = result.strength_theory.sel(mode=1).notnull().all(["snapshot", "seed"])
    assert (known == (result.learning_rate < 0.01)).all()
