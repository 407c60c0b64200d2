"""The keys of phases, networks and training: what they give, and what is refused."""

import numpy as np
import pytest
from driving import write
from numpy.testing import assert_allclose, assert_array_equal

import semdyn
from semdyn import InputError
from semdyn.sweep.expansion import load

FOUR = "data: {model: four_items}\n"
GD = FOUR + "train: {algorithm: gd, learning_rate: 0.05, epochs: 40}\n"
CODE = """
import numpy as np
def drawn(rng, shapes):
    return [0.1 * rng.normal(size=shape) for shape in shapes]
def fixed():
    return {"w1": np.full((3, 4), 0.1), "w2": np.full((7, 3), 0.2)}
def scaled(shapes, size, tilt=1.0, scale=1):
    return [np.full(shapes[0], size * tilt), np.full(shapes[1], size)]
def broken():
    raise KeyError("oops")
def table(epochs=2, momentum=1.0, group=3):
    return momentum * np.eye(epochs + group)
def sharpness(loss, keep=1):
    return keep * loss[-1]
"""


@pytest.fixture
def sweep(tmp_path):
    write(tmp_path, CODE, "mine.py")
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "start.npz", w1=rng.normal(size=(5, 4)) / 9, w2=rng.normal(size=(7, 5)) / 9)
    np.savez(tmp_path / "turned.npz", w1=np.ones((4, 5)), w2=np.ones((5, 7)))
    np.savez(tmp_path / "unnamed.npz", np.ones((5, 4)), np.ones((7, 5)))
    np.savez(tmp_path / "nan.npz", w1=np.full((5, 4), np.nan))
    write(tmp_path, "item,x,y,z\nelm,1,0,0\noak,0,1,0\nash,0,0,1\n", "a.csv")
    write(tmp_path, "item,x,y,z\noak,0,1,0\nelm,1,0,0\nash,0,0,1\n", "b.csv")
    write(tmp_path, "item,x,y,z\nelm,1,1,0\noak,1,1,0\nash,1,1,0\n", "c.csv")
    write(tmp_path, "not an archive", "text.npz")
    return lambda text: write(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FOUR + "train: {optimizer: adam}", "train.optimizer: .*needs algorithm: gd or sgd"),
        (FOUR + "phases: {a: {optimizer: adam}}", "phases.a.optimizer: .*needs algorithm: gd"),
        (FOUR + "train: {epochs: 5}", "train.epochs: .*needs algorithm"),
        (GD.replace("40", "40, t_max: 3"), "either t_max or epochs"),
        (GD.replace("40", "40, optimizer: adam, momentum: 0.5"), "momentum: .*optimizer: plain"),
        (GD.replace("40", "40, beta1: 0.5"), "beta1: .*optimizer: adam"),
        (GD.replace("40", "40, frozen: [3]"), "no layer 3 at depth 2"),
        (GD.replace("40", "40, frozen: [1, 2]"), "no layer would learn"),
        (GD.replace("0.05", "0.7, momentum: 0.5"), "unstable step.*< 0.567"),
        (GD.replace("40", "40, objective: cross_entropy"), "needs output_activation: sigmoid"),
        (
            "data: {model: tree}\nnetwork: {output_activation: sigmoid}\n"
            "train: {objective: cross_entropy}",
            "values from 0 to 1, and this one has -1 to 1",
        ),
        (GD + "phases: {a: {}, b: {model: tree}}", "phases.b: its table has 8 items.*had 4"),
        (GD + "phases: {a: {frequency: {ose: 0}}}", "phases.a.frequency: .*rose"),
        (GD + "phases: {a: {frequency: {rose:0}}}", "entry 'rose:0' has no value.*a space"),
        (GD + "phases: {a: {frequency: {rose: 0,5}}}", "entry '?5'? has no value.*decimal point"),
        (GD + "phases: {a: {hidden: 3}}", "phases.a.hidden: all phases share it"),
        (GD + "phases: {a: {train: {epochs: 3}}}", "a phase has no sections"),
        (GD + "phases: {a: {epoch: 3}}", "Did you mean epochs"),
        (GD + "phases: {a b: {}}", "cannot name a phase"),
        (GD + "phases: [a, b]", "Write it as phases: "),
        (GD + "phases: {a: {lesion_units: 2}}", "phases.a.lesion_units: 2 is out of range"),
        (GD + "phases: {a: {lesion_units: 0.5, lesion_layer: 2}}", "layer 2 is the output"),
        (GD + "phases: {a: {lesion_layer: 2}}", "needs lesion_units"),
        (GD + "phases: {a: {flip: 0.1}}", "phases.a.flip: .*another data model"),
        (GD.replace("40", "40, lesion_units: 0.5"), "Give it in a phase"),
        (GD + "network: {eps0: 1e-50}\nphases: {a: {}, b: {zipf: 1}}", "in the phase b, ε₀"),
        (GD.replace("40", "[1, 2]") + "phases: {a: {t_max: 1}}", "every phase overrides this axis"),
        (
            "data: {model: table, path: a.csv}\nphases: {a: {}, b: {path: b.csv}}",
            "'oak' has another",
        ),
        (
            "data: {model: table, path: c.csv}\nphases: {a: {}, b: {path: a.csv}}",
            "rank 3.*auto is 2",
        ),
        (GD + "record: {keep: [none, final]}", "no axis"),
        (GD + "network: {hidden: {1: 8, 2: 15}}", "set depth: 3"),
        (GD + "network: {init: balanced, depth: 1}", "balanced needs depth 2"),
        (GD + "network: {init: balanced, imbalance: 1, hidden: 5}", "hidden ≤ 4"),
        (GD + "network: {init: gausian}", "Did you mean gaussian"),
        (GD + "network: {init: none.npz}", "No such file"),
        (GD + "network: {init: text.npz}", "no archive of plain arrays"),
        (GD + "network: {init: nan.npz}", "w1 holds something else"),
        (GD + "network: {init: turned.npz}", r"w1 has the shape \(4, 5\).*\(to, from\)"),
        (GD + "network: {init: start.npz, hidden: 6}", r"needs \(6, 4\)"),
        (GD + "network: {init: start.npz, depth: 1}", "no place for w2"),
        (GD + "network: {init: start.npz, eps0: 0.1}", "eps0: .*built-in init"),
        (GD + "network: {init: unnamed.npz}", "called arr_0. Name the layers w1"),
        (GD + "network: {init: mine.py:scaled}", "needs size"),
        (GD + "phases: {a: {frozen: [[], [1]]}}", "frozen: takes one list, and is no axis"),
        (GD + "network: {init: mine.py:broken}", "KeyError: 'oops'"),
    ],
)
def test_what_makes_no_sense_is_refused(text, message, sweep):
    with pytest.raises(InputError, match=message):
        load(sweep(text))


