"""The guard on the step refuses only what cannot train, also where inputs are patterns."""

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
