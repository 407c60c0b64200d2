"""The guard on the step refuses only what cannot train, also where inputs are patterns."""

import numpy as np
import pytest
from driving import CHECKOUT

import semdyn
from semdyn.errors import InputError

PATTERNS = {
    "model": "table",
    "path": str(CHECKOUT / "config" / "examples" / "wildlife_relations.csv"),
    "input_columns": ["2-12"],
}
SIGMOID = {"activation": "sigmoid", "output_activation": "sigmoid", "bias": True}


def final_loss(network, algorithm, rates):
    return semdyn.simulate(
        data=PATTERNS,
        network={"hidden": 15, "init_std": 0.1, **network},
        train={"algorithm": algorithm, "learning_rate": rates, "epochs": 1000},
        record={"snapshots": 2},
    ).final_loss


@pytest.mark.slow
def test_the_rumelhart_network_learns_at_its_usual_steps():
    # The base rates alone leave a loss of 43.9.
    assert (final_loss({"depth": 3, **SIGMOID}, "sgd", [0.1, 0.5, 1]) < 20).all()


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "rate"), [("sgd", 0.1), ("gd", 0.05)])
def test_a_linear_network_takes_steps_that_the_largest_variance_would_forbid(algorithm, rate):
    assert final_loss({}, algorithm, rate) < 1.05 * 19.92  # least squares


@pytest.mark.parametrize(("algorithm", "rate"), [("sgd", 1), ("gd", 0.1)])
def test_a_step_that_cannot_train_is_still_refused(algorithm, rate):
    with pytest.raises(InputError, match="unstable step"):
        final_loss({}, algorithm, rate)


def xor(folder, delta=0.0):
    """With `delta`, a third input gives the answer away, very faintly."""
    first, second = np.array([[1, 1, -1, -1], [1, -1, 1, -1]])
    columns = [0.7 * first, 0.9 * second, delta * first * second, first * second]
    np.save(folder / "xor.npy", np.transpose(columns))
    return {"model": "table", "path": str(folder / "xor.npy"), "input_columns": ["1-3"]}


@pytest.mark.parametrize("delta", [0, 1e-17, 0.001])
def test_linear_theory_does_not_judge_a_nonlinear_network(delta, tmp_path):
    runs = semdyn.simulate(
        data=xor(tmp_path, delta),
        network={"hidden": 32, "activation": "relu", "init_std": 0.1},
        train={"algorithm": "gd", "learning_rate": 0.02, "epochs": 3000},
    )
    assert runs.converged.all() and runs.final_loss < 1e-20
    assert runs.singular_value.item() == pytest.approx(4 * delta * (delta > 1e-9), abs=1e-25)


@pytest.mark.parametrize(
    ("network", "message"),
    [({}, "a linear network learns nothing"), ({"activation": "tanh"}, "hidden and t_max. Give")],
)
def test_a_table_without_modes_says_what_it_needs(network, message, tmp_path):
    with pytest.raises(InputError, match=f"uncorrelated .*{message}"):
        semdyn.simulate(data=xor(tmp_path), network=network)


@pytest.mark.parametrize("optimizer", ["plain", "adam"])
def test_the_automatic_step_and_time_of_sgd_suit_rare_items(optimizer):
    data = {"model": "four_items", "frequency": {"1-4": 0.01}}
    runs = semdyn.simulate(data=data, train={"algorithm": "sgd", "optimizer": optimizer})
    assert runs.t_tot.notnull().all()


def test_and_frequent_ones_are_timed_as_the_flow_would_in_few_epochs():
    data = {"model": "four_items", "frequency": {1: 84, 2: 9, 3: 41, 4: 20}}
    runs = semdyn.simulate(data=data, train={"algorithm": ["flow", "sgd"]})
    flow, online = (runs.sel(algorithm=name) for name in ("flow", "sgd"))
    assert online.t_max / online.learning_rate < 1000
    assert online.t_half.values == pytest.approx(flow.t_half.values, rel=0.02)


def test_an_epoch_of_too_many_showings_is_refused():
    with pytest.raises(InputError, match=r"2,000,003 steps an epoch.*Divide the frequencies"):
        semdyn.simulate(
            data={"model": "four_items", "frequency": {"oak": 2e6}}, train={"algorithm": "sgd"}
        )
