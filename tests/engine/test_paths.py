"""The compiled path against the torch path, and the choice between them."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain import FOUR_ITEMS, problem_of

from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import start_runs
from semdyn.engine.training.task import Task
from semdyn.engine.training.train import begin, outcome_of, train

rng = np.random.default_rng(3)
WIDE, SQUARE = rng.normal(size=(7, 45)) / 5, rng.normal(size=(37, 41)) / 5
# One mode, and then five that tie.
TIED = np.eye(6) + 0.2
KEYS = {"learning_rate": 0.05, "t_max": 9.0, "eps0": 1e-3}


def on(path, monkeypatch, problems):
    monkeypatch.setenv("SEMDYN_COMPILED", str(int(path == "compiled")))
    training = begin(problems, keep_states=True)
    assert ("compiled.state" in training.save()) == (path == "compiled")
    return training


def finish(training, problems):
    while not training.finished:
        training.advance()
    return outcome_of(problems, training)


@pytest.mark.parametrize("algorithm", ["gd", "sgd", "flow"])
@pytest.mark.parametrize(
    ("table", "keys"),
    [
        (WIDE, {"hidden": 13, "spacing": "log"}),
        (SQUARE, {"hidden": 5, "batch_size": 10}),
        (TIED, {"hidden": 7, "modes": 3}),
        (FOUR_ITEMS, {"modes": 7}),
        (20 * WIDE, {"activation": "tanh", "eps0": 900.0, "learning_rate": 1e-4, "t_max": 0.004}),
    ],
    ids=["odd-sizes", "gram", "five-tied", "more-modes-than-rank", "saturated"],
)
@pytest.mark.slow
def test_both_paths_record_the_same(algorithm, table, keys, monkeypatch):
    problems = [
        problem_of(table, algorithm=algorithm, seed=seed, **KEYS | keys) for seed in range(2)
    ]
    ours, reference = (
        finish(on(path, monkeypatch, problems), problems) for path in ("compiled", "torch")
    )
    assert not reference.diverged.any()
    tolerance = 1e-7 if algorithm == "flow" else 1e-11
    for name, expected in vars(reference).items():
        assert_allclose(getattr(ours, name), expected, rtol=tolerance, atol=tolerance, err_msg=name)


def test_item_orders_go_on_across_calls_of_the_compiled_code(monkeypatch):
    problems = [problem_of(np.tile(SQUARE, (8, 1)) / 3, algorithm="sgd", batch_size=148, **KEYS)]
    ours, reference = (
        finish(on(path, monkeypatch, problems), problems) for path in ("compiled", "torch")
    )
    assert_allclose(ours.final, reference.final, rtol=0, atol=1e-11)


@pytest.mark.parametrize("paths", [("compiled", "torch"), ("torch", "compiled")])
def test_what_the_other_path_saved_is_passed_over(paths, monkeypatch):
    problems = [problem_of(FOUR_ITEMS, algorithm="gd", **KEYS)]
    monkeypatch.setattr("semdyn.engine.compiler.trainer.BUDGET", 2e4)
    stopped = on(paths[0], monkeypatch, problems)
    stopped.advance()
    assert 0 < stopped.progress < 1
    resumed = on(paths[1], monkeypatch, problems)
    resumed.restore(stopped.save())
    fresh = on(paths[1], monkeypatch, problems)
    assert_array_equal(finish(resumed, problems).states, finish(fresh, problems).states)


def test_a_diverging_run_with_a_large_tie_ends_and_prints_nothing(path, capfd):
    outcome = train([problem_of(TIED, algorithm="gd", hidden=6, learning_rate=3.0, t_max=300.0)])
    assert outcome.diverged[0]
    assert np.isnan(outcome.strength[0, -1]).all()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("absent", "loaded"), [("llvmlite", "torch"), ("torch", "llvmlite")])
@pytest.mark.slow
def test_either_library_is_enough_for_a_small_network(absent, loaded, monkeypatch):
    monkeypatch.delenv("SEMDYN_COMPILED", raising=False)
    script = f"""
import sys
sys.modules.update(dict.fromkeys([{absent!r}, "xarray", "pandas", "pydantic"]))
import numpy as np
from semdyn.engine.training.problem import Phase, Settings, start_runs
from semdyn.engine.training.task import Table, Task
from semdyn.engine.training.train import train
keys = dict(algorithm="gd", learning_rate=0.1, t_max=20, hidden=2, modes=1)
(problem,) = start_runs([(Phase(Task(Table(np.diag([2.0, 1.0]))), Settings.of(keys)), 0)])
print(round(train([problem]).strength[0, -1, 0], 6), {loaded!r} in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2.0 True\n"


@pytest.mark.parametrize("keys", [{}, {"init": "decoupled"}, {"depth": 1}, {"algorithm": "sgd"}])
def test_runs_started_together_start_as_they_do_alone(keys):
    tables = [FOUR_ITEMS, WIDE[:4, :7], FOUR_ITEMS - FOUR_ITEMS.mean(0), WIDE[3:, :7], FOUR_ITEMS]
    alone = [problem_of(table, seed=seed, **KEYS | keys) for seed, table in enumerate(tables)]
    together = start_runs([(Phase(Task(p.task.table), alone[0].settings), p.seed) for p in alone])
    for ours, theirs in zip(together, alone, strict=True):
        assert_allclose(ours.state.values, theirs.state.values, rtol=0, atol=1e-15)
        assert_allclose(ours.effective_start, theirs.effective_start, rtol=1e-12)
