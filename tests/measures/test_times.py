"""A time that cannot be right is NaN."""

import numpy as np
import pytest

import semdyn

TIMES = ["t_half", "t_trans", "t_tot", "transition_ratio"]
TIMES += [f"{name}_theory" for name in TIMES]
SOURCE = """
import numpy as np

def normal(seed, sign=1.0):
    return sign * np.random.default_rng([seed, 0]).normal(size=(4, 7))

def tied(sign=1.0):
    return sign * np.eye(4, 7)
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(SOURCE)
    return f"{tmp_path}/own.py"


def assert_no_times(runs):
    for name in TIMES:
        assert runs[name].isnull().all(), name


@pytest.mark.parametrize("init", ["gaussian", "balanced"])
def test_modes_that_fall_to_their_goal_have_no_times(init):
    phases = {"a": {}, "b": {"scale": "per_item"}, "c": {}, "d": {}}
    runs = semdyn.simulate(data={"model": "four_items"}, network={"init": init}, phases=phases)
    assert runs.converged.all()
    assert_no_times(runs.sel(phase="b"))
    assert (runs.t_half.sel(phase="c") > 0).all()  # they rise again
    assert (runs.t_tot.sel(phase="d") == 0).all()  # and then are learned from the start


def test_nor_have_those_of_a_start_above_the_table():
    runs = semdyn.simulate(data={"model": "four_items"}, network={"init": "decoupled", "eps0": 2})
    assert_no_times(runs.sel(mode=[2, 3, 4]))
    assert runs.t_tot.sel(mode=1).item() == pytest.approx(runs.t_tot_theory.sel(mode=1).item())


def test_tied_modes_that_are_reversed_do_not_count_as_learned(own):
    phases = {"learn": {}, "same": {}, "reverse": {"sign": -1}}
    runs = semdyn.simulate(data={"model": f"{own}:tied"}, phases=phases)
    assert (runs.t_tot.sel(phase="same") == 0).all()
    assert_no_times(runs.sel(phase="reverse"))


def test_nor_has_an_illusion_a_time_after_a_reversal_that_only_error_completes(own):
    runs = semdyn.simulate(
        data={"model": f"{own}:normal"},
        network={"init": "balanced", "hidden": 4, "eps0": 1e-2},
        train={"t_max": 30},
        record={"extra": ["illusions"]},
        phases={"learn": {}, "reverse": {"sign": -1}},
    ).sel(illusion=1, seed=0)
    assert runs.illusion_size.notnull().all()
    assert runs.illusion_time.isnull().values.tolist() == [False, True]


@pytest.mark.parametrize("init", ["balanced", "gaussian", "decoupled"])
def test_no_time_after_a_reversal_depends_on_the_integrator(init, own):
    runs = semdyn.simulate(
        data={"model": f"{own}:normal"},
        network={"init": init, "hidden": 4, "eps0": [1e-2, 1e-7, 1e-9, 1e-14]},
        train={"t_max": 60, "rtol": [1e-6, 1e-8, 1e-12]},
        phases={"learn": {}, "reverse": {"sign": -1}},
        seeds=4,
    )
    half = runs.t_half.sel(phase="reverse")
    assert not (abs(half / half.sel(rtol=1e-12) - 1) > 0.01).any()
    assert not (half.notnull() & half.sel(rtol=1e-12).isnull()).any()
    assert runs.t_half.sel(phase="learn", mode=1).notnull().all()
    if init == "gaussian":  # whose own imbalance leads away from the saddle
        assert half.sel(eps0=1e-2).notnull().all()
        assert np.isfinite(half.sel(eps0=1e-7, rtol=[1e-8, 1e-12])).all()
    else:
        assert half.sel(mode=1).isnull().all()
