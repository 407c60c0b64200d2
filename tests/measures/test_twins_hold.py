"""Every twin is NaN, or within the error that docs/reference/measures.md states for it.

`SEMDYN_TWIN_DRAWS=300 pytest tests/measures/test_twins_hold.py` draws more sweeps.
"""

import os

import numpy as np
import pytest
import random_sweeps

import semdyn
from semdyn.data import Model
from semdyn.errors import InputError
from semdyn.keys import declared
from semdyn.training.settings import DamageKeys, NetworkKeys, RecordKeys, TrainKeys

# The two single seeds have a zero frequency on mixed inputs, and a level that is a fixed point.
SEEDS = [1084, 1191, *range(2000, 2000 + int(os.environ.get("SEMDYN_TWIN_DRAWS", "16")))]
# Twins of the model and not of the run; and readings that jump from one snapshot to another.
UNBOUNDED = {
    *("singular_value", "level_singular_value", "effective_start", "level_t_half"),
    *("t_best_rank", "t_least_test_loss", "mds_path"),
    *("illusion_time", "illusion_count", "illusion_duration", "illusion_prediction"),
}
ENDS = {"t_half": "t_half", **dict.fromkeys(("t_tot", "t_trans", "transition_ratio"), "t_tot")}


def test_every_key_is_drawn():
    sections = Model, NetworkKeys, TrainKeys, RecordKeys, DamageKeys
    tables = *random_sweeps.SECTIONS.values(), random_sweeps.DAMAGE
    assert [set(declared(section)) for section in sections] == [set(table) for table in tables]


def stated_error(run, rtol, gaussian):
    s, start = run.singular_value.values[run.singular_value.values > 0], run.eps0.item()
    if run.algorithm == "flow":
        error = max(1000 * rtol, 1e-8)
    else:
        folds = 1 + max(np.log(s[0] / start), 0)
        error = run.learning_rate.item() * run.sharpness.values.max() * folds
    if not gaussian:
        return error
    if run.depth == 1:
        return error + 2 * start * (run.sizes["item"] * run.sizes["feature"]) ** 0.5 / min(s[-1], 1)
    ratios, starts = s[1:] / s[:-1], run.effective_start.values
    nearest = ratios[ratios < 1 - 1e-9].max(initial=0)
    unlucky = start / starts[starts > 0].min(initial=start)
    return error + 3 * (unlucky * (start / s[-1]) ** (1 - nearest)) ** 0.5


def excesses(run, stated, gaussian):
    """For each twin that has a value, its error as a multiple of the stated one."""
    for name in {name.removesuffix("_theory") for name in run if "_theory" in name} - UNBOUNDED:
        measured, twin = run[name].values, run[f"{name}_theory"].values
        known, allowed = ~np.isnan(twin), stated
        if name in ENDS:  # a closed form also gives times beyond t_max
            late = run[f"{ENDS[name]}_theory"].values > run.time.values[-1] * (1 - stated)
            known &= ~(late & np.isnan(measured))
        if "projection" in name and gaussian:
            allowed *= 100
        if "best_rank" in name:
            allowed = max(allowed, 1e-7)
        if known.any():
            error = np.abs(measured - twin)[known].max() / np.abs(twin[known]).max(initial=1)
            yield name, error / allowed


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
        for place in np.ndindex(result.status.shape):
            run = result.isel(dict(zip(result.status.dims, place, strict=True)))
            runs += 1
            gaussian = (run.init == "gaussian") and run.get("phase", "first") == "first"
            if gaussian and run.depth == 2 and "modes" in sweep["record"]:
                continue  # its stated error needs the modes that it leaves out
            stated = stated_error(run, sweep["train"].get("rtol", 1e-8), gaussian)
            found = dict(excesses(run, stated, gaussian))
            held += "loss" in found and stated < 0.1
            wrong += [(seed, place, name, x) for name, x in found.items() if not x <= 1]
    assert not wrong, "\n".join(map(str, wrong))
    assert held > runs / 4, "too few runs have a twin for the test to mean much"