def test_a_fault_of_every_point_is_not_offered_for_exclusion(sweep):
    with pytest.raises(InputError, match="Did you mean rose") as error:
        load(sweep(GD + "phases: {a: {frequency: {ose: 0}}, b: {epochs: [1, 2]}}"))
    assert "exclude" not in str(error.value)


def test_set_takes_an_entry_of_a_vector_by_its_dimension_s_name(sweep):
    text = GD + "network: {depth: 3, hidden: {1: 4, 2: %s}}\nphases: {a: {frequency: {rose: %s}}}"
    changed = load(sweep(text % (4, 0)), ["a_frequency_rose=[0.5, 2]", "hidden_2=6"])
    written = load(sweep(text % (6, [0.5, 2])))
    assert [point.id for point in changed.points] == [point.id for point in written.points]


def test_a_start_s_parameters_are_keys_of_the_network(sweep):
    text = GD + "network: {init: mine.py:scaled, size: [0.1, 0.2]}\nrecord: {extra: [weights]}\n"
    path = sweep(text + "phases: {a: {}, b: {}}")
    start = semdyn.simulate(path, network={"tilt": 3}).isel(phase=0, seed=0, snapshot=0)
    assert_allclose(start.w1.mean(["unit", "item"]).sel(size=[0.1, 0.2]), [0.3, 0.6])
    ids = [{p.id for p in load(path, given).points} for given in ([], ["tilt=1"], ["tilt=2"])]
    assert ids[0] == ids[1]
    assert ids[0].isdisjoint(ids[2])


def test_spellings_of_one_training_have_one_id(sweep):
    plain = load(sweep(GD + "network: {depth: 3, hidden: 5}")).points[0].id
    same = "network: {depth: 3, hidden: {1: 5, 2: 5}}\nrecord: {keep: final}\nphases: {a: {}}"
    assert load(sweep(GD + same)).points[0].id == plain


def test_a_phase_overrides_keys_for_itself_alone(sweep):
    phases = "phases: {a: {t_max: 1}, b: {learning_rate: [0.1, 0.01]}, c: }"
    result = semdyn.simulate(sweep(GD + "record: {snapshots: 3}\n" + phases))
    assert result.loss.dims == ("b_learning_rate", "phase", "seed", "snapshot")
    assert_allclose(result.time.isel(seed=0, snapshot=-1), [[1, 4, 2], [1, 0.4, 2]])
    assert_allclose(result.phase_start, [[0, 1, 5], [0, 1, 1.4]])
    assert_allclose(result.learning_rate, [[0.05, 0.1, 0.05], [0.05, 0.01, 0.05]])
    assert result.epochs.values.tolist() == [20, 40, 40]
    assert_array_equal(result.loss[:, 1:, :, 0], result.loss[:, :-1, :, -1])
    small = semdyn.simulate(sweep(GD + phases), train={"learning_rate": 0.002})  # so it has a twin
    twins = small.strength_theory.notnull().any(["b_learning_rate", "seed", "snapshot", "mode"])
    assert twins.values.tolist() == [True, False, False]


