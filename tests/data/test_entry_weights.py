"""Dense networks on a table whose entries each have a weight in the loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import semdyn

RNG = np.random.default_rng(0)
VALUES, WEIGHTS = RNG.normal(size=(4, 5)), RNG.uniform(0.2, 3, size=(4, 5))


def simulate(folder, data=None, weights=WEIGHTS, **sections):
    (folder / "own.py").write_text(
        "from semdyn.data import Table\n"
        f"def table():\n    return Table({VALUES.tolist()}, entry_weights={weights.tolist()})\n"
    )
    data = {"model": f"{folder}/own.py:table"} | (data or {})
    return semdyn.simulate(data=data, **sections).squeeze("seed")


@pytest.mark.parametrize("algorithm", ["gd", "sgd"])
def test_descent_equals_a_plain_loop(algorithm, path, tmp_path):
    """One minibatch holds the whole epoch, in which item 2 is shown twice."""
    train = {"algorithm": algorithm, "learning_rate": 0.02, "epochs": 30}
    run = simulate(
        tmp_path,
        {"frequency": {2: 2}},
        network={"hidden": 3, "eps0": 0.1},
        train=train | ({"batch_size": 5} if algorithm == "sgd" else {}),
        record={"snapshots": 2, "extra": ["weights"]},
    )
    first, second, importance = run.w1.values[0], run.w2.values[0], WEIGHTS.T * [1, 2, 1, 1]
    for _ in range(30):
        delta = 0.02 * importance * (VALUES.T - second @ first)
        first, second = first + second.T @ delta, second + delta @ first.T
    assert_allclose(run.w1[-1], first, atol=1e-12)
    assert_allclose(run.final_loss, np.sum(importance * (VALUES.T - second @ first) ** 2) / 2)


def test_the_table_keeps_its_modes_but_has_no_twin_and_converges_only_at_the_fit(tmp_path):
    runs = simulate(tmp_path, network={"hidden": [1, 8]})
    assert runs.converged.values.tolist() == [0, 1]
    assert_allclose(runs.final_strength[1], np.linalg.svdvals(VALUES), rtol=1e-4)
    assert runs.t_half[1].notnull().all()
    assert runs.strength_theory.isnull().all() and runs.loss_theory.isnull().all()
    u, s, vt = np.linalg.svd(VALUES)
    truncated = np.sum(WEIGHTS * (VALUES - s[0] * np.outer(u[:, 0], vt[0])) ** 2) / 2
    assert runs.final_loss[0] < 0.99 * truncated


def test_the_automatic_step_allows_for_the_heaviest_entry(tmp_path):
    weights = np.where(np.eye(4, 5) > 0, 300.0, 1.0)
    run = simulate(tmp_path, weights=weights, train={"algorithm": "gd", "t_max": 2})
    assert (np.diff(run.loss) < 0).all()