def test_no_epochs_are_no_time_for_any_algorithm_and_others_displace_t_max_only_in_descent(sweep):
    train = "train: {algorithm: [flow, gd], learning_rate: 0.1, t_max: 3}\n"
    points = load(sweep(FOUR + train + "phases: {a: {epochs: 10}, b: {epochs: 0}}")).points
    assert [point.settings.train.t_max for point in points] == [3, 0, 1, 0]


def test_auto_leaves_room_for_the_items_that_come_later(sweep):
    phases = "phases: {a: {frequency: {salmon: 0, oak: 0, rose: [0, 1]}}, b: {}}"
    assert {point.settings.network.hidden for point in load(sweep(FOUR + phases)).points} == {8}


def test_a_phase_s_key_can_be_named_by_its_path_or_as_its_dimension(sweep):
    phases = "phases: {a: {epochs: [1, 2]}, b: {epochs: [3, 4]}}\n"
    path = sweep(GD + phases + "zip: [[phases.a.epochs, b_epochs]]")
    changed = load(path, ["a_epochs=[5, 6]", "phases.b.epochs=[7, 8]"])
    assert [point.settings.end for point in changed.points] == [5, 7, 6, 8]
    with pytest.raises(InputError, match=r"no phase bb\. Did you mean b"):
        load(path, ["phases.bb.epochs=1"])


def test_own_weights_are_the_start_and_part_of_the_id(sweep, tmp_path):
    path = sweep(GD + "network: {init: start.npz}\nrecord: {snapshots: 2, extra: [weights]}")
    result, given = semdyn.simulate(path).isel(seed=0), dict(np.load(tmp_path / "start.npz"))
    first, second, table = given["w1"], given["w2"], result.table.values.T
    for _ in range(40):
        error = table - second @ first
        first, second = first + 0.05 * second.T @ error, second + 0.05 * error @ first.T
    assert_allclose(result.w1, [given["w1"], first], atol=1e-12)
    assert_allclose(result.w2, [given["w2"], second], atol=1e-12)
    assert result.hidden == 5
    assert result.strength_theory.isnull().all()
    before = load(path).points[0].id
    np.savez_compressed(tmp_path / "start.npz", w2=given["w2"], w1=given["w1"])
    assert load(path).points[0].id == before
    np.savez(tmp_path / "start.npz", w1=given["w1"], w2=2 * given["w2"])
    assert load(path).points[0].id != before


def test_a_function_gives_each_seed_its_start_whatever_its_rank(sweep):
    text = "network: {init: [mine.py:drawn, mine.py:fixed]}\nseeds: 2\n"
    result = semdyn.simulate(sweep(GD + text + "record: {snapshots: 2, extra: [weights]}"))
    assert result.hidden.values.tolist() == [8, 3]
    start = result.w1.isel(snapshot=0)
    assert_allclose(
        start[0, 1], 0.1 * np.random.default_rng([1, 1]).normal(size=(8, 4)), atol=1e-15
    )
    assert_allclose(start[1, :, :3], 0.1, atol=1e-15)


def test_a_user_s_parameter_or_measure_with_a_newer_key_s_name_wins(sweep):
    text = "data: {model: mine.py:table, epochs: [1, 2], group: 1}\n"
    path = sweep(text + "record: {extra: [{mine.py:sharpness: {keep: [1, 2]}}]}")
    assert [point.shape[0] for point in load(path, ["epochs=4", "momentum=2"]).points] == [5, 5]
    assert semdyn.simulate(path).sharpness.dims == ("epochs", "keep", "seed")


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        "train: {algorithm: gd, momentum: [0.5, 0.9, 0.99]}",
        "train: {algorithm: [gd, sgd], optimizer: adam}",
        "train: {objective: cross_entropy}\nnetwork: {output_activation: sigmoid}",
        "train: {frozen: [1]}\nnetwork: {eps0: 0.05, hidden: 16}",
        "network: {init: balanced, hidden: 4, imbalance: [-1, 0, 1]}",
        "network: {init: start.npz}",
        "phases: {a: {zipf: 2}, b: {frequency: {rose: 0.01}}, c: {holdout: 0.2}}",
        "phases: {a: {}, b: {lesion_units: 0.25}}",
    ],
)
def test_auto_trains_long_enough(keys, sweep):
    result = semdyn.simulate(sweep(FOUR + "seeds: 8\n" + keys))
    assert result.converged.mean() >= 0.9


def test_the_rumelhart_network_s_usual_steps_are_not_refused(sweep):
    network = "network: {depth: 3, hidden: 15, activation: sigmoid, output_activation: sigmoid}\n"
    load(sweep(FOUR + network + "train: {algorithm: sgd, learning_rate: 1, epochs: 10}"))
